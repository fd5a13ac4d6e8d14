import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime

from cmiml_numba.baselines.rank_loss_sim import RankLossSIM, best_threshold, support_weights
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.rivals import rank_loss_steps
from cmiml_numba.data.bags import Bags
from tests.odd_inputs import BAGS, LABELS
from tests.reference.ranking_rivals import rank_loss, support_instance


@pytest.mark.parametrize("aggregation", ["softmax", "max"])
@pytest.mark.parametrize("tags", [[1, 0, 1, 0, 0], [0] * 5, [1] * 5])
def test_a_step_follows_the_gradient(aggregation, tags):
    rng = np.random.default_rng(0)
    bags, weights = Bags([rng.normal(size=(size, 3)) for size in (2, 4)]), rng.normal(size=(5, 3))
    supports = [support_instance(bags[1], weight, aggregation) for weight in weights]
    gradient = approx_fprime(weights.ravel(), lambda w: rank_loss(w.reshape(5, 3), supports, tags, 0.3))
    expected = weights - 0.5 * gradient.reshape(5, 3)
    mixing = frozen(support_weights(bags.instances @ weights.T, bags, aggregation))
    data = frozen(bags.instances), frozen(bags.offsets, np.int64), frozen([[0] * 5, tags], np.int64)
    rank_loss_steps(*data, mixing, np.array([1]), np.array([0.5]), 0.3, weights)
    assert_allclose(weights, expected, atol=1e-6)


@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_no_threshold_makes_fewer_errors(share):
    rng = np.random.default_rng(0)
    labels = rng.random((20, 3)) < share
    scores = np.round(labels + rng.normal(size=labels.shape), 1)
    fewest = min(np.sum((scores > cut) != labels) for cut in [-np.inf, *scores.ravel()])
    assert np.sum((scores > best_threshold(scores, labels)) != labels) == fewest


def test_landmarks_learn_labels_that_no_line_separates():
    points = np.tile([[1.0, 1], [-1, -1], [1, -1], [-1, 1]], (10, 1))
    bags, labels = points[:, None], np.eye(2, dtype=int)[(points.prod(axis=1) > 0).astype(int)]
    assert_array_equal(RankLossSIM(n_landmarks=40, scaling="none").fit(bags, labels).predict(bags), labels)
    assert RankLossSIM(n_landmarks=0, scaling="none").fit(bags, labels).score(bags, labels) < 0.9


@pytest.mark.parametrize("name", ["ridge", "aggregation", "n_rounds", "n_landmarks"])
def test_a_bad_setting_is_named(name):
    with pytest.raises(ValueError, match=name):
        RankLossSIM(**{name: -1}).fit(BAGS, LABELS)
