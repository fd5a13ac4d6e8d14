"""The experiment on flat rectangles, with a stand-in for the network whose patch features are colours."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cmiml_numba as cm
import data_loaders
import reproduce
from benchmarks import localization
from cmiml_numba.auto.experiments import run_and_report
from cmiml_numba.evaluation.experiment import RunSettings
from cmiml_numba.pages.writer import Report
from cmiml_numba.photos.encoding import network
from cmiml_numba.runtime import pretrained
from data_loaders.reproduction import plan
from tests.data_loaders.made_up_voc import COLOURS, write_voc
from tests.fake_network import install_detector, install_joint_model

# Most of VOC's classes are on none of the made-up photos.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def colour_network(tmp_path, monkeypatch):
    def colours(_, photos, resolution=network.FINE):
        grids = [
            np.asarray(
                Image.fromarray(photo).resize(
                    network.patch_grid(*photo.shape[:2], resolution)[::-1], Image.BOX
                )
            )
            for photo in photos
        ]
        return [(grid.mean(axis=(0, 1)) / 128 - 0.9, grid / 128 - 0.9) for grid in grids]

    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(pretrained, "hub_commit", lambda _, name: f"of {name}")
    monkeypatch.setattr(network, "load_network", lambda *_: None)
    monkeypatch.setattr(network, "run_network", colours)
    install_joint_model(monkeypatch)
    install_detector(monkeypatch, COLOURS | {"ground": (128, 128, 128)}, COLOURS)
    monkeypatch.setattr("data_loaders.reproduction.check_deep", lambda _: None)


@pytest.fixture
def home(tmp_path):
    rng, labels = np.random.default_rng(0), list(COLOURS)
    photos = [
        (f"{k:06}", [(labels[k % 3], int(rng.integers(5, 40)), int(rng.integers(5, 20)), 36, 30, 0)])
        for k in range(24)
    ]
    write_voc(tmp_path / "voc2007", dict(photos[:18]), dict(photos[18:]))
    return tmp_path


@pytest.fixture
def marked(home):
    return data_loaders.load_marked("voc2007", home)


def test_the_default_run_on_voc(home, colour_network):
    out = home / "out"
    assert (
        reproduce.main(["--dataset", "voc2007", "--data-home", str(home), "--jobs", "1", "--out", str(out)])
        == 0
    )
    results = pd.read_csv(out / "localization.csv", index_col="method")
    assert list(results.index) == ["PhotoTagger", "PhotoTagger-codes", "Detector-alone", "Tagger-regions"]
    assert (results[["corloc", "box_ap", "tagging_ap"]] > 0.8).all(axis=None)
    assert (results["in_box"] > 0.5).all()  # A box covers under a quarter of its photo.
    assert (results["model_megabytes"].drop("Detector-alone") > 0).all()
    by_label = pd.read_csv(out / "localization_per_label.csv")
    assert by_label[["label", "n_photos"]].to_numpy().tolist() == [["bus", 2], ["cat", 2], ["dog", 2]] * 4
    page = (out / "report.html").read_text("utf-8")
    assert all(f"PhotoTagger: {kind} photos" in page for kind in ("good", "typical", "worst"))
    assert page.count("<figcaption>ground truth") == 24


def test_pixel_labels_and_exact_outlines(marked, colour_network, tmp_path):
    def true_map(path):
        [(label, *box)] = marked.boxes[path].to_numpy()
        (x, y, width, height), truth = map(int, box), np.full((56, 84), marked.label_names.index("sofa"))
        truth[y : y + height, x : x + width] = marked.label_names.index(label)
        return truth

    outlines = {path: true_map(path) for path in marked.paths[:2]}
    tags = marked.label_frame.assign(sofa=1)
    data = replace(marked, label_frame=tags, boxes=None, true_map=true_map, outlines=outlines)
    settings = RunSettings(None, 0, 1, ["Tagger-regions"])
    run_and_report(Report("Maps", tmp_path / "out"), "localization", data, settings)
    [row] = pd.read_csv(tmp_path / "out/localization.csv").itertuples()

    def maps(train, test):
        model = localization.localizer("Tagger-regions", data, 0, 1).fit(train.paths, train.label_frame)
        return list(cm.locate_tags(model, test.paths)), list(map(true_map, test.paths))

    unseen = maps(data.subset(slice(18)), data.subset(slice(18, None)))
    assert (row.pixel_accuracy, row.mean_iou) == pytest.approx(
        (cm.pixel_accuracy(*unseen), cm.mean_iou(*unseen))
    )
    outlined = maps(data.subset(slice(2, 18)), data.subset(slice(2)))
    assert row.edge_accuracy == pytest.approx(cm.pixel_accuracy(*outlined, near_edges=5))


def test_a_copy_of_an_outlined_photo_is_left_out_too(marked):
    shutil.copy(marked.paths[20], marked.paths[4])
    train, outlined = localization.outline_split(replace(marked, outlines=dict.fromkeys(marked.paths[::20])))
    assert outlined.paths == list(outlined.outlines) == marked.paths[::20] and not train.outlines
    assert train.paths == marked.paths[1:4] + marked.paths[5:18]


def test_a_tag_that_is_not_scored_does_not_count(marked):
    cat, scores = marked.label_names.index("cat"), marked.label_frame.to_numpy(float, copy=True)
    scores[0, cat] = -1
    assert localization.score_tagging(scores, marked)["cat"] < 1
    marked.is_scored[0, cat] = False
    assert localization.score_tagging(scores, marked)["cat"] == 1


def test_examples_are_ranked_without_the_photos_that_have_no_score():
    chosen = localization.good_typical_worst(np.append(np.nan, np.arange(106.0)))
    assert {kind: (positions[0], len(positions)) for kind, positions in chosen.items()} == {
        "good": (96, 6),
        "typical": (56, 6),
        "worst": (6, 6),
    }


@pytest.mark.parametrize("choice", [None, "all"])
def test_msrc_runs_it_only_by_name(choice):
    assert "localization" not in dict(plan(data_loaders.describe("msrc"), choice))
    assert "localization" in dict(plan(data_loaders.describe("voc2007"), choice))


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "pip install torch"), (["--features", "sift"], "uses dinov2")]
)
def test_a_run_that_cannot_work_stops_at_once(home, monkeypatch, capsys, arguments, message):
    monkeypatch.setitem(sys.modules, "torch", None)
    common = ["--dataset", "voc2007", "--data-home", str(home), "--out", str(home / "out")]
    assert reproduce.main(common + arguments) == 2
    assert message in capsys.readouterr().err and not (home / "out").exists()
