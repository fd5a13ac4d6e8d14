import subprocess
import sys

import pandas as pd
import pytest

import reproduce
from cmiml_numba.data.synthetic import digit_bags
from data_loaders import describe
from data_loaders.msrc_archive import is_test, photo_paths
from data_loaders.reproduction import plan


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
    assert (
        pd.read_csv(tmp_path / "alignment.csv").query("method == 'VSCAligner'")["region_accuracy"].min()
        > 0.95
    )
    assert (tmp_path / "report.html").read_text("utf-8").count("<figcaption>ground truth") == 24


def test_published_figures_are_marked(tmp_path, capsys, real_data):
    arguments = [
        "--dataset",
        "msrc-briggs",
        "--experiment",
        "annotation",
        "--method",
        "CMIML",
        "--repeats",
        "1",
    ]
    assert reproduce.main([*arguments, "--out", str(tmp_path)]) == 0
    assert "CMIML (quoted) 0.071 0.251 0.188 0.071 0.750" in " ".join(capsys.readouterr().out.split())


def test_the_default_run_on_msrc_starts_with_table_1(tmp_path, capsys, real_data):
    steps = [(name, source.name) for name, source in plan(describe("msrc"), None)]
    assert steps == [("compare", "msrc-briggs"), ("annotation", "msrc"), ("alignment", "msrc350")]
    chosen = ["--method", "CMIML", "--method", "MIMLkNN"]
    assert reproduce.main(["--dataset", "msrc", *chosen, "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    rows = [line.split(" 0.")[0].strip() for line in printed.splitlines() if " 0." in line]
    assert rows[:4] == ["CMIML", "CMIML (quoted)", "MIMLkNN", "MIMLkNN (quoted)"]
    assert printed.index("== msrc-briggs") < printed.index("== msrc\n")
    assert "5 of the paper's 30 splits; --repeats 30" in printed
    published, own = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("compare", "annotation"))
    assert (set(published["dataset"]), set(own["dataset"])) == ({"msrc-briggs"}, {"msrc"})
    assert set(published["repeat"]) == set(own["repeat"]) == set(range(5))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, cmiml_numba; print(sorted({'numba', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("experiment", "varied", "n_rows"),
    [
        ("top-t", "n_candidates,", 12),
        ("candidates", "", 4),
        ("losses", "loss,", 4),
        ("pairwise", "pairwise,", 12),
    ],
)
def test_each_alignment_experiment(tmp_path, monkeypatch, experiment, varied, n_rows):
    monkeypatch.setattr("data_loaders.digits.digit_bags", lambda: digit_bags(40))
    assert (
        reproduce.main(["--experiment", experiment, "--repeats", "1", "--jobs", "1", "--out", str(tmp_path)])
        == 0
    )
    results = pd.read_csv(tmp_path / f"{experiment}.csv")
    assert (
        ",".join(results.columns)
        == f"dataset,method,repeat,{varied}pixel_accuracy,region_accuracy,class_accuracy"
    )
    assert len(results) == n_rows
    assert results["region_accuracy"].nunique() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--repeats", "0"], "--repeats must be"),
        (["--features", "sift"], "fixed features"),
        (["--method", "CMIML", "--method", "Taggr"], "has Taggr;"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, capsys, arguments, message):
    assert reproduce.main([*arguments, "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("experiment", "column", "n_rows"),
    [
        ("noise", "suspicion_auc", 26),
        ("aligner-parts", "support_auc", 10),
        ("none", "hidden_unlabelled", 1),
        ("unseen", "region_accuracy", 3),
        ("compare", "average_precision", 13),
        ("graphs", "average_precision", 4),
        ("concepts", "average_precision", 3),
        ("tagger-parts", "average_precision", 8),
    ],
)
def test_each_other_experiment(tmp_path, monkeypatch, experiment, column, n_rows):
    monkeypatch.setattr("data_loaders.digits.digit_bags", lambda: digit_bags(60))
    assert (
        reproduce.main(["--experiment", experiment, "--repeats", "1", "--jobs", "1", "--out", str(tmp_path)])
        == 0
    )
    results = pd.read_csv(tmp_path / f"{experiment}.csv")
    assert len(results) == n_rows
    assert results[column].max() > (0 if experiment == "none" else 0.7)
    assert "error" not in results or results["error"].isna().all()
    assert results["method"][0] in (tmp_path / f"{experiment}.md").read_text("utf-8")
    assert results["method"][0] in (tmp_path / f"{experiment}.tex").read_text("utf-8")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("which labels share which concepts" in page) == (experiment == "concepts")
    assert ("labels by TagAligner-none, hidden" in page) == (experiment == "none")


def test_the_unseen_photos_are_shotton_s(real_data):
    assert plan(describe("msrc"), "unseen") == [("unseen", describe("msrc-photos"))]
    assert is_test(real_data, [photo.stem for photo in photo_paths(real_data)]).sum() == 256


def test_the_list_says_what_is_present(tmp_path, capsys):
    assert reproduce.main(["--list", "--data-home", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("digits (present)", "iaps (absent)", "Non-commercial"))


def test_experiments_without_the_method_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("data_loaders.digits.digit_bags", lambda: digit_bags(20))
    assert reproduce.main(["--method", "RandomTag", "--jobs", "1", "--out", str(tmp_path)]) == 0
    assert [path.name for path in tmp_path.glob("*.csv")] == ["alignment.csv"]


def test_a_quiet_run_shows_no_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("data_loaders.digits.digit_bags", lambda: digit_bags(20))
    arguments = ["--method", "RandomTag", "--jobs", "1", "--out", str(tmp_path)]
    for extra, shown in ((["--quiet"], False), ([], True)):
        assert reproduce.main(arguments + extra) == 0
        assert bool(capsys.readouterr().err) == shown
