from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmiml_numba as cm
from cmiml_numba.data.frames.words import guarded, unguarded
from cmiml_numba.pages.tables import write_result

TAGS = pd.DataFrame({"cat": [1, 1], "sea gull": [0, 0]}, index=["a/é.jpg", "b.jpg"])
HEADER = "bag_id,label,present\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, tags=TAGS):
    Path("d.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return cm.read_decisions("d.csv", tags)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a/é.jpg,cat,yes\nb.jpg,cat,no\nb.jpg,sea gull,yes\n",
        HEADER
        + "a\\e\u0301.jpg ,Cat,TRUE\nb.jpg,cat,0\nb.jpg,cat,No\nb.jpg,Sea  gull ,1\na/é.jpg,sea gull,\n",
        "\ufeffMine\r\n\r\nPhoto;Note;Present;Tag\r\na/é.jpg;sure;y;cat\r\nb.jpg;;n;cat\r\nb.jpg;;x;sea gull",
    ],
)
def test_decisions_correct_and_verify_cells(text):
    Y, verified = read(text)
    assert Y.to_numpy().tolist() == [[1, 0], [0, 1]]
    assert verified.to_numpy().tolist() == [[True, False], [True, True]]
    assert read(text, Y)[0].equals(Y)
    assert TAGS["cat"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "b.jpg,cat,no\nc.jpg,cat,no\n", r"d.csv, line 3: .* no photo, document or bag 'c.jpg'"),
        (HEADER + "b.jpg,cow,yes\n", "line 2: there is no tag 'cow'; the tags are 'cat'"),
        (HEADER + "b.jpg,cow,no\n", "line 2: there is no tag 'cow'"),
        (HEADER + "b.jpg,cat,no\nb.jpg,CAT,yes\n", "line 3: 'b.jpg' has the tag 'cat', but d.csv, line 2"),
        (
            HEADER + "b.jpg,cat,accept\n",
            "line 2: column 'present' has 'accept', but must be yes, no or empty",
        ),
        (HEADER + ",cat,no\n", "line 2: column 'bag_id' is empty"),
        ("bag_id,label,given\nb.jpg,cat,True\n", "named bag_id, label and present"),
        ((HEADER + "a/é.jpg,cat,no\n").encode("cp1252"), "save the decisions as CSV in UTF-8"),
    ],
)
def test_faults_are_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_files_add_up_unless_they_conflict():
    for name, row in {"1.csv": "cat,no", "2.csv": "sea gull,yes", "3.csv": "cat,yes"}.items():
        Path(name).write_text(f"{HEADER}b.jpg,{row}\n")
    assert cm.read_decisions(["1.csv", "2.csv", "1.csv"], TAGS)[0].loc["b.jpg"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="3.csv, line 2: .* but 1.csv, line 2 says that it lacks it"):
        cm.read_decisions(["1.csv", "3.csv"], TAGS)


def test_a_tag_that_an_earlier_correction_removed_is_no_fault():
    text = "bag_id,label,given,present\nb.jpg,cta,yes,no\na/é.jpg,cta,no,no\nb.jpg,sea gull,no,yes\n"
    corrected = read(text, TAGS.assign(cta=[0, 1]))[0].drop(columns="cta")
    with pytest.warns(UserWarning, match="already gone.*'cta'"):
        assert read(text, corrected)[0].equals(corrected)
    # These tags lack the other correction, so the name is more likely mistyped.
    with pytest.raises(ValueError, match="line 2: there is no tag 'cta'.*delete its rows"):
        read(text)


@given(st.text("'=+-@ \ta"))
def test_the_guard_against_formulas_is_undone_exactly(text):
    assert unguarded(guarded(text)) == text
    assert not guarded(text).lstrip().startswith(tuple("=+-@"))


def test_an_audit_table_with_a_column_of_answers_is_decisions():
    names = ["=1+1", "'=1+1", "'tis", "-5"]
    rows = {
        "bag_id": "@a",
        "label": names,
        "given": True,
        "suspicion": 0.9,
        "present": ["yes", "no", "no", ""],
    }
    write_result(pd.DataFrame(rows), "audit.csv")
    Y, verified = cm.read_decisions("audit.csv", pd.DataFrame(1, ["@a"], names))
    assert (Y.loc["@a"].tolist(), verified.loc["@a"].tolist()) == ([1, 0, 0, 1], [True, True, True, False])
