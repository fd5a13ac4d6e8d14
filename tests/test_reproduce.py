import subprocess
import sys

import pandas as pd

import reproduce


def test_the_default_run(tmp_path, capsys):
    assert reproduce.main(["--repeats", "2", "--jobs", "1", "--out", str(tmp_path)]) == 0
    results = pd.read_csv(tmp_path / "annotation.csv")
    assert ",".join(results.columns) == (
        "dataset,method,repeat,hamming_loss,one_error,coverage,ranking_loss,average_precision"
    )
    scores = results.query("method == 'CMIMLCV'")["average_precision"]
    assert scores.min() > 0.95
    printed = capsys.readouterr().out
    assert f"{scores.mean():.3f} ± {scores.std():.3f}" in printed
    assert "synthetic" in printed


def test_published_figures_are_marked(tmp_path, capsys, real_data):
    assert reproduce.main(["--dataset", "msrc-briggs", "--repeats", "1", "--out", str(tmp_path)]) == 0
    assert "CMIML (quoted) 0.071 0.251 0.188 0.071 0.750" in " ".join(capsys.readouterr().out.split())


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, cmiml_numba; print(sorted({'numba', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
