"""One bag's features and coordinates, in an HDF5, NumPy or PyTorch file."""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.bags import LARGEST_FEATURE
from cmiml_numba.runtime.extras import needing
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import listed

# A NumPy file holds one array, so the coordinates of a.npy lie beside it.
COORDINATE_ENDINGS = ("_coords.npy", ".coords.npy")


@dataclass(frozen=True)
class FeatureFile:
    path: Path
    shape: tuple[int, int]
    dtype: np.dtype
    stamp: tuple[int, int]  # the file's size and time of change, which also keep stale results out of a cache
    encoder: str = ""  # what made the features, if the file says

    @classmethod
    def checked(cls, path: Path) -> FeatureFile:
        """From the file's header alone."""
        path = path.absolute()
        with _arrays(path) as (features, coordinates):
            shape = _matrix_shape(path, "features", features)
            if coordinates is not None and _matrix_shape(path, "coordinates", coordinates) != (shape[0], 2):
                raise ValueError(
                    f"there are {shape[0]} instances, but coordinates of shape {coordinates.shape}"
                )
            is_single = features.dtype.kind == "f" and features.dtype.itemsize <= 4
            return cls(
                path,
                shape,
                np.dtype(np.float32 if is_single else np.float64),
                _stamp(path),
                _encoder(features),
            )

    def features(self) -> np.ndarray:
        """(n_instances, n_features), checked."""
        with _arrays(self.path) as (features, _):
            return _checked_values("feature", self._read(features, self.shape).astype(self.dtype, copy=False))

    def coordinates(self) -> np.ndarray | None:
        """(n_instances, 2) x and y, if there are any."""
        with _arrays(self.path) as (_, coordinates):
            if coordinates is None:
                return None
            values = self._read(coordinates, (self.shape[0], 2))
            return _checked_values(
                "coordinate", values.astype(float if values.dtype.kind == "f" else np.int64)
            )

    def patch_size(self) -> float | None:
        """A patch's side in the units of the coordinates, if the file says it, as Trident's and CLAM's do."""
        with _arrays(self.path) as (_, coordinates):
            notes = dict(getattr(coordinates, "attrs", {}))
        is_full_size = np.all(notes.get("patch_level", 0) == 0)
        size = notes.get("patch_size_level0", notes.get("patch_size") if is_full_size else None)
        return float(size) if isinstance(size, Real) and 0 < float(size) < math.inf else None

    def unit(self) -> str:
        """Of the coordinates, if the file says that they are no pixels, as STAMP's micrometres are not."""
        with _arrays(self.path) as (_, coordinates):
            notes = {**coordinates.file.attrs, **coordinates.attrs} if hasattr(coordinates, "attrs") else {}
        unit = notes.get("unit", notes.get("units", "um" if "tile_size_um" in notes else ""))
        unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
        return "" if unit.lower().startswith(("px", "pixel")) else unit

    def _read(self, array: Any, shape: tuple[int, int]) -> np.ndarray:
        if _stamp(self.path) != self.stamp or array.shape[-2:] != shape:
            raise ValueError("the file has changed since its folder was read; read the folder again")
        return np.array(array, order="C").reshape(shape)


def _encoder(features: Any) -> str:
    """TRIDENT names it on the features, and STAMP on the file, with a hash of its code after it."""
    if not hasattr(features, "attrs"):
        return ""
    name = features.attrs.get("encoder", features.file.attrs.get("extractor", ""))
    name = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return re.sub(r"-[0-9a-f]{8}$", "", name.strip())


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _matrix_shape(path: Path, what: str, array: Any) -> tuple[int, int]:
    """Some tools leave a batch axis of length 1 in front."""
    shape = tuple(map(int, array.shape or ()))
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the {what} are not real numbers, but {str(array.dtype)[:40]}")
    if 0 in shape:
        raise ValueError(f"the {what} are empty: their shape is {shape}")
    if len(shape) < 2 or shape[:-2] not in ((), (1,)):
        raise ValueError(f"the {what} have shape {shape}, but need one row for each instance")
    check_dense_size(path, f"the {what}", math.prod(shape))
    return shape[-2], shape[-1]


def _checked_values(what: str, values: np.ndarray) -> np.ndarray:
    if not (float(values.min()) >= -LARGEST_FEATURE and float(values.max()) <= LARGEST_FEATURE):
        row, column = np.argwhere(~(np.abs(values) <= np.float64(LARGEST_FEATURE)))[0]
        raise ValueError(f"instance {row} has {values[row, column]:g} as {what} {column}")
    return values


@contextmanager
def _arrays(path: Path) -> Iterator[tuple[Any, Any]]:
    """The features and the coordinates or None, not read yet. Any failure is a ValueError with the path."""
    try:
        if path.suffix.lower() == ".npy":
            beside = [path.with_name(path.stem + ending) for ending in COORDINATE_ENDINGS]
            yield _mapped(path), next((_mapped(file) for file in beside if file.exists()), None)
        elif path.suffix.lower() == ".pt":
            yield _tensors(path)
        else:
            with needing("formats", f"{path}: HDF5 files"):
                import h5py
            with h5py.File(path, "r") as file:
                names = [name for name in ("features", "feats") if name in file]
                if not names:
                    raise ValueError(f"it has no 'features', only {listed(list(file)) or 'an empty group'}")
                yield _dataset(file, names[0]), _dataset(file, "coords") if "coords" in file else None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # neither NumPy nor h5py has one type for damage
        cause = " ".join(str(error).split()).removeprefix(f"{path}: ")[:200]
        verdict = "" if isinstance(error, ValueError) else "it is damaged or cannot be opened: "
        raise ValueError(f"{path}: {verdict}{cause}") from error


def _tensors(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """One tensor, or a dict of them under the names that an HDF5 file has. No code in the file is run."""
    with needing("deep", f"{path}: PyTorch's files"):
        import torch
    content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    named = content if isinstance(content, dict) else {"features": content}
    features, coordinates = named.get("features", named.get("feats")), named.get("coords")
    if not isinstance(features, torch.Tensor):
        raise ValueError("it holds neither a tensor nor a dict with one as 'features'")
    features = features.float() if features.dtype == torch.bfloat16 else features
    return features.detach().numpy(), None if coordinates is None else np.asarray(coordinates)


def _mapped(path: Path) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path.name} is cut short, or holds no plain NumPy array ({error})") from error


def _dataset(file: Any, name: str) -> Any:
    import h5py

    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name!r} is a link, but must lie in the file itself")
    node = file[name]
    if not isinstance(node, h5py.Dataset) or node.external or node.is_virtual:
        raise ValueError(f"{name!r} must be one array, within the file itself")
    # HDF5 gives zeros for whatever a run that was stopped did not get to write.
    if node.size and node.id.get_space_status() == h5py.h5d.SPACE_STATUS_NOT_ALLOCATED:
        raise ValueError(f"{name!r} was declared, but never written")
    if node.size and node.chunks:
        check_dense_size(file.filename, f"the {name}", node.size)
        n_chunks = math.prod(-(-size // chunk) for size, chunk in zip(node.shape, node.chunks, strict=True))
        if node.id.get_num_chunks() < n_chunks:
            raise ValueError(f"only a part of {name!r} was written")
    return node
