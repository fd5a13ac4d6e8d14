"""Arrays kept on disk under a digest of everything that they were computed from."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.storage import replacing

# Raise this whenever the same photo and settings would give other regions or descriptors.
VERSION = 1


def digest(*parts: Any) -> str:
    """One digest over arrays, by type, shape and values, and over plain values, by their ``repr``."""
    total = hashlib.sha256(str(VERSION).encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(repr((part.dtype.str, part.shape)).encode())
            total.update(part.tobytes())
        else:
            total.update(repr(part).encode() + b"\0")
    return total.hexdigest()[:32]


def cached(folder: Path, key: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The arrays stored under ``key``, or those of ``compute()``, which are then stored if possible."""
    path = folder / key[:2] / f"{key}.npz"
    # Damage shows as any of a dozen errors from zipfile, zlib and NumPy. Each only means a miss.
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
        if sorted(arrays.pop("names")) == sorted(arrays):
            return arrays
    arrays = compute()
    with suppress(OSError), replacing(path) as draft:
        # The zip format's checksums cover the arrays but not the list of them.
        np.savez_compressed(draft, allow_pickle=False, names=list(arrays), **arrays)
    return arrays
