import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from cmiml_numba import Bags
from cmiml_numba.kernels import landmarks
from cmiml_numba.kernels.landmarks import LandmarkFeatures


def test_with_every_instance_as_a_landmark_the_products_are_the_normalised_bag_kernel(monkeypatch):
    monkeypatch.setattr(landmarks, "_ROWS_AT_ONCE", 4)
    rng = np.random.default_rng(0)
    bags = Bags([rng.normal(size=(size, 3)) for size in (1, 9, 2, 4, 3)])
    sums = np.array([[np.exp(-0.7 * cdist(a, b, "sqeuclidean")).sum() for b in bags] for a in bags])
    embeddings = landmarks.mean_embeddings(bags, LandmarkFeatures.of(bags.instances, 0.7, 100))
    assert_allclose(embeddings @ embeddings.T, sums / np.sqrt(np.outer(*[sums.diagonal()] * 2)), atol=1e-8)


def test_a_bag_unlike_every_landmark_gets_zeros():
    features = LandmarkFeatures.of(np.eye(3), 1.0, 3)
    assert not landmarks.mean_embeddings(Bags([np.full((2, 3), 1e4)]), features).any()
