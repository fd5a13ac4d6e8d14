"""Cells as programs and people write them become the right tags, or are named."""

import csv
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmiml_numba as cm
from cmiml_numba.data.frames.list_cells import printed_list
from cmiml_numba.pages.tables import write_result
from cmiml_numba.runtime import memory
from tests.formats.tagging import REPORTED, heard, photo_tags, save, tags_of

CHEST = REPORTED / "blank-and-uncertain-labels/train.csv"
FILMS = [f"train/p{k}/study1/front" for k in range(1, 5)]
FINDINGS = ["Edema", "Fracture"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*rows):
    with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return "t.csv"


def workbook(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.save("t.xlsx")
    return "t.xlsx"


def test_blank_and_uncertain_labels():
    found, said = photo_tags(FILMS, CHEST, label_columns=FINDINGS)
    assert list(found.values()) == [["Edema"], [], ["Fracture"], []]
    assert re.search(r"read as unknown.*line 2, column 'Fracture'.*line 3, column 'Fracture'", said)
    found = photo_tags(FILMS, CHEST, label_columns=FINDINGS, uncertain="present")[0]
    assert list(found.values()) == [["Edema"], ["Fracture"], ["Fracture"], ["Edema"]]
    assert "unknown" not in photo_tags(FILMS, CHEST, label_columns=FINDINGS, uncertain="absent")[1]
    for choice, message in [("refuse", "line 2: column 'Fracture' is empty"), ("yes", "must be 'absent'")]:
        with pytest.raises(ValueError, match=message):
            photo_tags(FILMS, CHEST, label_columns=FINDINGS, uncertain=choice)


def test_only_doubt_can_count_as_present():
    save("t.csv", "photo,label\na,1\nb,NA\nc,?\nd,0\n")
    assert photo_tags("abcd", "t.csv", uncertain="present")[0] == {
        "a": ["label"],
        "b": [],
        "c": ["label"],
        "d": [],
    }
    assert photo_tags("ab", save("t.csv", "photo,cat\na,1\nb,-1\n"), uncertain="present")[0]["b"] == []
    with pytest.raises(ValueError, match="may mean absent or uncertain"):
        photo_tags("ab", save("t.csv", "photo,cat,dog\na,1,\nb,-1,1\n"), uncertain="present")


def test_uncertain_labels_of_instances_and_documents():
    save("t.csv", "bag,f,cat,dog\na,0.5,1,-1\nb,1.5,,0\n")
    with pytest.raises(ValueError, match=r"line 2: column 'dog' has '-1'.*uncertain="):
        cm.read_dataset("t.csv")
    save("d.csv", "id,text,cat,dog\na,One.,1,?\nb,Two.,0,0\n")
    for read, data in [
        (cm.read_dataset, "t.csv"),
        (cm.Dataset.from_frame, pd.read_csv("t.csv")),
        (cm.read_documents, "d.csv"),
    ]:
        assert tags_of(heard(read, data, uncertain="present")[0]) == {"a": ["cat", "dog"], "b": []}


def test_an_empty_diagnosis_is_named():
    save("f.csv", "bag,f\na,0.5\nb,1.5\n")
    with pytest.raises(ValueError, match="line 3: column 'diagnosis' is empty.*uncertain='absent'"):
        cm.read_dataset("f.csv", save("t.csv", "bag,diagnosis\na,tumor\nb,\n"))
    data = cm.read_dataset("f.csv", "t.csv", uncertain="absent")
    assert tags_of(data) == {"a": ["tumor"], "b": []}


def test_a_decision_settles_an_uncertain_cell():
    photo_tags("abc", save("t.csv", "photo,cat,dog\na,1.0,-1.0\nb,,-1.0\nc,1.0,0.0\n"))
    save("d.csv", "bag_id,label,present\na.jpg,cat,no\na.jpg,dog,no\n")
    heard(cm.correct_tags, "photos", "t.csv", decisions="d.csv", out="out.csv")
    assert Path("out.csv").read_text() == "photo,cat,dog\na,0.0,0.0\nb,,-1.0\nc,1.0,0.0\n"


def test_space_separated_tags():
    tiles, tags = [f"tile_{k}" for k in range(6)], REPORTED / "space-separated-tags/tags.csv"
    with pytest.raises(ValueError, match="may be one tag or several; give tag_separator=' '"):
        photo_tags(tiles, tags)
    found, said = photo_tags(tiles, tags, tag_separator=" ")
    assert (len(set().union(*found.values())), found["tile_1"], said) == (6, ["forest", "river"], "")


@pytest.mark.parametrize(
    "cell",
    [
        *(kind(["sea", "blue sky"]) for kind in (list, tuple, np.array)),
        *("{'sea', 'blue sky'}", 'c("sea", "blue sky")', '{sea,"blue sky"}', "['sea'\n 'blue sky']"),
        *("array(['sea', 'blue sky'], dtype=object)", "[np.str_('sea'), np.str_('blue sky')]"),
        {"choices": ["sea", "blue sky"]},
    ],
    ids=str,
)
def test_a_list_in_a_cell_or_its_printed_form(cell):
    for form in (cell, str(cell), {"sea", "blue sky"}):
        frame = pd.DataFrame({"bag": list("abc"), "f": 0.5, "tags": [form, "character(0)", "('sea',)"]})
        assert tags_of(cm.Dataset.from_frame(frame)) == {"a": ["blue sky", "sea"], "b": [], "c": ["sea"]}


@given(
    st.lists(st.text("ab ,;'\"\\é[]()\n", min_size=1), max_size=4), st.sampled_from([list, tuple, np.array])
)
def test_printed_lists_give_back_their_names(names, kind):
    assert (printed_list(str(kind(names))) or []) == names


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("#SPILL!", "spreadsheet's error"),
        ("#WERT!", "spreadsheet's error"),
        ('{"choices": ["sea"', "cut short"),
        ('{"text": "sea"}', "no choices"),
        ('{"choices": ' + "[" * 20 + "]" * 20 + "}", "limit of 8"),
        pytest.param('{"choices": ' + "[" * 50_000, "nested too deeply", id="deep"),
        ("[0, 1, 0]", "marks, not names"),
    ],
)
def test_a_cell_that_is_no_tag_is_refused(cell, message):
    with pytest.raises(ValueError, match=f"line 2: column 'tags' has .*{message}"):
        photo_tags("a", table(["photo", "tags"], ["a", cell]))


@pytest.mark.parametrize("cell", ["<NA>", "NaT", "\\N", "unknown"])
def test_words_for_no_value(cell):
    table(["photo", "tags"], ["a", "(1950)"], ["b", cell])
    assert re.search("read as unknown.*'line 3'", photo_tags("ab", "t.csv")[1])
    assert photo_tags("ab", "t.csv", uncertain="absent")[0] == {"a": ["(1950)"], "b": []}


@pytest.mark.parametrize(("yes", "no"), [("t", "f"), ("WAHR", "FALSCH"), ("VRAI", "FAUX")])
def test_other_words_for_true_and_false(yes, no):
    found, said = photo_tags("ab", table(["photo", "cat", "dog"], ["a", yes, yes], ["b", no, yes]))
    assert found == {"a": ["cat", "dog"], "b": ["dog"]} and not said
    data = heard(cm.read_dataset, table(["bag", "f", "cat"], ["a", 0.5, yes], ["b", 1.5, no]))[0]
    assert tags_of(data) == {"a": ["cat"], "b": []}


def test_answers_in_words_are_classes_of_their_columns():
    save("t.csv", "photo,edema,fracture\na,seen,seen\nb,clear,seen\n")
    found = photo_tags("ab", "t.csv", label_columns=["edema", "fracture"])[0]
    assert found == {"a": ["edema=seen", "fracture=seen"], "b": ["edema=clear", "fracture=seen"]}


@pytest.mark.parametrize("last", [["Total", 7.5, 2], ["Mean", 2.5, 0.67], ["Summe:", None, 2]])
@pytest.mark.parametrize("write", [table, workbook])
def test_a_row_of_totals_is_left_out(write, last):
    rows = [["bag", "f", "cat"], ["a", 1.5, 1], ["a", 2.5, 1], ["b", 3.5, 0], last]
    with pytest.warns(UserWarning, match=f"left out, as they sum up.* 5, {last[0]}"):
        assert tags_of(cm.read_dataset(write(*rows))) == {"a": ["cat"], "b": []}
    assert photo_tags("ab", write(*(row[::2] for row in rows)))[0] == {"a": ["cat"], "b": []}
    assert heard(cm.Dataset.from_frame, pd.DataFrame(rows[1:], columns=rows[0]))[0].bag_ids == ["a", "b"]


def test_a_bag_may_be_called_total():
    with pytest.warns(UserWarning, match="read as data.*line 3, Total"):
        assert cm.read_dataset(save("t.csv", "bag,f,cat\na,1.5,1\nTotal,9.5,0\n")).bag_ids == ["a", "Total"]


def test_merged_cells_are_filled_and_can_be_corrected():
    rows = [["Pets"], ["photo", "cat", "dog"], ["a", "x"], ["b", None, "x"], ["c", "x"]]
    workbook(*rows, merged=["A1:C1", "B3:B4", "B5:C5"])
    assert photo_tags("abc", "t.xlsx") == ({"a": ["cat"], "b": ["cat", "dog"], "c": ["cat", "dog"]}, "")
    cm.correct_tags(
        "photos", "t.xlsx", decisions=save("d.csv", "bag_id,label,present\nb.jpg,cat,no"), out="o.xlsx"
    )
    assert photo_tags("abc", "o.xlsx")[0] == {"a": ["cat"], "b": ["dog"], "c": ["cat", "dog"]}


@pytest.mark.parametrize("names", [None, ["bag", "instance"]])
def test_pandas_export_of_two_index_levels(names):
    one = pd.DataFrame({"f": [0.5, 1.5], "cat": 1})
    frame = pd.concat({"a": one, "b": one.assign(cat=0)}, names=names)
    for name, write in [("t.xlsx", frame.to_excel), ("t.csv", frame.to_csv), ("t.parquet", frame.to_parquet)]:
        write(name)
        data = cm.read_dataset(name)
        assert (tags_of(data), data.feature_names, data.bags.sizes.tolist()) == (
            {"a": ["cat"], "b": []},
            ["f"],
            [2, 2],
        )


def test_a_formula_needs_its_value_only_where_it_is_read():
    workbook(["photo", "cat", "dog"], ["a", "x", "=1+0"], ["b", "x", "x"])
    with pytest.raises(ValueError, match=r"row 2: column 'dog' has '=1\+0', a formula with no saved value"):
        photo_tags("ab", "t.xlsx")
    assert photo_tags("ab", "t.xlsx", label_columns="cat")[0] == {"a": ["cat"], "b": ["cat"]}
    with zipfile.ZipFile("t.xlsx") as old, zipfile.ZipFile("saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="C2">', b'<c r="C2" t="str">'))
    assert photo_tags("ab", "saved.xlsx")[0] == {"a": ["cat"], "b": ["cat", "dog"]}


def test_a_workbook_s_escapes():
    workbook(["photo", "tags"], ["tile_x1024_y0", "sea_x000D_\nsky"])
    assert photo_tags(["tile_x1024_y0"], "t.xlsx")[0] == {"tile_x1024_y0": ["sea", "sky"]}


def test_a_byte_order_mark_is_no_part_of_an_id():
    data = cm.read_dataset(save("t.csv", "\ufeffa,0.5,1\na,1.5,1\n"), encoding="utf-8", header=False)
    assert (data.bag_ids, data.label_names) == (["a"], ["label_0"])


def test_r_s_na_is_an_unknown_instance_label():
    data = cm.read_dataset(save("t.csv", "bag,f,cat,instance_label\na,0.5,1,cat\na,1.5,1,NA\n"))
    assert data.instance_labels.tolist() == [0, -1]


def test_a_long_cell():
    table(["photo", "tags", "outline"], ["a", "sea", "1 " * 100_000])
    assert photo_tags("a", "t.csv", label_columns="tags")[0] == {"a": ["sea"]}


def test_excel_can_tell_that_our_tables_are_utf_8():
    write_result(pd.DataFrame({"bag": ["é"], "f": [0.5]}), "result.csv")
    cm.write_dataset(cm.Dataset([[[0.5]]], bag_ids=["é"]), "data.csv")
    for name in ("result.csv", "data.csv"):
        assert Path(name).read_bytes().startswith(b"\xef\xbb\xbfbag,")
        assert pd.read_csv(name)["bag"].tolist() == cm.read_dataset(name).bag_ids == ["é"]


def test_parquet_wherever_a_table_is_read():
    big = 2**60 + 1
    lists = pd.DataFrame({"id": [big, 7], "tags": [["sea, calm", "sky"], []]})
    lists.to_parquet("tags.parquet")
    lists.assign(f=np.float32(0.5))[["id", "f", "tags"]].to_parquet("all.parquet")
    lists.assign(text="Fine.").to_parquet("text.parquet")
    expected = {str(big): ["sea, calm", "sky"], "7": []}
    assert photo_tags(expected, "tags.parquet")[0] == expected
    assert tags_of(cm.read_dataset(save("f.csv", f"id,f\n{big},0.5\n7,1.5\n"), "tags.parquet")) == expected
    assert tags_of(cm.read_dataset("all.parquet")) == tags_of(cm.read_documents("text.parquet")) == expected
    pd.DataFrame({"bag_id": [7], "label": ["sky"], "present": [True]}).to_parquet("d.parquet")
    cm.correct_tags("all.parquet", decisions="d.parquet", out="all.csv")
    heard(cm.correct_tags, "text.parquet", decisions="d.parquet", out="tags.csv", text_column="text")
    for found in (cm.read_dataset("all.csv"), cm.read_documents("text.parquet", "tags.csv")):
        assert tags_of(found) == expected | {"7": ["sky"]}


def test_a_damaged_column_chunk_does_not_abort_the_process():
    with pytest.raises(ValueError, match="damaged, or no Parquet file"):
        cm.read_dataset(REPORTED.parent / "damaged_chunk.parquet")


def test_parquet_s_refusals(monkeypatch):
    pd.DataFrame({"bag": ["a", "b"], "f": [0.5, None]}).to_parquet("t.parquet")
    with pytest.raises(ValueError, match=r"t\.parquet, row 2: column 'f' is empty"):
        cm.read_dataset("t.parquet")
    with pytest.raises(ValueError, match="damaged, or no Parquet file"):
        cm.read_dataset(save("bad.parquet", "bag,f\n"))
    monkeypatch.setattr(memory, "MOST_DENSE_VALUES", 3)
    with pytest.raises(ValueError, match="the limit is 3"):
        cm.read_dataset("t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ImportError, match="formats"):
        cm.read_dataset("t.parquet")
