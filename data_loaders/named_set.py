"""What is known of a named data set before it is read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cmiml_numba.dataset import Dataset


@dataclass(frozen=True)
class NamedSet:
    name: str
    read: Callable[[Path], Dataset]  # from the data folder
    summary: str
    credit: str  # creators and terms
    published_as: str | None = None  # the papers' name for it, which finds their figures
