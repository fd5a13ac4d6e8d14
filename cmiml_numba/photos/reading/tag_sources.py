"""Where a folder of photos keeps its tags: in its subfolders' names, or in a text file beside each photo."""

import posixpath
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath

import numpy as np

from cmiml_numba.data.frames.list_cells import found_separator, joining_sign, separator_pattern
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.tag_lists import merge_spellings, whole_tags
from cmiml_numba.runtime.messages import Text, listed, option
from cmiml_numba.tables.cells import read_grid
from cmiml_numba.tables.text_files import read_text

# Folder names that say when, how or for what the photos were taken, and not what they show.
_NO_SUBJECT = re.compile(
    r"""(19|20)\d\d ([-_. ]?\d\d){0,2} ([-_. ].*)?  # a date, perhaps with the day's title
    | \d\d?[-_.]\d\d?[-_.](19|20)?\d\d .*
    | (19|20)?\d0'?s | q[1-4] ([-_. ]?\d+)?
    | (jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?
       |nov(ember)?|dec(ember)?) ([-_. ]*\d+)?
    | .+ [-_. ] (19|20)\d\d                         # such as "Summer 2019"
    | \d{3}[a-z_\d]{5} | dcim | camera(\ roll)?     # a camera's own
    | (cd|dvd|disc|disk|roll|film|box|batch|scans?|card|folder|import|part|set|fold|day|shoot)
      ([-_ ]?\d+ | [-_ ][a-z])
    | (train(ing)?|val(id(ation)?)?|test(ing)?|dev) ([-_ ]?(set|data|images|split))? \d*
    | raw | jpe?gs? | originals? | edit(s|ed) | exports? | backups? | unsorted | new\ folder.*""",
    re.IGNORECASE | re.VERBOSE,
)
_TEXT_FILES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml")
_BINARY_TABLES = (".xlsx", ".parquet")
_BYTES_SEARCHED = 1 << 20
# How the tables of predictions and of audits begin.
_OUR_RESULT = re.compile(r"\ufeff?bag_id,(tags|label),")
_MOST_BYTES = 1_000_000
# A sentence, or numbers such as a detector's boxes.
_NO_TAG = re.compile(r"(\S+\s+){4}\S.*|(\S+\s+){2,}\S+[.!?]|[-+\d.e]+(\s+[-+\d.e]+)+")


def folder_tags(ids: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The subfolders' names, and (n_photos, n_names) which of them each photo lies in."""
    places = [name.split("/")[:-1] for name in ids]
    # A folder that holds every photo would tag them all alike, so it is not a tag.
    shared = len(PurePosixPath(posixpath.commonpath(["/".join(place) for place in places])).parts)
    places = [place[shared:] for place in places]
    if sign := joining_sign({name for place in places for name in place}):
        places = [[part for name in place for part in sign.split(name) if part.strip()] for place in places]
    names, tags = merge_spellings(places)
    labels = np.zeros((len(ids), len(names)), dtype=np.int64)
    for photo, positions in enumerate(tags):
        labels[photo, positions] = 1
    return names, labels


def copies_of_one_photo(paths: Sequence[Path]) -> list[list[int]]:
    """The positions of each set of files with one name and content, as an export has in each of a
    photo's albums.
    """
    by_size: dict[int, list[int]] = {}
    for position, path in enumerate(paths):
        with suppress(OSError):
            by_size.setdefault(path.stat().st_size, []).append(position)
    copies: list[list[int]] = []
    for alike in by_size.values():
        if len({paths[position].name for position in alike}) < len(alike):
            by_content: dict[bytes, list[int]] = {}
            for position in alike:
                by_content.setdefault(sha256(paths[position].read_bytes()).digest(), []).append(position)
            copies += by_content.values()
    # What stands under many names, or for every photo, is a placeholder.
    return [same for same in copies if 1 < len(same) < len(paths) and len({paths[k].name for k in same}) == 1]


def doubt_about_folders(folder: Path, ids: Sequence[str], names: Sequence[str]) -> Text | None:
    """Why the subfolders' ``names`` should not be taken for the tags unasked, if they should not."""
    if holder := _file_about_photos(folder, ids):
        insist = " or take the subfolders' names with " + option("folders", True) if names else ""
        return f"{holder.name} may hold the tags; name it or another table with " + option("tags") + insist
    if not names:
        return "no photo has keywords; give a table with " + option("tags") + ", or sort them into subfolders"
    if odd := [name for name in names if _NO_SUBJECT.fullmatch(name)]:
        cause = f"no photo has keywords, and subfolders such as {listed(odd, 3)} do not look like tags; "
        choices = option("exclude") + " for those, or " + option("folders", True) + " to take them all"
        return cause + "give " + option("tags") + ", " + choices
    return None


def _file_about_photos(folder: Path, ids: Sequence[str]) -> Path | None:
    """A file in the folder that is named for a photo, or that names several."""
    photos = [PurePosixPath(name) for name in ids]
    stems = {photo.stem for photo in photos}
    names = stems | {photo.name for photo in photos}
    for path in sorted(folder.rglob("*")):
        suffix = path.suffix.lower()
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if is_hidden or suffix not in (*_TEXT_FILES, *_BINARY_TABLES) or not path.is_file():
            continue
        is_named = not names.isdisjoint([path.stem, path.stem.rpartition(".")[0]])
        if is_named or (suffix in _BINARY_TABLES and _may_be_tags(path, names)):
            return path
        if suffix in _BINARY_TABLES:
            continue
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_BYTES_SEARCHED)
        if len(set(re.split(r'[\n\t,;"/\\<>]', text)) & names) > 1 and not _OUR_RESULT.match(text):
            return path
    return None


def _may_be_tags(path: Path, names: set[str]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            grid = read_grid(path, header=False, sheet=None, encoding="utf-8-sig")
    except (ValueError, ImportError):
        return True  # Such as a workbook with several sheets.
    cells = {
        re.split(r"[/\\]", cell.strip())[-1] for column in range(grid.width) for cell in grid.text(column)
    }
    return len(cells & names) > 1


def text_file_tags(
    folder: Path, ids: Sequence[str], encoding: str, separator: str | None = None
) -> TagColumns | None:
    """None if there are no such files in ``folder``, or they hold captions or boxes, or no tag is
    used twice.
    """
    texts = {}
    for name in ids:
        for path in (folder / f"{name}.txt", (folder / name).with_suffix(".txt")):
            if name not in texts and path.is_file() and path.stat().st_size <= _MOST_BYTES:
                texts[name] = read_text(path, encoding).strip()
    if not texts:
        return None
    pattern = (
        separator_pattern(separator)
        if separator
        else found_separator(str(folder), set(texts.values()), False)
    )
    tags = [list(filter(None, map(str.strip, pattern.split(text)))) for text in texts.values()]
    entries = [tag for of_photo in tags for tag in of_photo]
    is_prose = 10 * sum(bool(_NO_TAG.fullmatch(tag)) for tag in entries) > len(entries)
    if is_prose or len(set(entries)) == len(entries):
        return None
    return whole_tags(folder, list(texts), tags)
