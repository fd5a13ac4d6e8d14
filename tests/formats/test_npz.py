import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cmiml_numba.formats.files import read_dataset, write_dataset
from tests.formats.strategies import assert_same, small_dataset

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "dataset_v1.npz"


def test_version_1_stays_readable():
    data = read_dataset(VERSION_1)
    assert_same(data, small_dataset())
    assert data.name == "small"
    assert data.instance_labels.tolist() == [0, 1, -1, 1]
    assert data.pixel_counts.tolist() == [[9, 0], [1, 5], [0, 0], [0, 3]]


def test_any_name_is_kept(tmp_path):
    data = small_dataset()
    data.bag_ids = ["a\0", "a", "\ud800"]
    write_dataset(data, tmp_path / "a.npz")
    assert read_dataset(tmp_path / "a.npz").bag_ids == data.bag_ids


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "version 3, .* upgrade"),
        ({"format": "model"}, "not a data set from write_dataset"),
        ({"arrays": ["absent"]}, "damaged: 'absent' is missing"),
        ({"bag_ids": 3}, "damaged"),
    ],
)
def test_other_descriptions_are_refused(tmp_path, changes, message):
    with np.load(VERSION_1) as archive:
        arrays = dict(archive)
    description = json.loads(arrays["description"].tobytes()) | changes
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_dataset(tmp_path / "a.npz")


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", bags=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="pickled objects"):
        read_dataset(tmp_path / "a.npz")


def test_a_claimed_shape_is_not_allocated(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("instances.npy", header.getvalue())
    with pytest.raises(ValueError, match="does not hold the shape"):
        read_dataset(tmp_path / "a.npz")
