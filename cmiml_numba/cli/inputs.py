"""From the command's arguments to data and estimators."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import cmiml_numba as cm
from cmiml_numba.cli.parser import BASELINES, RIVALS
from cmiml_numba.dataset import Dataset, PhotoOrigin
from cmiml_numba.io.mulan import files_beside
from cmiml_numba.io.photos import PHOTO_SUFFIXES, Photos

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


def read_labelled(args: Namespace) -> Dataset | Photos:
    found = read_input(args, args.data, args.labels)
    if not found.labels.any():
        raise ValueError(f"{args.data} has no labels: name a file of them with --tags")
    return found


def as_bags(found: Dataset | Photos, args: Namespace) -> Dataset:
    """The command's DATA as bags. Photos are cut and described, and ``origin`` holds the transformer."""
    if isinstance(found, Dataset):
        return found
    if args.features != "dinov2" and args.segmentation != "patches":
        _refuse(args, ("backbone", "device"), "photos without --features dinov2 or --segmentation patches")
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
        # A worker process may have another working folder.
        origin=PhotoOrigin([path.absolute() for path in photos.paths], regions),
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
    model = getattr(cm.baselines if name in BASELINES else cm, name)()
    settings = {"random_state": args.seed, "n_jobs": args.jobs}
    model.set_params(**{key: value for key, value in settings.items() if key in model.get_params()})
    return cm.baselines.Tuned(model, random_state=args.seed) if name in RIVALS else model


def check_output(path: Path, args: Namespace, contents: Sequence[str] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input.

    With ``contents``, it is a folder that gets those files and subfolders.
    """
    if path.exists() and path.is_dir() != bool(contents):
        raise ValueError(
            f"{path} is a {'file' if contents else 'folder'}: choose another name for the output"
        )
    names = ["data", "labels", "test", "test_tags"] + ["model"] * (args.command == "predict")
    inputs = [source for source in _given(args, names).values() if source.exists()]
    inputs += [xml for source in inputs if source.suffix.lower() == ".arff" for xml in files_beside(source)]
    for written, source in product([path / name for name in contents] or [path], inputs):
        if written.exists() and any(map(written.samefile, [source, *source.resolve().parents])):
            verb = "holds" if written.is_dir() else "is also"
            raise ValueError(f"{written} {verb} an input: choose another name for the output")
        like_photos = written.name == "masks" or written.suffix.lower() in PHOTO_SUFFIXES
        if like_photos and written.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"{written} lies inside {source}, where it would be mixed with the photos")
    (path if contents else path.parent).mkdir(parents=True, exist_ok=True)
