import numpy as np
import pandas as pd
import pytest

from cmiml_numba.data.dataset import Dataset


@pytest.fixture
def frame():
    return pd.DataFrame({"bag": [7, 3, 7], "f": [0.1, 2.5, 4], "cat": [True, False, True], "dog": [0, 1, 0]})


def test_rows_are_gathered_into_bags(frame):
    for form in (frame, frame.set_index("bag"), frame.convert_dtypes(), frame[["f", "bag", "cat", "dog"]]):
        data = Dataset.from_frame(form)
        assert [bag.tolist() for bag in data.bags] == [[[0.1], [4]], [[2.5]]]
        assert (data.bag_ids, data.label_names) == (["7", "3"], ["cat", "dog"])
        assert data.labels.tolist() == [[1, 0], [0, 1]]


def test_names_are_marked_only_where_plain_ones_would_mislead(frame):
    assert list(Dataset.from_frame(frame).to_frame()) == ["bag", "f", "cat", "dog"]
    marked = Dataset.from_frame(frame, label_columns="dog").to_frame()
    assert list(marked) == ["bag", "feature:f", "feature:cat", "label:dog"]


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("f", [0.5, np.nan, 2], "row 1: column 'f' is empty"),
        ("bag", ["a", None, "a"], "row 1: column 'bag' is empty"),
        ("dog", [0, 1, 1], "row 2: the rows of bag '7' disagree"),
    ],
)
def test_mistakes_name_the_row(frame, column, values, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_frame(frame.assign(**{column: values}))


def test_a_label_before_the_features_is_not_taken_for_one(frame):
    frame = frame[["bag", "cat", "f", "dog"]]
    with pytest.raises(ValueError, match=r"'cat' looks like a label.*label_columns="):
        Dataset.from_frame(frame)
    assert Dataset.from_frame(frame, label_columns=["cat", "dog"]).feature_names == ["f"]
    written = Dataset.from_frame(frame, label_columns="dog").to_frame()
    assert Dataset.from_frame(written).feature_names == ["cat", "f"]


@pytest.mark.parametrize("name", ["Instance_Label", "instance label", "INSTANCE-LABEL", "InstanceLabel"])
def test_instance_labels_in_any_spelling(frame, name):
    frame.insert(1, name, [0, 1, -1])
    data = Dataset.from_frame(frame)
    assert (data.feature_names, data.instance_labels.tolist()) == (["f"], [0, -1, 1])
    assert Dataset.from_frame(Dataset(data.bags, feature_names=[name]).to_frame()).feature_names == [name]


def test_label_frame(frame):
    expected = {"7": {"cat": 1, "dog": 0}, "3": {"cat": 0, "dog": 1}}
    assert Dataset.from_frame(frame).label_frame.to_dict("index") == expected
