import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cmiml_numba import Bags, Dataset
from cmiml_numba.data.labels import check_labels

MATRICES = [np.arange(6.0).reshape(3, 2), np.array([[6.0, 7.0]]), np.arange(8.0, 12.0).reshape(2, 2)]
LABELS = np.array([[1, 0], [0, 1], [1, 1]])


def as_lists(bags):
    return [bag.tolist() for bag in bags]


def test_layout():
    bags = Bags(MATRICES)
    assert bags.instances.tolist() == np.arange(12).reshape(6, 2).tolist()
    assert bags.offsets.tolist() == [0, 3, 4, 6]
    assert bags.bag_index.tolist() == [0, 0, 0, 1, 2, 2]
    assert (len(bags), bags.shape) == (3, (3, 2))
    assert as_lists(bags) == as_lists(MATRICES)
    assert bags[-1].tolist() == MATRICES[2].tolist()
    with pytest.raises(IndexError):
        bags[3]


@pytest.mark.parametrize(
    ("key", "chosen"),
    [
        (slice(1, None), [1, 2]),
        (slice(None, None, -1), [2, 1, 0]),
        (slice(2, 1), []),
        ([], []),
        ([2, 0, 2], [2, 0, 2]),
        ([True, False, True], [0, 2]),
        ((np.array([-1, 1]), ...), [2, 1]),
    ],
)
def test_selection(key, chosen):
    assert as_lists(Bags(MATRICES)[key]) == as_lists(MATRICES[index] for index in chosen)


def test_other_containers_and_types():
    assert Bags(np.zeros((4, 3, 2), dtype=np.uint8)).instances.dtype == np.float64
    assert Bags(np.zeros((4, 3, 2), dtype=np.float32)).instances.dtype == np.float32
    mixed = [sparse.csr_array(MATRICES[0]), MATRICES[1].tolist(), pd.DataFrame(MATRICES[2])]
    assert as_lists(Bags(mixed)) == as_lists(MATRICES)


def test_wrapping_copies_nothing():
    matrix = np.zeros((5, 2))
    assert np.shares_memory(Bags.from_instances(matrix, [0, 2, 5]).instances, matrix)


@pytest.mark.parametrize("offsets", [[0, 2], [1, 5], [0, 3, 3, 5], [0, 4, 2, 5], [0.0, 5.0]])
def test_bad_offsets(offsets):
    with pytest.raises(ValueError, match="offsets"):
        Bags.from_instances(np.zeros((5, 2)), offsets)


@pytest.mark.parametrize(
    ("bag", "message"),
    [
        ([[0, 0], [0, np.nan]], "bag 1 has NaN in instance 1, feature 1"),
        ([[-np.inf, 0]], "bag 1 has infinity in instance 0, feature 0"),
        ([[1e200, 0]], "bag 1 has 1e.200, too large"),
        (np.zeros((0, 2)), "bag 1 is empty"),
        ([], "bag 1 is empty"),
        ([[1, 2, 3]], "bag 1 has 3 features, but bag 0 has 2"),
        ([1, 2], "bag 1 has shape .2,."),
        ([["a", "b"]], "bag 1 is not a matrix of real numbers"),
        ([[1j, 2]], "bag 1 is not a matrix of real numbers"),
        ([[1, 2], [3]], "bag 1 is not a matrix of real numbers"),
        (np.ma.masked_equal([[1, 2]], 2), "bag 1 has masked values"),
    ],
)
def test_a_bad_bag_is_named(bag, message):
    with pytest.raises(ValueError, match=message):
        Bags([MATRICES[0], bag])


@pytest.mark.parametrize(
    "coded",
    [
        2 * LABELS - 1,
        LABELS > 0,
        LABELS * 1.0,
        sparse.csr_matrix(LABELS),
        pd.DataFrame(LABELS).astype("boolean"),
    ],
)
def test_label_codings(coded):
    assert check_labels(coded, 3).tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[0, 1], [2, 0], [0, 0]], "bag 1 has 2 for label 0"),
        ([[0, 1], [0, 0], [0, np.nan]], "bag 2 has no value"),
        ([[1, 1], [-1, 1], [0, 1]], "bag 1 has -1 and bag 2 has 0"),
        (["cat", "dog", "cat"], "bag 0 has 'cat'"),
        (LABELS.T, "3 bags but 2 rows of labels; they may need transposing"),
        ([[0], [0, 1], [1]], "differ in length"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        check_labels(labels, 3)


def test_a_subset_keeps_everything_together():
    frame = pd.DataFrame(LABELS, columns=["cat", "dog"])
    part = Dataset(MATRICES, frame, bag_ids="abc", instance_labels=[0, 0, -1, 1, 1, 0]).subset([2, 0])
    assert (part.label_names, part.bag_ids) == (["cat", "dog"], ["c", "a"])
    assert part.labels.tolist() == [[1, 1], [1, 0]]
    assert part.instance_labels.tolist() == [1, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bag_ids": "aba"}, "'a' is repeated"),
        ({"label_names": ["x"]}, "1 label names, but 2"),
        ({"instance_labels": [0, 0, 0, 2, 0, 0]}, "bag 1 has the instance label 2"),
    ],
)
def test_bad_dataset(arguments, message):
    with pytest.raises(ValueError, match=message):
        Dataset(MATRICES, LABELS, **arguments)
