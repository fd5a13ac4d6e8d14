"""The methods that ours are compared with. They have the same interface."""

from cmiml_numba.baselines.knn_aligner import KNNAligner
from cmiml_numba.baselines.pooled import PooledFeatures
from cmiml_numba.baselines.random_tag import RandomTag

__all__ = ["KNNAligner", "PooledFeatures", "RandomTag"]
