"""From the command's arguments to data and estimators."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cmiml_numba as cm
from cmiml_numba.dataset import Dataset, PhotoOrigin
from cmiml_numba.io.photos import Photos

_FILE_OPTIONS = (
    "bag_column",
    "feature_columns",
    "label_columns",
    "instance_label_column",
    "header",
    "decimal",
    "bags_variable",
    "labels_variable",
    "index_variable",
    "pad",
)
_REGION_OPTIONS = ("features", "segmentation", "n_regions", "backbone", "device")
_PHOTO_OPTIONS = ("min_count", "photo_column", "tag_columns")


def _given(args: Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def _refuse(args: Namespace, names: Sequence[str], what: str) -> None:
    for name in _given(args, names):
        flag = {"n_regions": "regions", "header": "no-header"}.get(name, name.replace("_", "-"))
        raise ValueError(f"--{flag} does not apply to {what}")


def _columns(text: str, by_position: bool) -> list[Any]:
    if not by_position:
        return [name.strip() for name in text.split(",")]
    spans = [re.fullmatch(r"\s*(-?\d{1,6})(?:-(\d{1,6}))?\s*", part) for part in text.split(",")]
    if not all(spans):
        raise ValueError(f"without a header, columns are positions such as 0,2,5-9, not {text!r}")
    return [column for span in spans if span for column in range(int(span[1]), int(span[2] or span[1]) + 1)]


def read_input(args: Namespace, path: Path, labels: Path | None, **options: Any) -> Dataset | Photos:
    """A data file, or a folder's photos, which are not opened yet."""
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    options |= _given(args, ("encoding", "sheet", "tag_separator"))
    if path.is_dir():
        _refuse(args, _FILE_OPTIONS, "a folder of photos")
    else:
        _refuse(args, _PHOTO_OPTIONS + _REGION_OPTIONS, "a data file")
    for name, value in _given(args, _FILE_OPTIONS + _PHOTO_OPTIONS).items():
        if name.endswith(("column", "columns")):
            columns = _columns(value, by_position=args.header is False)
            value = columns if name.endswith("s") or len(columns) != 1 else columns[0]
        options[name] = value
    return (cm.read_photos if path.is_dir() else cm.read_dataset)(path, labels, **options)


def read_bags(args: Namespace, needs_labels: bool = True) -> Dataset:
    """The command's DATA as bags. Photos are cut and described, and ``origin`` holds the transformer."""
    found = read_input(args, args.data, args.labels)
    if needs_labels and not found.labels.any():
        raise ValueError(f"{args.data} has no labels: name a file of them with --tags")
    if isinstance(found, Dataset):
        return found
    settings: dict[str, Any] = {
        "random_state": getattr(args, "seed", 0),
        "n_jobs": getattr(args, "jobs", None),
    }
    regions = cm.PhotoRegions(**_given(args, _REGION_OPTIONS), **settings, verbose=1).fit(found.paths)
    data = photo_bags(found, regions, args.data.resolve().name)
    regions.set_params(verbose=0)
    return data


def photo_bags(photos: Photos, regions: Any, name: str) -> Dataset:
    return Dataset(
        regions.transform(photos.paths),
        photos.labels,
        photos.label_names,
        photos.bag_ids,
        feature_names=regions.get_feature_names_out(),
        name=name,
        origin=PhotoOrigin(photos.paths, regions),
    )


def in_feature_order(data: Dataset, names: Sequence[str], path: Path) -> cm.Bags:
    """The bags with their features matched to ``names``, or by position where one side has no names."""
    position = {name: column for column, name in enumerate(data.feature_names)}
    missing = [name for name in names if name not in position]
    if not missing and (len(names) == len(position) or not are_numbered(names)):
        return cm.Bags.from_instances(
            data.bags.instances[:, [position[name] for name in names]], data.bags.offsets
        )
    if not (are_numbered(names) or are_numbered(data.feature_names)):
        raise ValueError(f"{path} lacks {len(missing)} of the training features, such as {missing[0]!r}")
    if len(names) != len(position):
        raise ValueError(f"{path} has {len(position)} features, but the training data had {len(names)}")
    return data.bags


def are_numbered(names: Sequence[str]) -> bool:
    """Whether these are only the placeholders of a file without feature names."""
    return list(names) == [f"x{column}" for column in range(len(names))]


def estimator(name: str, args: Namespace) -> Any:
    return getattr(cm, name)(random_state=args.seed, n_jobs=args.jobs)


def check_output(path: Path, args: Namespace, folder: bool = False) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input."""
    inputs = [args.data, args.labels, args.model if args.command == "predict" else None]
    if path.exists() and any(source and source.is_file() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is also an input: choose another name for the output")
    if path.exists() and path.is_dir() != folder:
        raise ValueError(f"{path} is a {'file' if folder else 'folder'}: choose another name for the output")
    if args.command == "align" and path.resolve().is_relative_to(args.data.resolve()):
        raise ValueError(f"{path} lies inside {args.data}, where its masks would be taken for photos")
    (path if folder else path.parent).mkdir(parents=True, exist_ok=True)
