"""Answers about passages and patches: in decisions, in QuPath's regions, and by clicks in the window."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.catalogue.answers import Answers
from cmiml_numba.catalogue.file import Catalogue
from tests.browser_pages import open_page
from tests.library import cmiml, settle, window
from tests.released.workspace import make_workspace

expect.set_options(timeout=20_000)
SLIDES = "slides --tags slides.csv"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    make_workspace(monkeypatch, tmp_path)
    monkeypatch.setattr("cmiml_numba.window.session._PAUSE", 0.05)


@pytest.fixture
def late():
    """A document with the tag, the position of its late passage, and a document without the tag."""
    documents = cm.read("reviews.csv")
    has_tag = documents.label_frame["delay"].to_numpy()
    position = next(k for k, text in enumerate(documents.passages[has_tag.argmax()]) if "late" in text)
    return documents.bag_ids[has_tag.argmax()], position, documents.bag_ids[has_tag.argmin()]


def stored(data="reviews.csv"):
    answers = Answers(Catalogue.of(Path(data)))
    answers.about(cm.read(data, labelled=False))
    return {(one.bag_id, one.position, one.label): one.present for one in answers.of_instances}


def open_tile(page, bag_id):
    """Once it is drawn, as a person would."""
    page.get_by_title(bag_id, exact=True).locator(".text, .picture").click()


def decide(*rows):
    pd.DataFrame(rows, columns=["bag_id", "position", "label", "present"]).to_csv("d.csv", index=False)


def draw(slide, *regions):
    """Each region is a class and its polygon's rings, as boxes."""
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[a, b], [c, b], [c, d], [a, d], [a, b]] for a, b, c, d in boxes],
            },
            "properties": {"objectType": "annotation", "classification": name and {"name": name}},
        }
        for name, *boxes in regions
    ]
    Path("drawn").mkdir(exist_ok=True)
    Path(f"drawn/{slide}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def test_a_no_about_a_passage_leaves_the_tag_and_a_yes_gives_it(late):
    tagged, position, other = late
    decide((tagged, position, "delay", "no"), (other, 1, "delay", "yes"), (other, None, "price", "no"))
    Y, _ = cm.read_decisions("d.csv", cm.read("reviews.csv"))
    assert Y.loc[[tagged, other], "delay"].tolist() == [1, 1]
    assert cmiml("correct reviews.csv --decisions d.csv --out fixed.csv --export all.csv") == 0
    assert cm.read("fixed.csv").label_frame.equals(Y)
    assert cmiml("align reviews.csv --out found") == 0
    found = pd.read_csv("found/passages.csv").query("tag == 'delay'").set_index(["document", "position"])
    assert found["probability"][other, 1] == 1 and (tagged, position) not in found.index

    before = stored()
    shutil.rmtree(".cmiml")
    assert cmiml("fit reviews.csv --decisions all.csv --model m") == 0
    assert stored() == before and len(before) == 2


def test_an_older_model_shows_the_answers_too(late):
    tagged, position, _ = late
    assert cmiml("fit reviews.csv --model m") == 0
    decide((tagged, position, "delay", "no"))
    assert cmiml("predict m reviews.csv --decisions d.csv --out tags_out.csv --passages p.csv") == 0
    assert "delay" in pd.read_csv("tags_out.csv", index_col=0).loc[tagged, "tags"]
    assert (
        pd.read_csv("p.csv").query("document == @tagged and position == @position and tag == 'delay'").empty
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(99, "delay", "no")], "line 2.*has only"),
        ([("first", "delay", "no")], "whole number"),
        ([(0, "dlay", "no")], "line 2.*no tag 'dlay'"),
        ([(0, "delay", "no"), (0, "delay", "yes")], "line 3.*opposite"),
        ([(None, "delay", "no"), (0, "delay", "yes")], "keep one of the two"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_kept(late, rows, message, capsys):
    decide(*((late[0], *row) for row in rows))
    assert cmiml("fit reviews.csv --decisions d.csv --model m") == 2
    assert pd.Series([capsys.readouterr().err]).str.contains(message).all() and not stored()


def test_answers_follow_their_item_and_are_set_aside_when_it_changes(late):
    tagged, position, _ = late
    decide((tagged, position, "delay", "no"))
    assert cmiml("correct reviews.csv --decisions d.csv --export all.csv") == 0
    rows = pd.read_csv("reviews.csv")
    rows.replace({tagged: "renamed"}).to_csv("reviews.csv", index=False)
    assert stored() == {("renamed", position, "delay"): False}
    rows.iloc[::-1].to_csv("reviews.csv", index=False)
    with pytest.warns(UserWarning, match=f"set aside.*{tagged}"):
        assert not stored()
    rows.to_csv("reviews.csv", index=False)

    # The review page saves no positions, and so withdraws none. Deleting the row does.
    Path("d.csv").write_text(f"bag_id,label,present\n{tagged},delay,yes\n")
    assert cmiml("correct reviews.csv --decisions d.csv --export all.csv") == 0 and stored()
    decide((tagged, None, "delay", "yes"))
    assert cmiml("correct reviews.csv --decisions d.csv --export all.csv") == 0 and not stored()


def test_patches_within_regions_are_answers():
    pd.read_csv("slides.csv").assign(tumor=["normal", "tumor"] * 8).set_axis(["id", "label"], axis=1).to_csv(
        "slides.csv", index=False
    )
    draw("s01.svs", ("Tumor", (0, 512, 768, 1024), (256, 512, 512, 768)), ("normal", (1024, 0, 1280, 256)))
    draw("s03", ("not tumor", (0, 0, 256, 256)))
    assert cmiml(f"align {SLIDES} --annotations drawn --out found") == 0
    expected = {("s01", patch, "tumor"): True for patch in (2, 3, 7, 10, 11)}
    assert stored("slides") == expected | {("s01", 16, "tumor"): False, ("s03", 0, "tumor"): False}
    assert pd.read_csv("found/scores/s01.csv")["score_tumor"][[2, 16]].tolist() == [1, 0]

    # A region stays until its folder is given without it.
    draw("s00", ("tumor", (0, 0, 256, 256)))
    assert cmiml(f"fit {SLIDES} --annotations drawn --model m") == 0
    Path("drawn/s00.geojson").unlink()
    assert cmiml(f"fit {SLIDES} --model m") == 0 and ("s00", 0, "tumor") in stored("slides")
    assert cmiml(f"fit {SLIDES} --annotations drawn --model m") == 0
    assert {slide for slide, _, _ in stored("slides")} == {"s01", "s03"}
    assert cm.load_model("m").describe_tags()["n_bags"].tolist() == [8, 8]

    # The same patches in another order are the same slide, but a position no longer means the same.
    np.save("slides/s01.npy", np.load("slides/s01.npy")[::-1])
    with pytest.warns(UserWarning, match="set aside.*s01"):
        assert list(stored("slides")) == [("s03", 0, "tumor")]
        for file in Path("drawn").iterdir():
            file.unlink()
        assert cmiml(f"fit {SLIDES} --annotations drawn --model m") == 0 and not stored("slides")


@pytest.mark.parametrize(
    ("slide", "region", "message"),
    [
        ("s01", ("Stroma", (0, 0, 512, 512)), "the class 'Stroma'"),
        ("s01", (None, (0, 0, 512, 512)), "no class"),
        ("s01", ("tumor", (0.1, 0.1, 0.6, 0.6)), "same units"),
        ("s01", ("tumor", (1000, 800, 4000, 4000)), "same units"),
        ("s99", ("tumor", (0, 0, 512, 512)), "no slide 's99'"),
    ],
)
def test_a_bad_region_names_its_file(slide, region, message, capsys):
    draw(slide, region)
    assert cmiml(f"fit {SLIDES} --annotations drawn --model m") == 2
    error = capsys.readouterr().err
    assert f"{slide}.geojson" in error and message in error and not stored("slides")


def test_the_page_from_disk_does_not_take_a_passage_for_its_document(page, late):
    assert cmiml("audit reviews.csv --out review") == 0
    decide((late[0], late[1], "delay", "no"))
    open_page(page, "review/review.html")
    page.set_input_files("#file", "d.csv")
    expect(page.get_by_role("alert")).to_contain_text("line 2 is about one passage")


def test_clicks_on_passages(browser, late):
    tagged, position, other = late
    before = Path("reviews.csv").read_bytes()
    with window("reviews.csv") as (session, address), browser.new_page() as page:
        settle(session)
        page.goto(f"{address}#panel=finding&with=delay")
        open_tile(page, tagged)
        passage = page.locator(f"#large [data-position='{position}']")
        for shown in ("✓ yes", "✕ no"):
            passage.click()
            expect(passage).to_have_attribute("data-chance", shown)
        page.evaluate("store.queue")
        settle(session)
        page.reload()
        open_tile(page, tagged)
        expect(passage).to_have_attribute("data-chance", "✕ no")
        assert stored() == {(tagged, position, "delay"): False} and not session.changes()["nFiles"]
        passage.click()
        page.evaluate("store.queue")
        assert not stored()

        # A yes gives the tag until a later no about the whole document.
        session.answer_instance(other, "delay", 0, True)
        assert session.changes()["rows"] == [["added", "delay", other]]
        session.answer([(other, "delay", False, False)])
        assert not session.changes()["nFiles"] and not stored()
        with pytest.raises(ValueError, match="no passage or patch 99"):
            session.answer_instance(other, "delay", 99, True)
    assert Path("reviews.csv").read_bytes() == before


def test_a_click_on_a_heat_map(browser):
    with window(SLIDES) as (session, address), browser.new_page() as page:
        settle(session)
        page.goto(f"{address}#panel=finding&with=tumor")
        open_tile(page, "s01")
        picture = page.locator("#large .picture")
        box = picture.bounding_box()
        picture.click(position={"x": 0.7 * box["width"], "y": 0.4 * box["height"]})
        page.evaluate("store.queue")
        assert stored("slides") == {("s01", 13, "tumor"): True}
        expect(page.locator("#large path.yes")).to_have_attribute("d", "M600,250h200v250h-200z")
