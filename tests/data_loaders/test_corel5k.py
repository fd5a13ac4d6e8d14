"""Corel5k, as a tiny made-up copy of its layout."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import data_loaders
import reproduce
from benchmarks import vocabulary
from data_loaders import DataUnavailableError, corel5k
from examples.make_photos import COLOURS, draw
from tests.fake_network import install_network

WORDS = [*COLOURS, "only-in-training"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    install_network(monkeypatch, tmp_path / "cache")
    rng = np.random.default_rng(0)
    top = Path("corel5k/corel-5k-abc")
    (top / "labels").mkdir(parents=True)
    (top / "labels/words").write_text("\n".join(WORDS) + "\n")
    for part, name, count in ("train", "training_label", 30), ("test", "test_label", 10):
        (top / "db" / part).mkdir(parents=True)
        lines = []
        for number in range(1000, 1000 + count):
            photo, tags = draw(rng)
            photo.save(top / f"db/{part}/{number}.jpeg", quality=95)
            numbers = [WORDS.index(tag) + 1 for tag in tags] + [7] * (number == 1020)
            lines.append(" ".join(map(str, [number, *numbers])) + "  \n")
        (top / "labels" / name).write_text("".join(lines))
    return tmp_path


def test_an_archive_is_known_by_its_files_and_unpacked(home, monkeypatch):
    unpacked = data_loaders.load_marked("corel5k", home)
    assert (unpacked.label_names, unpacked.is_test.sum(), len(unpacked)) == (list(COLOURS), 10, 40)
    archive = Path(shutil.make_archive("corel5k/corel-5k", "zip", "corel5k", "corel-5k-abc"))
    shutil.rmtree("corel5k/corel-5k-abc")
    with pytest.raises(DataUnavailableError, match="checksum differs"):
        data_loaders.load_marked("corel5k", home)
    monkeypatch.setattr(corel5k, "ARCHIVE", replace(corel5k.ARCHIVE, sha256=corel5k.ARCHIVE.digest(archive)))
    again = data_loaders.load_marked("corel5k", home)
    assert again.label_frame.equals(unpacked.label_frame) and all(path.is_file() for path in again.paths)


def test_a_word_that_does_not_exist_is_named(home):
    Path("corel5k/corel-5k-abc/labels/test_label").write_text("1000 8\n")
    with pytest.raises(DataUnavailableError, match="photo 1000 must be numbers from 1 to 7"):
        data_loaders.load_marked("corel5k", home)


def test_both_experiments_stand_beside_their_quoted_figures(monkeypatch, capsys):
    monkeypatch.setattr("data_loaders.reproduction.check_deep", lambda _: None)
    monkeypatch.setattr(vocabulary, "_NEW_TAG_COUNTS", (5, 40))
    line = "--dataset corel5k --data-home . --jobs 1 --repeats 1 --quiet --out out"
    assert reproduce.main(f"{line} --features histograms".split()) == 0
    assert pd.read_csv("out/annotation.csv")["method"].tolist() == ["CMIML"]
    assert reproduce.main(f"{line} --experiment vocabulary".split()) == 0
    scores = pd.read_csv("out/vocabulary.csv", index_col="method")
    assert scores.loc["PhotoTagger", ["mean_average_precision", "f1_thresholds"]].min() > 0.9
    assert scores.loc["PhotoTagger", "new_tags"] > 0.7
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("0.531", "0.605", "Corel holds the photos' copyright"))


def test_f1_is_of_the_words_mean_precision_and_recall():
    truth = np.array([[1, 1], [1, 0], [0, 0]])
    given = np.array([[1, 0], [0, 0], [0, 0]]) > 0
    assert vocabulary.word_f1(truth, given) == pytest.approx(2 * 0.5 * 0.25 / 0.75)
