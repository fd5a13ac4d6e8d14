import re
import runpy
from pathlib import Path

import cmiml_numba as cm
from cmiml_numba.cli.main import main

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


def test_the_readme_s_example(capsys):
    (code,) = re.findall("```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    exec(code, {})
    assert re.search(r"average_precision +0\.9", capsys.readouterr().out)


def test_the_walkthrough(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/walkthrough.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    (arguments,) = re.findall("^python examples/make_photos.py (.*)", page, re.MULTILINE)
    run_example("make_photos.py", monkeypatch, capsys, *arguments.split())
    assert [main(line.split()) for line in re.findall("^cmiml (.*)", page, re.MULTILINE)] == [0] * 5
    assert [name for name in re.findall("`(album/.*?)`", page) if not Path(name).exists()] == []
