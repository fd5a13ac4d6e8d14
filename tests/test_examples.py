import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import cmiml_numba as cm
from tests.fake_network import install_network
from tests.odd_inputs import BAGS, LABELS

ROOT = Path(__file__).parent.parent


def run_example(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_tag_photos(album, tmp_path, monkeypatch, capsys):
    printed = run_example(
        "tag_photos.py", monkeypatch, capsys, album / "photos", album / "tags.csv", tmp_path / "m"
    )
    tags = re.findall("[a-z]{3,}", (album / "tags.csv").read_text().splitlines()[1].removeprefix("000.png"))
    assert {line.split()[0] for line in printed.splitlines()[1:3]} == set(tags[:2])


def test_evaluate_file(digits, tmp_path, monkeypatch, capsys):
    cm.write_dataset(digits, tmp_path / "digits.arff")
    assert "CMIML: average precision 0.9" in run_example(
        "evaluate_file.py", monkeypatch, capsys, tmp_path / "digits.arff"
    )


@pytest.fixture
def files_that_the_docs_name(album, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    cm.write_dataset(cm.Dataset(BAGS, LABELS), "birds.arff")
    cm.write_dataset(cm.Dataset((BAGS * 2)[:30], bag_ids=[f"{k:03}.png" for k in range(30)]), "regions.csv")
    Path("musk.data").write_text("a,1,1,0.5,2.5\nb,2,0,1.5,3.5\n")


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("../README", "doubts"),
        ("choosing", "suspects"),
        ("performance", "scores"),
        ("reading", "photos"),
    ],
)
def test_the_docs_code(files_that_the_docs_name, page, made):
    namespace = {}
    for code in re.findall("```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.DOTALL):
        # The page on scale leaves the cluster to its reader; test_partitions.py runs one.
        if "client" not in code:
            exec(code, namespace)
    assert len(namespace[made]) > 0


def test_the_picture(tmp_path, monkeypatch, capsys):
    install_network(monkeypatch, tmp_path)
    run_example("picture.py", monkeypatch, capsys, tmp_path / "picture.png")
    with Image.open(tmp_path / "picture.png") as drawn, Image.open(ROOT / "docs/picture.png") as shown:
        assert drawn.size == shown.size


def test_the_worked_example_of_a_new_method(tmp_path):
    """The page's file and registry line, in a copy of the package, are all that a method needs."""
    module, line = re.findall(
        "```(?:python|text)\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL
    )
    package = shutil.copytree(ROOT / "cmiml_numba", tmp_path / "cmiml_numba")
    (package / "baselines/nearest_mean.py").write_text(module, "utf-8")
    listed = (package / "registry.py").read_text("utf-8")
    (package / "registry.py").write_text(
        listed.replace('    Entry("RandomTag"', f'{line}    Entry("RandomTag"'), "utf-8"
    )
    cm.write_dataset(cm.Dataset(BAGS, LABELS), tmp_path / "data.npz")
    code = """
import cmiml_numba as cm
from cmiml_numba.cli.main import main
main("fit data.npz --method NearestMean --model m".split())
data, model = cm.read_dataset("data.npz"), cm.load_model("m")
assert isinstance(model, cm.baselines.NearestMean) and model.score(data.bags, data.labels) > 0.9
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
