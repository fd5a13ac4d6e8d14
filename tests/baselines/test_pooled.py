from cmiml_numba import Bags
from cmiml_numba.baselines.pooled import pool


def test_minimum_maximum_and_mean():
    assert pool(Bags([[[1, 8], [3, 2]], [[5, 6]]])).tolist() == [[1, 2, 3, 8, 2, 5], [5, 6, 5, 6, 5, 6]]
