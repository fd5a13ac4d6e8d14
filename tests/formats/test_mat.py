import sys

import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from cmiml_numba.formats.files import read_dataset
from tests.formats.strategies import read_damaged

BAGS = [[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]], [[7.0, 0.0]]]
Y = np.array([[1, 0], [0, 1], [1, 1]])


def cells(items, convert=np.array):
    column = np.empty((len(items), 1), dtype=object)
    for row, item in enumerate(items):
        column[row, 0] = convert(item)
    return column


def save_v5(path, variables):
    scipy.io.savemat(path, variables)
    return path


def save_v73(path, variables):
    def store(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                store(node, field, item)
        elif sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.update(data=value.data, ir=value.indices, jc=value.indptr)
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif value.dtype == object:
            pool = group.file.require_group("#refs#")
            references = [store(pool, str(len(pool)), item).ref for item in value.flat]
            node, kind = group.create_dataset(name, data=[references], dtype=h5py.ref_dtype), "cell"
        elif value.dtype.kind == "U":
            units = np.frombuffer(value.item().encode("utf-16-le"), "<u2")
            node, kind = group.create_dataset(name, data=units[:, None]), "char"
        else:
            node, kind = group.create_dataset(name, data=value.T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


@pytest.fixture(params=[save_v5, save_v73])
def save(request, tmp_path):
    return lambda variables, name="data.mat": request.param(tmp_path / name, variables)


ROWS, INDEX = np.array([[7.0, 0], [1, 2], [5, 6], [3, 4]]), np.array([[3, 1, 2, 1]])


@pytest.mark.parametrize(
    "variables",
    [
        {"bags": cells(BAGS), "targets": 2 * Y.T - 1},
        {"anything": cells(BAGS).T, "labels": sparse.csc_array(Y)},
        {"train_bags": cells(BAGS, sparse.csc_array), "train_target": Y, "test_target": 1 - Y},
        {"set": {"bags": cells(BAGS), "Target": Y}, "other": {"target": 1 - Y}},
        {"DD": {"X": ROWS, "XtB": INDEX.T, "YB": Y}},
        {"features": ROWS.T, "bag_ids": INDEX, "labels": Y[INDEX[0] - 1]},
    ],
)
def test_layouts(save, variables):
    data = read_dataset(save(variables))
    assert [bag.tolist() for bag in data.bags] == BAGS
    assert data.labels.tolist() == Y.tolist()


def test_labels_in_a_second_file(save):
    path = save({"train_bags": cells(BAGS), "test_target": Y})
    assert read_dataset(path).label_names == []
    data = read_dataset(path, save({"gold": Y, "class_name": cells(["sky", "雪🌲"])}, "y.mat"))
    assert (data.labels.tolist(), data.label_names) == (Y.tolist(), ["sky", "雪🌲"])
    assert len(read_dataset(path, "absent.mat", labelled=False)) == 3


@pytest.mark.parametrize(
    ("variables", "message", "options", "labels"),
    [
        (
            {"train_bags": cells(BAGS), "test_bags": cells(BAGS), "train_target": 1 - Y, "test_target": Y},
            "bags_variable=.*'train_bags' \\(3x1 cell\\)",
            {"bags_variable": "test_bags"},
            Y,
        ),
        ({"bags": cells(BAGS), "y": Y, "labels": 1 - Y}, "labels_variable=", {"labels_variable": "y"}, Y),
        ({"bags": cells(BAGS), "gold": Y}, "'gold' may be the labels", {"labels_variable": "gold"}, Y),
        ({"X": ROWS, "owner": INDEX, "Y": Y}, "index_variable=", {"index_variable": "owner"}, Y),
        ({"bags": cells(BAGS), "y": np.tri(3)}, "'y:rows'", {"labels_variable": "y:columns"}, np.tri(3).T),
    ],
)
def test_doubts_say_which_argument_chooses(save, variables, message, options, labels):
    path = save(variables)
    with pytest.raises(ValueError, match=message):
        read_dataset(path)
    assert read_dataset(path, **options).labels.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"bags": cells(BAGS), "targets": Y[:2]}, "there are 3 bags, but 'targets' has shape"),
        ({"bags": cells(BAGS), "targets": 2 * Y}, "unknown label coding"),
        ({"bags": cells([[[1.0]], [[np.nan]]])}, "bag 1 has NaN"),
        ({"bags": cells([[[1.0]], "text"])}, "cell 2 of 'bags' is not a matrix"),
        ({"bags": cells([[[1.0]], [[1.0, 2.0]]])}, "only sparse bags can be padded"),
        ({"X": ROWS, "XtB": INDEX, "y": np.array([[1, 1, 0, 0]])}, "the rows of bag 1 disagree"),
        ({"X": ROWS, "XtB": 10 * INDEX, "y": Y}, "sort the rows by bag"),
        ({"bags": cells([(10**9, 2)], sparse.csc_array)}, "would unpack to 2,000,000,000 values"),
    ],
)
def test_faults(save, variables, message):
    with pytest.raises(ValueError, match=f"data.mat: .*{message}"):
        read_dataset(save(variables), pad=True)


def test_padding_is_asked_for(save):
    path = save({"bags": cells([[[1.0]], [[0.0, 2.0]], [[0.0]]], sparse.csc_array)})
    with pytest.raises(ValueError, match="from 1 to 2 features; pad="):
        read_dataset(path)
    assert read_dataset(path, pad=True).bags.instances.tolist() == [[1, 0], [0, 2], [0, 0]]


def test_damage_without_a_checksum(save):
    path = save({"set": {"bags": cells(BAGS, sparse.csc_array), "y": Y, "class_name": cells(["a", "b"])}})
    assert 0 < len(list(read_damaged(path))) < 150


def test_missing_h5py(tmp_path, monkeypatch):
    path = save_v73(tmp_path / "a.mat", {"bags": cells(BAGS)})
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"a.mat: MAT v7.3 files need .* pip install h5py"):
        read_dataset(path)


def test_real_files(real_data):
    folder = real_data / "formats"
    old, new = (
        read_dataset(folder / name, folder / "v.small.data_gold_y_labels.mat", pad=True)
        for name in ("v.small.datatrain_bags.mat", "v.small.data_train_bags.mat")
    )
    assert (old.bags.shape, old.labels.shape) == ((111, 56_648), (111, 52))
    assert np.array_equal(old.bags.instances, new.bags.instances)
    assert np.array_equal(old.bags.offsets, new.bags.offsets)
    letters = read_dataset(real_data / "letter/letter_carroll.mat")
    assert letters.labels.shape == (166, 26)
    assert letters.labels[letters.bags.bag_index, letters.instance_labels].all()
    assert read_dataset(real_data / "reuters/miml-text-data.mat").labels.shape == (2000, 7)
