import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

from cmiml_numba import Bags, bag_kernels, graph_degrees, pairwise_distances
from cmiml_numba.compiled import parallel
from cmiml_numba.kernels import bag_kernel
from cmiml_numba.kernels.bag_kernel import self_kernels
from cmiml_numba.kernels.distances import hausdorff_distances, squared_distances
from tests.reference import kernels as reference

both_types = pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-10), (np.float32, 1e-5)])
sizes = st.lists(st.integers(1, 7), min_size=1, max_size=6)


def random_bags(rng, sizes, d):
    return [rng.normal(size=(size, d)) for size in sizes]


@both_types
@given(left=sizes, right=sizes, d=st.integers(1, 20), n_graphs=st.integers(1, 5), seed=st.integers(0, 99))
def test_equals_plain_loops(dtype, rtol, left, right, d, n_graphs, seed):
    rng = np.random.default_rng(seed)
    bags, other = random_bags(rng, left, d), random_bags(rng, right, d)
    epsilons = ("mean", 0, d**0.5, np.inf, 1.5 * d**0.5)[:n_graphs]
    kernels = bag_kernels(bags, other, 1 / d, epsilons, dtype)
    assert kernels.dtype == dtype
    assert_allclose(kernels, reference.bag_kernels(bags, other, 1 / d, epsilons), rtol=rtol)
    square = reference.bag_kernels(bags, bags, 1 / d, epsilons)
    assert_allclose(bag_kernels(bags, None, 1 / d, epsilons, dtype), square, rtol=rtol)
    assert_allclose(self_kernels(Bags(bags), 1 / d, epsilons, dtype), np.einsum("gii->gi", square), rtol=rtol)


def dense_kernel(bags, gamma):
    weights = np.zeros((len(bags), len(bags.instances)))
    for index, bag in enumerate(bags):
        degrees = np.maximum((cdist(bag, bag) < (pdist(bag).mean() if len(bag) > 1 else 0)).sum(axis=1), 1)
        weights[index, bags.bag_index == index] = 1 / degrees / (1 / degrees).sum()
    return weights @ np.exp(-gamma * cdist(bags.instances, bags.instances, "sqeuclidean")) @ weights.T


@both_types
@pytest.mark.parametrize("sizes", [[1] * 700, [9] * 100, [3, 700, 1, 288, 289, 5, 287, 1], [1500]])
def test_many_tiles_and_split_bags(dtype, rtol, sizes):
    bags = Bags(random_bags(np.random.default_rng(0), sizes, 5))
    expected, kernel = dense_kernel(bags, 0.2), bag_kernels(bags, None, 0.2, "mean", dtype)[0]
    assert_allclose(kernel, expected, rtol=rtol)
    assert_array_equal(kernel, kernel.T)
    assert_array_equal(kernel, bag_kernels(bags, None, 0.2, "mean", dtype, n_jobs=2)[0])
    assert_allclose(bag_kernels(bags, bags[::2], 0.2, "mean", dtype)[0], expected[:, ::2], rtol=rtol)
    assert_allclose(self_kernels(bags, 0.2, "mean", dtype)[0], np.diag(expected), rtol=rtol)


@pytest.mark.parametrize("gamma", [0.2, 5000])
def test_the_bits_do_not_depend_on_the_shares_or_the_threads(gamma, monkeypatch):
    bags = Bags(random_bags(np.random.default_rng(0), [3, 700, 1, 288, *[9] * 70, 289], 5))

    def answers(n_jobs):
        return (
            bag_kernels(bags, None, gamma, n_jobs=n_jobs),
            bag_kernels(bags, bags[:9], gamma, n_jobs=n_jobs),
            self_kernels(bags, gamma, (0, "mean"), n_jobs=n_jobs),
            squared_distances(bags.instances, bags.instances[:300], n_jobs),
            hausdorff_distances(bags, n_jobs=n_jobs),
        )

    whole = answers(1)
    assert_allclose(whole[0][1], dense_kernel(bags, gamma), rtol=1e-10, atol=1e-280)
    monkeypatch.setattr(parallel, "_LEAST_CHUNK", 1e4)
    monkeypatch.setattr(parallel, "_MOST_A_LAUNCH", 4e6)
    found = [answers(1), answers(2)]
    monkeypatch.setattr(parallel, "can_use_numba_threads", lambda: False)
    for arrays in (*found, answers(2)):
        for array, expected in zip(arrays, whole, strict=True):
            assert_array_equal(array, expected)


@pytest.mark.parametrize("sizes", [[400], [400, 2, 3, 301, 500, 4]])
def test_a_very_large_bag_with_itself(sizes, monkeypatch):
    monkeypatch.setattr(bag_kernel, "_LARGEST_WHOLE", 300)
    bags = Bags(random_bags(np.random.default_rng(0), sizes, 5))
    assert_allclose(self_kernels(bags, 0.2, "mean")[0], np.diag(dense_kernel(bags, 0.2)), rtol=1e-10)


@pytest.mark.parametrize(("dtype", "reach", "rtol"), [(np.float64, 240, 1e-12), (np.float32, 8, 1e-5)])
@pytest.mark.parametrize("share", [0.999, 1.001])
def test_either_side_of_the_reach_of_the_short_form(dtype, reach, rtol, share):
    points = np.linspace(-1, 1, 101)[:, None] * np.sqrt(share * reach * np.log(2))
    expected = np.exp(-cdist(points, points, "sqeuclidean"))
    assert_allclose(
        bag_kernels(points[:, None], None, 1.0, 0, dtype)[0], expected, rtol=rtol, atol=2e-289 * (share > 1)
    )


@both_types
@pytest.mark.parametrize(
    "shifts", [[1e6] * 6, [0, 0, 0, 30, 30, 30], [0, 0, 1e4, 1e4, -1e9, -1e9], [0] * 5 + [1e140]]
)
def test_far_from_the_origin(dtype, rtol, shifts):
    bags = [
        bag + shift
        for bag, shift in zip(random_bags(np.random.default_rng(1), [4] * 6, 3), shifts, strict=True)
    ]
    expected = reference.bag_kernels(bags, bags, 0.5, (0, "mean"))
    assert_allclose(bag_kernels(bags, gamma=0.5, dtype=dtype), expected, rtol=rtol, atol=1e-29)


@pytest.mark.parametrize(("dtype", "lowest", "rtol"), [(np.float64, 660, 1e-12), (np.float32, 60, 1e-5)])
def test_the_exponential_over_its_whole_range(dtype, lowest, rtol):
    distances = np.sqrt(np.linspace(0, lowest, 5000))
    kernel = bag_kernels(distances[:, None, None], [[[0.0]]], 1.0, 0, dtype)[0, :, 0]
    assert_allclose(kernel, np.exp(-(distances**2)), rtol=rtol)
    assert bag_kernels([[[100.0]]], [[[0.0]]], 1.0, 0, dtype).item() == 0


def test_an_edge_needs_a_distance_strictly_below_epsilon():
    bags = Bags([np.array([[0.0], [1], [1], [3]]) + 1e6, [[5.0]], [[0.0], [0.3]]])
    expected = [[1, 1, 1, 1, 1, 1, 1], [1, 2, 2, 1, 1, 2, 2], [3, 3, 3, 1, 1, 1, 1]]
    assert [graph_degrees(bags, epsilon).tolist() for epsilon in (0, 1, "mean")] == expected


def test_one_huge_bag_needs_no_instance_matrix():
    bags = Bags([np.random.default_rng(0).normal(size=(6000, 2))])
    bag_kernels(bags[0][None, :2])
    tracemalloc.start()
    bag_kernels(bags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 20


@pytest.mark.parametrize("offset", [0, 1e6])
def test_distances(offset):
    points = np.random.default_rng(0).normal(size=(600, 7)) + offset
    assert_allclose(
        squared_distances(points, points[:300]), cdist(points, points[:300], "sqeuclidean"), rtol=1e-10
    )


@pytest.mark.parametrize(
    "bad",
    [
        {"gamma": -1},
        {"gamma": np.nan},
        {"epsilons": ()},
        {"epsilons": ["median"]},
        {"epsilons": [-1]},
        {"dtype": int},
    ],
)
def test_bad_arguments(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        bag_kernels([[[0.0]]], **bad)


@pytest.mark.parametrize("n_points", [1, 255, 257, 900])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_pairwise_distances_are_exactly_symmetric_and_equal_scipy_s(n_points, offset):
    points = offset + np.random.default_rng(0).normal(size=(n_points, 7))
    found = pairwise_distances(points)
    assert_allclose(found, cdist(points, points), rtol=1e-10)
    assert_array_equal(found, found.T)
    assert_array_equal(found, pairwise_distances(points, n_jobs=1))
    assert_allclose(pairwise_distances(points, points[:3]), found[:, :3], rtol=1e-10)


def test_distances_between_points_whose_norms_overflow():
    assert pairwise_distances([[1e200, 0], [1e200, 3]]).tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: pairwise_distances([[0, 1]], [[0]]), "X has 2 features, but Z has 1"),
        (lambda: pairwise_distances([[np.nan]]), "NaN"),
        (lambda: pairwise_distances([0, 1]), "2D"),
        (lambda: graph_degrees([[[0.0]]], [0, 1]), "one number"),
        (lambda: graph_degrees([[[0.0]]], -1), "non-negative"),
    ],
)
def test_the_public_kernels_refuse_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
