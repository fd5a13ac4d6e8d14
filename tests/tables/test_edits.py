"""Text files as careless editing leaves them: words and lines dropped, repeated or put in the wrong place."""

import re
import traceback
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cmiml_numba
from cmiml_numba import read_dataset, read_photos

RELATIONAL = """@relation 'r: -C -1'
@attribute id {a,b}
@attribute bag relational
@attribute f numeric
@attribute g {0,2}
@end bag
@attribute sky {0,1}
@data
a,"1,2\\n3,0",1
{0 b,1 '5,2'}
"""
FLAT = "@relation r\n@attribute id string\n@attribute f real\n@attribute sky {0,1}\n@data\na,1,1\n{0 b,1 2}\n"
XML = '<labels xmlns="x">\n<label name="sky"></label>\n</labels>\n'
TABLE = ",rec_id,f,instance_label,tags\n0,7,0.5,sky,sky;sea\n1,7,1,,sky;sea\n2,8,2,sea,sea\n3,8,3,0,sea\n"
TAGS = 'photo,tags\na.jpg,"sea,sky"\nb.jpg,sea\n'
CASES = {
    "a.arff": (RELATIONAL, read_dataset),
    "b.arff": (FLAT.replace(" r\n", " 'r: -C -1'\n"), read_dataset),
    "labels.xml": (XML, lambda path: read_dataset(path.with_name("flat.arff"), path)),
    "a.csv": (TABLE, read_dataset),
    "b.csv": ("bag;f;sky;sea\na;0,5;1;0\na;1;1;0\nb;2;0;1\n", read_dataset),
    "tags.csv": (TAGS, lambda path: read_photos(path.parent, path)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edits")
    for name, text in {"flat.arff": FLAT, "a.jpg": "", "b.jpg": ""}.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_the_unedited_file_is_read(folder, name):
    (folder / name).write_text(CASES[name][0])
    assert CASES[name][1](folder / name).labels.shape[0] == 2


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=100)
@given(
    edits=st.lists(st.tuples(*[st.integers(0, 199)] * 2, *[st.integers(0, 9)] * 2), min_size=1, max_size=3)
)
def test_an_edited_file_is_read_or_refused_in_one_line(folder, name, edits):
    text, read = CASES[name]
    words = re.findall(r"\w+|\W", text)
    edited = list(words)
    for target, source, n_removed, n_inserted in edits:
        start = target % len(words)
        edited[start : start + n_removed] = words[source % len(words) :][:n_inserted]
    (folder / name).write_text("".join(edited))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            read(folder / name)
        except ValueError as error:
            cause = error
            while type(cause.__cause__) is ValueError:
                cause = cause.__cause__
            assert str(folder) in str(error) and "\n" not in str(error)
            # A ValueError from NumPy or Python itself would pass for one of ours once it has the file's name.
            origin = traceback.extract_tb(cause.__traceback__)[-1]
            assert origin.filename.startswith(cmiml_numba.__path__[0]) and origin.line.startswith("raise"), (
                cause
            )
