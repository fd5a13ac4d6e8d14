"""Which column and which ids tie two tables together."""

import pandas as pd
import pytest

import cmiml_numba as cm
from tests.formats.tagging import REPORTED, heard, photo_tags, save, tags_of

SLIDES = REPORTED / "case-id-taken-for-slide-id"
DIAGNOSES = {"1": ["tumor"], "2": ["tumor"], "3": ["normal"], "4": ["tumor"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("options", [{"bag_column": "slide_id"}, {}])
def test_the_column_of_the_same_name_is_the_key(options):
    with pytest.warns(UserWarning, match=r"rows with no bag \(1\): '5'"):
        data = cm.read_dataset(
            SLIDES / "features.csv", SLIDES / "slides.csv", label_columns=["label"], **options
        )
    assert tags_of(data) == DIAGNOSES


@pytest.mark.parametrize("rows", ["1,8,a\n2,7,b\n", "1,s1,a\n2,s2,b\n"])
def test_no_other_column_stands_in_for_it(rows):
    save("t.csv", "case_id,Slide ID,label\n" + rows)
    with pytest.raises(ValueError, match="has no row for bag"):
        cm.read_dataset(save("f.csv", "slide_id,f\n1,0.5\n2,0.5\n"), "t.csv", label_columns="label")


def test_two_columns_that_fit_are_asked_about():
    save("f.csv", "id,f\n" + "".join(f"{k},0.5\n" for k in DIAGNOSES))
    save("d.csv", "id,text\n" + "".join(f"{k},Fine.\n" for k in DIAGNOSES))
    tags, options = SLIDES / "slides.csv", {"label_columns": ["label"]}
    for read, data in [(cm.read_dataset, "f.csv"), (cm.read_documents, "d.csv")]:
        with pytest.raises(ValueError, match="'case_id' or column 'slide_id'; choose with key_column="):
            read(data, tags, **options)
        assert tags_of(heard(read, data, tags, key_column="slide_id", **options)[0]) == DIAGNOSES
    with pytest.raises(ValueError, match="choose with bag_column="):
        photo_tags(DIAGNOSES, tags, **options)
    assert photo_tags(DIAGNOSES, tags, bag_column="slide_id", **options)[0] == DIAGNOSES


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ("id,name,tag\n2,1.jpg,cat\n1,2.jpg,dog\n", ""),
        ("id,image_id,tag\n2,1,cat\n1,2,dog\n", ""),
        ("file,path,tag\n1.jpg,photos/1.jpg,cat\n2.jpg,photos/2.jpg,dog\n", ""),
        (",sample,tag\n1,2.0,dog\n2,1.0,cat\n", ""),
        ("case_id,slide_id,tag\n2,1,cat\n2,2,dog\n", "(1): 'case_id'"),
        ("id,image,tag\n1,x/7.jpg,cat\n2,x/8.jpg,dog\n", "(1): 'image'"),
    ],
)
def test_numbers_that_match_by_chance_lose(table, warning):
    found, said = photo_tags("12", save("t.csv", table), label_columns="tag")
    assert found == {"1": ["cat"], "2": ["dog"]} and warning in said and bool(said) == bool(warning)


def test_spellings_of_one_id():
    save("f.csv", "bag,f\ncaf\u00e9,0.5\n1.0,1.5\ncafe\u0301,2.5\n1,3.5\n01,4.5\nB,5.5\n")
    with pytest.warns(UserWarning, match=r"another letter case \(1\): 'b'"):
        data = cm.read_dataset("f.csv", save("t.csv", "bag,tag\ncafe\u0301,p\n1,q\n01,r\nb,s\n"))
    assert tags_of(data) == {"caf\u00e9": ["p"], "1.0": ["q"], "01": ["r"], "B": ["s"]}
    assert data.bags.sizes.tolist() == [2, 2, 1, 1]


def test_ids_in_two_letter_cases_stay_apart():
    with pytest.warns(UserWarning, match=r"only in letter case.*'b', 'B'"):
        assert len(cm.read_dataset(save("f.csv", "bag,f\nb,0.5\nB,1.5\n"))) == 2
    data, said = heard(cm.read_dataset, save("f.csv", "bag,f\nb,0.5\n"), save("t.csv", "bag,tag\nb,p\nB,q\n"))
    assert tags_of(data) == {"b": ["p"]} and "no bag (1): 'B'" in said


def test_ids_that_a_result_table_guarded_find_their_items():
    tags = save("t.csv", "bag_id,tags\n'-a,p\n'=b,q\n'@c,p\n")
    data = cm.read_dataset(save("f.csv", "bag,f\n-a,0.5\n=b,1.5\n'@c,2.5\n"), tags)
    assert tags_of(data) == {"-a": ["p"], "=b": ["q"], "'@c": ["p"]}
    assert photo_tags(["-a", "=b", "'@c"], tags) == (tags_of(data), "")


def test_prose_in_place_of_features_points_to_the_option_for_text():
    with pytest.raises(ValueError, match="as documents, with text_column=$"):
        cm.read_dataset(save("f.csv", "bag,text,tags\na,The train was late.,delay\n"))


def test_such_ids_survive_our_own_tables():
    ids = ["1", "1.0", "b", "B", "#N/A", "Total"]
    cm.write_dataset(cm.Dataset([[[0.5]]] * 6, bag_ids=ids), "t.csv")
    assert cm.read_dataset("t.csv").bag_ids == ids


def test_the_keys_of_concat_are_bags():
    one = pd.DataFrame({"legs": [4, 2], "size": [0.5, 1.5], "cat": 1})
    frame = pd.concat({"a": one, "b": one.assign(cat=0)})
    for form, options in [(frame, {}), (frame.droplevel(1), {}), (frame, {"label_columns": [-1]})]:
        data = cm.Dataset.from_frame(form, **options)
        assert (tags_of(data), data.feature_names) == ({"a": ["cat"], "b": []}, ["legs", "size"])
    assert cm.Dataset.from_frame(frame, bag_column=0, labelled=False).bag_ids == ["4", "2"]


@pytest.mark.parametrize("name", ["bag", "molecule"])
def test_the_keys_of_concat_may_only_name_parts(name):
    one = pd.DataFrame({name: [1, 1, 2], "size": [0.5, 1.5, 2.5], "cat": [1, 1, 0]})
    frame = pd.concat({"train": one, "test": one.assign(**{name: [3, 3, 4]})})
    assert cm.Dataset.from_frame(frame).bag_ids == ["1", "2", "3", "4"]
