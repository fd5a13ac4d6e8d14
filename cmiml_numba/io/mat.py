"""MATLAB files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io


def read_variables(path: Path) -> dict[str, Any]:
    """The variables of a MAT file. The fields of a struct appear as ``struct.field``."""
    variables: dict[str, Any] = {}

    def collect(name: str, value: Any) -> None:
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                collect(f"{name}.{field}", value[field].item())
        else:
            variables[name] = value

    for name, value in scipy.io.loadmat(path).items():
        if not name.startswith("__"):
            collect(name, value)
    return variables
