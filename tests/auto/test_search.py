"""Search and new tags, with stand-ins for the networks."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.metrics.instances import mean_average_precision
from examples.make_reviews import TAGGED, make_reviews
from tests import fake_encoder
from tests.fake_network import install_network

LATE = next(text for text, tags in TAGGED.items() if tags == {"delay"})


@pytest.fixture(autouse=True)
def batches(album, tmp_path, monkeypatch):
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    make_reviews(Path(), 60)
    fake_encoder.install(monkeypatch, tmp_path)
    return install_network(monkeypatch, tmp_path / "cache")


@pytest.fixture
def photos():
    return cm.read("photos", "tags.csv")


def test_words_find_photos_without_the_backbone(photos, batches):
    found = cm.search(photos, "a ball at night", top=3)
    assert list(found) == ["bag_id", "score"] and found["score"].is_monotonic_decreasing
    assert photos.label_frame.loc[found["bag_id"], ["ball", "night"]].all(axis=None)
    assert len(cm.search(photos, "ball", top=None)) == 30 and batches == []


def test_an_example_is_an_id_or_a_file_and_is_not_found_again(photos):
    by_id = cm.search(photos, like="003.png", top=2)
    assert by_id.equals(cm.search(photos, like=[Path("photos/003.png")], top=2))
    assert "003.png" not in set(by_id["bag_id"])
    tags = photos.label_frame
    assert tags.loc[by_id["bag_id"][0]].equals(tags.loc["003.png"])
    assert cm.search(photos, like=shutil.copy("photos/003.png", "copy.png"))["bag_id"][0] == "003.png"


def test_a_model_finds_its_tags_where_they_were_not_given(photos):
    tags = photos.label_frame
    both = tags.index[tags[["ball", "grass"]].all(axis=1)]
    tags.loc[both[0], "ball"] = 0
    found = cm.search(photos, "Ball, grass", top=len(both), model=cm.AutoTagger().fit(photos, tags))
    assert set(found["bag_id"]) == set(both)


def test_documents_are_found_by_their_best_passage():
    documents = cm.read("reviews.csv")
    sentence = LATE
    best = cm.search(documents, sentence, top=1)["bag_id"][0]
    assert sentence in documents.passages[documents.bag_ids.index(best)]
    Path("example.txt").write_text(" ".join(documents.passages[7]))
    assert cm.search(documents, like="example.txt")["bag_id"][0] == documents.bag_ids[7]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("photos", "give words to search for, or --like"),
        ("photos --like absent.png", "--like names 'absent.png', which is no file"),
        ("photos ball --quick", "--quick knows no words"),
        ("photos cow --model m", "the model has no tag 'cow'"),
    ],
)
def test_a_mistake_is_named(line, message, photos, capsys):
    if "--model" in line:
        cm.save_model(cm.AutoTagger().fit(photos), "m")
    assert main(f"search {line} --out found".split()) == 2
    assert message in capsys.readouterr().err and not Path("found/index.html").exists()


def test_an_unreadable_photo_is_named_and_the_others_are_searched(capsys):
    Path("photos/cut.png").write_bytes(Path("photos/000.png").read_bytes()[:200])
    assert main(["search", "photos", "ball", "--top", "99", "--out", "found"]) == 0
    assert "cut.png" in capsys.readouterr().err and len(pd.read_csv("found/search.csv")) == 30


@pytest.mark.parametrize(("name", "n_examples"), [("ball", 0), ("ball", 2), ("K-17", 3)])
def test_a_new_tag_is_found_from_its_name_or_its_examples(photos, name, n_examples):
    truth = photos.label_frame["ball"]
    tags = photos.label_frame.drop(columns="ball").assign(**{name: np.nan})
    tags.loc[truth.index[truth == 1][:n_examples], name] = 1
    model = cm.AutoTagger().fit(photos, tags)
    assert mean_average_precision(truth.to_numpy()[:, None], model.decision_function(photos)[:, -1:]) > 0.9
    assert model.describe_tags().loc[name, ["n_photos", "note"]].tolist() == [n_examples, ""]
    assert name not in set(model.audit()["label"])


def test_photos_with_no_tags_at_all_can_begin_some(photos):
    model = cm.AutoTagger().fit(cm.read("photos", labelled=False, new_tags=["ball", "stone"]))
    assert (
        mean_average_precision(
            photos.label_frame[["ball", "stone"]].to_numpy(), model.decision_function(photos)
        )
        > 0.9
    )
    with pytest.raises(ValueError, match="quick setting knows no words"):
        cm.PhotoTagger(quick=True).fit(cm.read("photos", "tags.csv", new_tags="cow"))


def test_a_new_tag_of_documents():
    sentence = LATE
    documents = cm.read("reviews.csv", ignore="delay", new_tags=sentence)
    scores = cm.AutoTagger().fit(documents).decision_function(documents)[:, -1:]
    truth = np.array([[sentence in passages] for passages in documents.passages])
    assert mean_average_precision(truth, scores) > 0.8
