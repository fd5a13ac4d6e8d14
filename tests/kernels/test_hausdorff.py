import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmiml_numba.kernels.distances import DISTANCES, hausdorff_distances
from tests.reference.bag_methods import hausdorff_matrix

rng = np.random.default_rng(0)
# Several runs of bags, one bag longer than a run, and far from the origin.
BAGS = [1e6 + rng.normal(size=(size, 3)) for size in (1, 5, 300, 2, 1, 150, 70, 3, 4)]


def test_a_worked_example():
    bags = [[[0.0], [1.0]], [[1.0], [3.0], [7.0]]]
    assert hausdorff_distances(bags, distance="maximal").tolist() == [[0, 6], [6, 0]]
    assert hausdorff_distances(bags, distance="average").tolist() == [[0, 1.8], [1.8, 0]]


@pytest.mark.parametrize("distance", DISTANCES)
def test_it_matches_plain_loops_and_no_bit_depends_on_threads_or_batches(distance):
    among = hausdorff_distances(BAGS, None, distance, n_jobs=1)
    assert_allclose(among, hausdorff_matrix(BAGS, BAGS, distance), rtol=1e-12)
    assert_array_equal(among, among.T)
    assert_array_equal(hausdorff_distances(BAGS, None, distance, n_jobs=2), among)
    assert_array_equal(hausdorff_distances(BAGS[4:], BAGS[1:], distance, n_jobs=2), among[4:, 1:])


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="distance must be one of 'maximal', 'average'"):
        hausdorff_distances(BAGS, distance="minimal")
    with pytest.raises(ValueError, match="2 features, but 3"):
        hausdorff_distances(BAGS, [np.zeros((1, 2))])
