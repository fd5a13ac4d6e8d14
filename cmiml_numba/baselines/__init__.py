"""The methods that ours are compared with. They have the same interface."""

from cmiml_numba.baselines.pooled import PooledFeatures

__all__ = ["PooledFeatures"]
