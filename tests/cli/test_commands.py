import io
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import cmiml_numba as cm
from cmiml_numba import registry
from cmiml_numba.cli.main import main
from examples.make_photos import COLOURS
from tests.odd_inputs import BAGS, LABELS

DATA = cm.Dataset(
    BAGS, LABELS, ["<script>", "=1+1", "plain"], [f"{k:03}" for k in range(24)], feature_names="abcd"
)
NEW_BAGS = [bag + 0.01 for bag in BAGS]


def cmiml(line):
    try:
        return main(line.split())
    except SystemExit as stop:
        return stop.code


def table(path):
    return pd.read_csv(path, dtype={"bag_id": str}, keep_default_na=False)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, album):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    cm.write_dataset(DATA, "data.csv")


def test_help_loads_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cmiml_numba", "fit", "--help"], capture_output=True
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert (run.returncode, b"--model" in run.stdout) == (0, True)
    assert imported & {"argparse", "numba", "sklearn", "numpy"} == {"argparse"}


def test_info(capsys):
    assert cmiml("info data.csv") == cmiml("info photos --tags tags.csv") == 0
    printed = capsys.readouterr().out
    assert all(
        part in printed for part in ("24 bags", "4 features: a, b, c, d", "=1+1", "30 photos", "6 tags")
    )


def test_a_console_that_lacks_a_letter_does_not_stop_the_command(monkeypatch):
    cm.write_dataset(cm.Dataset(BAGS, LABELS, ["café", "海", "plain"]), "names.npz")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert cmiml("info names.npz") == 0
    assert rb"caf\xe9" in sys.stdout.buffer.getvalue()


def test_convert_keeps_everything_through_every_format():
    chain = ["data.csv", "a.arff", "b.mat", "c.npz", "d.tsv"]
    assert [cmiml(f"convert {chain[step]} {chain[step + 1]}") for step in range(4)] == [0] * 4
    back = cm.read_dataset("d.tsv")
    assert (back.label_names, back.bag_ids, back.feature_names) == (
        DATA.label_names,
        DATA.bag_ids,
        list("abcd"),
    )
    assert_array_equal(back.bags.instances, DATA.bags.instances)


def test_columns_by_position(tmp_path):
    (tmp_path / "raw.data").write_text("7,1,0.5,1.5\n7,1,2.5,3.5\n8,0,4.5,5.5\n")
    assert (
        cmiml("convert raw.data out.npz --no-header --bag-column 0 --label-columns 1 --feature-columns 2-3")
        == 0
    )
    data = cm.read_dataset("out.npz")
    assert (data.bags[1].tolist(), data.labels.tolist()) == ([[4.5, 5.5]], [[1], [0]])


def test_demo(capsys):
    assert cmiml("demo") == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("synthetic", "average_precision", "region_accuracy"))


def test_evaluate_keeps_tags_as_text(tmp_path):
    assert cmiml("evaluate data.csv --repeats 2 --jobs 1 --method cmiml --method CMIMLCV --out out") == 0
    results = table("out/annotation.csv")
    assert results["method"].tolist() == ["CMIML", "CMIMLCV"] * 2
    assert results["average_precision"].min() > 0.9
    assert table("out/per_label.csv")["label"][:3].tolist() == ["<script>", "'=1+1", "plain"]
    assert "<script>" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_test_data_are_matched_by_name():
    shuffled = cm.Dataset(
        [bag[:, ::-1] for bag in NEW_BAGS], LABELS[:, ::-1], DATA.label_names[::-1], feature_names="dcba"
    )
    cm.write_dataset(shuffled, "test.arff")
    assert cmiml("evaluate data.csv --test test.arff --method cmiml --out out") == 0
    expected = cm.annotation_scores(LABELS, cm.CMIML().fit(BAGS, LABELS).decision_function(NEW_BAGS))
    assert_allclose(table("out/annotation.csv")[expected.index].iloc[0], expected)


@pytest.mark.parametrize("name", ["new.csv", "new.arff", "new.npz"])
def test_predict_needs_no_labels_and_matches_columns_by_name(name):
    cm.write_dataset(
        cm.Dataset([bag[:, ::-1] for bag in BAGS], bag_ids=DATA.bag_ids, feature_names="dcba"), name
    )
    assert cmiml("fit data.csv --model m --method cmiml") == cmiml(f"predict m {name} --out p.csv") == 0
    predicted = table("p.csv")
    assert list(predicted.columns) == ["bag_id", "tags", "score_<script>", "score_=1+1", "score_plain"]
    assert predicted["bag_id"].tolist() == DATA.bag_ids
    assert_allclose(predicted.iloc[:, 2:], cm.CMIML().fit(BAGS, LABELS).decision_function(BAGS), atol=1e-9)
    expected = [";".join(np.array(DATA.label_names)[row > 0]) for row in LABELS]
    assert predicted["tags"].tolist() == [f"'{tags}" if tags[0] == "=" else tags for tags in expected]


def test_a_new_process_tags_raw_photos():
    assert cmiml("fit photos --tags tags.csv --model m") == 0
    subprocess.run(
        [sys.executable, "-m", "cmiml_numba", "predict", "m", "photos", "--out", "p.csv"], check=True
    )
    found, given = table("p.csv")["tags"].str.split(";"), table("tags.csv")["tags"].str.split(", ")
    assert np.mean(found.map(sorted) == given.map(sorted)) > 0.9


def test_evaluate_photos():
    assert cmiml("evaluate photos --tags tags.csv --repeats 1 --out out") == 0
    assert table("out/annotation.csv")["average_precision"][0] > 0.9


def test_align_photos(tmp_path):
    assert cmiml("align photos --tags tags.csv --gallery 5 --out out") == 0
    regions, legend = table("out/regions.csv"), table("out/mask_legend.csv").set_index("value")["label"]
    assert set(regions.groupby("bag_id")["pixels"].sum()) == {120 * 90}
    palette, right = np.array([(-999,) * 3, *(COLOURS[name] for name in legend)]), []
    for name in regions["bag_id"].unique():
        with Image.open(f"out/masks/{name}") as mask, Image.open(f"photos/{name}") as photo:
            right.append(np.abs(palette[np.asarray(mask)] - np.asarray(photo)).max(axis=2) < 40)
    assert np.mean(right) > 0.9
    assert regions["probability"].between(0, 1).all()
    assert table("out/audit.csv")["given"].sum() == cm.read_photos("photos", "tags.csv").labels.sum()
    assert 'href="index.html"' in (tmp_path / "out/report.html").read_text("utf-8")
    assert len(list(tmp_path.glob("out/pictures/*.jpg"))) == regions["bag_id"].nunique()


def test_masks_of_other_photos_are_named_and_kept(tmp_path, capsys):
    (tmp_path / "out/masks").mkdir(parents=True)
    shutil.copy("photos/000.png", "out/masks/gone.png")
    assert cmiml("align photos --tags tags.csv --features histograms --segmentation grid --out out") == 0
    assert "masks that are not from this run (1): 'gone.png'" in capsys.readouterr().err
    assert (tmp_path / "out/masks/gone.png").exists()


def test_a_photo_table_s_columns_have_the_flags_of_any_table(capsys):
    table("tags.csv").set_axis(["shot", "seen"], axis=1).assign(notes="fine").to_csv("notes.csv", index=False)
    assert cmiml("info photos --tags notes.csv --bag-column shot --label-columns seen") == 0
    assert "tags 'seen'; not used 'notes'\n" in (said := capsys.readouterr().out)
    assert said.startswith("30 photos, tagged by notes.csv\n") and "\n6 tags" in said


def test_one_label_leaves_the_other_instances_without(digits):
    cm.write_dataset(cm.Dataset(digits.bags, digits.labels[:, 0], ["zero"]), "one.npz")
    assert cmiml("align one.npz --out out") == 0
    assert np.mean((table("out/regions.csv")["label"] == "zero") == (digits.instance_labels == 0)) > 0.95


def test_what_is_lost_or_guessed_is_said(digits, capsys):
    cm.write_dataset(digits, "digits.npz")
    cm.save_model(cm.CMIML().fit(BAGS, LABELS), "m")
    assert cmiml("convert digits.npz d.arff") == cmiml("predict m data.csv --out p.csv") == 0
    printed = capsys.readouterr().err
    assert "cannot hold the instance labels" in printed
    assert "matched by position" in printed


def test_align_a_file(digits, capsys):
    cm.write_dataset(digits, "digits.npz")
    assert cmiml("align digits.npz --out out") == 0
    assert np.mean(table("out/regions.csv")["label"].astype(str) == digits.instance_labels.astype(str)) > 0.9
    assert "known instance labels: 0.9" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info absent.arff", "no file or folder absent.arff"),
        ("fit data.csv", "required: --model"),
        ("evaluate data.csv --repeats 0 --out out", "at least 1"),
        ("fit data.csv --model data.csv", "also an input"),
        ("fit data.csv --model photos", "is a folder"),
        ("fit data.csv --model m --features sift", "--features does not apply"),
        ("info data.csv --bags-variable x", "--bags-variable"),
        ("align photos --tags tags.csv --out photos/out", "lies inside"),
        ("predict data.csv data.csv --out kept.csv", "not a saved model"),
        ("predict m photos --out kept.csv", "takes a data file"),
        ("predict m other.npz --out kept.csv", "such as 'd'"),
        ("fit other.npz --model kept.csv", "other.npz has no tags"),
        ("fit data.csv --model m --method PooledFeatures", "invalid choice"),
        ("fit photos --tags tags.csv --model photos/000.png", "lies inside"),
        ("fit photos --tags tags.csv --model m --method CMIML --backbone b", "--backbone does not apply"),
        ("predict m data.csv --device cuda --out kept.csv", "--device does not apply"),
        ("predict m other.csv --out kept.csv", "the model needs columns that are missing: 'd'"),
        ("predict m data.csv --out p.xlsx", "must end in .csv"),
        ("convert photos out.xyz --tags tags.csv", "must end in one of"),
    ],
)
def test_a_mistake_is_one_line_and_loses_nothing(tmp_path, capsys, line, message):
    cm.save_model(cm.CMIML().fit(BAGS, LABELS), "m", feature_names="abcd")
    for name in ("other.npz", "other.csv"):
        cm.write_dataset(cm.Dataset(BAGS, feature_names="abce"), name)
    (tmp_path / "kept.csv").write_text("earlier")
    assert cmiml(line) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert (tmp_path / "kept.csv").read_text() == "earlier"


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupted(frame, path, **_):
        path.write_text("half")
        raise KeyboardInterrupt

    assert cmiml("fit data.csv --model m") == cmiml("predict m data.csv --out out/p.csv") == 0
    before = (tmp_path / "out/p.csv").read_bytes()
    monkeypatch.setattr(pd.DataFrame, "to_csv", interrupted)
    assert cmiml("predict m data.csv --out out/p.csv") == 130
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [before]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("regions.csv", "align {}"),
        ("audit.csv", "align data.csv --tags {}"),
        ("masks/000.png", "align e/masks --tags tags.csv"),
        ("annotation.csv", "evaluate {}"),
        ("per_label.csv", "evaluate data.csv --test {}"),
        ("annotation.csv", "evaluate data.csv --test data.csv --test-tags {}"),
    ],
)
def test_no_output_replaces_an_input(tmp_path, capsys, name, line):
    (tmp_path / "e/masks").mkdir(parents=True)
    shutil.copy("data.csv", f"e/{name}")
    assert cmiml(line.format(f"e/{name}") + " --out e") == 2
    assert "an input" in capsys.readouterr().err


def test_a_row_of_tags_cannot_serve_two_photos(tmp_path, capsys):
    (tmp_path / "test/deeper").mkdir(parents=True)
    shutil.copy("photos/001.png", "test/deeper/000.png")
    assert cmiml("evaluate photos --tags tags.csv --test test --out out") == 2
    assert "different training photo" in capsys.readouterr().err


def test_a_row_of_tags_cannot_serve_two_bags(capsys):
    DATA.label_frame.rename_axis("bag").to_csv("labels.csv")
    for name, bags in (("train.csv", BAGS), ("test.csv", NEW_BAGS)):
        cm.write_dataset(cm.Dataset(bags, bag_ids=DATA.bag_ids), name)
    line = "evaluate train.csv --tags labels.csv --method LabelFrequency --out out --test"
    assert cmiml(f"{line} test.csv") == 2
    assert "different training bag" in capsys.readouterr().err
    assert cmiml(f"{line} train.csv") == 2
    assert "none of the bags of train.csv is new" in capsys.readouterr().err
    assert cmiml(f"{line} test.csv --test-tags labels.csv") == 0


def test_labels_by_position_are_not_reused(capsys):
    cm.write_dataset(DATA, "a.mat")
    cm.write_dataset(DATA, "b.mat")
    assert cmiml("evaluate a.mat --tags a.mat --test b.mat --out out") == 2
    assert "by position" in capsys.readouterr().err


def test_test_tags_match_in_any_case_and_a_failure_costs_one_method(monkeypatch, capsys):
    cm.write_dataset(cm.Dataset(BAGS, LABELS, ["blue sky", "Sea", "c"]), "train.npz")
    cm.write_dataset(cm.Dataset(NEW_BAGS, LABELS[:, ::-1], ["c", "sea", "Blue  Sky"]), "test.npz")
    cm.write_dataset(cm.Dataset(NEW_BAGS, LABELS, ["blue sky", "Sea", "c"]), "plain.npz")
    monkeypatch.setattr(cm.baselines.LabelFrequency, "fit", lambda *_: 1 / 0)
    line = "evaluate train.npz --method LabelFrequency --method MIMLkNN --jobs 1"
    assert cmiml(f"{line} --test test.npz --out a") == cmiml(f"{line} --test plain.npz --out b") == 0
    assert table("a/annotation.csv").equals(table("b/annotation.csv"))
    assert float(table("a/annotation.csv")["average_precision"][1]) > 0.9
    assert "LabelFrequency FAILED" in capsys.readouterr().out


def test_predict_does_not_guess_the_bag_column(capsys):
    frame = DATA.to_frame().rename(columns={"bag": "sample"})
    frame.to_csv("plain.csv", index=False)
    frame.insert(0, "site", np.where(frame["sample"] < "010", "north", "south"))
    frame.to_csv("s.csv", index=False)
    fit = "fit --method LabelFrequency --model m"
    assert cmiml(f"{fit} s.csv --bag-column sample --feature-columns a,b,c,d") == 0
    assert cmiml("predict m s.csv --out p.csv") == 0
    assert table("p.csv")["bag_id"].tolist() == DATA.bag_ids
    assert cmiml(f"{fit} plain.csv") == cmiml("predict m plain.csv --out p.csv") == 0
    assert cmiml("predict m s.csv --out p.csv") == 2
    assert "--bag-column" in capsys.readouterr().err


def test_a_rival_is_tuned_saved_and_given_its_jobs(monkeypatch):
    assert cmiml("fit data.csv --method mimlknn --jobs 2 --model m") == 0
    model = cm.load_model("m")
    monkeypatch.setattr("cmiml_numba.cli.inputs.load_model", lambda _: model)
    assert cmiml("predict m data.csv --jobs 1 --out p.csv") == 0
    assert model.best_estimator_.n_jobs == 1


def test_align_leaves_no_earlier_audit(tmp_path):
    for method, has_audit in (("TagAligner", True), ("VSCAligner", False)):
        assert cmiml(f"align data.csv --method {method} --jobs 1 --out out") == 0
        assert (tmp_path / "out/audit.csv").exists() == has_audit


def test_the_registry_decides_which_methods_a_command_offers(monkeypatch):
    line, entry = "align data.csv --method RandomTag --out out", registry.METHODS["RandomTag"]
    assert cmiml(line) == 2
    offered = replace(entry, abilities=entry.abilities | registry.Can.ALIGN)
    monkeypatch.setitem(registry.METHODS, "RandomTag", offered)
    assert cmiml(line) == 0
    assert len(table("out/regions.csv")) == len(DATA.bags.instances)


@pytest.mark.parametrize(
    "line",
    [
        "convert photos out.npz --tags tags.csv --features histograms --segmentation grid",
        "evaluate data.csv --method LabelFrequency --repeats 2 --jobs 1 --out out",
        "fit data.csv --method LabelFrequency --model m",
        "align photos --tags tags.csv --features histograms --segmentation grid --gallery 1 --out out",
    ],
)
def test_a_quiet_run_shows_no_progress(capsys, line):
    assert cmiml(f"{line} --quiet") == 0
    assert capsys.readouterr().err == ""
    assert cmiml(line) == 0
    assert capsys.readouterr().err != ""


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("info data.csv --pad", "data.csv: --pad does not apply to .csv files"),
        ("info photos --no-header", "--no-header does not apply to a folder of photos"),
        ("convert data.csv out.npz --regions 3", "--regions does not apply to a data file"),
        ("fit photos --model m", "give a table with --tags, or sort them into subfolders"),
        ("info photos --tags tags.csv --min-count 99", "no tag is on at least --min-count 99 photos"),
        ("info bare.csv", "give --no-header, or if they are names, the bag id's with --bag-column"),
    ],
)
def test_a_message_names_options_as_flags(tmp_path, capsys, line, ending):
    (tmp_path / "bare.csv").write_text("7,0.5,1\n8,1.5,0\n")
    assert cmiml(line) == 2
    assert capsys.readouterr().err.endswith(f"{ending}\n")


@pytest.mark.parametrize("name", ["pad=True", "header=False", "tags=a  b ) c", "feature_columns= names"])
def test_a_user_s_text_that_looks_like_an_option_is_untouched(tmp_path, capsys, name):
    path = f"{name}.csv"
    cm.write_dataset(cm.Dataset(BAGS, feature_names="abce"), path)
    cm.save_model(cm.CMIML().fit(BAGS, LABELS), "m", feature_names="abcd")
    assert main(["info", path, "--pad"]) == main(["predict", "m", path, "--out", "p.csv"]) == 2
    refused, missing = capsys.readouterr().err.splitlines()
    assert refused == f"cmiml: error: {path}: --pad does not apply to .csv files"
    assert missing.startswith(f"cmiml: error: {path}, line 1: the model needs columns")


def test_a_warning_names_the_flag_and_keeps_the_tag_even_when_quiet(capsys):
    tags = table("tags.csv")
    tags.loc[0, "tags"] += ", pad=True"
    tags.to_csv("rare.csv", index=False)
    assert cmiml("info photos --tags rare.csv --min-count 2 --quiet") == 0
    assert "fewer than --min-count 2 photos (1): 'pad=True'" in capsys.readouterr().err


def test_features_match_in_any_case_but_one_column_never_serves_two(capsys):
    cm.write_dataset(cm.Dataset([bag[:, ::-1] for bag in BAGS], feature_names="DCBA"), "new.npz")
    model = cm.CMIML().fit(BAGS, LABELS)
    cm.save_model(model, "m", feature_names="abcd")
    assert cmiml("predict m new.npz --out p.csv") == 0
    assert_allclose(table("p.csv").iloc[:, 2:], model.decision_function(BAGS), atol=1e-9)
    cm.save_model(model, "m", feature_names="aAcd")
    assert cmiml("predict m new.npz --out p.csv") == 2
    assert "lacks 1 of the training features, such as 'a'" in capsys.readouterr().err
