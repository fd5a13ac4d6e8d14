"""Recognising a user's data, and reading it as a collection."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cmiml_numba.data.collection import Collection
from cmiml_numba.data.frames.grid import UNUSED
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.tag_choice import with_chosen_tags, with_new_tags
from cmiml_numba.formats.options import READER_OPTIONS
from cmiml_numba.media.medium import Medium, Options, medium_named
from cmiml_numba.registry import MEDIA
from cmiml_numba.runtime.messages import OptionError, OptionWarning, listed, option


def read(
    path: str | os.PathLike[str],
    tags: str | os.PathLike[str] | None = None,
    *,
    ignore: Sequence[str] | str | None = None,
    include: Sequence[str] | str | None = None,
    new_tags: Mapping[str, str] | Sequence[str] | str | None = None,
    **options: Any,
) -> Any:
    """Read photos, documents, slides or a data file, with their tags if they have any.

    Parameters
    ----------
    path : str or path
        A folder of photos, of text files or of slides' feature files; one photo or feature file; a table with
        a column of text; or an ARFF, MAT, NPZ, CSV, TSV, xlsx or Parquet file of bags.
    tags : str or path, optional
        A separate file of tags. Without it, a file holds its own, and photos have their keywords or else the
        names of their subfolders, if those look like tags. Items of which nothing is said get NaN.
    ignore : list of str, optional
        Tags to leave out: names, or patterns such as ``Events|*``.
    include : list of str, optional
        Keywords for people, places or events that are to be predicted, given in the same way.
    new_tags : list of str, or dict of their descriptions by name, optional
        Tags of photos or documents that no item has yet, or only a few. For the others they are unknown,
        and a model finds them from the name and those examples.
    **options
        Those of :func:`read_photos`, :func:`read_documents` or :func:`read_dataset`; and
        ``skip_unreadable=True``, which opens every photo or slide, and leaves out and names the bad ones.

    Returns
    -------
    Photos, Documents or Dataset
        Each has ``bag_ids``, ``label_frame``, ``groups`` and ``subset``.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cmiml_numba as cm
    >>> _ = Path("trips.csv").write_text("id,text,tags\\na,So late. Kind crew.,delay;staff\\nb,Fine.,\\n")
    >>> cm.read("trips.csv")
    Documents(2 documents, 3 passages, 2 labels)
    """
    path = Path(path)
    given = given_options(options)
    medium = medium_at(path, given)
    items = read_as(medium, path, None if tags is None else Path(tags), {"keep_unlisted": True} | given)
    if new_tags and medium.takes == "bags":
        raise OptionError(option("new_tags") + f" does not apply to {medium.what}")
    items = with_new_tags(with_chosen_tags(items, ignore, include), new_tags)
    return usable(items, skip=True) if given.get("skip_unreadable") else items


def given_options(options: Options) -> dict[str, Any]:
    """The readers' options that ask for anything other than the default."""
    known = {entry.name: entry for entry in READER_OPTIONS if entry.name != "labels"}
    if unknown := options.keys() - known.keys() - {"labelled", "keep_unlisted"}:
        raise TypeError(f"there is no option {min(unknown)!r}; there are tags, labelled, {', '.join(known)}")
    return {
        name: value for name, value in options.items() if name not in known or known[name].is_given(value)
    }


def read_as(medium: Medium, path: Path, tags: Path | None, options: Options) -> Collection:
    """As :func:`read`, once the medium is known. No item is opened."""
    for entry in READER_OPTIONS:
        if entry.name in options and not entry.applies_to & medium.kind:
            raise OptionError(option(entry.name) + f" does not apply to {medium.what}")
    return medium.reading.read(path, tags, options)


def column_lines(items: Collection) -> list[str]:
    """One line on what each column was taken for, and then one on each reason. None without a table."""
    by_role: dict[str, list[str]] = {}
    by_reason: dict[tuple[str, str], list[str]] = {}
    for title, (role, why) in sorted(items.roles.items(), key=lambda pair: pair[1] == UNUSED):
        by_role.setdefault(role, []).append(title)
        by_reason.setdefault((role, why), []).append(title)
    summary = "Columns: " + "; ".join(f"{role} {listed(titles)}" for role, titles in by_role.items())
    reasons = [
        f"  {listed(titles, 8 if role == 'features' else 100)}: {role}, as {why}"
        for (role, why), titles in by_reason.items()
    ]
    return [summary, *reasons] if reasons else []


def media() -> list[Medium]:
    return list(map(medium_named, MEDIA))


def medium_at(path: Path, options: Options) -> Medium:
    """The medium of the file or folder."""
    _check_exists(path)
    return next(medium for medium in media() if medium.reading.recognises(path, options, False))


def medium_for_model(path: Path, options: Options, takes: str, model: object) -> Medium:
    """The medium as which a ``model`` that ``takes`` bags, photos or text reads the file or folder."""
    _check_exists(path)
    able = [medium for medium in media() if medium.takes == takes]
    for medium in able:
        if medium.reading.recognises(path, options, True):
            return medium
    raise ValueError(f"{model} takes {' or '.join(medium.what for medium in reversed(able))}")


def medium_of(items: Any, takes: str | None = None) -> Medium:
    """The medium of a collection or of a plain list. A model may have settled what it ``takes``."""
    if isinstance(items, Collection):
        medium = medium_named(items.medium)
        if takes not in (None, medium.takes):
            needed = " or ".join(other.plural for other in media() if other.takes == takes)
            raise ValueError(f"this model takes {needed}, not {medium.plural}")
        return medium
    able = [medium for medium in media() if takes in (None, medium.takes)]
    can_look = not isinstance(items, Partitions) and len(items) > 0
    return next((medium for medium in able if can_look and medium.reading.holds(items)), able[-1])


def usable(items: Any, skip: bool, n_jobs: int | None = None, writes_ids: bool = False) -> Any:
    """The items to learn from. Every bad one is named, and they stop the work unless it may ``skip`` them."""
    failures = failures_of(items, n_jobs, writes_ids)
    if not failures:
        return items
    for line in failures.values():
        warnings.warn(line, stacklevel=2)
    count = f"{len(failures)} of {len(items)} {medium_of(items).plural} cannot be used"
    if len(failures) == len(items):
        raise ValueError(count)
    if not skip:
        raise OptionError(f"{count}; " + option("skip_unreadable", True) + " goes on without them")
    warnings.warn(OptionWarning(f"{count}, and are left out"), stacklevel=2)
    return without(items, list(failures))


def failures_of(items: Collection, n_jobs: int | None, writes_ids: bool) -> dict[int, str]:
    """By position, a line on each bad item. If ids are written, a name that is not text makes one bad."""
    failures = medium_of(items).reading.unreadable(items, n_jobs)
    for position, bag_id in enumerate(items.bag_ids if writes_ids else ()):
        try:
            bag_id.encode()
        except UnicodeEncodeError:
            shown = os.fsencode(bag_id).decode(errors="backslashreplace")
            failures.setdefault(position, f"{shown}: its name is not UTF-8, so rename it")
    return dict(sorted(failures.items()))


def without(items: Any, positions: Sequence[int]) -> Any:
    return items.subset(sorted(set(range(len(items))) - set(positions)))


def _check_exists(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
