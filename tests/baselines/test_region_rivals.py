"""BiLayer, JSGSC and MultiEdgeGraph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cmiml_numba as cm
from cmiml_numba.baselines import JSGSC, BiLayer, MultiEdgeGraph, region_pool
from cmiml_numba.baselines.bi_layer import pass_shared_tags
from cmiml_numba.evaluation.trials import region_centres
from tests.reference import region_rivals as naive

rng = np.random.default_rng(0)
BAGS = cm.Bags([rng.normal(size=(size, 2)) for size in (3, 2, 4, 1, 3)])
LABELS = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1], [0, 1, 1], [0, 1, 1]])
ALLOWED, POSITIONS = LABELS[BAGS.bag_index] > 0, rng.random((13, 2))
ELSEWHERE = BAGS.bag_index[:, None] != BAGS.bag_index
CODING = {"n_neighbors": 13, "n_updates": 3000, "bag_sparsity": 0.1, "scaling": "none"}
aligners = pytest.mark.parametrize("kind", [BiLayer, JSGSC, MultiEdgeGraph])


@pytest.mark.parametrize(
    ("model", "given"),
    [
        (BiLayer(sparsity=0.05, **CODING), {}),
        (JSGSC(joint_sparsity=0.05, **CODING), {}),
        (JSGSC(joint_sparsity=0.05, **CODING), {"positions": POSITIONS}),
    ],
)
def test_no_step_lowers_the_coding_objective(model, given):
    coder = model.fit(BAGS, LABELS, **given).predictor_.coder
    codes = coder.codes(None, 1).toarray()
    kernel = naive.gaussian(BAGS.instances, BAGS.instances, coder.pool.gamma)
    weights = getattr(model, "sparsity", 0), 0.1, getattr(model, "joint_sparsity", 0)
    spatial = naive.gaussian(POSITIONS, POSITIONS, 10) if given else np.eye(13)
    least = naive.coding_objective(codes, kernel, BAGS.bag_index, *weights, spatial)
    assert codes[~ELSEWHERE].max() < 1e-9
    for cell in np.argwhere(ELSEWHERE):
        for step in (-1e-3, 1e-3):
            moved = codes.copy()
            moved[*cell] = max(codes[*cell] + step, 0)
            assert naive.coding_objective(moved, kernel, BAGS.bag_index, *weights, spatial) > least - 1e-7


def test_shared_tags_pass_both_ways():
    codes = np.random.default_rng(1).random((13, 13)) * ELSEWHERE
    assert_allclose(
        pass_shared_tags(sparse.csr_array(codes), ALLOWED), naive.shared_tag_votes(codes, ALLOWED)
    )


def test_the_edges_reach_the_minimum():
    model = MultiEdgeGraph(13, ridge=0.5, balance=0, n_rounds=200, width=1.0, scaling="none").fit(
        BAGS, LABELS
    )
    links = naive.gaussian(BAGS.instances, BAGS.instances, model.predictor_.pool.gamma) * ELSEWHERE
    assert_allclose(model.predictor_.tags, naive.region_tags(links, ALLOWED, 0.5), atol=1e-6)


@aligners
def test_a_bag_s_scores_do_not_depend_on_the_other_new_bags(kind, digits):
    model = kind().fit(digits.bags[:60], digits.labels[:60])
    assert_allclose(
        model.decision_function(digits.bags[-1:]), model.decision_function(digits.bags[60:])[-1:], atol=1e-9
    )


@aligners
def test_too_much_is_refused(kind, monkeypatch):
    with pytest.raises(ValueError, match="at most 50,000, not 50,002"):
        kind().fit(np.zeros((2, 25_001, 1)), [0, 1])
    monkeypatch.setattr(region_pool, "MOST_VALUES", 100)
    with pytest.raises(ValueError, match="hold 507 values.*, and the limit is 100: lower n_neighbors"):
        kind().fit(BAGS, LABELS)


@pytest.mark.parametrize(
    ("positions", "cause"),
    [(POSITIONS[1:], "each of 13"), (200 * POSITIONS, "between 0 and 1"), (np.nan * POSITIONS, "between 0")],
)
def test_bad_positions_are_explained(positions, cause):
    with pytest.raises(ValueError, match=cause):
        JSGSC().fit_predict(BAGS, LABELS, positions=positions)


def test_centres_are_fractions_of_the_sides():
    masks = [np.array([[0, 0, 1, -1], [0, 0, 1, -1]]), np.array([[1], [0]])]
    assert_allclose(region_centres(masks), [[0.5, 0.25], [0.5, 0.625], [0.75, 0.5], [0.25, 0.5]])
