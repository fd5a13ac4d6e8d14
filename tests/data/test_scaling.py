import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from cmiml_numba import Bags
from cmiml_numba.data.bags import pool
from cmiml_numba.data.scaling import InstanceScaler
from cmiml_numba.models.defaults import candidate_scalings, default_epsilon, default_gamma, fit_scaling


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("none", [[9, -16], [0, 0]]),
        ("unit", [[9 / 337**0.5, -16 / 337**0.5], [0, 0]]),
        ("hellinger", [[0.6, -0.8], [0, 0]]),
        ("standard", [[1, -1], [-1, 1]]),
    ],
)
def test_values(scaling, expected):
    assert_allclose(InstanceScaler(scaling).fit_transform([[[9, -16], [0, 0]]]).instances, expected)


def test_standard_scaling_uses_training_statistics_and_ignores_constants():
    scaler = InstanceScaler().fit([[[0, 1e6 + 0.1], [2, 1e6 + 0.1], [1, 1e6 + 0.1]]])
    assert_allclose(scaler.transform([[[3, 1e6 + 1.1]]]).instances, [[6**0.5, 0]])


def test_defaults_follow_the_scale():
    bags = Bags([[[0.0], [2.0]], [[0.0], [2.0]]])
    assert default_gamma(bags, width=3) == 1.5
    assert default_epsilon(Bags([*bags, [[7.0]]]), fraction=0.5) == 1


def test_automatic_scaling_finds_the_one_that_shows_the_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(80, 1))
    tiny_signal = np.dstack([labels * 1e-3, rng.normal(size=(80, 1)) * 1e3])
    assert fit_scaling("auto", Bags(tiny_signal), labels).kind == "standard"
    direction = np.dstack([1 + labels, 2 - labels]) * np.exp(4 * rng.normal(size=(80, 1, 1)))
    assert fit_scaling("auto", Bags(direction), labels).kind in ("unit", "hellinger")


def test_pooling_takes_the_minimum_maximum_and_mean():
    assert pool(Bags([[[1, 8], [3, 2]], [[5, 6]]])).tolist() == [[1, 2, 3, 8, 2, 5], [5, 6, 5, 6, 5, 6]]


def test_rare_labels_do_not_favour_the_flattest_kernel():
    # One feature of large values says nothing, and gives a flat kernel unless it is scaled.
    rng = np.random.default_rng(0)
    tags = rng.integers(60, size=150)
    telling = rng.normal(size=(60, 12))[tags, None] + 1.5 * rng.normal(size=(150, 3, 12))
    bags = Bags(np.dstack([telling, 1000 * rng.normal(size=(150, 3))]))
    assert fit_scaling("auto", bags, np.eye(60, dtype=int)[tags]).kind == "standard"


def test_whitening_gives_the_distances_of_the_floored_covariance():
    rng = np.random.default_rng(0)
    train, new = (rng.normal(size=(n, 4)) @ np.triu(np.ones((4, 4))) * [1, 1e3, 1e-3, 0] + 5 for n in (60, 7))
    varying, deviation = train[:, :3], train[:, :3].std(axis=0)
    # The constant feature counts in the mean of the variances.
    floored = np.corrcoef(varying.T) + 0.01 * 3 / 4 * np.eye(3)
    expected = pdist(new[:, :3] / deviation, "mahalanobis", VI=np.linalg.inv(floored))
    assert_allclose(pdist(InstanceScaler("whiten").fit([train]).transform([new]).instances), expected)


def test_whitening_is_chosen_only_where_it_helps():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(200, 1))
    noise = rng.normal(size=(200, 1, 8))
    # One strong factor moves every feature, and the label shows only in a difference between two.
    hidden = rng.normal(size=(200, 1, 1)) + 0.05 * noise + 0.2 * labels[..., None] * np.eye(8)[0]
    assert fit_scaling("auto", Bags(hidden), labels).kind == "whiten"
    assert fit_scaling("auto", Bags(noise + 1.5 * labels[..., None]), labels).kind != "whiten"


@pytest.mark.parametrize(("shape", "is_tried"), [((80, 8), True), ((79, 8), False), ((3000, 257), False)])
def test_whitening_is_tried_with_ten_instances_a_feature(shape, is_tried):
    assert ("whiten" in candidate_scalings(Bags([np.zeros(shape)]))) == is_tried


def test_too_many_features_to_whiten_are_refused():
    with pytest.raises(ValueError, match="at most 5000 features"):
        InstanceScaler("whiten").fit([np.eye(2, 5001)])
