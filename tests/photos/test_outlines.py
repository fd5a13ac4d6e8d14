import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from cmiml_numba.photos.drawing.outlines import LINE, draw_boxes, draw_masks, drawn_name, label_colours

GREY, NAMES = np.full((120, 160, 3), 128, dtype=np.uint8), ["jet", "plane"]


def test_two_names_of_one_thing_both_keep_an_outline():
    mask = np.zeros(GREY.shape[:2], dtype=bool)
    mask[10:110, 20:140] = True
    drawn = np.asarray(draw_masks(GREY, {0: mask, 1: mask}, NAMES))
    assert_array_equal(drawn[[10, 10 + LINE], 80], label_colours(2))
    assert (drawn[~mask] == 128).all()


def test_boxes_are_scaled_and_cross_no_name():
    boxes = pd.DataFrame({"label": "jet", "x": [10, 40], "y": [20, 5], "width": [60, 35], "height": 30})
    one, both = Image.fromarray(GREY), Image.fromarray(GREY)
    draw_boxes(one, boxes[:1], NAMES, 2)
    draw_boxes(both, boxes, NAMES, 2)
    assert_array_equal(np.asarray(both)[[70, 20], [20, 80]], label_colours(2)[[0, 0]])
    name = 72, 34, 88, 46
    assert_array_equal(one.crop(name), both.crop(name))


@pytest.mark.parametrize(
    ("name", "drawn"), [("Café", "Café"), ("猫", "#1"), ("חתול", "#1"), ("x" * 40, "x" * 22 + "… #1")]
)
def test_a_name_that_cannot_be_drawn_gets_a_number(name, drawn):
    assert drawn_name([name], 0) == drawn
