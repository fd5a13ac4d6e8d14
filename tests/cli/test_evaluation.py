"""``cmiml evaluate`` on slides of three subtypes from three hospitals, and on items that a model has seen."""

import html
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.data.blocks import bag_digests
from cmiml_numba.data.collection import with_fields
from cmiml_numba.evaluation.sites import find_sites
from examples.make_photos import make_photos
from tests.released.cases import FIXTURES, inputs

SUBTYPES = ["LUAD", "LUSC", "SCLC"]
QUICK = "--label-columns subtype --method CMIML --jobs 1"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cohort(name, patients=range(60), signal=0.0, tie=0.7, n_swapped=0):
    """A patient comes from the subtype's own hospital with the probability ``tie``, and else from any."""
    Path(name).mkdir()
    stains, subtypes = np.random.default_rng(0).normal(size=(2, 3, 16))
    rng, rows = np.random.default_rng(patients[0]), []
    for count, patient in enumerate(patients):
        subtype = patient % 3
        site = subtype if rng.random() < tie else rng.integers(3)
        looks_like = 1 if subtype == 0 and count < 3 * n_swapped else subtype
        for block in "ab":
            features = stains[site] + signal * subtypes[looks_like] + rng.normal(size=(4, 16))
            np.save(f"{name}/P{patient}{block}.npy", features.astype(np.float32))
            place = ["Leeds", "Graz", "Porto"][site]
            rows.append(
                (f"P{patient}{block}", f"P{patient}", SUBTYPES[subtype], place, "MF"[patient // 3 % 2])
            )
    table = pd.DataFrame(rows, columns=["slide_id", "patient", "subtype", "Herkunft", "sex"])
    table.to_csv(f"{name}.csv", index=False)


def cmiml(line):
    return main([*line.split(), "--quiet"])


def evaluated(line):
    """The report's sections by title, each as its text and its table; and predictions.csv."""
    assert cmiml(f"evaluate {line} --out e") == 0
    sections = {}
    for part in Path("e/report.html").read_text("utf-8").split("<h2>")[1:]:
        rows = [re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row) for row in re.findall("<tr>.*?</tr>", part)]
        text = html.unescape(" ".join(re.findall("<p>(.*?)</p>", part)))
        sections[part.partition("<")[0]] = text, pd.DataFrame(rows[1:], columns=rows[0] if rows else None)
    return sections, pd.read_csv("e/predictions.csv", dtype={"bag_id": str})


@pytest.mark.parametrize("more", ["", "--group-column Herkunft"])
def test_slides_that_show_only_their_site_are_not_good(more):
    cohort("a")
    sections, predictions = evaluated(f"a --tags a.csv {QUICK} {more}")
    summary = sections["In short"][0]
    assert "120 slides of 60 patients" in summary and "3 values of 'Herkunft'" in summary
    assert set(sections["Each tag"][1]["verdict"]) <= {"no better than guessing", "too few examples to tell"}
    assert predictions.groupby("repeat")["site"].nunique().tolist() == [1, 1, 1]


def test_a_dozen_hospitals_that_are_read_as_groups_are_sites_too():
    rng = np.random.default_rng(0)
    sites = np.arange(144) % 12
    tumor = (sites + (rng.random(144) < 0.15)) % 2
    bags = rng.normal(size=(12, 1, 6))[sites] + 0.3 * rng.normal(size=(144, 2, 6))
    cm.write_dataset(cm.Dataset(bags, tumor, ["tumor"], groups=sites), "data.npz")
    sections, predictions = evaluated("data.npz --method CMIML --jobs 1")
    assert len(sections["By site"][1]) == 12 and predictions.groupby("site")["repeat"].nunique().max() == 1
    assert sections["Each tag"][1]["verdict"].item() in (
        "no better than guessing",
        "too few examples to tell",
    )


def test_the_headline_counts_the_tags_that_get_no_grade():
    rng = np.random.default_rng(0)
    labels = np.c_[np.arange(60) % 2, np.arange(60) < 4]
    bags = rng.normal(size=(60, 2, 3)) + 9 * labels[:, :1, None]
    cm.write_dataset(cm.Dataset(bags, labels, ["easy", "rare"]), "data.npz")
    sections, predictions = evaluated("data.npz --method CMIML --jobs 1")
    assert sections["Each tag"][1]["verdict"].tolist() == ["good", "too few examples to tell"]
    mean = metrics.average_precision_score(
        predictions[["truth_easy", "truth_rare"]], predictions[["score_easy", "score_rare"]]
    )
    assert f"AP by tag is {mean:.2f}, averaged over 2 tags" in sections["In short"][0]
    assert "finds 30 of the 34 true tags" in sections["In short"][0]


def test_the_summary_says_what_to_do_next_and_verbose_prints_every_table(capsys):
    cohort("a", signal=2, tie=0)
    for flag in ("", "--verbose"):
        sections, _ = evaluated(f"a --tags a.csv {QUICK} {flag}")
        said = capsys.readouterr().out
        assert "None of the patients was on both sides" in said and "use cmiml fit and cmiml predict" in said
        assert "ROC and calibration" in sections and ("ROC and calibration" in said) == bool(flag)


def test_the_sites_can_be_named_or_ignored(capsys):
    cohort("a")
    sections, _ = evaluated(f"a --tags a.csv {QUICK} --site-column none")
    assert "By site" not in sections and "no better than guessing" not in set(
        sections["Each tag"][1]["verdict"]
    )
    assert cmiml(f"evaluate a --tags a.csv {QUICK} --site-column lab --out e") == 2
    assert "--site-column 'lab' is none of the unused columns: 'Herkunft', 'sex'" in capsys.readouterr().err


def test_where_each_site_has_one_subtype_the_data_cannot_tell():
    cohort("a", range(24), tie=1)
    sections, _ = evaluated(f"a --tags a.csv {QUICK}")
    assert "Cannot be told from the site (3)" in sections["In short"][0]
    assert "accuracy" not in sections["In short"][0]


def test_a_second_cohort_from_the_same_sites_does_not_flatter():
    cohort("a")
    cohort("b", range(60, 150))
    sections, predictions = evaluated(f"a --tags a.csv --test b --test-tags b.csv {QUICK}")
    assert metrics.roc_auc_score(predictions["truth_LUAD"], predictions["score_LUAD"]) > 0.75
    assert set(sections["Each tag"][1]["verdict"]) <= {"no better than guessing", "too few examples to tell"}


def test_a_site_is_known_by_its_values():
    rng = np.random.default_rng(0)
    tag = np.arange(80) % 2
    site = np.where(rng.random(80) < 0.8, tag, 1 - tag)
    items = cm.Dataset(np.zeros((80, 1, 1)), tag[:, None], ["tumor"])

    def titles(items, **columns):
        found = find_sites(with_fields(items, columns=columns), np.array(items.bag_ids))
        return found and (found.titles, len(set(found.names)))

    noise, ids = [str(value) for value in rng.integers(3, size=80)], items.bag_ids
    assert titles(items, noise=noise, serial=ids, source=[["tumor", "Tumor "][k % 2] for k in tag]) is None
    assert titles(items, noise=noise, x=[["", "7"][k] for k in site]) == (["x"], 2)
    assert titles(items, 院=[["Graz", "graz ", "Leeds"][2 * k or n % 2] for n, k in enumerate(site)]) == (
        ["院"],
        2,
    )
    in_folders = cm.Dataset(items.bags, items.labels, bag_ids=[f"scanner{k}/{n}" for n, k in enumerate(site)])
    assert titles(in_folders) == (["top folder"], 2)


def test_every_figure_follows_from_the_predictions():
    cohort("a", signal=0.45, tie=0.5)
    sections, predictions = evaluated("a --tags a.csv --label-columns subtype --method TagFinder --jobs 1")
    truth, scores, given, chances = (
        predictions.filter(regex=f"^{prefix}_").set_axis(SUBTYPES, axis=1)
        for prefix in ("truth", "score", "predicted", "probability")
    )

    def figures(tag, rows):
        y, score, called, chance = (own.loc[rows, tag] for own in (truth, scores, given, chances))
        pairs = np.outer(y, 1 - y) * np.equal.outer(*[predictions["site"][rows].to_numpy(object)] * 2)
        ranks = np.arange(1, len(y) + 1)
        return {
            "slides": len(y),
            "with the tag": y.sum(),
            "AP by tag": metrics.average_precision_score(y, score),
            "by chance": np.mean((1 + (ranks - 1) * (y.sum() - 1) / (len(y) - 1)) / ranks),
            "sensitivity": called[y == 1].mean(),
            "specificity": 1 - called[y == 0].mean(),
            "precision": y[called == 1].mean(),
            "AUROC": metrics.roc_auc_score(y, score),
            "AUROC within sites": np.sum(pairs * np.greater.outer(*[score.to_numpy()] * 2)) / pairs.sum(),
            "Brier score": np.mean((chance - y) ** 2),
            "calibration error": (chance - y).groupby(np.floor(10 * chance).clip(0, 9)).sum().abs().sum()
            / len(y),
        }

    for title in ("Each tag", "ROC and calibration", "By site"):
        for row in sections[title][1].to_dict("records"):
            rows = predictions["site"] == row.pop("site") if "site" in row else predictions.index
            expected = figures(row.pop("tag"), rows)
            row.pop("verdict", None)
            assert {name: float(cell.split()[0]) for name, cell in row.items()} == pytest.approx(
                {name: expected[name] for name in row}, abs=0.0051
            )

    def check_classes(text, true, called):
        assert f"{np.sum(true == called)} of the {len(true)} " in text
        assert f"alike, is {metrics.balanced_accuracy_score(true, called):.2f} (" in text
        counts = metrics.confusion_matrix(true, called)
        assert f"mistake: {np.max(counts - np.diag(np.diag(counts)))} of the {len(true) // 3} " in text
        return counts.astype(str).tolist()

    by_patient = [own.groupby(predictions["group"]).mean() for own in (truth, scores)]
    for plural, (true, called) in {"slides": (truth, given), "patients": by_patient}.items():
        text, table = sections[f"Confusion matrix of the {plural}"]
        assert table.iloc[:, 1:].to_numpy().tolist() == check_classes(
            text, true.idxmax(axis=1), called.idxmax(axis=1)
        )
    check_classes(sections["In short"][0], truth.idxmax(axis=1), given.idxmax(axis=1))
    assert f"AP by tag is {metrics.average_precision_score(truth, scores):.2f}, " in sections["In short"][0]
    model, guessing = sections["All tags together"][1].iloc[:, 1:].astype(float).to_numpy()
    assert model == pytest.approx(cm.annotation_scores(truth, scores).to_numpy(), abs=0.00051)
    assert guessing.tolist() == [0.5, 0.667, 0.333, 0.5, 0.611]


def test_wrong_decisions_reach_the_headline_though_the_ranking_is_good():
    cohort("a", range(24), signal=2, tie=0)
    cohort("b", range(30, 54), signal=2, tie=0, n_swapped=4)
    assert cmiml("fit a --tags a.csv --label-columns subtype --method CMIML --model m") == 0
    sections, _ = evaluated("b --tags b.csv --label-columns subtype --model m")
    assert "8 of the 16 'LUAD' slides get 'LUSC'" in sections["In short"][0]
    assert "Good (1): 'SCLC'" in sections["In short"][0]
    text, _ = sections["Confusion matrix of the patients"]
    assert "20 of the 24 patients" in text


def noise(folder, numbers):
    Path(folder).mkdir()
    for number in numbers:
        np.save(f"{folder}/slide{number}.npy", np.random.default_rng(number).normal(size=(5, 4)).astype("f4"))
    Path(f"{folder}.csv").write_text("slide_id,marker\n" + "".join(f"slide{k},{k % 2}\n" for k in numbers))


@pytest.mark.parametrize("model", [cm.AutoTagger(verbose=0), cm.CMIML(), cm.TagFinder(), None])
def test_training_slides_are_not_scored_as_new(model):
    noise("a", range(12))
    noise("b", range(8, 20))
    # Another name, order of patches and type of number.
    np.save("b/slide19.npy", np.load("a/slide1.npy")[::-1].astype(float))
    line = "a --tags a.csv --test b --test-tags b.csv --method LabelFrequency"
    if model is not None:
        cm.save_model(model.fit(cm.read("a", "a.csv")), "m")
        assert b"slide1" not in zipfile.ZipFile("m").read("model.json")
        assert cmiml("evaluate a --tags a.csv --model m --out e") == 2
        line = "b --tags b.csv --model m"
    assert set(evaluated(line)[1]["bag_id"]) == {f"slide{k}" for k in range(12, 19)}


def test_a_data_file_s_bags_are_known_in_another_format_and_order_of_columns():
    bags, labels = np.random.default_rng(0).normal(size=(20, 3, 2)), np.arange(20) % 2
    cm.write_dataset(cm.Dataset(bags[:12], labels[:12], feature_names="xy"), "a.csv")
    cm.write_dataset(cm.Dataset(bags[8:, :, ::-1], labels[8:], feature_names="yx"), "b.arff")
    assert cmiml("fit a.csv --method CMIML --model m") == 0
    for line in ("b.arff --model m", "a.csv --test b.arff --method CMIML"):
        assert evaluated(line)[1]["bag_id"].tolist() == list(map(str, range(4, 12)))


def test_a_smaller_copy_of_a_training_photo_is_not_tested():
    make_photos(Path(), 14)
    Path("new").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)).save(
        "new/013.png"
    )
    Path("photos/013.png").unlink()
    with Image.open("photos/000.png") as image:
        image.resize((80, 60)).save("new/012.png")
    Path("photos/012.png").unlink()
    line = (
        "photos --tags tags.csv --test new --method LabelFrequency --features histograms --segmentation grid"
    )
    assert evaluated(line)[1]["bag_id"].tolist() == ["013.png"]


def test_two_copies_of_a_slide_are_held_out_together():
    noise("a", range(18))
    shutil.copy("a/slide0.npy", "a/slide2.npy")
    predictions = evaluated("a --tags a.csv --method LabelFrequency --jobs 1")[1].set_index("bag_id")
    assert predictions.loc["slide2", "group"] == predictions.loc["slide0", "group"]


def test_a_tag_that_the_test_table_lacks_is_not_scored():
    noise("a", range(12))
    noise("b", range(12, 24))
    pd.read_csv("a.csv").assign(other=np.arange(12) // 6).to_csv("a.csv", index=False)
    predictions = evaluated("a --tags a.csv --test b --test-tags b.csv --method LabelFrequency")[1]
    assert predictions["truth_other"].isna().all()
    assert set(pd.read_csv("e/diagnostic.csv")["label"]) == {"marker"}


def test_a_model_of_an_earlier_release_is_scored_with_a_word_on_what_it_cannot_know():
    cm.write_dataset(cm.Dataset(*inputs("Tagger")[:2]), "data.npz")
    shutil.copy(FIXTURES / "release_0_3_0/Tagger.cmiml", "m")
    assert "no record of what it was fitted on" in evaluated("data.npz --model m")[0]["In short"][0]


def test_the_digests_that_model_files_hold_never_change():
    bags = cm.Bags([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 1], [0, 0]]])
    first, reordered, same_sums = bag_digests(bags).tolist()
    assert first == reordered == 5878661199885251224 != same_sums
