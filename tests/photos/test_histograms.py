import numpy as np
from numpy.testing import assert_allclose

from cmiml_numba.photos.encoding.regions import PhotoRegions


def region_histograms(photo, regions):
    return PhotoRegions("histograms").fit_transform([(photo, regions)])[0]


def test_flat_colours_fall_in_their_bins():
    photo = np.zeros((6, 18, 3), dtype=np.uint8)
    photo[:, :6], photo[:, 6:12], photo[:, 12:] = (255, 0, 0), (180, 180, 255), (255, 255, 255)
    regions = np.full((6, 18), -1)
    regions[:, 1:5], regions[:, 7:11], regions[:, 13:17] = 0, 1, 2
    expected = np.zeros((3, 48))
    expected[:, 0] = expected[0, 16 + 1] = expected[1, 16 + 16] = expected[2, 16 + 31] = 1
    assert_allclose(region_histograms(photo, regions), expected)


def test_gradients_are_binned_by_strength_and_direction():
    ramp = np.tile(np.arange(0, 200, 5, dtype=np.uint8)[None, :, None], (40, 1, 3))
    whole = np.zeros((40, 40), dtype=int)
    assert region_histograms(ramp, whole)[0, :16].argmax() == 2 * 4
    assert region_histograms(ramp.transpose(1, 0, 2), whole)[0, :16].argmax() == 2 * 4 + 2
