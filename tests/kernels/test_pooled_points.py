import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cmiml_numba.kernels.landmarks import pooled_landmarks


@given(n_owners=st.integers(1, 8), most=st.integers(6, 15), seed=st.integers(0, 999))
def test_each_landmark_is_a_mean_over_three_owners(n_owners, most, seed):
    points, owners = np.random.default_rng(seed).normal(size=(20, 3)), np.arange(20) % n_owners

    def mean(row, skipped):
        by_distance = np.argsort(np.linalg.norm(points - points[row], axis=1))
        _, firsts = np.unique(owners[by_distance], return_index=True)
        others = by_distance[np.sort(firsts)][1 : 3 + skipped]
        return points[[row, *others[-2:]]].mean(axis=0)

    expected = [mean(row, skipped) for skipped in (0, 2) for row in range(6)][:most]
    assert_allclose(pooled_landmarks(points, owners, np.arange(6), most), expected)
