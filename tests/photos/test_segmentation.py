import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.color import rgb2lab
from skimage.data import astronaut
from skimage.segmentation import slic

from cmiml_numba.photos.encoding.segmentation import (
    SEGMENTATIONS,
    grid_regions,
    normalised_cut,
    shared_borders,
    superpixels_of,
)
from tests.reference import images as reference


def test_shared_borders_equal_the_loops():
    regions = np.random.default_rng(0).integers(5, size=(6, 7))
    assert_array_equal(shared_borders(regions), reference.shared_borders(regions))


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_of_a_clustered_graph_is_the_cheapest(seed):
    rng = np.random.default_rng(seed)
    planted = rng.permutation([0, 0, 0, 1, 1, 2, 2])
    W = rng.uniform(0, 0.2, (7, 7)) + (planted == planted[:, None])
    W += W.T
    assert reference.cut_cost(W, normalised_cut(W, 3)) == pytest.approx(reference.least_cut_cost(W, 3))


def test_a_heavy_group_is_not_split_in_place_of_light_ones():
    planted = np.repeat([0, 1, 2], [4, 2, 2])
    W = (planted == planted[:, None]) + 0.01
    W[:4, :4] = np.kron([[100, 60], [60, 100]], np.ones((2, 2)))
    groups = normalised_cut(W, 3)
    assert_array_equal(groups == groups[:, None], planted == planted[:, None])


@pytest.mark.parametrize(("method", "n_regions"), [("ncut", 3), ("slic", 12)])
def test_regions_follow_the_colours(method, n_regions):
    rows, columns = np.indices((90, 120))
    truth = np.where(np.hypot(rows - 55, columns - 40) < 22, 2, rows > 25)
    colours = np.array([(110, 160, 240), (40, 150, 40), (200, 30, 30)])
    photo = (colours[truth] + np.random.default_rng(0).integers(-9, 10, (90, 120, 3))).astype(np.uint8)
    regions = SEGMENTATIONS[method](photo, n_regions)
    assert sum(np.bincount(truth[regions == k]).max() for k in np.unique(regions)) > 0.98 * truth.size


def test_a_grid_has_as_many_equal_boxes_as_asked_for():
    assert_array_equal(
        grid_regions(np.zeros((6, 9, 3)), 9), np.kron(np.arange(9).reshape(3, 3), np.ones((2, 3)))
    )
    assert_array_equal(np.bincount(grid_regions(np.zeros((20, 24, 3)), 10).ravel()), [48] * 10)


def test_too_many_regions_for_a_dense_graph_are_refused():
    with pytest.raises(ValueError, match="at most 500"):
        SEGMENTATIONS["ncut"](np.zeros((9, 9, 3), dtype=np.uint8), 501)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 300), (200, 2), (90, 130)])
@pytest.mark.parametrize("count", [1, 10, 300])
def test_superpixels_are_scikit_image_s(shape, count):
    lab = rgb2lab(astronaut()[100:, 150:][: shape[0], : shape[1]] / np.float32(255))
    settings = {"max_num_iter": 5, "convert2lab": False, "min_size_factor": 0.25, "start_label": 0}
    expected = slic(lab, count, 20 / max(float(np.ptp(lab)), 1), **settings)
    assert np.array_equal(superpixels_of(lab, count, 20), expected)
