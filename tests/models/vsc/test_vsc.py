import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from cmiml_numba import VSCAligner
from cmiml_numba.evaluation.catalogue import PAPER_SETTINGS
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.models.vsc.margin import MarginProblem
from tests.odd_inputs import BAGS, LABELS


def test_what_a_fit_exposes(digits):
    model = VSCAligner(2).fit(digits.bags, digits.labels)
    tags = digits.labels[digits.bags.bag_index]
    assert not model.confidence_[tags == 0].any()
    assert np.mean(model.confidence_.argmax(axis=1) == digits.instance_labels) > 0.9
    assert_array_equal(model.candidates_.sum(axis=1), np.minimum(tags.sum(axis=1), 2))
    assert model.candidates_[np.arange(len(tags)), model.instance_labels_].all()
    assert np.diff(model.confidence_history_).max() <= 0
    assert model.objective_history_[-1] < model.objective_history_[0]


def test_the_paper_s_settings_learn(digits):
    labels = VSCAligner(**PAPER_SETTINGS).fit_predict(digits.bags, digits.labels)
    assert np.mean(labels == digits.instance_labels) > 0.7


def test_a_strong_pairwise_term_gives_a_bag_one_label(digits):
    labels = VSCAligner(pairwise=100).fit(digits.bags, digits.labels).predict_instances(digits.bags)
    assert all(len(set(part)) == 1 for part in np.split(labels, digits.bags.offsets[1:-1]))


def test_given_candidates_replace_the_factorisation(digits):
    wrong = (digits.instance_labels + 1) % 10
    assert_array_equal(
        VSCAligner().fit_predict(digits.bags, digits.labels, candidates=np.eye(10)[wrong]), wrong
    )


def test_a_huge_bag_is_refused_for_the_pairwise_term():
    with pytest.raises(ValueError, match="bag 1 has 5001 instances"):
        VSCAligner(pairwise=1).fit([np.zeros((1, 1)), np.zeros((5001, 1))], [1, 1])


@pytest.mark.parametrize("name", ["n_candidates", "pairwise", "loss", "n_neighbors", "ridge", "n_landmarks"])
def test_a_bad_parameter_is_named(name):
    with pytest.raises(ValueError, match=name):
        VSCAligner(**{name: -1}).fit(BAGS, LABELS)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock"])
def test_all_landmarks_give_the_exact_kernel(metric):
    points = np.random.default_rng(0).normal(size=(40, 5))
    features = LandmarkFeatures.of(points, 0.3, 99, manhattan=metric == "cityblock").transform(points)
    assert_allclose(features @ features.T, np.exp(-0.3 * cdist(points, points, metric)), atol=1e-9)


def test_the_procedure_starts_from_the_confidence_and_then_follows_the_best_candidates(digits, monkeypatch):
    seen, epoch = [], MarginProblem.epoch

    def watched(problem, weights, anchors, order, steps):
        if steps.any():
            seen.append((problem.ridge, anchors))
        return epoch(problem, weights, anchors, order, steps)

    monkeypatch.setattr(MarginProblem, "epoch", watched)
    first = VSCAligner(n_rounds=1, n_epochs=1).fit(digits.bags, digits.labels)
    VSCAligner(n_rounds=2, n_epochs=1).fit(digits.bags, digits.labels)
    weighted = first.confidence_ * first.candidates_
    assert seen[0][0] == 1 / len(digits)
    assert_allclose(seen[0][1], weighted / weighted.sum(axis=1, keepdims=True))
    assert_array_equal(seen[2][1], np.eye(10)[first.instance_labels_])
