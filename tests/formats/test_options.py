import ast
import inspect
import re
from pathlib import Path

import pytest

import cmiml_numba as cm
from cmiml_numba.formats.arff.reading import read_arff
from cmiml_numba.formats.mat.dataset import read_mat
from cmiml_numba.formats.npz import read_npz
from cmiml_numba.formats.options import READER_OPTIONS, Input
from cmiml_numba.tables.settings import TableSettings


@pytest.mark.parametrize(
    ("reader", "kind"),
    [
        (cm.read_dataset, Input.FILE),
        (cm.read_photos, Input.PHOTOS),
        (cm.read_documents, Input.TEXT),
        (read_arff, Input.ARFF),
        (read_mat, Input.MAT),
        (read_npz, Input.NPZ),
    ],
)
def test_a_reader_takes_just_the_options_declared_for_it(reader, kind):
    _, *parameters = inspect.signature(reader).parameters.values()
    taken = {"labels" if p.name == "tags" else p.name: p.default for p in parameters if p.name != "labelled"}
    taken.pop("keep_unlisted", None)  # Like labelled, it has no flag.
    if reader is cm.read_photos:
        taken["skip_unreadable"] = False  # It opens no photo, so cm.read does the skipping.
    assert taken == {entry.name: entry.default for entry in READER_OPTIONS if entry.applies_to & kind}


def test_a_table_s_settings_hold_each_of_its_options():
    declared = [
        entry for entry in READER_OPTIONS if entry.applies_to & Input.TABLE and entry.name != "labels"
    ]
    assert [getattr(TableSettings(), entry.name) for entry in declared] == [
        entry.default for entry in declared
    ]


def test_no_message_spells_a_reader_s_option_as_plain_text():
    """The command line could not show it as a flag."""
    spelt, found = re.compile(rf"\b(tags|{'|'.join(entry.name for entry in READER_OPTIONS)})="), []
    folders = "data", "formats", "tables", "photos/reading", "photos/keywords", "text", "slides"
    for path in (path for folder in folders for path in Path(cm.__path__[0], folder).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        docstrings.update(*(ast.walk(node) for node in nodes if getattr(node, "name", "") == "__repr__"))
        texts = [
            str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
        ]
        found += [(path.name, text) for text in texts if spelt.search(text)]
    assert found == []
