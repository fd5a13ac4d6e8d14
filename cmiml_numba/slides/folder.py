"""A folder of feature files as a data set."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.file_bags import FEATURE_SUFFIXES, FileBags
from cmiml_numba.data.frames.groups import with_columns
from cmiml_numba.data.names import without_excluded
from cmiml_numba.data.tag_table import untagged
from cmiml_numba.media.medium import medium_named
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of
from cmiml_numba.slides.feature_file import COORDINATE_ENDINGS, FeatureFile
from cmiml_numba.tables.bag_labels import read_bag_labels


def is_slides(path: Path) -> bool:
    """Whether ``path`` is a bag's feature file, or a folder that has such files and no photo."""
    if not path.is_dir():
        return path.suffix.lower() in FEATURE_SUFFIXES
    files = feature_files_below(path)
    # STAMP and TRIDENT save a picture under each slide's name.
    slides = {file.stem for file in files if file.suffix.lower() in (".h5", ".hdf5")}
    photos = medium_named("photos").reading.files_in(path) if files else ()
    return bool(files) and all(photo.stem in slides for photo in photos)


def read_feature_files(
    path: Path,
    labels: Path | None = None,
    *,
    labelled: bool = True,
    skip_unreadable: bool = False,
    keep_unlisted: bool = False,
    exclude: Sequence[str] | str | None = None,
    **table: Any,
) -> Dataset:
    """A folder of feature files, or one such file. ``table`` holds the options of the table of labels."""
    paths = list_feature_files(path, exclude)
    ids, labelling = list(paths), None
    if labels is not None and labelled:
        labelling = read_bag_labels(labels, ids, "slide", files=list(paths.values()), **table)
        if not keep_unlisted:
            unlisted = sorted(compress(ids, ~labelling.is_listed))
            warn_of(path, f"files with no row in {labels.name} are left out", unlisted)
            paths = {bag_id: paths[bag_id] for bag_id in compress(ids, labelling.is_listed)}
    elif table and labelled:
        raise OptionError(option(next(iter(table))) + " needs a table of " + option("labels"))
    files, failures = open_feature_files(paths, check_values=skip_unreadable)
    if failures and not skip_unreadable:
        files, failures = open_feature_files(paths, check_values=True)  # So that one error names them all.
    if failures:
        causes = f"{len(failures)} of {len(paths)} files cannot be read: {'; '.join(failures)}"
        if not files:
            raise ValueError(causes)
        if not skip_unreadable:
            raise OptionError(f"{causes}; " + option("skip_unreadable", True) + " goes on without them")
        warnings.warn(f"{causes}; they are left out", stacklevel=3)
    tags = (labelling.tags if labelling else untagged(ids)).subset([bag_id in files for bag_id in ids])
    data = Dataset(FileBags(list(files.values())), tags, feature_names=encoder_features(files))
    return labelling.given_to(data, list(files)) if labelling else with_columns(data, {}, {}, list(files))


def encoder_features(files: dict[str, FeatureFile]) -> list[str] | None:
    """Names such as "uni_v1:0", if the files name their encoder.

    A model then refuses another one's features.
    """
    encoders = {file.encoder: file for file in files.values() if file.encoder}
    if len(encoders) > 1:
        examples = " and ".join(f"{file.path.name} from {name}" for name, file in encoders.items())
        raise ValueError(f"the features are from different encoders, as are {examples}")
    return next(([f"{name}:{k}" for k in range(file.shape[1])] for name, file in encoders.items()), None)


def open_feature_files(
    paths: dict[str, Path], n_features: int | None = None, check_values: bool = False
) -> tuple[dict[str, FeatureFile], list[str]]:
    """The sound files by id, and what is wrong with each other one. The commonest width is the default."""
    files, failures = {}, []
    for bag_id, path in paths.items():
        try:
            file = FeatureFile.checked(path)
            if check_values:
                file.features()
            files[bag_id] = file
        except ValueError as error:
            failures.append(str(error))
    widths = Counter(file.shape[1] for file in files.values())
    width = n_features or max(widths, key=widths.__getitem__, default=0)
    standard = "the model needs" if n_features else "others have"
    failures += [
        f"{file.path}: it has {file.shape[1]} features, but {standard} {width}"
        for file in files.values()
        if file.shape[1] != width
    ]
    return {bag_id: file for bag_id, file in files.items() if file.shape[1] == width}, failures


def list_feature_files(path: Path, exclude: Sequence[str] | str | None = None) -> dict[str, Path]:
    """Each bag's file by its id, which is the file's name without the suffix."""
    if not path.is_dir():
        path.stat()
        return {path.stem: path}
    below = without_excluded(path, feature_files_below(path), exclude)
    deeper = sorted({file.parent.relative_to(path).as_posix() for file in below if file.parent != path})
    found: dict[str, Path] = {}
    for file in (file for file in below if file.parent == path):
        if found.setdefault(file.stem, file) != file:
            raise ValueError(f"{found[file.stem].name} and {file.name} would both be the slide {file.stem!r}")
    if not found:
        advice = f"; name one of its subfolders {listed(deeper)}" if deeper else ""
        raise ValueError(f"the folder has no feature files ({', '.join(FEATURE_SUFFIXES)}){advice}")
    warn_of(path, "subfolders with feature files are not read", deeper)
    return found


def feature_files_below(folder: Path) -> list[Path]:
    """At any depth, without hidden files, such as those that macOS adds."""
    found = []
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        feature_files = [
            Path(place, name)
            for name in names
            if name.lower().endswith(FEATURE_SUFFIXES)
            and not name.startswith(".")
            and not name.endswith(COORDINATE_ENDINGS)
        ]
        # Beside other feature files, a .pt file is likelier a copy or a model.
        found += [file for file in feature_files if file.suffix.lower() != ".pt"] or feature_files
    return sorted(found, key=lambda file: file.stem)
