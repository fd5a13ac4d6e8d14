import csv

import pandas as pd
import pytest

import cmiml_numba as cm

PASSAGES = [["Late, again.", "Kind crew."], ["Fine."]]


@pytest.fixture
def read(tmp_path):
    def read(text, tags=None, **options):
        for name, content in (("data.csv", text), ("tags.csv", tags or "")):
            (tmp_path / name).write_text(content, "utf-8")
        return cm.read_documents(tmp_path / "data.csv", tags and tmp_path / "tags.csv", **options)

    return read


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ('document,text,tags\na,"Late, again.",delay;staff\nb,Fine.,\na,Kind crew.,delay;staff\n', None),
        (
            'id,doc,sentence,text,tags\n1,a,0,"Late, again.",delay\n2,a,1,Kind crew.,staff\n3,b,0,Fine.,\n',
            None,
        ),
        ("id\tbody\tdelay\tstaff\tnote\na\tLate, again. Kind crew.\t1\t1\tx y\nb\tFine.\t0\t0\t\n", None),
        ("id;text;tag\na;Late, again. Kind crew.;delay\na;Late, again. Kind crew.;staff\nb;Fine.;\n", None),
        (
            'trip_id,text\na,"Late,\xa0again."\na, \na,Kind crew.\nb,Fine.\n',
            "trip,tags\nb,\na,delay\na,staff\n",
        ),
        ('id,text\na,"Late,\nagain. Kind crew."\nb,Fine.\n', "id,delay,staff\nb,0,0\na,1,1\n"),
    ],
)
def test_each_layout_gives_the_same_documents(read, text, tags):
    documents = read(text, tags)
    assert documents.passages == PASSAGES
    assert documents.label_frame.T.to_dict() == {"a": {"delay": 1, "staff": 1}, "b": {"delay": 0, "staff": 0}}


def test_a_workbook_with_its_tags_on_another_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        rows = pd.DataFrame({"story": [7, 7, 8], "said": ["Late, again.", "Kind crew.", "Fine."]})
        rows.to_excel(book, sheet_name="text", index=False)
        pd.DataFrame({"story": [8, 7], "tags": ["", "delay"]}).to_excel(book, sheet_name="tags", index=False)
    options = {"text_column": "said", "bag_column": "story", "sheet": "text", "labels_sheet": "tags"}
    documents = cm.read_documents(tmp_path / "all.xlsx", tmp_path / "all.xlsx", **options)
    assert (documents.passages, documents.labels.tolist()) == (PASSAGES, [[1], [0]])


def test_what_a_passage_is(read):
    one, two = "id,text\na,One. Two.\n", "id,text\na,One. Two.\na,Three.\n"
    assert read(one, split="rows").passages == [["One. Two."]]
    assert read(two).passages == [["One. Two.", "Three."]]
    assert read(two, split="sentences").passages == [["One.", "Two.", "Three."]]


def test_without_ids_each_row_is_a_document(read):
    documents = read("text,tags\nSame.,delay\nSame.,staff\n")
    assert (documents.bag_ids, documents.labels.tolist()) == (["0", "1"], [[1, 0], [0, 1]])
    assert read("text,story,tags\nOne.,s,delay\nTwo.,s,delay\n").columns == {"story": ["s", "s"]}


def test_a_document_with_no_text_is_left_out_with_its_tags(read):
    with pytest.warns(UserWarning, match=r"no text \(1\): 'a'"):
        documents = read("id,text,delay\na,,1\nb,Fine.,0\n")
    assert (documents.bag_ids, documents.labels.tolist()) == (["b"], [[0]])


def test_a_cell_may_hold_a_book(read):
    limit = csv.field_size_limit()
    assert len(read(f"id,text\na,{'A word. ' * 20_000}\n").passages[0]) == 20_000
    assert csv.field_size_limit() == limit


def test_unlabelled_reading_ignores_broken_tags(read):
    assert read("id,text,delay\na,One.,1\na,Two.,0\n", labelled=False).labels.shape == (1, 0)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,said\na,Fine.\n", {}, "text_column= which of 'id', 'said'"),
        ("id,abstract,body\na,Fine.,Good.\n", {}, "which of 'abstract', 'body'"),
        ("id,text\na,Fine.\n", {"text_column": "id", "bag_column": "id"}, "column 'id' twice"),
        ("story,text,tags\na,One.,p\na,Two.,p\nb,Six.,q\n", {}, "one 'story' may be the passages"),
        ("id,trip_id,text\n1,u,Fine.\n2,u,Good.\n", {}, "may be column 'id' or column 'trip_id'"),
        ("id,text,topic\na,Fine.,delay\n", {}, "which hold tags: column 'topic'"),
        ("id,text,delay\na,One.,1\na,Two.,0\n", {}, "line 3: 'a' has other tags on line 2"),
        ("id,text,late,rude\na,A.,1,0\nb,B.,0,1\nc,C.,1,l\n", {}, "line 4: column 'rude' has 'l'"),
        ("id,text,tags\na,One.,delay\n,Two.,\n", {}, "line 3: column 'id' is empty"),
        ("id,text,tags\na,,delay\n", {"text_column": "text"}, "holds no text"),
        ("id,text\na,One.\nb,Two.\n", {"tags": "id,tags\nc,delay\n"}, "line 2: .* no row for bag 'a'"),
        ("text\nOne.\n", {"tags": "id,tags\n0,delay\n"}, "no column of document ids"),
        ("id,text\na,One.\n", {"split": "words"}, "split must be"),
    ],
)
def test_a_mistake_is_named(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(("name", "options"), [("text", {}), ("Review", {"text_column": "Review"})])
def test_a_lone_column_of_text_is_not_split_at_its_punctuation(read, separator, name, options):
    texts = ["Fine.", "Cold; awful.", "Late, again.", 'A "kind" crew; thanks, all.']
    table = pd.DataFrame({name: texts}).to_csv(sep=separator, index=False)
    assert read(table, labelled=False, **options).passages == [[text] for text in texts]


def test_a_title_that_is_a_name_for_text_is_still_a_title(read):
    assert read("Content\nid;text;tags\na;Late, again.;delay\n").passages == [["Late, again."]]
