"""Each guide of the manual, run as it is written. The networks are stand-ins."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.data.tag_table import Source
from examples.make_photos import make_photos
from examples.make_reviews import TAGGED
from tests import fake_encoder
from tests.fake_network import install_network

ROOT = Path(__file__).parent.parent


def blocks(guide, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / f"docs/{guide}.md").read_text("utf-8"), re.DOTALL)


def run_python(guide):
    (code,) = blocks(guide, "python")
    exec(code, namespace := {"__name__": "guide"})
    return namespace


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(block):
        for program, *words in map(shlex.split, block.splitlines()):
            if program == "cmiml":
                assert main(words) == 0
                continue
            monkeypatch.setattr("sys.argv", words)
            try:
                runpy.run_path(str(ROOT / words[0]), run_name="__main__")
            except SystemExit as end:
                assert not end.code

    return run


@pytest.mark.filterwarnings("ignore:.*no keywords", "ignore:.*no tags")
def test_keyword_a_photo_library(shell, tmp_path, monkeypatch):
    install_network(monkeypatch, tmp_path / "cache")
    make, review, correct, second_round, predict, undo, search = blocks("photo-library", "sh")
    make_photos(Path("true"), 90)
    truth = cm.read("true/photos", "true/tags.csv").label_frame

    def keywords():
        tags = cm.read("library").tags
        return tags.to_frame().mask(tags.having(Source.GUESSED), 1).reindex(columns=truth.columns) == 1

    shell(make + review)
    # The reviewer looks at all but the last ten photos. tests/cli/test_pages.py does so in a browser.
    seen = pd.read_csv("review/suggestions.csv").query("bag_id < '080'")
    seen["present"] = [truth.loc[cell] == 1 for cell in zip(seen["bag_id"], seen["label"], strict=True)]
    seen.to_csv("decisions.csv", index=False)
    shell(correct + second_round)
    reviewed = keywords()
    assert reviewed[:80].equals(truth[:80] == 1) and not reviewed[80:].any(axis=None)
    assert pd.read_csv("review/suggestions.csv").merge(seen, on=["bag_id", "label"]).empty

    shell(predict)
    assert keywords().equals(truth == 1) and Path("maps/index.html").exists()
    shell(undo + search)
    assert keywords().equals(reviewed)
    assert truth.loc[pd.read_csv("found/search.csv")["bag_id"][0], ["ball", "sand"]].all()
    assert truth.loc[pd.read_csv("tagged/search.csv")["bag_id"][:10], ["sky", "grass"]].all(axis=None)


def test_tag_documents(shell, tmp_path, monkeypatch):
    fake_encoder.install(monkeypatch, tmp_path)
    shell(*blocks("text", "sh"))
    rows = pd.read_csv("reviews.csv")
    rows["position"] = rows.groupby("document").cumcount()
    found = pd.read_csv("found/passages.csv")
    assert len(found.merge(rows, on=["document", "position", "text"])) == len(found)
    assert np.mean([row.tag in TAGGED.get(row.text, ()) for row in found.itertuples()]) > 0.9
    assert found["text"].isin(list(TAGGED)).sum() > 0.9 * rows["text"].isin(list(TAGGED)).sum()
    assert pd.read_csv("scores/annotation.csv")["average_precision"][0] > 0.9
    assert pd.read_csv("tags.csv", keep_default_na=False)["tags"].tolist() == ["delay", ""]
    new = pd.read_csv("passages.csv").drop(columns="probability")
    assert new.to_numpy().tolist() == [["a", 1, "The bus was two hours late.", "delay"]]
    assert cm.read("reviews.csv").label_frame.loc[pd.read_csv("late/search.csv")["bag_id"][0], "delay"]
    assert run_python("text")["found"][["position", "tag"]].to_numpy().tolist() == [[1, "delay"]]


def test_evaluate_slides(shell):
    shell(*blocks("slides", "sh"))
    predictions = pd.read_csv("scores/predictions.csv")
    assert set(predictions.groupby(["repeat", "group"])["bag_id"].nunique()) == {2}
    assert pd.read_csv("scores/diagnostic.csv").query("measure == 'auroc'")["value"].min() > 0.95
    assert pd.read_csv("tags.csv")["tags"].tolist() == pd.read_csv("slides.csv")["label"].tolist()
    run_python("slides")
    for folder in ("maps", "drawn"):
        assert [path.name for path in Path(folder, "heat_maps").iterdir()] == ["tumor"]


def test_reproduce_the_papers(shell):
    shell(*blocks("papers", "sh"))
    annotation = pd.read_csv("results/digits/annotation.csv")
    assert annotation.groupby("method")["average_precision"].mean()["CMIMLCV"] > 0.9
    assert Path("results/digits/top-t.tex").exists() and Path("results/digits/report.html").exists()


def test_compare_a_method_of_your_own():
    results = run_python("comparing")["results"]
    precision = results.groupby("method")["average_precision"].mean()
    assert not results["error"].any() and precision["Tagger"] > precision["mine"] > 0.8
