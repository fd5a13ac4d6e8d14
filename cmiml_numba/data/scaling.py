"""Scaling instances."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags, with_feature_names
from cmiml_numba.data.validation import check_bags, check_choice
from cmiml_numba.state.estimator import StoredEstimator
from cmiml_numba.state.fields import Alias

SCALINGS = ("standard", "hellinger", "unit", "none", "whiten")
# Added to each variance before whitening, as a fraction of their mean, so that noise is not blown up.
_WHITENING_FLOOR = 0.01
_MOST_WHITENED_FEATURES = 5000


@dataclass(frozen=True, eq=False)
class Scaling:
    """One of ``SCALINGS``, with what it learned from the training instances."""

    kind: str
    mean: np.ndarray | None = None  # (n_features,) for "standard" and "whiten"
    # For "standard", (n_features,) 1 / deviation, or 0 if constant. For "whiten", a square matrix.
    factor: np.ndarray | None = None

    @classmethod
    def of(cls, kind: str, bags: Bags) -> Scaling:
        """Fit on the training bags."""
        if check_choice("scaling", kind, SCALINGS) not in ("standard", "whiten"):
            return cls(kind)
        mean = bags.instances.mean(axis=0, dtype=np.float64)
        deviation = bags.instances.std(axis=0, dtype=np.float64)
        # A constant feature's deviation is rounding noise, which must not be blown up to 1.
        varies = (np.ptp(bags.instances, axis=0) > 0) & (deviation > 1e-14 * np.abs(mean))
        factor = np.divide(1.0, deviation, out=np.zeros_like(deviation), where=varies)
        if kind == "whiten":
            factor = factor[:, None] * _whitening((bags.instances - mean) * factor)
        return cls(kind, mean, factor)

    def apply(self, bags: Bags) -> Bags:
        """The scaled bags: a float64 copy, or for "none" the bags themselves, in memory."""
        if self.kind == "none":
            return bags.loaded()
        instances = np.asarray(bags.instances, dtype=np.float64)
        if self.mean is not None and self.factor is not None:
            multiply = np.matmul if self.kind == "whiten" else np.multiply
            return Bags.from_instances(multiply(instances - self.mean, self.factor), bags.offsets)
        if self.kind == "hellinger":
            instances = np.copysign(np.sqrt(np.abs(instances)), instances)
        norms = np.linalg.norm(instances, axis=1, keepdims=True)
        return Bags.from_instances(instances / np.where(norms > 0, norms, 1.0), bags.offsets)


def _whitening(standardised: np.ndarray) -> np.ndarray:
    """(d, d) V (w + floor · mean(w))^-½ Vᵀ, where w and V are the covariance's eigenvalues and vectors.

    Turning back by Vᵀ changes no distance. It frees the result from the signs and the order of the vectors.
    """
    n_instances, n_features = standardised.shape
    if n_features > _MOST_WHITENED_FEATURES:
        raise ValueError(f"whitening takes at most {_MOST_WHITENED_FEATURES} features, not {n_features}")
    variances, vectors = np.linalg.eigh(standardised.T @ standardised / n_instances)
    floor = _WHITENING_FLOOR * variances.mean() or 1.0
    return vectors / np.sqrt(variances + floor) @ vectors.T


class InstanceScaler(TransformerMixin, StoredEstimator):
    """Scale every instance of every bag.

    Parameters
    ----------
    scaling : {"standard", "hellinger", "unit", "none", "whiten"}
        ``"standard"`` gives each feature mean 0 and variance 1 over the training instances, and
        ignores one that is constant there.
        ``"unit"`` gives each instance norm 1, as the CMIML paper does; an all-zero one stays zero.
        ``"hellinger"`` takes square roots, keeping signs, and then unit norm. It suits histograms.
        ``"whiten"`` standardises, and then removes the features' correlations.

    See Also
    --------
    sklearn.preprocessing.StandardScaler : Standardises the rows of one matrix.

    References
    ----------
    Arandjelović and Zisserman, "Three Things Everyone Should Know to Improve Object Retrieval", CVPR 2012,
    for Hellinger's scaling.

    Kessy, Lewin and Strimmer, "Optimal Whitening and Decorrelation", The American Statistician 2018.
    """

    n_features_in_: int
    scaling_: Scaling
    mean_ = Alias("scaling_.mean")
    factor_ = Alias("scaling_.factor")

    def __init__(self, scaling: str = "standard") -> None:
        self.scaling = scaling

    def fit(self, bags: Any, Y: Any = None) -> Self:
        """Learn the features' means and deviations, if the scaling needs them. ``Y`` is not used."""
        bags = check_bags(bags)
        names = {"feature_names_in_": bags.feature_names} if bags.feature_names else {}
        return self._replace_fit(
            {"n_features_in_": bags.n_features, "scaling_": Scaling.of(self.scaling, bags), **names}
        )

    def transform(self, bags: Any) -> Bags:
        """The scaled bags. Features that have names keep them, and come in the training order."""
        check_is_fitted(self)
        bags = check_bags(bags, self.n_features_in_, self.__dict__.get("feature_names_in_"))
        return with_feature_names(self.scaling_.apply(bags), bags.feature_names)
