import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.svm import LinearSVC

from cmiml_numba import Bags
from cmiml_numba.compiled.labelling import most_violated, pair_weights
from cmiml_numba.models.vsc.confidence import tag_cooccurrence
from cmiml_numba.models.vsc.margin import (
    LOSSES,
    MarginProblem,
    best_labels,
    candidate_loss,
    concave_convex,
    label_loss,
)
from tests.reference import alignment as reference


def small_bag(seed, loss_name="zero-one"):
    rng = np.random.default_rng(seed)
    size, n_labels = rng.integers(1, 5), rng.integers(1, 5)
    candidates = rng.random((size, n_labels)) < 0.5
    candidates[~candidates.any(axis=1), 0] = True
    loss = label_loss(loss_name, tag_cooccurrence(rng.integers(2, size=(9, n_labels))))
    scores = rng.normal(size=candidates.shape) + rng.choice([0, 3]) * candidates
    return scores, rng.normal(size=(size, 2)), candidates, loss


def searched(scores, points, alpha, candidates, loss):
    augmented = scores + candidate_loss(candidates, loss)
    labels, outside = most_violated(augmented, pair_weights(points, 2.0, alpha), candidates)
    if not candidates.all():
        assert not candidates[np.arange(len(labels)), labels].all()
        assert outside == pytest.approx(reference.compatibility(augmented, points, 2, alpha, labels))
    best = best_labels(scores, candidates, Bags([points]), 2.0, alpha)
    assert candidates[np.arange(len(best)), best].all()
    return outside, reference.compatibility(scores, points, 2, alpha, best)


@pytest.mark.parametrize("loss_name", LOSSES)
def test_without_the_pairwise_term_inference_equals_enumeration(loss_name):
    for seed in range(150):
        scores, points, candidates, loss = small_bag(seed, loss_name)
        expected = reference.maxima(scores, points, 2, 0, candidates, loss)
        assert searched(scores, points, 0.0, candidates, loss) == pytest.approx(expected)


def test_with_it_the_local_search_is_nearly_always_exact():
    exact = []
    for seed in range(200):
        scores, points, candidates, loss = small_bag(seed)
        expected = reference.maxima(scores, points, 2, 1, candidates, loss)
        exact.append(searched(scores, points, 1.0, candidates, loss) == pytest.approx(expected))
    assert np.mean(exact) >= 0.97


@given(seed=st.integers(0, 999), alpha=st.sampled_from([0.0, 0.01]))
def test_the_objective_is_equation_7_and_a_step_follows_its_gradient(seed, alpha):
    _, points, candidates, loss = small_bag(seed, "soft")
    problem = MarginProblem(
        Bags([points]), points, candidates, candidate_loss(candidates, loss), 2.0, alpha, 0.3
    )
    weights = np.random.default_rng(seed + 1).normal(size=(len(loss), 2))

    def objective(w):
        outside, inside = reference.maxima(points @ w.T, points, 2, alpha, candidates, loss)
        return 0.15 * np.sum(w**2) + max(0, outside - inside)

    anchors = problem.best_candidates(weights)
    assert problem.objective(weights, anchors) == pytest.approx(objective(weights))
    stepped, direction = weights.copy(), np.random.default_rng(0).normal(size=weights.shape)
    problem.epoch(stepped, anchors, np.array([0]), np.array([1.0]))
    slope = (objective(weights + 1e-7 * direction) - objective(weights - 1e-7 * direction)) / 2e-7
    assert np.vdot(weights - stepped, direction) == pytest.approx(slope, abs=1e-5)


def test_with_one_candidate_a_region_it_is_the_multiclass_svm():
    rng = np.random.default_rng(0)
    truth = np.arange(60) % 3
    points, candidates = np.eye(3)[truth] * 2 + rng.normal(size=(60, 3)), np.eye(3)[truth] > 0
    problem = MarginProblem(Bags(points[:, None]), points, candidates, 1.0 - candidates, 1.0, 0.0, 0.1)
    weights, _ = concave_convex(problem, candidates * 1.0, 1, 400, np.random.RandomState(0))
    svm = LinearSVC(multi_class="crammer_singer", C=1 / 6, fit_intercept=False, max_iter=10**6).fit(
        points, truth
    )
    assert_allclose(weights, svm.coef_, atol=0.01)
