"""A folder of photos and their tags. No photo's pixels are read."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from cmiml_numba.data.frames.grid import Column, Columns
from cmiml_numba.data.frames.groups import with_tables
from cmiml_numba.data.labels import compact
from cmiml_numba.data.tag_table import Source, TagTable, untagged
from cmiml_numba.data.validation import check_count
from cmiml_numba.photos.collection import Photos
from cmiml_numba.photos.keywords.embedded import DamagedPhoto
from cmiml_numba.photos.keywords.reading import keyword_labels
from cmiml_numba.photos.reading.folder import find_photos
from cmiml_numba.photos.reading.tag_rows import photo_tags
from cmiml_numba.photos.reading.tag_sources import (
    copies_of_one_photo,
    doubt_about_folders,
    folder_tags,
    text_file_tags,
)
from cmiml_numba.runtime.memory import collector_paused
from cmiml_numba.runtime.messages import OptionError, listed, option, text_of, warn_of
from cmiml_numba.tables.settings import TableSettings

_WHY_LEFT_OUT = {
    "keywords": "they have no keywords",
    "subfolders": "no subfolder tags them",
    "text files": "they have no text file",
}
# Keywords on a smaller fraction of the photos do not overrule subfolders that look like tags.
_FEW_KEYWORDED = 0.2


class UnsettledTags(OptionError):
    """The user must say which tags are meant. The ``photos`` can be used without."""

    def __init__(self, folder: Path, photos: Photos) -> None:
        super().__init__(f"{folder} has no tags: " + (photos.why_untagged or ""))
        self.photos = photos


@collector_paused()
def read_photos(
    folder: str | os.PathLike[str],
    tags: str | os.PathLike[str] | None = None,
    *,
    keywords: bool = False,
    folders: bool = False,
    min_count: int = 1,
    labelled: bool = True,
    bag_column: Column | None = None,
    label_columns: Columns | None = None,
    tag_separator: str | None = None,
    uncertain: str | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8-sig",
    group_column: Column | None = None,
    keep_unlisted: bool = False,
    exclude: Sequence[str] | str | None = None,
) -> Photos:
    """List the photos in and below a folder, with their tags. No photo's pixels are read.

    Parameters
    ----------
    folder : str or path
        The folder, or one photo. Hidden files and folders are skipped.
    tags : str or path, optional
        A CSV, TSV, xlsx or Parquet table: 0/1 columns, a list of tags in one cell, or one row for each
        photo and tag. Or COCO's JSON, a Label Studio export, or a folder of VOC's lists or XML files.
        Photos that it does not list are left out. Without it, the tags are the photos' keywords, or else the
        names of their subfolders, if those look like tags and no file among the photos may hold others.
    keywords : bool
        Insist on keywords: from each photo's XMP sidecar, or else from the XMP or IPTC within it.
        Photos that have no list of keywords are left out.
    folders : bool
        Insist on the subfolders' names.
    min_count : int
        Tags on fewer photos are dropped.
    labelled : bool
        False lists all the photos and reads no tags.
    bag_column : str or int, optional
        The column that names the photos, by name or by position from 0. Needed only where several could.
    label_columns : list of str or int, optional
        The columns of the tags. Needed only where several could be.
    tag_separator : str, optional
        What separates the tags in a cell. By default a comma, a semicolon, a bar or a line break.
    uncertain : {"absent", "present", "refuse"}, optional
        How uncertain tags count. By default, cells such as ``?`` or -1 beside 0 are unknown.
    sheet : str or int, optional
        The name or position of a workbook's sheet. Needed only where several have content.
    encoding : str
        The text encoding of a CSV or TSV table, or of IPTC keywords that name no character set.
    group_column : str or int, optional
        The column of patients or other groups. By default one with a name such as ``patient`` or ``case_id``.
    keep_unlisted : bool
        Keep the photos that would be left out, with unknown tags: a row of NaN.
    exclude : list of str, optional
        Patterns of files and folders to leave out, such as ``Trash`` or ``*_mask.png``.

    Returns
    -------
    Photos
        The paths, labels of shape (n_photos, n_labels), and what was left out.
    """
    settings = TableSettings.among(locals())
    folder, min_count = Path(folder), check_count(option("min_count"), min_count, least=0)
    _check_one_source(tags, keywords, folders, settings)
    name = folder.resolve().name
    folder, ids = (
        (folder.parent, [folder.name]) if folder.is_file() else (folder, find_photos(folder, exclude))
    )
    bare = Photos([folder / bag_id for bag_id in ids], untagged(ids), name=name)
    if not labelled:
        return bare
    missing: list[str] = []
    photo_of_row: list[int | None] = []
    groups, tables = None, []
    if tags is None:
        tag_source, read = _tags_without_a_table(folder, bare, keywords, folders, encoding)
        kept = np.flatnonzero((~np.isnan(read.cells) | read.having(Source.GUESSED)).any(axis=1)).tolist()
    else:
        table, photo_of_row = photo_tags(folder, ids, Path(tags), settings)
        tag_source, tables = Path(tags).name, [(table.grid, photo_of_row)]
        read = table.table_of(photo_of_row, ids)
        groups = table.groups_of(photo_of_row, ids)
        kept = sorted({photo for photo in photo_of_row if photo is not None})
        missing = list({key: 0 for key, photo in zip(table.keys, photo_of_row, strict=True) if photo is None})
        if not kept:
            raise table.grid.error(f"no row names a photo in {folder}: {listed(missing, 3)}")
    source = tags or folder
    is_tagged = (read.cells == 1) | read.having(Source.GUESSED)
    common = is_tagged.sum(axis=0) >= min_count
    if not common.any():
        raise OptionError(f"{source}: no tag is on at least " + option("min_count", min_count) + " photos")
    lacks_tags = ~is_tagged[:, common].any(axis=1)
    photos = replace(
        bare,
        tags=read.with_labels(list(compress(read.label_names, common))),
        untagged=list(compress(ids, lacks_tags)),
        missing=missing,
        dropped_tags=list(compress(read.label_names, ~common)),
        path_of_row={row: folder / ids[photo] for row, photo in enumerate(photo_of_row) if photo is not None},
        groups=groups,
        tag_source=tag_source,
    )
    # What is learned from keywords must not change when the photos are moved.
    paths = [] if tag_source == "keywords" else ids
    photos = with_tables(photos, *tables, paths=paths).subset(slice(None) if keep_unlisted else kept)
    is_known = ~np.isnan(read.cells).any(axis=1)
    warn_of(source, "photos kept as having no tag", list(compress(ids, lacks_tags & is_known)))
    reason = "no row names them" if tags else _WHY_LEFT_OUT[tag_source]
    warn_of(source, f"photos left out, as {reason}", sorted(set(ids) - set(photos.bag_ids)))
    warn_of(source, "rows with no photo", photos.missing)
    too_rare = "tags dropped, being on fewer than " + option("min_count", min_count) + " photos"
    warn_of(source, too_rare, photos.dropped_tags)
    return photos


def _check_one_source(tags: object, keywords: bool, folders: bool, settings: TableSettings) -> None:
    sources = [option("tags")] * (tags is not None)
    sources += [option(name, True) for name, given in (("keywords", keywords), ("folders", folders)) if given]
    if len(sources) > 1:
        raise OptionError("give " + sources[0] + " or " + sources[1] + ", not both")
    for name in ("bag_column", "label_columns", "tag_separator", "uncertain", "sheet", "group_column"):
        if tags is None and settings.labelled and getattr(settings, name) is not None:
            raise OptionError(option(name) + " needs a table of " + option("tags"))


def _tags_without_a_table(
    folder: Path, photos: Photos, keywords: bool, folders: bool, encoding: str
) -> tuple[str, TagTable]:
    """The tags' source; and the labels, with a row of NaN for a photo whose tags are not known."""
    ids = photos.bag_ids
    subfolders, placed = folder_tags(ids)
    if not folders:
        try:
            table = keyword_labels(folder, ids, encoding, () if keywords else (DamagedPhoto,))
        except ValueError as error:
            if keywords or not subfolders:
                raise
            advice = "; or take the subfolders' names with " + option("folders", True)
            raise OptionError(text_of(error) + advice) from error
        # A model's own keywords do not take the place of the tags that it learned from.
        n_keyworded = (~np.isnan(table.cells)).any(axis=1).sum()
        if keywords and not table.label_names:
            raise ValueError(f"{folder}: no photo has keywords, in its XMP, its IPTC record or a sidecar")
        if keywords or n_keyworded >= _FEW_KEYWORDED * len(ids):
            if subfolders and not keywords and not doubt_about_folders(folder, ids, subfolders):
                what = "the keywords are the tags; " + option("folders", True) + " would take the subfolders"
                warn_of(folder, what, subfolders)
            return "keywords", table
        beside = None if n_keyworded else text_file_tags(folder, ids, encoding)
        if beside and len(beside.keys) >= _FEW_KEYWORDED * len(ids):
            position = {name: row for row, name in enumerate(ids)}
            return "text files", beside.table_of([position[key] for key in beside.keys], ids)
        doubt = doubt_about_folders(folder, ids, subfolders)
        if doubt and table.label_names:
            return "keywords", table
        if n_keyworded:
            # Downloaded photos often bring a stranger's keywords along.
            doubt = (
                f"only {n_keyworded} of {len(ids)} photos have keywords; take those with "
                + option("keywords", True)
                + ", or the subfolders' names with "
                + option("folders", True)
            )
        if doubt:
            raise UnsettledTags(folder, replace(photos, why_untagged=doubt))
    if not subfolders:
        raise ValueError(f"{folder}: the photos are not sorted into subfolders")
    for copies in copies_of_one_photo(photos.paths):
        placed[copies] = placed[copies].max(axis=0)
    cells = np.where(placed.any(axis=1, keepdims=True), placed, np.nan)
    return "subfolders", TagTable(compact(cells), list(subfolders), ids)
