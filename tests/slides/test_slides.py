import pickle
import re

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmiml_numba as cm
from cmiml_numba.slides.feature_file import FeatureFile

IDS = ["007", "0123", "S-01-DX1.AB12"]
TABLE = "case_id,slide_id,label\np1,007,tumor\np1,0123,normal\np2,S-01-DX1.AB12,tumor\n"
BAGS = [np.arange(3 * n, dtype=np.float32).reshape(n, 3) + n for n in (2, 1, 4)]


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def coordinates(bag):
    return 256 * np.arange(2 * len(bag)).reshape(-1, 2)


@pytest.fixture
def folder(tmp_path):
    for bag_id, bag in zip(IDS, BAGS, strict=True):
        write_h5(tmp_path / f"{bag_id}.h5", features=bag, coords=coordinates(bag))
    (tmp_path / "slides.csv").write_text(TABLE)
    (tmp_path / "._007.h5").write_text("what macOS adds")
    return tmp_path


def read(folder, **options):
    return cm.read_dataset(folder, folder / "slides.csv", label_columns=["label"], **options)


def test_one_file_a_slide(folder):
    data = read(folder)
    assert (data.bag_ids, data.label_names) == (IDS, ["normal", "tumor"])
    assert data.labels.tolist() == [[0, 1], [1, 0], [0, 1]]
    assert [bag.tolist() for bag in data.bags] == [bag.tolist() for bag in BAGS]
    assert data.subset([2]).bags.coordinates(0).tolist() == coordinates(BAGS[2]).tolist()
    assert cm.read_dataset(folder / "007.h5").bag_ids == ["007"]


def test_no_features_are_read_until_they_are_used(folder, monkeypatch):
    monkeypatch.delattr(FeatureFile, "features")
    data = pickle.loads(pickle.dumps(read(folder).subset([True, False, True])))
    assert repr(data.bags[::-1][[0], ...]) == "FileBags(1 bags, 4 instances, 3 features)"
    assert data.bags.offsets.tolist() == [0, 2, 6] and data.bags[:0].shape == (0, 3)


def test_a_pickle_never_holds_the_features(folder):
    bags = read(folder).bags
    size = len(pickle.dumps(bags))
    assert bags.instances is bags.instances and bags.instances.dtype == np.float32
    assert len(pickle.dumps(bags)) == size and type(bags.loaded()) is cm.Bags


def test_any_choice_of_bags_is_as_in_memory(folder):
    lazy, plain = read(folder).bags, cm.Bags(BAGS)

    @given(
        st.slices(3)
        | st.lists(st.integers(-3, 2), min_size=1)
        | st.lists(st.booleans(), min_size=3, max_size=3)
    )
    def check(key):
        assert lazy[key].offsets.tolist() == plain[key].offsets.tolist()
        assert lazy[key].loaded().instances.tolist() == plain[key].instances.tolist()

    check()


@pytest.mark.parametrize("kind", ["<f2", ">f4", "f8", "i2"])
def test_numpy_files_and_their_coordinates(tmp_path, kind):
    np.save(tmp_path / "a.npy", np.asfortranarray(BAGS[0], kind))
    np.save(tmp_path / "a_coords.npy", coordinates(BAGS[0]).astype("u2"))
    write_h5(tmp_path / "b.H5", feats=BAGS[2][None])
    bags = cm.read_dataset(tmp_path).bags
    assert bags.instances.tolist() == [*BAGS[0].tolist(), *BAGS[2].tolist()]
    assert bags[0].dtype == bags[1].dtype == (np.float32 if kind[0] in "<>" else np.float64)
    assert (bags.coordinates(0).tolist(), bags.coordinates(1)) == (coordinates(BAGS[0]).tolist(), None)


@pytest.mark.parametrize("spelling", [r"\1.svs", r"h5_files/\1.h5", r"D:\\scans\\\1.NDPI"])
def test_the_table_may_name_files(folder, spelling):
    (folder / "slides.csv").write_text(re.sub(r",(.*),", f",{spelling},", TABLE))
    assert read(folder).label_frame["tumor"].to_dict() == dict(zip(IDS, [1, 0, 1], strict=True))


def test_ids_that_a_spreadsheet_has_shortened(folder):
    (folder / "slides.csv").write_text(TABLE.replace("007", "7").replace("0123", "123"))
    with pytest.warns(UserWarning, match="lost leading zeros .2.: '7', '123'"):
        assert read(folder).label_frame["tumor"].to_dict() == dict(zip(IDS, [1, 0, 1], strict=True))


def test_slides_and_rows_without_a_partner_are_named(folder):
    (folder / "slides.csv").write_text(TABLE.replace("0123", "0124"))
    with (
        pytest.warns(UserWarning, match="no slide.*'0124'"),
        pytest.warns(UserWarning, match="left out.*'0123'"),
    ):
        assert read(folder).bag_ids == [IDS[0], IDS[2]]


def test_every_bad_file_is_named_at_once(folder):
    write_h5(folder / "a.h5", coords=np.zeros((2, 2)))
    write_h5(folder / "b.h5", features=np.zeros((0, 3)))
    write_h5(folder / "c.h5", features=np.zeros((2, 5)))
    write_h5(folder / "d.h5", features=BAGS[0], coords=np.zeros((3, 2)))
    write_h5(folder / "e.h5", features=h5py.ExternalLink("007.h5", "features"))
    (folder / "f.h5").write_bytes((folder / "007.h5").read_bytes()[:900])
    np.save(folder / "g.npy", np.array([[{}]]))
    np.save(folder / "h.npy", np.zeros(3))
    with h5py.File(folder / "i.h5", "w") as file, h5py.File(folder / "j.h5", "w") as huge:
        file.create_dataset("features", (2, 3), "f4")
        huge.create_dataset("features", (10**9, 3), "f4", chunks=(1, 3))[0] = 1
    with pytest.raises(ValueError, match="10 of 13 files.*skip_unreadable=True") as caught:
        cm.read_dataset(folder)
    for cause in (
        "a.h5: it has no 'features', only 'coords'",
        "b.h5: the features are empty",
        "c.h5: it has 5 features, but others have 3",
        "d.h5: there are 2 instances, but coordinates of shape (3, 2)",
        "e.h5: 'features' is a link",
        "f.h5: it is damaged",
        "g.npy is cut short, or holds no plain",
        "h.npy: the features have shape (3,)",
        "i.h5: 'features' was declared, but never written",
        "j.h5: the features would unpack to 3,000,000,000",
    ):
        assert cause in str(caught.value)
    with pytest.warns(UserWarning, match="10 of 13 files"):
        assert cm.read_dataset(folder, skip_unreadable=True).bag_ids == IDS


def test_bad_values_and_changed_files_are_named_when_read(folder):
    before = read(folder).bags
    write_h5(folder / "007.h5", features=np.float32([[1, 2, 3], [4, np.nan, 6]]))
    with pytest.raises(ValueError, match="007.h5: the file has changed"):
        before.loaded()
    with pytest.raises(ValueError, match="007.h5: instance 1 has nan as feature 1"):
        read(folder).bags.loaded()
    with pytest.warns(UserWarning, match="007.h5: instance 1 has nan"):
        assert read(folder, skip_unreadable=True).label_frame["tumor"].to_dict() == {IDS[1]: 0, IDS[2]: 1}


def test_a_parent_folder_is_told_its_subfolders(tmp_path):
    (tmp_path / "h5_files").mkdir()
    write_h5(tmp_path / "h5_files" / "a.h5", features=BAGS[0])
    with pytest.raises(ValueError, match="name one of its subfolders 'h5_files'"):
        cm.read_dataset(tmp_path)


def test_a_damaged_numpy_file_is_read_or_named(tmp_path):
    np.save(tmp_path / "a.npy", BAGS[2])
    sound = (tmp_path / "a.npy").read_bytes()

    @given(st.integers(0, len(sound)), st.integers(0, 3), st.binary(max_size=3))
    def check(start, n_cut, added):
        (tmp_path / "a.npy").write_bytes(sound[:start] + added + sound[start + n_cut :])
        try:
            assert np.isfinite(cm.read_dataset(tmp_path).bags.instances).all()
        except ValueError as error:
            assert "a.npy" in str(error)

    check()
