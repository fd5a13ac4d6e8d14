"""Linear scores on a photo's regions, and two ways to put them on one scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Linear:
    """Some linear functions of a feature vector."""

    weights: np.ndarray  # (d, n_functions)
    biases: np.ndarray  # (n_functions,)

    def of(self, features: np.ndarray, chosen: Any = slice(None)) -> np.ndarray:
        """(n_rows, n_chosen) for ``features`` (n_rows, d), in their precision."""
        weights = self.weights[:, chosen].astype(features.dtype, copy=False)
        return features @ weights + self.biases[chosen].astype(features.dtype, copy=False)


def over_peak(scores: np.ndarray) -> np.ndarray:
    """(n_regions, n) each column as a share of its maximum, and 0 where it is negative."""
    return np.maximum(scores, 0) / np.maximum(scores.max(axis=0), 1e-6)


def over_range(scores: np.ndarray) -> np.ndarray:
    """(n_regions, n) each column stretched from 0 to 1; all 1 if it is constant."""
    return 1 - (scores.max(axis=0) - scores) / np.maximum(np.ptp(scores, axis=0), 1e-6)
