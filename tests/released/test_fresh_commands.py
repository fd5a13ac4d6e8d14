"""Every command, on every medium, writes the recorded tables. Columns may have been added since.

After a change that is meant to alter them, run ``python -m tests.released.test_fresh_commands``, and say why
in the commit.
"""

import io
import json
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from cmiml_numba.cli.main import main
from tests.released.cases import FIXTURES
from tests.released.workspace import MEDIA, make_workspace

RECORDED = FIXTURES / "fresh_commands.json"
REGIONS = "--features histograms --segmentation grid"
# A name, its medium, the flags of its features, its methods to fit and to align, and what predict adds.
CASES = {
    "table": ("table", "", "Tagger", "TagAligner", ""),
    "rival": ("table", "", "RankLossSIM", "VSCAligner", ""),
    "regions": ("photos", REGIONS, "Tagger", "TagAligner", "--maps out/maps"),
    "patches": ("photos", "", "PhotoTagger", "PhotoTagger", "--maps out/maps"),
    "text": ("text", "", "TagFinder", "Tagger", "--passages out/passages.csv"),
    "slides": ("slides", "", "TagFinder", "TagFinder", "--maps out/maps"),
}


def tables_of(case):
    medium, features, method, aligner, places = CASES[case]
    data, new = MEDIA[medium]
    lines = [
        f"fit {data} {features} --method {method} --model m.cmiml",
        f"predict m.cmiml {new} --out out/predicted.csv {places}",
        f"evaluate {data} {features} --method {method} --repeats 1 --jobs 1 --out out/evaluate",
        f"align {data} {features} --method {aligner} --gallery 2 --out out/align",
    ]
    if medium in ("table", "slides"):
        lines[-1] = lines[-1].replace("--gallery 2", "")
    if case != "rival":
        lines += [
            f"audit {data} {features} --method {method} --entries 4 --out out/audit",
            f"correct {data} --decisions decisions.csv --out out/corrected.csv",
        ]
    for line in lines:
        if line.startswith("correct"):
            cell = pd.read_csv("out/audit/audit.csv", dtype=str).sort_values(["bag_id", "label"]).head(1)
            cell.assign(present=cell["given"] != "True").to_csv("decisions.csv", index=False)
        assert main([*line.split(), "--quiet"]) == 0, line
    paths = [
        path for path in Path("out").rglob("*.csv") if path.parent.name != "scores" or path.stem == "s01"
    ]
    # The corrected table of instances is long, and test_corrections.py covers it.
    paths = [path for path in paths if (medium, path.stem) != ("table", "corrected")]
    return {path.as_posix(): path.read_text("utf-8-sig") for path in sorted(paths)}


@pytest.mark.parametrize("case", CASES)
def test_the_commands_write_the_recorded_tables(case, tmp_path, monkeypatch):
    make_workspace(monkeypatch, tmp_path)
    found, recorded = tables_of(case), json.loads(RECORDED.read_text("utf-8"))[case]
    assert set(found) == set(recorded)
    for name, text in recorded.items():
        expected = pd.read_csv(io.StringIO(text))
        tables = [pd.read_csv(io.StringIO(found[name]))[expected.columns], expected]
        if name.endswith("audit.csv"):  # Rounding orders the rows that tie.
            tables = [table.sort_values(["bag_id", "label"], ignore_index=True) for table in tables]
        # PhotoTagger works in float32, and its small probabilities are held to their own size.
        atol, rtol = (1e-5, 5e-3) if case == "patches" else (1e-6, 1e-6)
        pd.testing.assert_frame_equal(*tables, atol=atol, rtol=rtol, obj=name)


if __name__ == "__main__":
    tables = {}
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
            make_workspace(patch, Path(folder))
            tables[name] = tables_of(name)
    RECORDED.write_text(json.dumps(tables, indent=0) + "\n", "utf-8")
