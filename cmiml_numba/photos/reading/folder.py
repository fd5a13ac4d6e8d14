"""Which files in a folder are photos. What is left out, and might have been one, is named in a warning."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cmiml_numba.data.names import without_excluded
from cmiml_numba.photos.pixels.files import (
    HEIF_ADVICE,
    HEIF_SUFFIXES,
    PHOTO_SUFFIXES,
    RAW_ADVICE,
    RAW_SUFFIXES,
    open_image,
    pillow_suffixes,
    reads_heif,
    reads_raw,
)
from cmiml_numba.runtime.messages import warn_of

# What systems and file servers keep for themselves: previews, bins and snapshots. In lower case.
_SYSTEM_FOLDERS = (
    *("__macosx", "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "$recycle.bin"),
    *("system volume information", "lost+found"),
)
# Notes, tables, sidecars and models, which often lie beside photos and which nobody takes for one.
_COMPANIONS = (
    *(".txt", ".md", ".html", ".log", ".csv", ".tsv", ".xlsx", ".parquet", ".json", ".xml", ".yaml", ".yml"),
    *(".xmp", ".aae", ".pp3", ".dop", ".thm", ".db", ".ini", ".py", ".ipynb", ".arff", ".cmiml"),
    *(".jsonl", ".ndjson"),
)
# Each folder of pictures that our commands write, and the sets of files beside which they write it.
_OUR_FOLDERS = {
    "masks": ({"mask_legend.csv"}, {"boxes.csv", "overlays"}),
    "overlays": ({"boxes.csv", "index.html"},),
    "pictures": ({"review.html"}, {"boxes.csv", "index.html"}, {"search.csv", "index.html"}),
}
_THUMBNAIL_FOLDERS = ("thumbs", "thumbnails")


def find_photos(folder: Path, exclude: Sequence[str] | str | None = None) -> list[str]:
    """The sorted paths of the photos in and below ``folder``, within it and with forward slashes."""
    by_reason: dict[str | None, list[str]] = defaultdict(list)
    reasons = dict(_below(folder, (), pillow_suffixes()))
    for path in without_excluded(folder, list(reasons), exclude):
        by_reason[reasons[path]].append(path.relative_to(folder).as_posix())
    ids = sorted(by_reason.pop(None, []))
    if not ids:
        seen = [f"; {min(names)!r} is left out, as {reason}" for reason, names in by_reason.items()]
        raise ValueError(f"{folder}: there are no photos, such as .jpg or .png files" + "".join(seen[:3]))
    for reason, names in by_reason.items():
        warn_of(folder, f"left out, as {reason}", sorted(names))
    return ids


def photos_below(folder: Path) -> Iterator[Path]:
    """As :func:`find_photos`, one at a time, and with no word of what is left out."""
    return (path for path, reason in _below(folder, (), pillow_suffixes()) if reason is None)


def _below(place: Path, ancestors: tuple[Path, ...], suffixes: set[str]) -> Iterator[tuple[Path, str | None]]:
    """Each photo with None, and each other file or folder worth naming with why it is left out."""
    real = place.resolve()
    # A link back to a folder above would never end.
    entries = [] if real in ancestors else _shown(place)
    names, stems = {entry.name for entry in entries}, {entry.stem for entry in entries}
    developed = {
        entry.stem.casefold()
        for entry in entries
        if entry.suffix.lower() in PHOTO_SUFFIXES and not _why_no_photo(entry, suffixes)
    }
    for entry in entries:
        if not entry.is_dir():
            is_same_shot = entry.suffix.lower() in RAW_SUFFIXES and entry.stem.casefold() in developed
            if not (_is_companion(entry) or is_same_shot):
                yield entry, _why_no_photo(entry, suffixes)
        elif any(beside <= names for beside in _OUR_FOLDERS.get(entry.name, ())):
            yield entry, "cmiml wrote these folders"
        elif _holds_thumbnails(entry, stems):
            yield entry, "these folders hold thumbnails"
        else:
            yield from _below(entry, (*ancestors, real), suffixes)


def _shown(place: Path) -> list[Path]:
    entries = sorted(place.iterdir(), key=lambda entry: entry.name)
    return [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_FOLDERS]


def _is_companion(path: Path) -> bool:
    # exiftool keeps a.jpg_original when it edits a.jpg.
    return path.suffix.lower() in _COMPANIONS or path.suffix.endswith("_original")


def _holds_thumbnails(folder: Path, stems_beside: set[str]) -> bool:
    """The name alone does not settle it, since "thumbs" may be a tag."""
    if folder.name.lower() not in _THUMBNAIL_FOLDERS:
        return False
    stems = {entry.stem for entry in _shown(folder) if not _is_companion(entry)}
    return bool(stems) and stems <= stems_beside


def _why_no_photo(path: Path, suffixes: set[str]) -> str | None:
    suffix = path.suffix.lower()
    if suffix in HEIF_SUFFIXES:
        return None if reads_heif() else HEIF_ADVICE
    if suffix in RAW_SUFFIXES:
        return None if reads_raw() else RAW_ADVICE
    if suffix in PHOTO_SUFFIXES and suffix != ".avif":  # An older Pillow lacks AVIF.
        return None
    if suffix not in suffixes:
        return f"{suffix} files are not read as photos" if suffix else "they have no suffix"
    # Pillow's decoders share no base class for a file that is not theirs.
    with suppress(Exception), path.open("rb") as file:
        open_image(file)
        return None
    return f"Pillow cannot open these {suffix} files"
