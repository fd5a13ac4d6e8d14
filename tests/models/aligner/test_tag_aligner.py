import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from benchmarks.own_trials import add_false_tags
from cmiml_numba import Bags, TagAligner
from cmiml_numba.data.synthetic import digit_bags
from cmiml_numba.linear import logistic
from cmiml_numba.linear.left_out import LeftOutRidge
from cmiml_numba.linear.logistic import calibrated_logits, fit_calibration
from cmiml_numba.models.aligner.method import alternate
from cmiml_numba.models.aligner.predictor import false_tag_probabilities, fit_noisy_calibration
from cmiml_numba.models.assignment import (
    Assignment,
    Cohesion,
    assign,
    fit_sharpness,
    least_regions,
)
from tests.odd_inputs import BAGS, LABELS
from tests.reference.tag_aligner import naive_rounds

ASSIGNMENT = Assignment(0.8, 0.4, doubt_tags=True)


@given(
    sizes=st.lists(st.integers(1, 9), min_size=2, max_size=8), rank=st.integers(1, 6), seed=st.integers(0, 99)
)
def test_left_out_scores_equal_refitting_without_the_bag(sizes, rank, seed):
    rng = np.random.default_rng(seed)
    bags, targets = Bags([rng.normal(size=(size, rank)) for size in sizes]), rng.normal(size=(sum(sizes), 2))
    regression = LeftOutRidge(bags.instances.copy(), np.eye(rank), bags.sizes)

    def fit(rows, ridge):
        X = bags.instances[rows]
        return np.linalg.solve(X.T @ X + ridge * np.eye(rank), X.T @ targets[rows])

    for ridge in (0.1, 2.0):
        expected = [bag @ fit(bags.bag_index != index, ridge) for index, bag in enumerate(bags)]
        assert_allclose(regression.scores(targets, ridge), np.vstack(expected), atol=1e-9)
        assert_allclose(regression.weights(targets, ridge), fit(slice(None), ridge), atol=1e-9)


def test_a_tag_is_boosted_only_until_it_has_its_share():
    bags, trust = Bags(np.zeros((1, 10, 1))), np.array([[1.0, 1.0, 0.0]])
    logits = np.c_[np.linspace(1, 4, 10), np.zeros(10), np.full(10, 9)]
    assert_allclose(assign(bags, logits, trust, 0 * trust, ASSIGNMENT)[:, :2], softmax(logits[:, :2], axis=1))
    shared = assign(bags, logits, trust, least_regions(bags, trust, 0.8), ASSIGNMENT)
    assert_allclose(shared.sum(axis=0), [6, 4, 0], atol=0.01)
    assert (np.diff(shared[:, 1]) < 0).all()
    assert assign(bags, 20 * logits, trust, least_regions(bags, trust, 0.8), ASSIGNMENT)[:, 1].sum() < 0.01


def test_a_trusted_tag_is_owed_one_region_where_there_are_enough():
    bags = Bags([np.zeros((3, 1)), np.zeros((1, 1))])
    assert least_regions(bags, np.ones((2, 2)), 0.1).tolist() == [[1, 1], [0.5, 0.5]]


def test_neighbours_lie_within_a_bag():
    near = np.exp(-0.5 * 4) / (1 + np.exp(-0.5 * 4))
    found = Cohesion(Bags([[[1e6], [1e6 + 2]], [[1e6]]]), 0.25, ASSIGNMENT).added(
        np.zeros((3, 3)), np.eye(3) / 0.4
    )
    assert_allclose(found, [[0, near, 0], [near, 0, 0], [0, 0, 0]])


def test_sharpness_and_calibration_recover_what_made_the_targets():
    scores = np.random.default_rng(0).normal(size=(3000, 4, 2))
    assert fit_sharpness(scores[..., 0], softmax(5 * scores[..., 0], axis=1), (1, 30)) == pytest.approx(
        5, abs=0.1
    )
    weights, biases = np.array([2.0, 0.5]), np.array([-1.0, 0, 1, -2])
    found = fit_calibration(scores, expit(calibrated_logits(scores, weights, biases)))
    assert_allclose(np.concatenate(found), np.r_[weights, biases], atol=0.03)


def test_the_noise_model_is_bayes_rule_and_finds_its_rates():
    support, labels = np.array([[0.2, 0.9, 0.3]]), np.array([[1, 1, 0]])
    given_if_careless = 0.2 + 0.8 * 0.1, 0.9 + 0.1 * 0.1
    careless, careful = 0.25 * np.prod(given_if_careless) * 0.7 * 0.9, 0.75 * 0.2 * 0.9 * 0.7
    expected = careless / (careless + careful) * np.array([0.08, 0.01, 0]) / [*given_if_careless, 1]
    assert_allclose(false_tag_probabilities(support, labels, 0.25, 0.1)[0], expected)
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(3000, 20, 1))
    true = rng.random((3000, 20)) < expit(4 * evidence[..., 0] - 4)
    false = (rng.random((3000, 1)) < 0.3) & (rng.random(true.shape) < 0.2)
    weights, biases, *noise = fit_noisy_calibration(evidence, 1 * (true | false))
    assert_allclose([*weights, biases.mean(), *noise], [4, -4, 0.3, 0.2], rtol=0.06)


def test_a_lone_false_tag_is_doubted(digits):
    noisy = add_false_tags(digits.labels, 0.2, 1, np.random.default_rng(0))
    suspicion = TagAligner().fit(digits.bags, noisy).suspicion_
    assert np.median(suspicion[noisy > digits.labels]) > 0.5
    assert np.mean(suspicion[digits.labels > 0] > 0.5) < 0.02


def test_false_tags_are_found_and_go_unused(digits):
    noisy = add_false_tags(digits.labels, 0.3, 2, np.random.default_rng(0))
    model = TagAligner().fit(digits.bags, noisy)
    trusting = TagAligner(doubt_tags=False).fit_predict(digits.bags, noisy)
    errors = [np.mean(labels != digits.instance_labels) for labels in (model.instance_labels_, trusting)]
    assert errors[0] < min(0.05, errors[1] / 2)
    assert_allclose(model.instance_probabilities_.sum(axis=1), 1)
    given = model.audit().query("given")
    assert given["suspicion"].is_monotonic_decreasing
    assert len(given) == noisy.sum()
    is_false = digits.labels[given["bag_id"], given["label"].str[-1].astype(int)] == 0
    assert roc_auc_score(is_false, given["suspicion"]) > 0.97


def test_the_audit_suggests_tags_that_were_left_off(digits):
    labels, dropped = digits.labels.copy(), np.flatnonzero(digits.labels[:, 0])[:4]
    labels[dropped, 0] = 0
    suggested = TagAligner().fit(digits.bags, labels).audit(digits.bag_ids).query("not given").head(6)
    assert set(suggested.query("label == 'label_0'")["bag_id"]) == {digits.bag_ids[bag] for bag in dropped}


def test_an_untagged_background_gets_none():
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(8) < 4, np.arange(90)[:, None] % 3, -1)
    bags, labels = 3 * np.eye(4)[truth] + rng.normal(scale=0.5, size=(90, 8, 4)), np.eye(3)[truth[:, 0]]
    model = TagAligner(allow_none=True).fit(bags[:60], labels[:60])
    assert np.mean(model.instance_labels_ == truth[:60].ravel()) > 0.95
    for tags in (labels[60:], None):
        assert np.mean(model.predict_instances(bags[60:], tags) == truth[60:].ravel()) > 0.95
    assert TagAligner().fit_predict(bags, labels).min() == 0
    half_another_tag = 3 * np.eye(4)[[0, 0, 0, 0, 1, 1, 1, 1]]
    assert model.predict_instances([half_another_tag], [[1, 0, 0]]).tolist() == [0] * 4 + [-1] * 4


@pytest.mark.parametrize(
    "bad", [{"share": 2}, {"cohesion": -1}, {"ridge": 0}, {"n_landmarks": 0}, {"n_rounds": 0}]
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        TagAligner(**bad).fit(BAGS, LABELS)


def test_trust_weighs_a_tag():
    trust = np.array([[1.0, 0.25]])
    assert_allclose(assign(Bags([[[0.0]]]), np.zeros((1, 2)), trust, 0 * trust, ASSIGNMENT), [[0.8, 0.2]])


def test_cohesion_pulls_an_unclear_instance_towards_its_like():
    bags, labels = [[[0.0]], [[0.1]], [[1.0]], [[0.9]]] * 3, [[1, 0], [1, 0], [0, 1], [0, 1]] * 3
    models = (TagAligner(share=0, cohesion=value, scaling="none").fit(bags, labels) for value in (0, 1))
    alone, pulled = (model.predict_instance_proba([[[0.5], [0.35], [0.35]]])[0, 0] for model in models)
    assert pulled > alone + 0.2


def test_a_label_s_bias_is_pulled_towards_the_others():
    targets = (np.arange(40)[:, None] < [0, 10, 30]) * 1.0
    _, biases = fit_calibration(np.zeros((40, 3, 1)), targets)
    assert_allclose((targets - expit(biases)).sum(axis=0), 2 * (biases - biases.mean()), atol=0.02)


def test_calibration_is_a_stationary_point_of_its_penalised_loss():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(12, 3, 2)) + np.array([5, -2])
    targets = (evidence.sum(axis=2) + rng.normal(size=(12, 3)) > 3) * 1.0
    weights, biases = fit_calibration(evidence, targets)
    residuals = expit(evidence @ weights + biases) - targets
    assert weights.min() > 0
    assert_allclose(np.tensordot(residuals, evidence, 2), -0.02 * (weights - 1), atol=1e-3)
    shared = -residuals.sum() / 0.02
    assert_allclose(residuals.sum(axis=0), -2 * (biases - shared), atol=0.05)


@pytest.mark.parametrize(
    "parameters", [{}, {"share": 0.3, "cohesion": 1.0, "doubt_tags": False, "ridge": 0.2}]
)
def test_the_rounds_equal_their_naive_twin(parameters):
    data, rng = digit_bags(16), np.random.default_rng(0)
    labels = add_false_tags(data.labels, 0.3, 2, rng) * (np.arange(16) > 0)[:, None]
    bags = Bags([bag / 50 for bag in data.bags])
    features, model = bags.instances[:, 18:46], TagAligner(n_rounds=6, **parameters)
    found = alternate(
        LeftOutRidge(features.copy(), np.eye(28), bags.sizes), bags, labels, 0.7, model._settings()
    )

    def false_tags(evidence):
        weights, biases, *noise = fit_noisy_calibration(evidence, labels)
        return false_tag_probabilities(expit(evidence @ weights + biases), labels, *noise)

    settings = {
        name: model.get_params()[name] for name in ("share", "cohesion", "doubt_tags", "ridge", "n_rounds")
    }
    targets, ridge = naive_rounds(
        list(bags), np.split(features, bags.offsets[1:-1]), labels, 0.7, false_tags, **settings
    )
    assert_allclose(found.responsibilities, np.vstack(targets), atol=1e-5)
    assert found.ridge == pytest.approx(ridge)


def test_a_large_table_is_calibrated_as_if_every_cell_were_used(monkeypatch):
    rng = np.random.default_rng(0)
    targets = (rng.random((2000, 50)) < 0.02) * 1
    evidence = rng.normal(size=(2000, 50, 2)) + 2 * targets[..., None]
    assert len(logistic.Cells.of(evidence, targets).targets) < 25_000
    sampled = fit_calibration(evidence, targets)
    monkeypatch.setattr(logistic, "_SMALL_TABLE", 10**6)
    assert_allclose(np.concatenate(sampled), np.concatenate(fit_calibration(evidence, targets)), atol=0.15)


def test_sparse_targets_get_the_scores_of_dense_ones():
    rng = np.random.default_rng(0)
    regression, targets = LeftOutRidge(rng.normal(size=(64, 5)), np.eye(5), np.full(16, 4)), np.eye(64)
    assert_allclose(
        regression.scores(targets, 1.0)[:, :3], regression.scores(targets[:, :3], 1.0), atol=1e-12
    )
