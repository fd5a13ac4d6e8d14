"""Unknown cells, class columns, groups and ignored tags, from the file to the collection and back."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from tests.fake_network import install_network
from tests.photos.keywords.samples import sidecar

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAN = np.nan


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def slides(table, names="abcd", **options):
    Path("s").mkdir(exist_ok=True)
    for name in names:
        np.save(f"s/{name}.npy", np.ones((2, 3)))
    Path("t.csv").write_text(table)
    return cm.read("s", "t.csv", **options)


def documents(table, **options):
    Path("d.csv").write_text(table)
    return cm.read("d.csv", **options)


def corrected(path, decisions, tags=None, **options):
    Path("x.csv").write_text("bag_id,label,present\n" + decisions)
    cm.correct_tags(path, tags, decisions="x.csv", out="o.csv", **options)
    return Path("o.csv").read_text("utf-8-sig")


@pytest.mark.parametrize(
    "cell", ["", "?", "NA", "n/a", "unknown", "[Not Available]", "[Not Evaluated]", "'--"]
)
def test_a_cell_that_says_nothing_is_unknown(cell):
    assert_array_equal(slides(f"id,x\na,1\nb,0\nc,{cell}\n").labels.T, [[1, 0, NAN, NAN]])
    assert_array_equal(slides(f"id,x\na,1\nb,0\nc,{cell}\n", uncertain="absent").labels.T, [[1, 0, 0, NAN]])
    assert_array_equal(
        slides(f"id,kind\na,p\nb,q\nc,{cell}\nd,p\n").labels.T, [[1, 0, NAN, 1], [0, 1, NAN, 0]]
    )
    Path("i.csv").write_text(f"bag,f,x\na,0.5,1\nb,1.5,0\nc,2.5,{cell}\n")
    assert_array_equal(cm.read("i.csv").labels.T, [[1, 0, NAN]])


def test_blanks_beside_ticks_and_empty_lists_are_absent():
    assert_array_equal(slides("id,p,q\na,x,\nb,,x\n", "ab").labels, [[1, 0], [0, 1]])
    found = slides("id,tags\na,p;q\nb,\nc,?\nd,p; ?\n")
    assert_array_equal(found.labels, [[1, 1], [0, 0], [NAN, NAN], [1, NAN]])
    assert not found.tags.classes


def test_classes_and_marks_can_be_mixed():
    table = "id,type,er,pr,her2\na,IDC,pos.,neg.,1\nb,ILC,neg.,neg.,0\nc,,pos.,pos.,?\nd,IDC,NA,neg.,1\n"
    found = slides(table, label_columns=["type", "er", "pr", "her2"])
    assert found.tags.classes == [["IDC", "ILC"], ["er=neg.", "er=pos."], ["pr=neg.", "pr=pos."]]
    assert_array_equal(found.labels[2], [NAN, NAN, 0, 1, 0, 1, NAN])
    assert found.subset([0, 1]).tags.classes == found.tags.classes
    corrected("s", "a,ILC,yes\n", "t.csv", label_columns=["type", "er", "pr", "her2"])
    again = cm.read("s", "o.csv", label_columns=["type", "er", "pr", "her2"])
    assert_array_equal(again.labels, [[0, 1, 0, 1, 1, 0, 1], *found.labels[1:]])


@pytest.mark.parametrize(
    ("table", "options", "groups"),
    [
        ("case_id,slide_id,x\nP1,a,1\np1 ,b,0\nP2,c,1\n,d,0\n", {}, ["P1", "P1", "P2", "(d)"]),
        ("slide,Patient ID,x\na,7,1\nb,7.0,0\nc,8,1\nd,9,1\n", {}, ["7", "7", "8", "9"]),
        ("slide,ward,x\na,u,1\nb,u,0\nc,v,1\nd,v,1\n", {"group_column": "ward"}, ["u", "u", "v", "v"]),
    ],
)
def test_groups_are_found_and_survive_a_correction(table, options, groups):
    found = slides(table, **options)
    assert (found.groups, found.label_names) == (groups, ["x"])
    corrected("s", "a,x,no\n", "t.csv", **options)
    assert cm.read("s", "o.csv", **options).groups == groups
    assert Path("o.csv").read_text() == table.replace("1\n", "0\n", 1)


def test_a_column_of_marks_is_a_tag_whatever_its_name():
    assert slides("id,patient,x\na,1,0\nb,0,1\n", "ab").label_names == ["patient", "x"]


def test_one_row_labels_all_of_a_patient_s_slides():
    found = slides("patient,x\nP1,1\nP10,0\n", ["P1_a", "P1-b", "P10_a", "P11_a"])
    assert found.label_frame["x"].fillna(-1).to_dict() == {"P1-b": 1, "P10_a": 0, "P11_a": -1, "P1_a": 1}
    assert found.groups == ["P1", "P10", "(P11_a)", "P1"]


def test_barcodes_name_the_patient():
    names = ["TCGA-A2-0001-01Z-DX1", "TCGA-A2-0001-01Z-DX2", "TCGA-A2-0002-01Z-DX1"]
    found = slides("id,x\n" + "".join(f"{name},1\n" for name in names), names)
    assert found.groups == [name[:12] for name in names]


def test_groups_of_documents_and_instances():
    assert documents(
        "patient_id,note_id,text,x\n5,a,So it is.,1\n5,b,It is not.,0\n6,c,Is it.,0\n"
    ).groups == list("556")
    Path("i.csv").write_text("bag,patient_id,f,x\na,5,0.5,1\nb,5,1.5,0\nc,6,2.5,0\n")
    found = cm.read("i.csv")
    assert (found.groups, found.feature_names) == (list("556"), ["f"])


@pytest.mark.parametrize(
    ("before", "decisions", "after"),
    [
        ("p,q\n?,1\n0,\nNA,0", "a,q,no\nb,q,yes\n", "p,q\n?,0\n0,1\nNA,0"),
        ("p,q\n1,\n0,1\n-1,1", "b,p,yes\n", "p,q\n1,?\n1,1\n?,1"),
        ("tags\n?\np\nq", "a,p,yes\n", "tags\n?; p\np\nq"),
        ("label\nNA\np\nq", "a,p,yes\nb,q,yes\n", "label\np\nq\nq"),
    ],
)
def test_a_correction_leaves_the_other_unknown_cells_unknown(before, decisions, after):
    def table(tags):
        starts = ["id,text", "a,So it is.", "b,It is not.", "c,Is it so."]
        return "".join(f"{start},{row}\n" for start, row in zip(starts, tags.splitlines(), strict=True))

    documents(table(before))
    assert corrected("d.csv", decisions) == table(after)


@pytest.mark.parametrize("suffix", ["npz", "csv", "arff"])
def test_unknown_labels_are_written(suffix):
    data = slides("id,case_id,kind\na,u,p\nb,u,q\nc,v,?\nd,w,p\n")
    cm.write_dataset(data, f"d.{suffix}")
    again = cm.read(f"d.{suffix}")
    pd.testing.assert_frame_equal(again.label_frame, data.label_frame)
    assert suffix != "npz" or (again.groups, again.tags.classes) == (data.groups, data.tags.classes)
    with pytest.raises(ValueError, match="cannot hold unknown labels"):
        cm.write_dataset(data, "d.mat")


@pytest.fixture
def album():
    Path("p").mkdir()
    for name, keywords in {
        "a": ["Events|Trip 2019", "sea"],
        "b": ["Places|Rome", "Nature|tree"],
        "c": None,
    }.items():
        Image.new("RGB", (8, 8)).save(f"p/{name}.jpg")
        if keywords:
            items = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in keywords)
            Path(f"p/{name}.jpg.xmp").write_text(
                '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
                '<rdf:Description xmlns:lr="http://ns.adobe.com/lightroom/1.0/"><lr:hierarchicalSubject>'
                f"<rdf:Bag>{items}</rdf:Bag></lr:hierarchicalSubject></rdf:Description></rdf:RDF></x:xmpmeta>"
            )


def test_provenance_is_withheld_unless_it_is_asked_for(album):
    photos = cm.read("p")
    assert set(photos.tags.withheld) == {"Events", "Trip 2019", "Places", "Rome"}
    assert photos.label_frame.loc["c.jpg"].isna().all()
    assert set(cm.read("p", include="places|*").tags.withheld) == {"Events", "Trip 2019"}
    assert cm.read("p", ignore=["Events|*", "SEA"]).label_names == ["Nature", "Places", "Rome", "tree"]
    with pytest.raises(ValueError, match="none of the tags"):
        cm.read("p", ignore="*")


def test_an_unknown_cell_changes_no_keyword(album):
    photos = cm.read("p")
    assert cm.write_keywords(photos.paths, photos.label_frame * NAN) == []


@pytest.mark.parametrize("columns", [["er", "her2"], ["BRCA1", "BRCA2"]])
def test_class_columns_that_share_words_stay_apart(columns):
    found = slides(f"id,{','.join(columns)}\na,up,down\nb,down,up\nc,up,low\n", "abc", label_columns=columns)
    assert found.label_names[:2] == [f"{columns[0]}=down", f"{columns[0]}=up"]


def test_the_widest_groups_count_even_if_nobody_repeats():
    names = ["TCGA-A2-0001-DX1", "TCGA-A2-0001-DX2", "TCGA-A2-0002-DX1"]
    rows = "".join(f"{name},s{number},1\n" for number, name in enumerate(names))
    found = slides("slide,specimen_id,x\n" + rows, names)
    assert found.groups == [name[:12] for name in names]
    assert documents("group_id,patient,id,text,x\nu,7,a,So it is.,1\nv,7,b,It is not.,0\n").groups == [
        "7",
        "7",
    ]


def test_a_no_in_an_open_list_is_kept_in_a_plain_table():
    documents("id,text,tags\na,So it is.,?\nb,It is not.,p;q\n")
    corrected("d.csv", "a,p,no\n")
    assert_array_equal(cm.read("d.csv", "o.csv").labels, [[0, NAN], [1, 1]])


@pytest.mark.parametrize("branch", ["People", "Orte", "Lieux"])
@pytest.mark.parametrize("form", ["frame", "renamed", "array"])
def test_provenance_stays_withheld_beside_a_list_of_files(tmp_path, monkeypatch, branch, form):
    install_network(monkeypatch, tmp_path / "cache")
    Path("lib").mkdir()
    for number in range(12):
        pixels = np.random.default_rng(number).integers(0, 60, (32, 32, 3)) + np.array(
            [190 * (number % 2), 0, 0]
        )
        Image.fromarray(pixels.astype(np.uint8)).save(f"lib/{number}.png")
        sidecar(f"lib/{number}.png.xmp", lr=[f"{branch}|Anna", "red"] if number % 2 else ["dark"])
    photos = cm.read("lib")
    frame = photos.label_frame
    Y = {"frame": frame.reset_index(drop=True), "renamed": frame.add_suffix("s"), "array": photos.labels}[
        form
    ]
    regions = cm.PhotoRegions("histograms", segmentation="grid", n_regions=4)
    with warnings.catch_warnings(action="ignore", category=cm.TagWarning):
        for model in (cm.PhotoTagger(), cm.AutoTagger(encoder=regions, model=cm.Tagger(), verbose=0)):
            counts = model.fit(photos.paths, Y).predict(photos.paths).sum(axis=0)
            assert dict(zip(photos.label_names, counts, strict=True)) == {
                "Anna": 0,
                branch: 0,
                "dark": 6,
                "red": 6,
            }
    with pytest.raises(ValueError, match="give the collection's tags"):
        make_pipeline(regions, cm.Tagger()).fit(photos.paths, frame)
