import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmiml_numba import PhotoMaps

NAMES = ["dog", "Café", "jet", "plane"]


@pytest.fixture
def found():
    small = np.zeros((2, 20, 30))
    small[0, 2:8, 3:13], small[0, 12:16, 20:25], small[0, 19, 0] = 0.9, 0.9, 0.9
    small[1, 4:10, 10:16] = 0.7
    return PhotoMaps((40, 90), NAMES, [3, 1], small)


def test_masks_overlap_and_labels_take_the_likeliest(found):
    assert found.tags == ["plane", "Café"]
    plane, cafe = found.mask("plane"), found.mask(" CAFE\u0301")
    assert plane[12, 34] and cafe[12, 34]
    assert [found.labels[12, 34], found.labels[17, 44], found.labels[30, 10]] == [3, 1, -1]
    assert_array_equal(found.labels >= 0, plane | cafe)


def test_probabilities_are_interpolated():
    found = PhotoMaps((1, 4), NAMES, [0], [[[0, 1]]])
    assert_allclose(found.probability("dog"), [[0, 0.25, 0.75, 1]])


def test_each_piece_but_a_tiny_one_has_a_box(found):
    assert found.boxes["label"].tolist() == ["plane", "Café", "plane"]
    assert_allclose(found.boxes.iloc[:, 1:5], [[9, 4, 30, 12], [30, 8, 18, 12], [60, 24, 15, 8]])
    first, _, last = found.boxes["score"]
    assert first < 1 and last == pytest.approx(first / 3)


def test_given_labels_and_boxes_are_scaled():
    boxes = [(0, 0, 0, 1, 1, 0.2), (2, 1, 0, 1, 1, 0.8)]
    found = PhotoMaps((2, 6), NAMES, [0, 2], np.zeros((2, 1, 2)), [[-1, 2]], boxes)
    assert found.labels.tolist() == [[-1, -1, -1, 2, 2, 2]] * 2
    assert found.boxes.to_numpy().tolist() == [["jet", 3, 0, 3, 2, 0.8], ["dog", 0, 0, 3, 2, 0.2]]


def test_tags_that_were_not_located():
    found = PhotoMaps((4, 6), NAMES, [], np.zeros((0, 2, 3)))
    assert_array_equal(found.probability("dog"), np.zeros((4, 6)))
    assert (found.labels == -1).all() and found.boxes.shape == (0, 6)
    with pytest.raises(ValueError, match="no tag 'cat'; it has 'dog'"):
        found.mask("cat")
