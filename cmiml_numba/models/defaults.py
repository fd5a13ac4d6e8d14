"""Settings that follow the training data, for the parameters that a user leaves at ``"auto"``."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import SCALINGS, Scaling
from cmiml_numba.data.validation import check_choice, check_positive, is_auto
from cmiml_numba.kernels.bag_kernel import bag_kernels
from cmiml_numba.kernels.graphs import mean_distances
from cmiml_numba.kernels.landmarks import pooled_landmarks
from cmiml_numba.linear.spectrum import Spectrum
from cmiml_numba.runtime.threads import blas_threads

MEMORY_BUDGET = 4e9  # bytes
WIDTH = 3.0
EPSILON_FRACTION = 0.75
# The scaling is chosen on at most this many bags and instances, so that its cost is bounded.
_SAMPLE_BAGS, _SAMPLE_INSTANCES, _FEWEST_SAMPLE_BAGS = 400, 4000, 50
_INSTANCES_A_FEATURE, _MOST_TRIED_WHITENED = 10, 256
_TRIAL_RIDGES = (0.01, 0.1, 1.0)
_POOL_A_LANDMARK = 10  # points among which its neighbours are sought


def positive_or_auto(name: str, value: Any) -> float | None:
    """The parameter's checked value, or None if it is left to the data."""
    return None if is_auto(value) else check_positive(name, value)


def default_gamma(bags: Bags, width: float = WIDTH) -> float:
    """``width`` over the mean squared distance between instances, which is twice their total variance."""
    sample = bags.instances[:: len(bags.instances) // 100_000 + 1]
    # Shifted by one instance, so that identical instances give exactly 0.
    variance = float(np.var(sample - sample[0], axis=0, dtype=np.float64).sum())
    return width / (2 * variance) if variance > 1e-300 else 1.0


def unit_variance_factor(bags: Bags) -> float:
    """The factor that gives centred instances a mean squared norm of 1."""
    return float(np.sqrt(default_gamma(bags, width=2.0)))


def default_epsilon(bags: Bags, fraction: float = EPSILON_FRACTION, n_jobs: int | None = None) -> float:
    """A ``fraction`` of the typical distance within a bag."""
    means = mean_distances(bags, n_jobs)[bags.sizes > 1]
    return fraction * float(means.mean()) if len(means) else 0.0


def draw_landmarks(
    points: np.ndarray, groups: np.ndarray, n_landmarks: int, shareable: bool, random_state: Any
) -> np.ndarray:
    """Some of the ``points`` at random. If ``shareable``, each is pooled with points of other ``groups``."""
    shuffled = check_random_state(random_state).permutation(len(points))
    drawn = shuffled[:n_landmarks]
    if not shareable:
        return points[drawn]
    pool = shuffled[: _POOL_A_LANDMARK * len(drawn)]
    return pooled_landmarks(points[pool], groups[pool], np.arange(len(drawn)), n_landmarks)


def candidate_scalings(bags: Bags) -> list[str]:
    """The scalings to choose among. Whitening needs many instances for each feature, and takes d² each."""
    can_whiten = bags.n_features <= min(len(bags.instances) // _INSTANCES_A_FEATURE, _MOST_TRIED_WHITENED)
    return [name for name in SCALINGS if name != "whiten" or can_whiten]


def fit_scaling(
    scaling: str, bags: Bags, labels: np.ndarray, n_jobs: int | None = None, groups: np.ndarray | None = None
) -> Scaling:
    """The fitted scaling. ``"auto"`` takes the one under which the bags' labels are easiest to predict."""
    check_choice("scaling", scaling, ("auto", *SCALINGS))
    if is_auto(scaling):
        shuffled = np.random.default_rng(0).permutation(len(bags))
        if groups is not None:
            # One bag of each group, so that leaving out a bag leaves out its group.
            shuffled = shuffled[np.sort(np.unique(groups[shuffled], return_index=True)[1])]
        shuffled = shuffled[:_SAMPLE_BAGS]
        n_fitting = np.searchsorted(np.cumsum(bags.sizes[shuffled]), _SAMPLE_INSTANCES)
        chosen = np.sort(shuffled[: max(n_fitting, _FEWEST_SAMPLE_BAGS)])
        sample = _thinned(bags[chosen])
        candidates = candidate_scalings(sample)
        errors = [_left_out_error(name, sample, labels[chosen], n_jobs) for name in candidates]
        # Rounded, so that a tie goes to the first on every machine.
        scaling = candidates[np.argmin(np.round(errors, 6))]
    return Scaling.of(scaling, bags)


def _thinned(bags: Bags) -> Bags:
    stride = len(bags.instances) // (2 * _SAMPLE_INSTANCES) + 1
    return bags if stride == 1 else Bags([bag[::stride] for bag in bags])


def _left_out_error(scaling: str, bags: Bags, labels: np.ndarray, n_jobs: int | None) -> float:
    """The leave-one-out squared error of kernel ridge regression, at its best penalty."""
    scaled = Scaling.of(scaling, bags).apply(bags)
    kernel = bag_kernels(scaled, gamma=default_gamma(scaled), epsilons="mean", n_jobs=n_jobs)[0]
    # Centre the targets. Otherwise, with rare labels, the flattest kernel wins by fitting their constant -1.
    norms, targets = np.sqrt(np.diag(kernel)), 2.0 * (labels - labels.mean(axis=0))
    with blas_threads(1):
        spectrum = Spectrum.of(kernel / np.outer(norms, norms), targets)
        return min(np.mean((spectrum.left_out_scores(ridge) - targets) ** 2) for ridge in _TRIAL_RIDGES)
