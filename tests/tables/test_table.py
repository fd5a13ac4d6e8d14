import re
import sys
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.files import read_dataset
from cmiml_numba.runtime import memory
from cmiml_numba.tables.instances import read_table, write_table

CLEAN = "sample,f,g,cat,dog\n007,1.5,2,1,0\nNA,-3.25,4,1,1\n007,5,6e-3,1,0\n"
BAGS_ONLY = "sample,f,g\n007,1.5,2\nNA,-3.25,4\n007,5,6e-3\n"
INSTANCES = [[1.5, 2], [5, 0.006], [-3.25, 4]]


@pytest.fixture
def save(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


SHEET = [["Survey"], [], ["sample", "f", "g", "cat", "dog"]]
SHEET += [["007", 1.5, 2, True, 0], ["NA", -3.25, 4, 1, 1], ["007", 5, 0.006, 1, 0]]


def assert_clean(data):
    assert data.bags.instances.tolist() == INSTANCES
    assert data.bags.sizes.tolist() == [2, 1]
    assert data.labels.tolist() == [[1, 0], [1, 1]]
    assert (data.bag_ids, data.feature_names, data.label_names) == (["007", "NA"], ["f", "g"], ["cat", "dog"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "2\n" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Survey, spring\n\n" + CLEAN,
        "Survey,,,,\n" + CLEAN,
        CLEAN.replace(",0\n", ",-1\n"),
        CLEAN.replace(",0\n", ",No\n").replace(",1,", ",TRUE,"),
        ",bag,f,g,cat,dog\n0,007,1.5,2,1,0\n1,NA,-3.25,4,1,1\n2,007,5,6e-3,1,0\n",
    ],
)
def test_tables_as_people_save_them(save, text):
    assert_clean(read_table(save(text, "t.txt")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-3.25", "?"), "line 3: column 'f' has '?'"),
        (CLEAN.replace("-3.25", ""), "line 3: column 'f' is empty"),
        (CLEAN.replace("-3.25", "nan"), "line 3: column 'f' has 'nan'"),
        (CLEAN.replace("-3.25", "1_0"), "line 3: column 'f' has '1_0'"),
        (CLEAN.replace("e-3,1,0", "e-3,1,1"), "line 4: the rows of bag '007' disagree"),
        (CLEAN.replace("4,1,1", "4,1,2"), "line 3: column 'dog' has '2'"),
        (CLEAN.replace("4,1,1", "4,-1,1"), "line 3: column 'cat' has '-1'"),
        (CLEAN.replace("4,1,1", "4,1"), "line 3: 4 cells, but line 1 has 5"),
        (CLEAN.replace("-3.25", "-3,25"), "line 3: 6 cells, but line 1 has 5"),
        (CLEAN.replace("NA", ""), "line 3: column 'sample' is empty"),
        (CLEAN.replace("NA", '"NA'), "line 3: a quote"),
        (CLEAN.replace("dog", "cat"), "line 1: 2 columns are named 'cat'"),
        (CLEAN.partition("\n")[2], "header=False"),
        ("9\n" + CLEAN, "counts 9 labels"),
        ("bag;f;cat\na;1.234;1\n", "line 2: column 'f' has '1.234', which may be thousands"),
        ("f,g,cat\n0.5,2,1\n", "bag_column="),
        ("cat,f,sample\n1,2.5,7\n0,3,8\n", "bag_column="),
        ("bag,cat,f\na,1,2.5\nb,0,3\n", "column 'cat' looks like a label"),
        ("bag,f,cat\na,1,0\n", "label_columns="),
        (CLEAN.replace("NA", "é").encode("cp1252"), "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
        ("", "no rows"),
    ],
)
def test_mistakes_are_named(save, text, message):
    with pytest.raises(ValueError, match=r"t\.csv.*" + re.escape(message)):
        read_table(save(text))


def test_options_settle_what_is_open(save):
    assert read_table(save("bag;f;cat\na;1,234;1\n"), decimal=",").bags.instances.tolist() == [[1.234]]
    assert_clean(read_table(save(CLEAN.encode("utf-16")), encoding="utf-16"))
    data = read_table(save("i1,a,1,0.5,1\ni2,a,1,2,0\n"), header=False, bag_column=1, label_columns=[2])
    assert (data.bags[0].tolist(), data.labels.tolist()) == ([[0.5, 1], [2, 0]], [[1]])
    data = read_table(save("b,f,truth,u,v\na,3,V,1,1\nc,4,,1,0\na,5,0,1,1\n"), instance_label_column=-3)
    assert data.instance_labels.tolist() == [1, 0, -1]


def test_prediction_matches_features_by_name(save):
    path = save("g,cat,bag,f\n2,?,007,1.5\n4,,NA,-3.25\n6e-3,1,007,5\n")
    data = read_table(path, labelled=False, feature_columns=["f", "g"])
    assert (data.bags.instances.tolist(), data.labels.shape) == (INSTANCES, (2, 0))
    with pytest.raises(ValueError, match="missing: 'h', 'k'"):
        read_table(path, labelled=False, feature_columns=["h", "f", "k"])
    assert read_table(save(CLEAN.replace("4,1,1", "4,,")), labelled=False).feature_names == ["f", "g"]


@pytest.mark.parametrize(
    "tags",
    [
        "sample,cat,dog\nNA,1,1\n007,1,0\n",
        "sample,tags\nNA,dog; Cat\n007,cat\n",
        "tag,sample\ndog,NA\ncat,007\ncat,NA\n",
    ],
)
def test_labels_in_a_second_table(save, tags):
    assert_clean(read_table(save(BAGS_ONLY), save(tags, "tags.csv")))
    assert_clean(read_table(save(CLEAN), save(tags, "tags.csv")))


def test_a_second_table_names_what_it_does_not_cover(save):
    with pytest.warns(UserWarning, match="no row, whose tags are unknown.*'007'"):
        data = read_table(save(BAGS_ONLY), save("id,tags\nNA,dog\n", "tags.csv"))
    assert data.label_frame["dog"].isna().to_dict() == {"007": True, "NA": False}
    with pytest.warns(UserWarning, match="rows with no bag.*'other'"):
        read_table(save(BAGS_ONLY), save("id,tags\n007,cat\nNA,dog\nother,cat\n", "tags.csv"))


def test_workbooks(tmp_path, monkeypatch):
    assert_clean(read_table(workbook(tmp_path / "one.xlsx", data=SHEET)))
    path = workbook(tmp_path / "two.xlsx", notes=[["hello"]], data=SHEET)
    assert_clean(read_table(path, sheet="data"))
    with pytest.raises(ValueError, match="'notes', 'data' with sheet="):
        read_table(path)
    monkeypatch.setattr(memory, "MOST_DENSE_VALUES", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        read_table(path, sheet="data")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match="pip install"):
        read_table(path)


NAMES = st.one_of(
    st.sampled_from(
        ["bag", "id", "instance_label", "label:a", "feature:a", "a", "A", "007", "1", "=1+1", " "]
    ),
    st.text(' ,;\t"\r\n\ufeffa1é', min_size=1, max_size=4),
    st.text("abc", min_size=1, max_size=4),
)


@st.composite
def datasets(draw):
    def several(values, count):
        return draw(st.lists(values, min_size=count, max_size=count))

    names = draw(st.sampled_from([NAMES, st.text("abc", min_size=1)]))
    ids, features, labels = (draw(st.lists(names, min_size=n, max_size=3, unique=True)) for n in (1, 1, 0))
    values = draw(st.sampled_from([st.floats(-1e150, 1e150), st.sampled_from([0.0, 1.0])]))
    bags = [[several(values, len(features)) for _ in range(draw(st.integers(1, 3)))] for _ in ids]
    Y = np.array([several(st.integers(0, 1), len(labels)) for _ in ids])
    truth = several(st.integers(-1, len(labels) - 1), sum(map(len, bags))) if draw(st.booleans()) else None
    return Dataset(bags, Y, labels, ids, truth, features)


def contents(data):
    arrays = [data.bags.instances, data.bags.offsets, data.labels, data.instance_labels]
    return [np.asarray(a).tolist() for a in arrays], data.bag_ids, data.feature_names, data.label_names


@settings(max_examples=120)
@given(datasets(), st.sampled_from([("t.csv", ","), ("t.tsv", "\t")]))
def test_round_trip(tmp_path_factory, data, kind):
    path = tmp_path_factory.getbasetemp() / kind[0]
    write_table(data, path)
    assert contents(read_table(path)) == contents(data)
    assert contents(Dataset.from_frame(data.to_frame())) == contents(data)
    for_prediction = read_table(path, labelled=False, feature_columns=data.feature_names[::-1])
    assert np.array_equal(for_prediction.bags.instances[:, ::-1], data.bags.instances)
    plain = pd.read_csv(path, sep=kind[1], dtype=str)
    assert np.array_equal(plain.iloc[:, 1 : 1 + data.bags.n_features].map(float), data.bags.instances)


@pytest.mark.parametrize(
    ("name", "bag_id"), [("t.xlsx", "a"), ("t.csv", ""), ("t.csv", "a\0"), ("t.csv", "\ud800")]
)
def test_what_cannot_round_trip_is_refused(tmp_path, name, bag_id):
    with pytest.raises(ValueError, match=name):
        write_table(Dataset([[[2.0]]], bag_ids=[bag_id]), tmp_path / name)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(("name", "n_trials"), [("t.csv", 800), ("t.xlsx", 80)])
def test_damage_gives_one_line(save, tmp_path, name, n_trials):
    rng = np.random.default_rng(0)
    whole = CLEAN.encode() if name == "t.csv" else workbook(tmp_path / name, data=SHEET).read_bytes()
    for _ in range(n_trials):
        content = bytearray(whole)
        for start in rng.integers(len(whole), size=rng.integers(1, 4)):
            content[start : start + rng.integers(9)] = [rng.choice(list(b',;"\n\r\t 01x.\0\xff'))]
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                read_table(save(bytes(content), name))
        except ValueError as error:
            assert name in str(error) and "\n" not in str(error)


RECORDINGS = "rec_id,f,cat\n17,0.5,1\n17,1.5,1\n40,2.5,0\n40,3.5,0\n"


def numbered(name, first=0):
    header, *rows = RECORDINGS.splitlines()
    return "\n".join([f"{name},{header}", *(f"{k},{row}" for k, row in enumerate(rows, first))])


@pytest.mark.parametrize(("name", "first"), [("", 0), ('""', 1), ("X", 1), ("index", 5), ("Unnamed: 0", 0)])
@pytest.mark.parametrize(
    "options", [{}, {"bag_column": "rec_id"}, {"feature_columns": ["f"], "labelled": False}]
)
def test_exported_row_numbers_are_neither_id_nor_feature(save, name, first, options):
    data = read_table(save(numbered(name, first)), **options)
    assert (data.bag_ids, data.feature_names) == (["17", "40"], ["f"])


@pytest.mark.parametrize("name", ["id", "row"])
@pytest.mark.parametrize("options", [{}, {"feature_columns": ["f"], "labelled": False}])
def test_an_id_for_each_row_before_a_grouping_column_is_asked_about(save, name, options):
    with pytest.raises(ValueError, match=f"may be column '{name}' or column 'rec_id'"):
        read_table(save(numbered(name)), **options)


@pytest.mark.parametrize("name", ["", "X", "index", "Unnamed: 0"])
def test_a_tag_table_s_row_numbers_are_no_tags(save, name):
    data = read_table(save("bag,f\na,0.5\nb,1.5\n"), save(f"{name},bag,cat\n1,b,0\n2,a,1\n", "tags.csv"))
    assert (data.label_names, data.labels.tolist()) == (["cat"], [[1], [0]])


def test_a_whole_number_feature_is_not_taken_for_the_id(save):
    flat = "id,legs,cat\n1,4,1\n2,4,0\n3,2,0\n4,2,0\n"
    assert len(read_table(save(flat))) == 4
    for text in (flat, flat.replace("2,4,0", "2,4,1")):
        with pytest.raises(ValueError, match="may be column 'index' or column 'legs'"):
            read_table(save(text.replace("id", "index")))


def test_notes_after_the_labels(save):
    path = save("bag,f,cat,notes\na,0.5,1,fine\nb,1.5,0,\n")
    assert (read_table(path).label_names, read_table(path).columns) == (["cat"], {"notes": ["fine", ""]})
    assert read_table(path, feature_columns=["f"]).labels.tolist() == [[1], [0]]


def test_tags_listed_in_a_column(save):
    text = "bag,f,tags\na,0.5,dog;cat\nb,1.5,\na,2.5,cat; dog\nc,3.5,Dog\n"
    assert read_table(save(text), labelled=False).feature_names == ["f"]
    for data in (
        read_table(save(text)),
        read_table(save(text.replace("tags", "seen")), label_columns="seen"),
        Dataset.from_frame(pd.read_csv(save(text))),
    ):
        assert (data.label_names, data.feature_names) == (["cat", "dog"], ["f"])
        assert data.labels.tolist() == [[1, 1], [0, 0], [0, 1]]
    with pytest.raises(ValueError, match="line 4: 'a' has other tags on line 2"):
        read_table(save(text.replace("cat; dog", "cat")))


def test_a_list_of_tags_never_displaces_0_1_labels(save):
    both = save("bag,f,cat,dog,tags\na,0.5,1,0,blurry\nb,1.5,0,1,checked\n")
    with pytest.raises(ValueError, match="may be in column 'cat' or column 'dog' or column 'tags'"):
        read_table(both)
    assert read_table(both, feature_columns=["f"]).label_names == ["cat", "dog"]
    with pytest.raises(ValueError, match="'labels' has '1;0'"):
        read_table(save("bag,f,labels\na,0.5,1;0\nb,1.5,0;1\n"))


def test_instances_and_tags_on_two_sheets(save, tmp_path):
    rows, tags = [["bag", "f"], ["a", 0.5], ["b", 1.5]], [["bag", "tags"], ["a", "cat"], ["b", "dog"]]
    path = workbook(tmp_path / "two.xlsx", rows=rows, tags=tags)
    with pytest.raises(ValueError, match="labels_sheet="):
        read_dataset(path, path, sheet="rows")
    assert read_dataset(path, path, sheet="rows", labels_sheet="tags").labels.tolist() == [[1, 0], [0, 1]]
    assert read_dataset(save("bag,f\nb,1\na,2\n"), path, sheet="tags").labels.tolist() == [[0, 1], [1, 0]]


def test_real_tables(real_data):
    birds = read_table(real_data / "birds/miml_birds.csv")
    assert (birds.bags.instances.shape, birds.labels.shape) == ((2062, 38), (257, 19))
    assert read_table(real_data / "formats/toy.csv").labels.tolist() == [[1, 0, 0, 1], [0, 1, 1, 0]]
    musk = read_table(real_data / "formats/example.data", header=False, bag_column=1, label_columns=[2])
    assert (musk.bags.instances.shape, len(musk), musk.labels.sum()) == ((476, 166), 92, 47)
