import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cmiml_numba as cm
from cmiml_numba.data.tag_table import Source, as_tag_table

Y = pd.DataFrame({"cat": [1, 0, 0, 1], "dog": [0, 1, 1, 0]}, index=["a", "b", "é", "d"])
ORDER = [1, 3, 0, 2]


def precision(truth, scores):
    return cm.annotation_scores(truth, scores)["average_precision"]


@pytest.mark.parametrize(
    ("ids", "other"),
    [
        (list(Y.index), ["a", "b", "e\u0301", "d"]),
        ([0, 1, 2, 3], [0, 1, 2, 3]),
        ([7, 8, 9, 5], ["7", "8", "9", "5"]),
        ([7, 8, 9, 5], [7.0, 8.0, 9.0, 5.0]),
        (pd.MultiIndex.from_product([["a", "b"], [0, 1]]),) * 2,
    ],
)
def test_frames_are_matched_by_ids_and_names(ids, other):
    truth, scores = Y.set_axis(ids), (Y - 0.5).set_axis(other).iloc[ORDER, ::-1]
    assert precision(truth, scores) == precision(truth["cat"], scores["cat"]) == 1
    assert cm.instance_average_precision(truth, scores) == 1
    assert cm.alignment_scores(truth["dog"], (scores["dog"] > 0).astype(int))["region_accuracy"] == 1


def test_rows_without_ids_go_by_position():
    bare = (Y - 0.5).reset_index(drop=True)
    assert precision(Y, bare) == precision(Y.set_axis([3, 0, 9, 2]), bare) == 1
    assert precision(Y.reset_index(drop=True), Y - 0.5) == precision(Y, bare.to_numpy()) == 1
    with pytest.warns(UserWarning, match="by position, since their rows are numbered"):
        assert precision(Y.set_axis(ORDER), bare) == 1


def test_ids_that_differ_are_named():
    other = (Y - 0.5).rename(index={"d": "z"})
    with pytest.warns(UserWarning, match=r"by position, since they lack the ids \['d'\]"):
        assert precision(Y, other) == 1
    with pytest.raises(ValueError, match=r"another order.*lack the ids \['d'\]"):
        precision(Y, other.iloc[ORDER])
    with pytest.raises(ValueError, match="an id is repeated"):
        precision(Y.set_axis(list("aabb")), other.set_axis(list("abab")))


def test_verified_cells_are_matched_in_the_same_way():
    table = as_tag_table(Y).with_checked(Y.iloc[ORDER, ::-1], 1 - Y.iloc[ORDER])
    assert_array_equal([table.having(Source.CONFIRMED), table.original], [Y > 0, Y == 0])
    with pytest.raises(ValueError, match="verified cells are in another order"):
        table.with_checked(Y.iloc[ORDER].rename(index={"d": "z"}))
