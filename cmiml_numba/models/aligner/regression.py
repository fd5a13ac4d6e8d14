"""The kernel ridge regression that every round of TagAligner solves, decomposed once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Blocks
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.kernels.pooled_points import pooled_points
from cmiml_numba.linear.left_out import LeftOutRidge, jittered
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.defaults import default_gamma, fit_scaling

_ROWS_AT_ONCE = 1024
_POOL_A_LANDMARK = 10  # instances among which its neighbours are sought


class Regression(NamedTuple):
    """The training instances, ready for any number of alignments."""

    scaling: Scaling
    scaled: Bags
    landmarks: LandmarkFeatures
    left_out: LeftOutRidge

    @property
    def nbytes(self) -> int:
        return self.scaled.instances.nbytes + self.left_out.nbytes


def prepare_regression(
    bags: Bags, labels: np.ndarray, settings: AlignerSettings, groups: np.ndarray | None = None
) -> Regression:
    """Scale the bags, draw the landmarks, and decompose their kernel."""
    scaling = fit_scaling(settings.scaling, bags, labels, settings.n_jobs, groups)
    scaled = scaling.apply(bags)
    points = _landmark_points(scaled, settings, groups)
    landmarks = LandmarkFeatures.plain(points, default_gamma(scaled, settings.width))
    dtype = np.float64 if len(bags.instances) * len(points) <= settings.most_float64_values else np.float32
    kernel = Blocks(scaled, _ROWS_AT_ONCE).by_instance(
        lambda block: landmarks.kernel(block.bags.instances, settings.n_jobs, dtype)
    )
    penalty = jittered(landmarks.own_kernel(settings.n_jobs))
    return Regression(scaling, scaled, landmarks, LeftOutRidge(kernel, penalty, bags.sizes, groups))


def _landmark_points(bags: Bags, settings: AlignerSettings, groups: np.ndarray | None) -> np.ndarray:
    shuffled = check_random_state(settings.random_state).permutation(len(bags.instances))
    drawn = shuffled[: settings.n_landmarks]
    if not settings.shareable:
        return bags.instances[drawn]
    pool = shuffled[: _POOL_A_LANDMARK * len(drawn)]
    owners = bags.bag_index[pool] if groups is None else groups[bags.bag_index[pool]]
    return pooled_points(bags.instances[pool], owners, np.arange(len(drawn)))
