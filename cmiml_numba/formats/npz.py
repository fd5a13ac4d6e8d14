"""The native form: NumPy arrays and a JSON description in one archive, without pickle.

Array                 Holds
description           JSON as bytes: the format, its version, the names, the groups and the notes on the tags
instances, offsets    bag i is instances[offsets[i]:offsets[i + 1]]
labels, unknown       (n_bags, n_labels) 0/1, and the mask of the unknown cells
sources, original     those of the ``TagTable``

The instances' labels, tags and pixel counts follow where the data set has them.
"""

import io
import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.tag_table import notes_of, with_stored_notes
from cmiml_numba.runtime.memory import check_dense_size

FORMAT = "cmiml_numba dataset"
# Version 2 adds unknown labels, groups and notes on the tags. Data without them are written as version 1.
VERSION = 2
_NAMES = ("label_names", "bag_ids", "feature_names")


def write_npz(data: Dataset, path: Path) -> None:
    arrays: dict[str, Any] = {
        "instances": data.bags.loaded().instances,
        "offsets": data.bags.offsets,
        "labels": (data.labels == 1).astype(np.uint8),
        "unknown": np.isnan(data.labels) if np.isnan(data.labels).any() else None,
        "sources": data.tags.sources,
        "original": data.tags.original,
        "instance_labels": data.instance_labels,
        "pixel_counts": data.pixel_counts,
        "instance_tags": data.instance_tags,
    }
    arrays = {name: array for name, array in arrays.items() if array is not None}
    # Names go into JSON because NumPy's strings lose trailing NULs and are all as long as the longest.
    added = {"groups": data.groups, "tag_notes": notes_of(data.tags)}
    added = {name: value for name, value in added.items() if value}
    version = VERSION if added or "unknown" in arrays else 1
    description = {"format": FORMAT, "version": version, "name": data.name, "arrays": list(arrays), **added}
    description |= {names: getattr(data, names) for names in _NAMES}
    with path.open("wb") as file:
        np.savez_compressed(
            file, description=np.frombuffer(json.dumps(description).encode(), np.uint8), **arrays
        )
    with zipfile.ZipFile(path) as archive:
        _check_size(path, archive)


def _check_size(path: Path, archive: zipfile.ZipFile) -> None:
    check_dense_size(path, "the archive", sum(entry.file_size for entry in archive.infolist()) // 8)


def read_npz(path: Path, *, labelled: bool = True) -> Dataset:
    members = _members(path)
    description = _description(members)
    try:
        arrays = {name: members[name] for name in description["arrays"]}
        labels = (
            np.where(arrays["unknown"], np.nan, arrays["labels"]) if "unknown" in arrays else arrays["labels"]
        )
        names = {kind: description[kind] for kind in _NAMES}
        data = Dataset(
            Bags.from_instances(arrays["instances"], arrays["offsets"]),
            labels,
            groups=description.get("groups"),
            instance_labels=arrays.get("instance_labels"),
            pixel_counts=arrays.get("pixel_counts"),
            instance_tags=arrays.get("instance_tags"),
            name=str(description["name"]),
            **names,
        )
        by_cell: dict[str, Any] = {
            name: arrays[name].reshape(labels.shape) for name in ("sources", "original") if name in arrays
        }
        data.tags = with_stored_notes(replace(data.tags, **by_cell), description.get("tag_notes", {}))
    except KeyError as error:
        raise ValueError(f"the file is damaged: {error} is missing") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"the file is damaged: {error}") from error
    if labelled:
        return data
    return Dataset(data.bags, bag_ids=data.bag_ids, feature_names=data.feature_names, name=data.name)


def _description(members: dict[str, np.ndarray]) -> dict[str, Any]:
    try:
        description = json.loads(members["description"].tobytes())
    except (KeyError, ValueError, RecursionError):
        description = None
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise ValueError(f"not a data set from write_dataset, or a damaged one: it holds {list(members)}")
    version = description.get("version")
    if version not in (1, VERSION):
        raise ValueError(
            f"the file has format version {version!r}, but this cmiml_numba reads up to version {VERSION}; "
            "upgrade cmiml_numba"
        )
    return description


def _members(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except Exception as error:  # zipfile has no one type for damage
            raise ValueError(f"not an NPZ file, or a damaged one: {error}") from error
        entries = archive.infolist()
        _check_size(path, archive)
        try:
            return {entry.filename.removesuffix(".npy"): _array(archive, entry) for entry in entries}
        except Exception as error:
            raise ValueError(f"the file is damaged, or not from write_dataset: {error}") from error


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """Unlike ``np.load``, this verifies the checksum and the claimed shape before it allocates."""
    with archive.open(entry) as member:
        stream = io.BytesIO(member.read(entry.file_size))
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise ValueError(f"{entry.filename!r} holds pickled objects, which are never loaded")
    if math.prod(shape) * dtype.itemsize != entry.file_size - stream.tell():
        raise ValueError(f"{entry.filename!r} does not hold the shape {shape} that it claims")
    check_dense_size(str(archive.filename), repr(entry.filename), math.prod(shape))
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
