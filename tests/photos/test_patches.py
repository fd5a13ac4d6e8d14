import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from cmiml_numba.photos.encoding.network import FINE, network_input, patch_grid
from cmiml_numba.photos.encoding.patches import Patches
from cmiml_numba.photos.encoding.segmentation import patch_regions
from cmiml_numba.photos.pixels.masks import members_of


@pytest.mark.parametrize(("shape", "grid_shape"), [((23, 31), (4, 5)), ((1, 9), (1, 2)), ((3, 3), (1, 1))])
def test_means_are_those_of_the_interpolated_planes(shape, grid_shape):
    rng = np.random.default_rng(0)
    grid = rng.normal(size=(*grid_shape, 6))
    regions = rng.permutation(np.arange(np.prod(shape)) % 4 - 1).reshape(shape)
    planes = ndimage.zoom(grid, (*np.divide(shape, grid_shape), 1), order=1, mode="nearest", grid_mode=True)
    means = Patches("", np.zeros(6), grid).means(members_of(regions, shape), shape)
    assert_allclose(means, [planes[regions == region].mean(axis=0) for region in range(3)], atol=1e-12)


def test_features_choose_the_groups_and_colour_draws_their_border():
    photo, grid = np.full((120, 180, 3), 100, dtype=np.uint8), np.zeros((6, 9, 2))
    photo[:, 78:, 0] += 150
    photo[:60, :, 2] += 150
    grid[:, :4, 0] = grid[:, 4:, 1] = 1
    regions = patch_regions(photo, Patches("", np.zeros(2), grid), 2)
    assert_array_equal(regions == regions[0, 0], np.tile(np.arange(180) < 78, (120, 1)))


def test_the_grid_keeps_the_photo_s_proportions_within_a_budget():
    sizes = [(213, 320), (3000, 2000), (70, 35), (1, 1), (1, 10**6)]
    assert [patch_grid(*size) for size in sizes] == [(20, 30), (30, 20), (10, 5), (1, 1), (1, FINE.n_patches)]


def test_pixels_are_standardised_as_in_training():
    pixels = network_input(np.full((14, 21, 3), [255, 0, 51], dtype=np.uint8), 14)
    assert (pixels.shape, pixels.dtype) == ((3, 28, 42), np.float32)
    assert_allclose(pixels[:, 5, 7], [0.515 / 0.229, -0.456 / 0.224, -0.206 / 0.225], rtol=1e-5)
