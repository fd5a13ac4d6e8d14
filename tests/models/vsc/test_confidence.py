import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from cmiml_numba import Bags, VSCAligner
from cmiml_numba.kernels import distances
from cmiml_numba.models.vsc.confidence import (
    factorise_confidence,
    median_distance,
    tag_cooccurrence,
    visual_similarity,
    with_least_regions,
)
from cmiml_numba.models.vsc.margin import label_loss, top_candidates
from tests.reference import alignment as reference


@given(n=st.integers(1, 25), k=st.integers(1, 30), n_labels=st.integers(1, 6), seed=st.integers(0, 999))
def test_the_sparse_form_equals_the_dense_formulas_and_never_rises(n, k, n_labels, seed):
    rng = np.random.default_rng(seed)
    points, allowed = rng.normal(size=(n, 3)), rng.random((n, n_labels)) < 0.3
    allowed[~allowed.any(axis=1), 0] = True
    bags = Bags.from_instances(points, np.unique([0, n, *rng.integers(n, size=n // 2)]))
    V, U = visual_similarity(bags, 1.5, k), tag_cooccurrence(allowed.astype(int))
    assert_allclose(V.toarray(), reference.similarity(points, bags.bag_index, 1.5, k), atol=1e-12)
    R, history = factorise_confidence(V, U, allowed, max_iter=30)
    expected, value = reference.confidence(V.toarray(), U, allowed, len(history) - 1)
    assert_allclose(R, expected, atol=1e-10)
    assert history[-1] == pytest.approx(value, abs=1e-9)
    assert np.diff(history).max() < 1e-10
    assert not R[~allowed].any()


def test_the_search_in_blocks_finds_the_nearest(monkeypatch):
    monkeypatch.setattr(distances, "_SEARCH_BLOCK", 700)
    points = np.random.default_rng(0).normal(size=(100, 4))
    order = cdist(points, points).argsort(axis=1)
    assert np.sort(distances.nearest_neighbours(points, 5)[0]).tolist() == np.sort(order[:, 1:6]).tolist()
    assert (
        np.sort(distances.nearest_neighbours(points, 5, points[:9])[0]).tolist()
        == np.sort(order[:9, :5]).tolist()
    )


def test_sigma_is_the_median_distance():
    assert median_distance(np.array([[0.0], [1.0], [5.0]])) == 4
    assert median_distance(np.zeros((3, 2))) == 1


def test_cooccurrence_and_the_soft_loss():
    U = tag_cooccurrence(np.array([[1, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]))
    assert U.tolist() == [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]
    assert_allclose(label_loss("soft", U)[0], [0, (np.exp(-0.5) - np.exp(-1)) / (1 - np.exp(-1)), 1])
    assert label_loss("zero-one", U)[0].tolist() == [0, 1, 1]


def test_candidates_are_the_best_of_the_bag_s_tags():
    confidence, allowed = np.array([[9, 1, 3, 2], [0, 0, 0, 0]]), np.array([[0, 1, 1, 1], [0, 0, 0, 1]]) > 0
    assert top_candidates(confidence, allowed, 2).tolist() == [[0, 0, 1, 1], [0, 0, 0, 1]]


@pytest.mark.parametrize("weight", [0, 1e-200, 0.1])
def test_confidences_that_die_out_leave_the_rest_finite(digits, weight):
    model = VSCAligner(cooccurrence_weight=weight, share=0).fit(digits.bags, digits.labels)
    assert np.isfinite(model.confidence_history_).all()
    assert (model.instance_labels_ == digits.instance_labels).mean() > 0.95


def test_a_tag_that_no_region_keeps_does_not_overflow_the_update():
    # Its column falls towards zero, while the other region's similarity still pulls at it.
    V = sparse.csr_array(np.eye(40) + np.kron(np.eye(2), np.ones((20, 20))))
    allowed = np.repeat(np.eye(2, dtype=bool), 20, axis=0)
    allowed[::7] = True
    R, history = factorise_confidence(V, np.eye(2), allowed, max_iter=5000, tol=-1)
    assert np.isfinite(history).all()
    assert R.argmax(axis=1).tolist() == [0] * 20 + [1] * 20
    assert R[allowed].min() > np.finfo(float).tiny


def test_a_rare_tag_gets_its_least_share_on_the_regions_that_suit_it_best():
    confidence = np.array([[9, 1, 0], [9, 0.1, 0], [9, 3, 0], [9, 0.2, 0]])
    scaled = with_least_regions(confidence, Bags([np.zeros((4, 1))]), np.array([[1.0, 1, 0]]), 0.8)
    assert_allclose(scaled.sum(axis=0), [2.4, 1.6, 0], atol=0.01)
    assert scaled.argmax(axis=1).tolist() == [1, 0, 1, 0]
