from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given

from cmiml_numba.formats.files import read_dataset, write_dataset
from cmiml_numba.runtime import memory
from tests.formats.strategies import assert_same, datasets, read_damaged, small_dataset


@pytest.mark.parametrize("suffix", [".arff", ".mat", ".npz"])
@given(data=datasets())
def test_write_then_read_gives_the_same(tmp_path_factory, suffix, data):
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    write_dataset(data, path)
    read = read_dataset(path)
    assert_same(read, data)
    assert read.name == (data.name if suffix == ".npz" else "round")
    if suffix != ".arff":
        assert read.bags.instances.dtype == data.bags.instances.dtype
        np.testing.assert_array_equal(read.instance_labels, data.instance_labels)
    if suffix == ".npz":
        np.testing.assert_array_equal(read.pixel_counts, data.pixel_counts)


@pytest.mark.parametrize("suffix", [".ARFF", ".Mat", ".NPZ", ".CSV", ".tsv"])
def test_suffixes_in_any_case_with_and_without_labels(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    write_dataset(small_dataset(), str(path))
    assert list(tmp_path.iterdir()) == [path]
    assert_same(read_dataset(str(path)), small_dataset())
    bags_only = read_dataset(path, labelled=False)
    assert bags_only.feature_names == ["u", "v"]
    assert bags_only.labels.shape == (3, 0)


@pytest.mark.parametrize("suffix", [".arff", ".mat", ".npz"])
def test_damage_is_one_line_and_never_gets_past_a_checksum(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    write_dataset(small_dataset(), path)
    for data in read_damaged(path, 300):
        if suffix == ".npz":
            assert_same(data, small_dataset())
        elif suffix == ".mat":
            assert data.bags.instances.tolist() == small_dataset().bags.instances.tolist()


@pytest.mark.parametrize("suffix", [".arff", ".mat", ".npz"])
def test_size_limit(tmp_path, monkeypatch, suffix):
    write_dataset(small_dataset(), tmp_path / f"data{suffix}")
    monkeypatch.setattr(memory, "MOST_DENSE_VALUES", 7)
    with pytest.raises(ValueError, match="would unpack to .* the limit is 7"):
        read_dataset(tmp_path / f"data{suffix}")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.arff", {"pad": True}, "pad= does not apply to .arff"),
        ("a.mat", {"bag_column": 0}, "bag_column= does not apply"),
        ("a.npz", {"labels": "a.xml"}, "labels= does not apply"),
        ("a.csv", {"bags_variable": "x"}, "bags_variable= does not apply"),
        ("a.sav", {}, "a.sav: .* must end in one of .arff"),
    ],
)
def test_wrong_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(name, **options)


@pytest.mark.parametrize("suffix", [".arff", ".mat", ".npz"])
def test_missing_file(tmp_path, suffix):
    with pytest.raises(FileNotFoundError, match="absent"):
        read_dataset(tmp_path / f"absent{suffix}")


@pytest.mark.parametrize(("suffix", "name"), [(".arff", "\ud800"), (".mat", "a\0"), (".csv", "a\0")])
def test_failed_write_leaves_the_earlier_file(tmp_path, suffix, name):
    path, data = tmp_path / f"data{suffix}", small_dataset()
    path.write_text("earlier")
    data.bag_ids[0] = name
    with pytest.raises(ValueError) as caught:
        write_dataset(data, path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "partial" not in str(caught.value)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("first", "second", "shape"),
    [
        ("scene/miml_03_data.arff", "scene/miml-image-data.mat", (18000, 15)),
        ("birds/miml_birds.arff", "birds/miml_birds.csv", (2062, 38)),
    ],
)
def test_real_formats_agree(real_data, first, second, shape):
    one, other = read_dataset(real_data / first), read_dataset(real_data / second)
    assert one.bags.instances.shape == shape
    np.testing.assert_array_equal(one.bags.instances, other.bags.instances)
    np.testing.assert_array_equal(one.bags.offsets, other.bags.offsets)
    np.testing.assert_array_equal(one.labels, other.labels)
    assert one.label_names == other.label_names


@pytest.mark.parametrize("suffix", [".arff", ".mat", ".npz", ".csv"])
def test_whatever_is_written_under_a_limit_is_read_under_it(tmp_path, monkeypatch, suffix):
    written = []
    for limit in (4, 8, 16, 32, 64, 128, 256, 512):
        monkeypatch.setattr(memory, "MOST_DENSE_VALUES", limit)
        path = tmp_path / f"{limit}{suffix}"
        with suppress(ValueError):
            write_dataset(small_dataset(), path)
        written.append(path.exists() and len(read_dataset(path)) == len(small_dataset()))
    assert written == sorted(written) and written[-1] and not written[0]


def test_a_mat_variable_past_matlab_s_limit_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("cmiml_numba.formats.mat.dataset.MOST_VARIABLE_BYTES", 100)
    with pytest.raises(ValueError, match="'bags' would pass the 2 GB"):
        write_dataset(small_dataset(), tmp_path / "a.mat")
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numpy.savez_compressed", fail)
    with pytest.raises(OSError, match="No space left.*a.npz"):
        write_dataset(small_dataset(), tmp_path / "a.npz")
