import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from cmiml_numba.baselines.floors import LabelFrequency
from cmiml_numba.baselines.mimlboost import LARGEST_STEP, MIMLBoost
from cmiml_numba.baselines.mimlknn import MIMLkNN
from cmiml_numba.baselines.mimlsvm import MIMLSVM, k_medoids
from cmiml_numba.data.bags import Bags
from tests.reference import bag_methods as reference

rng = np.random.default_rng(0)
BAGS = [rng.normal(size=(size, 3)) for size in rng.integers(1, 5, 50)]
LABELS = np.array([bag.max(axis=0) > 0.7 for bag in BAGS[:40]], dtype=int)
TRAIN, NEW = BAGS[:40], BAGS[40:]
PLAIN = {"scaling": "none", "n_jobs": 1}


def test_label_frequency_scores_each_label_by_its_share():
    model = LabelFrequency().fit(BAGS[:4], [[1, 0, 1], [1, 0, 0], [1, 0, 0], [0, 0, 1]])
    assert model.decision_function(NEW).tolist() == [[0.25, -0.5, 0]] * 10
    assert model.predict(NEW).tolist() == [[1, 0, 0]] * 10


def test_medoids_move_to_the_centres_of_their_clusters():
    points = np.array([[0], [1], [2], [10], [11], [12]])
    assert k_medoids(cdist(points, points), np.array([0, 1])).tolist() == [1, 4]


@pytest.mark.parametrize("distance", ["maximal", "average"])
def test_mimlsvm_is_a_gaussian_svm_on_distances_to_medoids(distance):
    model = MIMLSVM(0.6, cost=3, width=2, distance=distance, **PLAIN).fit(TRAIN, LABELS)
    train, new = (
        reference.hausdorff_matrix(bags, model.predictor_.medoids, distance) for bags in (TRAIN, NEW)
    )
    assert train.shape == (40, 24)
    svm = SVC(C=3, gamma=2 / cdist(train, train, "sqeuclidean").mean())
    expected = np.column_stack([svm.fit(train, column).decision_function(new) for column in LABELS.T])
    assert_allclose(model.decision_function(NEW), expected, atol=5e-3)


@pytest.mark.parametrize(("asked", "used"), [((2, 4), (2, 4)), ((30, 30), (5, 5))])
def test_mimlknn_matches_plain_loops(asked, used):
    scores = MIMLkNN(*asked, **PLAIN).fit(TRAIN, LABELS).decision_function(NEW)
    assert_allclose(scores, reference.mimlknn_scores(TRAIN, LABELS, NEW, *used), atol=1e-10)


def test_mimlboost_matches_plain_loops():
    model = MIMLBoost(4, ridge=5, **PLAIN).fit(TRAIN, LABELS)
    expected = reference.mimlboost_scores(TRAIN, LABELS, model.predictor_.gamma, 5, 4)
    assert_allclose(model.decision_function(TRAIN), expected, atol=1e-6)


def test_mimlboost_stops_when_all_is_right_or_nothing_helps():
    apart, alike = np.array([[[0.0]], [[1.0]]]), np.zeros((2, 1, 1))
    scores = MIMLBoost(**PLAIN).fit(apart, [0, 1]).decision_function(apart)
    assert scores.tolist() == [[-LARGEST_STEP], [LARGEST_STEP]]
    assert MIMLBoost(**PLAIN).fit(alike, [0, 1]).decision_function(alike).tolist() == [[0], [0]]


@pytest.mark.parametrize("method", [MIMLSVM, MIMLkNN, MIMLBoost])
def test_the_caller_s_array_is_not_kept(method):
    bags = Bags(TRAIN)
    model = method(**PLAIN).fit(bags, LABELS)
    before = model.decision_function(NEW)
    bags.instances[:] = 0
    assert_array_equal(model.decision_function(NEW), before)


@pytest.mark.parametrize("method", [MIMLSVM, MIMLkNN, MIMLBoost])
def test_each_searched_setting_holds_its_default_and_is_checked(method):
    for name, values in method.search_grid.items():
        assert getattr(method(), name) in values
        with pytest.raises(ValueError, match=f"{name} must be"):
            method(**{name: -1}, **PLAIN).fit(TRAIN, LABELS)
