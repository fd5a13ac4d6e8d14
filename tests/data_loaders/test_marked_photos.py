import tarfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import data_loaders
from data_loaders import DataUnavailableError, voc2007
from tests.data_loaders.made_up_voc import write_voc

TRAIN = {"000007": [("cat", 0, 2, 10, 20, 0), ("cat", 30, 5, 4, 4, 1), ("dog", 50, 5, 4, 4, 1)], "000001": []}
VAL = {"000003": [("bus", 74, 36, 10, 20, 0)]}


def check_contents(marked):
    assert list(marked.label_frame.index) == [path.stem for path in marked.paths]
    assert list(marked.label_frame.index) == ["000001", "000003", "000007"]
    assert marked.is_test.tolist() == [False, True, False]
    tags = [list(row.index[row > 0]) for _, row in marked.label_frame.iterrows()]
    assert tags == [[], ["bus"], ["cat", "dog"]]
    assert np.argwhere(~marked.is_scored).tolist() == [[2, marked.label_names.index("dog")]]
    assert [marked.boxes[path].to_numpy().tolist() for path in marked.paths] == [
        [],
        [["bus", 74, 36, 10, 20]],
        [["cat", 0, 2, 10, 20], ["cat", 30, 5, 4, 4]],
    ]


@pytest.mark.parametrize(("below", "layout"), [("", "coco"), ("", "xml"), ("VOCdevkit/VOC2007", "xml")])
def test_each_layout_of_voc_gives_the_same(tmp_path, below, layout):
    assert not data_loaders.describe("voc2007").is_present(tmp_path)
    write_voc(tmp_path / "voc2007" / below, TRAIN, VAL, layout)
    assert data_loaders.describe("voc2007").is_present(tmp_path)
    check_contents(data_loaders.load_marked("voc2007", tmp_path))


def test_the_archive_is_checked_and_unpacked_into_the_cache(tmp_path, monkeypatch):
    write_voc(tmp_path / "source", TRAIN, VAL)
    path = tmp_path / "home" / voc2007.ARCHIVE.path
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w") as packed:
        packed.add(tmp_path / "source", "VOCdevkit/VOC2007")
    with pytest.raises(DataUnavailableError, match="checksum differs"):
        data_loaders.load_marked("voc2007", tmp_path / "home")
    monkeypatch.setattr(voc2007, "ARCHIVE", replace(voc2007.ARCHIVE, sha256=voc2007.ARCHIVE.digest(path)))
    check_contents(data_loaders.load_marked("voc2007", tmp_path / "home"))
    assert list(path.parent.iterdir()) == [path]


def test_voc_as_bags_of_regions(tmp_path):
    write_voc(tmp_path / "voc2007", TRAIN, VAL)
    train, test = data_loaders.load_split("voc2007", tmp_path, "histograms")
    assert (train.bag_ids, test.bag_ids) == (["000001", "000007"], ["000003"])
    assert test.label_frame.loc["000003"].idxmax() == "bus"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("Annotations/000003.xml", "bus", "tram", "000003.xml.*'tram' is none of"),
        ("Annotations/000003.xml", "</annotation>", "", "000003.xml is not a VOC annotation"),
        ("Annotations/000003.xml", "xmin", "left", "000003.xml is not a VOC annotation"),
        ("ImageSets/Main/val.txt", "000003", "000004", "absent, such as .*000004.jpg"),
        ("ImageSets/Main/bus_val.txt", "000003", "000004", "damaged.*000003"),
        ("boxes.json", "bus", "tram", "damaged.*tram"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, old, new, message):
    write_voc(tmp_path / "voc2007", TRAIN, VAL, "xml" if name.endswith("xml") else "coco")
    path = tmp_path / "voc2007" / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DataUnavailableError, match=message):
        data_loaders.load_marked("voc2007", tmp_path)


def test_a_set_without_marks_names_those_with_them():
    with pytest.raises(ValueError, match="digits has no photos.*msrc-photos, corel5k, voc2007"):
        data_loaders.load_marked("digits")


def test_each_scored_tag_of_the_real_voc_has_a_box(real_data):
    marked = data_loaders.load_marked("voc2007", real_data)
    has_box = [np.isin(marked.label_names, marked.boxes[path]["label"]) for path in marked.paths]
    assert_array_equal(has_box, (marked.label_frame > 0) & marked.is_scored)


def test_msrc_s_exact_outlines_nearly_agree_with_its_masks(real_data):
    marked = data_loaders.load_marked("msrc", real_data)
    assert (len(marked), marked.is_test.sum(), len(marked.outlines)) == (591, 256, 16)
    for path, exact in marked.outlines.items():
        rough = marked.true_map(path)
        assert np.mean((exact == rough)[rough >= 0]) > 0.9
