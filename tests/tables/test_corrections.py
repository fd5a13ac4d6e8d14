"""Each layout of tags, corrected. The expected files are spelt out, byte for byte."""

import os
from pathlib import Path

import openpyxl
import pytest
from openpyxl.styles import Font

import cmiml_numba as cm

pytestmark = pytest.mark.filterwarnings("ignore:.*(having no tag|left out|rows with no):UserWarning")
# a: cat becomes dog. b: loses its only tag. c: gains cat, and is confirmed in dog.
DECIDED = "a,cat,no\na,dog,yes\nb,cat,no\nc,cat,yes\nc,dog,yes\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in "abcd":
        Path(f"photos/{name}.jpg").touch()


def decide(rows, suffix=".jpg"):
    lines = [line.replace(",", f"{suffix},", 1) for line in rows.splitlines()]
    Path("d.csv").write_text("\n".join(["bag_id,label,present", *lines]), "utf-8")


def corrected(text, data="photos", decided=DECIDED, name="t.csv", **options):
    """The corrected text, which a second correction leaves as it is."""
    decide(decided, ".jpg" if data == "photos" else "")
    encoding = options.get("encoding", "utf-8")
    Path(name).write_bytes(text.encode(encoding))
    for source, out in ((name, f"once-{name}"), (f"once-{name}", f"twice-{name}")):
        changes = cm.correct_tags(*filter(None, [data, source]), decisions="d.csv", out=out, **options)
    assert changes.empty
    assert Path(f"twice-{name}").read_bytes() == Path(f"once-{name}").read_bytes()
    return Path(f"once-{name}").read_bytes().decode(encoding)


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("x", ""), ("Yes", "No"), ("TRUE", "FALSE"), ("+1", "-1"), ("1.0", "0.0")]
)
def test_a_grid_keeps_its_marks(yes, no):
    def table(*rows):
        marks = [[yes if cell == "1" else no for cell in row] for row in rows]
        return "photo,cat,dog\n" + "".join(
            f"{k}.jpg,{a},{b}\n" for k, (a, b) in zip("cab", marks, strict=True)
        )

    assert corrected(table("01", "10", "10")) == table("11", "01", "00")
    assert corrected(table("11", "11", "11")) == table("11", "01", "01")


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        pytest.param(
            '\ufeffMine\r\n\r\n;photo;note;tags\r\n;a.jpg;"x\r\ny";sea, Cat, sky\r\n;z.jpg; "kept";cat\r\n'
            ';b.jpg;007;"cat"\r\n\r\n;C.JPG;;dog',
            '\ufeffMine\r\n\r\n;photo;note;tags\r\n;a.jpg;"x\r\ny";sea, sky, dog\r\n;z.jpg; "kept";cat\r\n'
            ";b.jpg;007;\r\n\r\n;C.JPG;;dog, cat",
            {"label_columns": ["tags"]},
            id="titles, notes and a margin",
        ),
        pytest.param(
            "photo\ttags\ra\tcat|été\rb\tcat\rc\tdog\r",
            "photo\ttags\ra\tété|dog\rb\t\rc\tdog|cat\r",
            {"name": "t.tsv", "encoding": "cp1252"},
            id="tabs and bars",
        ),
        pytest.param(
            "photo,tags\na,cat\nb,cat\nc,dog\n", "photo,tags\na,dog\nb,\nc,dog; cat\n", {}, id="lists of one"
        ),
        pytest.param(
            "a.jpg,cat sky\nb.jpg,cat\nc.jpg,dog\n",
            "a.jpg,sky dog\nb.jpg,\nc.jpg,dog cat\n",
            {"tag_separator": " "},
            id="spaces, and no header",
        ),
        pytest.param(
            """photo,tags\na,"['cat', 'sky']"\nb,['cat']\nc,[]\nd,['dog']\n""",
            """photo,tags\na,"['sky', 'dog']"\nb,[]\nc,"['cat', 'dog']"\nd,['dog']\n""",
            {},
            id="pandas",
        ),
        pytest.param(
            "photo,tag1,tag2\na,cat,sky\nb,,cat\nc,dog,sky\n",
            "photo,tag1,tag2\na,dog,sky\nb,,\nc,dog,sky; cat\n",
            {},
            id="numbered columns",
        ),
        pytest.param(
            "photo,place,animal\na,,cat\nb,sea,cat\nc,,dog\n",
            "photo,place,animal\na,,dog\nb,sea,\nc,,dog; cat\n",
            {"label_columns": ["place", "animal"], "uncertain": "absent"},
            id="columns by subject",
        ),
        pytest.param(
            "photo,box,tag,by\na,1,cat,me\nb,2,cat,me\na,1,sky,you\nc,3,dog,me",
            "photo,box,tag,by\nb,2,,me\na,1,sky,you\na,1,dog,\nc,3,dog,me\nc,3,cat,",
            {"label_columns": ["tag"]},
            id="a row a pair",
        ),
        pytest.param(
            "photo,tag\na,cat\nb,cat\nc,\nd,dog\n",
            "photo,tag\na,dog\nb,\nc,cat\nc,dog\nd,dog\n",
            {},
            id="pairs of one",
        ),
        pytest.param(
            "id,text,tags\na,One.,\na,Two.,cat\nb,Three.,cat\nc,Four.,\nc,Five.,dog\n",
            "id,text,tags\na,One.,\na,Two.,dog\nb,Three.,\nc,Four.,\nc,Five.,dog; cat\n",
            {"data": None, "text_column": "text"},
            id="passages",
        ),
        pytest.param(
            "id,text,tag\na,One.,cat\na,One.,sky\nb,Two.,cat\nc,Three.,dog\n",
            "id,text,tag\na,One.,sky\na,One.,dog\nb,Two.,\nc,Three.,dog\nc,Three.,cat\n",
            {"data": None, "text_column": "text"},
            id="a row for each document and tag",
        ),
        pytest.param(
            "bag,size,cat,dog\na,1.50,1,0\nb,2e3,1,0\na,.5,1,0\nc,7,0,1\n",
            "bag,size,cat,dog\na,1.50,0,1\nb,2e3,0,0\na,.5,0,1\nc,7,1,1\n",
            {"data": None},
            id="instances",
        ),
        pytest.param(
            "bag,size,tags\na,1.5,cat\nb,2.5,cat\nc,3.5,dog\nc,4.5,dog\n",
            "bag,size,tags\na,1.5,dog\nb,2.5,\nc,3.5,dog; cat\nc,4.5,dog; cat\n",
            {"data": None},
            id="instances with lists",
        ),
        pytest.param(
            "bag,cat,dog\nc,0,1\nb,1,0\na,1,0\n",
            "bag,cat,dog\nc,1,1\nb,0,0\na,0,1\n",
            {"data": "instances.csv"},
            id="a second table",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(empty cells in|read as unknown)")
def test_a_table_keeps_its_shape(before, after, options):
    Path("instances.csv").write_text("bag,size\na,1.5\nb,2.5\nc,3.5\n")
    assert corrected(before, **options) == after


def test_an_added_name_stays_text():
    before = 'photo,tags\na,\nb,\nc,\nd,"sky;=1+1;[b]x[/b];say ""猫"""\n'
    after = corrected(before, decided='a,\'=1+1,yes\nb,[b]x[/b],yes\nc,"say ""猫""",yes')
    assert after.splitlines()[1:4] == ['a," =1+1"', "b,[b]x[/b];", 'c,"say ""猫"""']


def test_a_workbook_keeps_its_types_styles_and_other_sheets():
    book = openpyxl.Workbook()
    sheets = {
        "grid": [["photo", "cat", "dog"], ["a.jpg", 1, False], ["b.jpg", 1, False], ["c.jpg", 0, True]],
        "pairs": [
            ["photo", "tag", "size"],
            *([*row.split(), None] for row in ("a cat", "a dog", "b cat", "c dog")),
        ],
    }
    sheets["pairs"][4][2] = 1
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    sheet["A5"].font, sheet["A5"].hyperlink = Font(bold=True), "c.jpg"
    sheet.append(["d", "=x"])
    sheet["B6"].data_type, sheet.auto_filter.ref = "s", "A1:C6"
    book.save("t.xlsx")

    def after(title, **options):
        cm.correct_tags("photos", "t.xlsx", decisions="d.csv", out="out.xlsx", sheet=title, **options)
        written = openpyxl.load_workbook("out.xlsx")
        assert written.sheetnames == book.sheetnames
        return written[title]

    decide(DECIDED)
    assert repr(list(after("grid").values)[1:]) == repr(
        [("a.jpg", 0, True), ("b.jpg", 0, False), ("c.jpg", 1, True)]
    )
    decide(DECIDED + "c,'=x,yes")
    pairs = after("pairs", label_columns=["tag"])
    assert [row[:2] for row in pairs.values][1:] == [
        ("a", "dog"), ("b", None), ("c", "dog"), ("c", "=x"), ("c", "cat"), ("d", "=x")
    ]  # fmt: skip
    assert (pairs["C4"].value, pairs["B5"].data_type, pairs.auto_filter.ref) == (1, "s", "A1:C7")
    assert [(cell.font.b, cell.hyperlink is not None) for cell in pairs["A"][2:4]] == [
        (False, False),
        (True, True),
    ]


def test_other_formats_are_written_whole():
    cm.write_dataset(
        cm.Dataset([[[1.0]], [[2.0]], [[3.0]]], [[1, 0], [1, 0], [0, 1]], ["cat", "dog"], "abc"), "t.arff"
    )
    decide(DECIDED, "")
    assert len(cm.correct_tags("t.arff", decisions="d.csv", out="out.arff")) == 4
    assert cm.read_dataset("out.arff").labels.tolist() == [[0, 1], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("tag", "table"),
    [
        ("dog", 'photo,tags\ncat/a.jpg,"cat; dog"\ndog/b.jpg,dog\n'),
        ("d,g", 'photo,cat,"d,g"\ncat/a.jpg,1,1\n"d,g/b.jpg",0,1\n'),
    ],
)
def test_photos_in_subfolders_get_a_new_table(tag, table):
    os.renames("photos/a.jpg", "sorted/cat/a.jpg")
    os.renames("photos/b.jpg", f"sorted/{tag}/b.jpg")
    decide(f'cat/a,"{tag}",yes')
    cm.correct_tags("sorted", decisions="d.csv", out="out.csv")
    assert Path("out.csv").read_text("utf-8-sig") == table


def test_rare_tags_are_corrected_too():
    assert corrected("photo,tags\na,cat\nb,cat\nc,dog\n", min_count=2).endswith("a,dog\nb,\nc,dog; cat\n")


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("t.csv", "also an input"),
        ("d.csv", "also an input"),
        ("out.xlsx", "must end in .csv"),
        ("out.csv", "not be read back .*out.csv: 'sea gull' may be one tag or several"),
    ],
)
def test_a_refusal_writes_nothing(out, cause):
    Path("t.csv").write_text("photo,tags\na,sea;cat\nb,gull\nc,sea gull\nd,cat\n")
    decide("a,cat,no")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    with pytest.raises(ValueError, match=cause):
        cm.correct_tags("photos", "t.csv", decisions="d.csv", out=out)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.filterwarnings("ignore:.*they have no text")
@pytest.mark.parametrize(
    "table",
    [
        "text,tags\nIt was late.,delay\nA new one.,staff\nThe bus was late.,delay;staff\n",
        "text,tags\n,delay\nA new one.,staff\nThe bus was late.,delay;staff\n",
        "id;text;tags\n1;Ein neuer Text.;staff\n2;Der Bus kam spät.;delay|staff\n",
    ],
)
def test_decisions_by_row_number_are_refused_once_the_rows_have_shifted(table):
    Path("d.csv").write_text("bag_id,label,given,present\n2,staff,yes,no\n1,delay,yes,yes\n")
    Path("t.csv").write_text(table, "utf-8")
    with pytest.raises(ValueError, match="only the rows' numbers"):
        cm.correct_tags("t.csv", decisions="d.csv", out="out.csv")
    assert not Path("out.csv").exists()
