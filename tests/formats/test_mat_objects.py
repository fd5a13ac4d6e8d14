"""What MATLAB and Octave write and SciPy cannot, built byte by byte."""

import struct

import h5py
import numpy as np
import pytest

from cmiml_numba.formats.files import read_dataset
from tests.formats.test_mat import BAGS, Y, cells, save_v5, save_v73


def element(kind, body):
    return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)


def array(array_class, shape, name, *parts):
    flags, size = element(6, struct.pack("<II", array_class, 0)), element(5, struct.pack("<2i", *shape))
    return element(14, flags + size + element(1, name.encode()) + b"".join(parts))


def characters(text):
    units = text.encode("utf-16-le")
    return array(4, (1, len(units) // 2), "", element(4, units))


def opaque(name, matlab_class):
    words = b"".join(element(1, word.encode()) for word in (name, "MCOS", matlab_class))
    handle = array(13, (6, 1), "", element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)))
    return element(14, element(6, struct.pack("<II", 17, 0)) + words + handle)


def v5_with(path, variables, *more):
    path.write_bytes(save_v5(path, variables).read_bytes() + b"".join(more))
    return path


@pytest.fixture(params=["v5", "v7.3"])
def with_objects(request, tmp_path):
    def save(variables, **classes):
        if request.param == "v5":
            return v5_with(tmp_path / "a.mat", variables, *(opaque(*item) for item in classes.items()))
        with h5py.File(save_v73(tmp_path / "a.mat", variables), "r+") as file:
            for name, matlab_class in classes.items():
                file[name] = np.uint32([[0xDD000000, 2, 1, 1, 1, 1]])
                file[name].attrs.update(MATLAB_class=np.bytes_(matlab_class), MATLAB_object_decode=3)
        return tmp_path / "a.mat"

    return save


def test_names_in_16_bit_characters(tmp_path):
    def read(*names):
        cell = array(1, (2, 1), "label_names", *map(characters, names))
        return read_dataset(v5_with(tmp_path / "a.mat", {"bags": cells(BAGS), "y": Y}, cell))

    assert read("café", "天空").label_names == ["café", "天空"]
    with pytest.raises(ValueError, match="beyond U.FFFF.* -v7.3"):
        read("café", "🌲")


def test_unrelated_objects_are_skipped(with_objects):
    data = read_dataset(with_objects({"bags": cells(BAGS), "y": Y}, note="string", info="table"))
    assert ([bag.tolist() for bag in data.bags], data.labels.tolist()) == (BAGS, Y.tolist())


def test_needed_objects_are_named(with_objects):
    with pytest.raises(ValueError, match="'labels' holds a MATLAB categorical.*onehotencode"):
        read_dataset(with_objects({"bags": cells(BAGS)}, labels="categorical"))
    for options in ({}, {"bags_variable": "data"}):
        with pytest.raises(ValueError, match="'data' holds a MATLAB table.*table2array"):
            read_dataset(with_objects({"y": Y}, data="table"), **options)
    with pytest.warns(UserWarning, match="names are left out: 'label_names' holds a MATLAB string.*cellstr"):
        read_dataset(with_objects({"bags": cells(BAGS), "y": Y}, label_names="string"))
    with pytest.warns(UserWarning, match="no labels were found: 'truth' holds a MATLAB table"):
        read_dataset(with_objects({"bags": cells(BAGS)}, truth="table"))


def test_objects_within_a_cell_are_named(tmp_path):
    cell = array(1, (2, 1), "label_names", opaque("", "string"), opaque("", "string"))
    with pytest.warns(UserWarning, match="'label_names' holds a MATLAB"):
        read_dataset(v5_with(tmp_path / "a.mat", {"bags": cells(BAGS), "y": Y}, cell))


def test_octave_s_text_is_refused_with_advice(tmp_path):
    (tmp_path / "a.mat").write_text("# Created by Octave 9.2.0\n# name: x\n# type: scalar\n1\n")
    with pytest.raises(ValueError, match="a.mat: .* in Octave, use save -v7"):
        read_dataset(tmp_path / "a.mat")
