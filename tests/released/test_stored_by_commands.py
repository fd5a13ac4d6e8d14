"""What the commands and the review page of earlier releases saved is still understood.

The files in ``fixtures/release_*`` must never be written again.
"""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.data.tag_table import Source
from cmiml_numba.runtime.cache import digest
from tests.released.cases import FIXTURES
from tests.released.workspace import MEDIA, make_workspace

STORED, LATER = FIXTURES / "release_0_2_0/commands", FIXTURES / "release_0_3_0/commands"


@pytest.fixture(autouse=True)
def workspace(monkeypatch, tmp_path):
    make_workspace(monkeypatch, tmp_path)


@pytest.mark.parametrize("stored", [STORED, LATER], ids=["0.2.0", "0.3.0"])
@pytest.mark.parametrize("medium", MEDIA)
def test_a_default_model_predicts_as_it_did(medium, stored):
    assert main(["predict", str(stored / f"{medium}.cmiml"), MEDIA[medium][1], "--out", "p.csv"]) == 0
    expected = pd.read_csv(stored / f"{medium}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-6, rtol=1e-6)


def test_a_data_set_keeps_its_unknown_cells_groups_and_classes():
    data = cm.read(LATER.parent / "dataset.npz")
    assert data.groups == [f"p{bag // 2}" for bag in range(8)]
    assert data.label_frame.isna().all(axis=1).tolist() == [False, False, False, True] * 2
    assert cm.Tagger().fit(data).predict_proba(data).sum(axis=1) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:.*the keywords are the tags")
def test_a_journal_s_writes_can_be_undone():
    def sidecars():
        return {
            path.relative_to("library").as_posix(): path.read_text()
            for path in Path("library").rglob("*.xmp")
        }

    shutil.unpack_archive(LATER / "library.zip")
    for earlier in [*json.loads(Path("earlier_sidecars.json").read_text())[::-1], {}]:
        cm.undo_keywords("library")
        assert sidecars() == earlier


@pytest.mark.filterwarnings("ignore:.*the keywords are the tags")
def test_a_model_s_keywords_stay_guesses_in_a_journal_and_a_pickle():
    facts, keywords = (
        pd.read_csv(LATER / f"library_{name}.csv", index_col=0) for name in ("facts", "keywords")
    )
    guesses = (keywords == 1) & facts.isna()
    assert guesses.any(axis=None)
    shutil.unpack_archive(LATER / "library.zip")
    pickled = pickle.loads((LATER / "collections.pickle").read_bytes())[0]
    for photos in (cm.read("library"), pickled):
        pd.testing.assert_frame_equal(photos.label_frame, facts.loc[photos.bag_ids])
        assert (photos.tags.having(Source.GUESSED) == guesses.loc[photos.bag_ids]).all(axis=None)


@pytest.mark.filterwarnings("ignore:.*the keywords are the tags")
def test_decisions_with_fingerprints_follow_a_renamed_photo():
    shutil.unpack_archive(LATER / "library.zip")
    for path in list(Path("library").glob("002.*")):
        path.rename(path.with_name(path.name.replace("002", "moved")))
    tags, verified = cm.read_decisions(LATER / "decisions.csv", cm.read("library"))
    assert verified.to_numpy().sum() == len(pd.read_csv(LATER / "decisions.csv"))
    assert (tags.loc["moved.png", "sky"], tags.loc["001.png", "stone"]) == (0, 1)
    assert verified.loc["moved.png", "sky"]


def test_pickled_collections_open():
    stored = pickle.loads((STORED / "collections.pickle").read_bytes())
    fresh = cm.read_photos("photos", "tags.csv"), cm.read_documents("reviews.csv")
    for old, new in zip(stored, (*fresh, cm.read_dataset("slides", "slides.csv")), strict=True):
        assert old.label_frame.equals(new.label_frame)


def test_the_decisions_that_the_page_saved_still_apply():
    decisions = pd.read_csv(STORED / "decisions.csv")
    line = "correct photos --tags tags.csv --out new.csv --decisions"
    assert main([*line.split(), str(STORED / "decisions.csv")]) == 0
    tags = cm.read_photos("photos", "new.csv").label_frame
    assert set(decisions["given"] == decisions["present"]) == {True, False}
    for row in decisions.itertuples():
        assert tags.loc[row.bag_id, row.label] == (row.present == "yes")


def test_answers_in_the_browser_s_storage_are_found_again(page, monkeypatch):
    stored = json.loads((STORED / "storage.json").read_text("utf-8"))
    # The storage's keys hold a digest of the collection's path.
    resolve = Path.resolve
    monkeypatch.setattr(
        "cmiml_numba.pages.review.digest",
        lambda first, *rest: digest(
            stored["folder"] if first == str(resolve(Path("photos"))) else first, *rest
        ),
    )
    assert (
        main(
            [
                "audit",
                "photos",
                "--tags",
                "tags.csv",
                "--method",
                "PhotoTagger",
                "--entries",
                "300",
                "--out",
                "review",
            ]
        )
        == 0
    )
    page.goto(Path("review/review.html").resolve().as_uri())
    page.evaluate("items => Object.assign(localStorage, items)", stored["items"])
    page.reload()
    expect(page.locator("#count")).to_contain_text("3 of")
