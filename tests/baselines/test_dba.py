import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from cmiml_numba.baselines import DBA, dba
from tests.reference.region_rivals import topic_posterior

rng = np.random.default_rng(0)
COUNTS = [rng.poisson(1.5, (size, 5)) for size in (3, 1, 4, 2, 3, 2)]
LABELS = np.array([[1, 1], [1, 0], [1, 1], [0, 1], [0, 0], [1, 0]])


def test_the_fit_is_a_fixed_point_of_em_and_the_link_is_at_its_optimum():
    model = DBA(0, concentration=0.7, smoothing=0.5, n_rounds=300).fit(COUNTS, LABELS)
    fitted, words = model.predictor_, np.exp(model.predictor_.log_words)
    totals = 0.5 + sum(
        bag.T @ topic_posterior(bag, words, 0.7, np.r_[tags, not tags.any()], 10)
        for bag, tags in zip(COUNTS, LABELS, strict=True)
    )
    assert_allclose(words, totals / totals.sum(axis=0), atol=1e-8)

    shares = np.array([topic_posterior(bag, words, 0.7, np.ones(3), 10).mean(axis=0)[:2] for bag in COUNTS])
    scores = fitted.weights * shares + fitted.biases
    assert_allclose(model.decision_function(COUNTS), scores)
    errors = LABELS - expit(scores)
    assert_allclose((errors * shares).sum(axis=0), 0.01 * fitted.weights, atol=1e-3)
    assert_allclose(errors.sum(axis=0), 0.01 * fitted.biases, atol=1e-3)


def test_negative_counts_are_refused():
    with pytest.raises(ValueError, match="some are negative"):
        DBA(0).fit(COUNTS, LABELS).predict([-COUNTS[0]])


def test_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(dba, "MOST_VALUES", 70)
    with pytest.raises(ValueError, match="hold 75 values.*, and the limit is 70"):
        DBA().fit(COUNTS, LABELS)
