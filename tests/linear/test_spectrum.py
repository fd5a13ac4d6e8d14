import numpy as np
from numpy.testing import assert_allclose

from cmiml_numba import bag_kernels
from cmiml_numba.linear.spectrum import KernelSums, Spectrum

rng = np.random.default_rng(0)
POINTS = rng.normal(size=(30, 1, 2))
TARGETS = np.sign(POINTS[:, 0] + 0.5 * rng.normal(size=(30, 2)))


def test_left_out_scores_equal_refitting():
    K = bag_kernels(POINTS)[0]
    for bag, scores in enumerate(Spectrum.of(K, TARGETS).left_out_scores(0.3)):
        rest = np.arange(30) != bag
        assert_allclose(
            scores, K[bag, rest] @ np.linalg.solve(K[rest][:, rest] + 0.3 * np.eye(29), TARGETS[rest])
        )


def test_the_best_shift_minimises_generalised_cross_validation():
    K = bag_kernels(POINTS)[0]

    def error(shift):
        residual = np.eye(30) - K @ np.linalg.solve(K @ K + shift * np.eye(30), K)
        return np.sum((residual @ TARGETS) ** 2) / (1.05 * np.trace(residual) - 0.05 * 30) ** 2

    best = Spectrum.of(K, TARGETS).best_shift()
    assert error(best) < min(error(best * 2), error(best / 2))


def test_a_repeated_bag_does_not_switch_the_penalty_off():
    K, twice = bag_kernels(POINTS, gamma=5)[0], [*range(30), 0]
    shifts = (
        Spectrum.of(K, TARGETS).best_shift(),
        Spectrum.of(K[twice][:, twice], TARGETS[twice]).best_shift(),
    )
    assert shifts[1] > shifts[0] / 3


def test_against_landmarks_the_error_counts_what_they_cannot_reach():
    kernels = bag_kernels(POINTS, POINTS[:8], epsilons=0)
    K, best = kernels[0], KernelSums.of(kernels, TARGETS > 0).spectrum().best_shift()

    def error(shift):
        hat = K @ np.linalg.solve(K.T @ K + shift * np.eye(8), K.T)
        return np.sum((TARGETS - hat @ TARGETS) ** 2) / (30 - 1.05 * np.trace(hat)) ** 2

    assert error(best) < min(error(best * 2), error(best / 2))
