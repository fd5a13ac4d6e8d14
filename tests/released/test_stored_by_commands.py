"""What the commands and the review page of release 0.2.0 saved is still understood.

That release wrote the files in ``fixtures/release_0_2_0/commands``. They must never be written again.
"""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.runtime.cache import digest
from tests.released.cases import FIXTURES
from tests.released.workspace import MEDIA, make_workspace

STORED = FIXTURES / "release_0_2_0/commands"


@pytest.fixture(autouse=True)
def workspace(monkeypatch, tmp_path):
    make_workspace(monkeypatch, tmp_path)


@pytest.mark.parametrize("medium", MEDIA)
def test_a_default_model_predicts_as_it_did(medium):
    assert main(["predict", str(STORED / f"{medium}.cmiml"), MEDIA[medium][1], "--out", "p.csv"]) == 0
    expected = pd.read_csv(STORED / f"{medium}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-6, rtol=1e-6)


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
        "cmiml_numba.report.review.digest",
        lambda first, *rest: digest(
            stored["folder"] if first == str(resolve(Path("photos"))) else first, *rest
        ),
    )
    assert main(["audit", "photos", "--tags", "tags.csv", "--method", "PhotoTagger", "--out", "review"]) == 0
    page.goto(Path("review/review.html").resolve().as_uri())
    page.evaluate("items => Object.assign(localStorage, items)", stored["items"])
    page.reload()
    expect(page.locator("#count")).to_contain_text("3 of")
