"""Each guide of the manual, run as it is written. The networks are stand-ins."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.cli.main import main
from cmiml_numba.window.session import Session
from examples.make_photos import make_photos
from examples.make_reviews import TAGGED
from tests import fake_encoder
from tests.fake_network import install_network
from tests.library import keywords, settle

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
def test_keep_a_photo_library(shell, tmp_path, monkeypatch):
    def answer(session):
        """tests/window does this in a browser."""
        settle(session)
        session.answer([(name, tag, None, True) for name, tag in guesses if name == "089.png"])

    install_network(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    monkeypatch.setattr(Session, "wait", answer)
    make, update, review, new_tag, undo, search = blocks("photo-library", "sh")
    make_photos(Path("true"), 90)
    truth = cm.read("true/photos", "true/tags.csv").label_frame
    shell(make + update)
    facts, guesses = keywords()
    cells = truth.drop(columns="ball").stack()
    assert facts | guesses == set(cells.index[cells == 1]) and "089.png" not in dict(facts)
    shell(review + new_tag)
    assert "089.png" in dict(keywords()[0])
    balls = [name for name, tag in keywords()[1] if tag == "ball"]
    assert Catalogue.of(Path("library")).vocabulary() == {"ball": ""} and truth.loc[balls, "ball"].all()
    shell(undo + search)
    assert keywords() == [facts, guesses] and Path("maps/index.html").exists()
    assert truth.loc[pd.read_csv("found/search.csv")["bag_id"][0], ["ball", "sand"]].all()
    assert truth.loc[pd.read_csv("tagged/search.csv")["bag_id"][:10], ["sky", "grass"]].all(axis=None)


def test_tag_documents(shell, tmp_path, monkeypatch):
    fake_encoder.install(monkeypatch, tmp_path)
    commands, review = blocks("text", "sh")
    shell(commands)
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
    results = run_python("text")
    assert results["found"][["position", "tag"]].to_numpy().tolist() == [[1, "delay"]]
    assert results["given"].query("document == 'review-0' and position == 0 and tag == 'delay'").empty

    def answer(session):
        """tests/window does this in a browser."""
        settle(session)
        session.answer_instance(first.document, first.tag, first.position, False)

    first = next(found.itertuples())
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    monkeypatch.setattr(Session, "wait", answer)
    shell(review + "cmiml align reviews.csv --out again")
    cells = pd.read_csv("again/passages.csv").set_index(["document", "position", "tag"]).index
    assert (first.document, first.position, first.tag) not in cells and len(cells) > 0.9 * len(found)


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
    assert Path("results/top-t/top-t.tex").exists() and Path("results/digits/report.html").exists()


def test_compare_a_method_of_your_own():
    results = run_python("comparing")["results"]
    precision = results.groupby("method")["average_precision"].mean()
    assert not results["error"].any() and precision["Tagger"] > precision["mine"] > 0.8
