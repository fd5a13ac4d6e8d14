import numpy as np
import pytest

from benchmarks.own_trials import background_scores
from cmiml_numba import alignment_scores
from cmiml_numba.metrics.instances import best_pixel_accuracy

COUNTS = np.array([[6, 2], [4, 0], [3, 0], [1, 4], [0, 0]])


def test_void_is_left_out_and_no_answer_is_wrong():
    assert alignment_scores([0, 0, 0, 1, -1], [1, 0, -1, 1, 0], COUNTS).to_dict() == pytest.approx(
        {"pixel_accuracy": 10 / 20, "region_accuracy": 2 / 4, "class_accuracy": (1 / 3 + 1) / 2}
    )
    assert best_pixel_accuracy(COUNTS) == 17 / 20


def test_without_pixels():
    assert np.isnan(alignment_scores([0], [0])["pixel_accuracy"])
    with pytest.raises(ValueError, match="do not match"):
        alignment_scores([0, 1], [0])


def test_a_hidden_label():
    assert background_scores(None, np.array([1, -1, 1, -1, 1]), 0, COUNTS).tolist() == [5 / 14, 4 / 6, 2 / 6]
    assert background_scores([0, 0, 1, -1], np.array([-1, 1, 1, -1]), 0).tolist() == [0.5, 0, 1]
