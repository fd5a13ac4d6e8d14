"""``cmiml audit`` and ``cmiml correct``, with the review page between them driven in a browser."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.network import check_extra
from cmiml_numba.photos.pixels.reading import read_photo
from examples.make_reviews import TAGGED, make_reviews
from tests import fake_encoder
from tests.browser_pages import open_page, save_decisions
from tests.fake_network import install_network

PHOTOS = "photos --tags tags.csv --method PhotoTagger --jobs 1 --quiet"


def cmiml(line):
    return main(line.split())


@pytest.fixture(scope="module")
def audited(album, tmp_path_factory):
    """The album, where one ball has lost its tag and one photo has a false stone, with its first review."""
    folder = shutil.copytree(album, tmp_path_factory.mktemp("audited"), dirs_exist_ok=True)
    tags = pd.read_csv(folder / "tags.csv", index_col=0)["tags"]
    lost, false = tags.index[tags.str.endswith("ball")][0], tags.index[~tags.str.contains("stone")][-1]
    tags[lost], tags[false] = tags[lost].removesuffix(", ball"), tags[false] + ", stone"
    tags.to_csv(folder / "tags.csv")
    with pytest.MonkeyPatch.context() as patch:
        install_network(patch, folder / "cache")
        patch.chdir(folder)
        assert cmiml(f"audit {PHOTOS} --entries 6 --out review") == 0
    return folder, lost, false


@pytest.fixture(autouse=True)
def faults(audited, tmp_path, monkeypatch):
    shutil.copytree(audited[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    install_network(monkeypatch, tmp_path / "cache")
    return audited[1:]


def visit(page, folder="review"):
    open_page(page, Path(folder, "review.html"))


def save(page):
    save_decisions(page)
    return pd.read_csv("decisions.csv")


def test_from_the_page_to_a_corrected_table_and_a_second_round(page, album, faults):
    lost, false = faults
    visit(page)
    page.get_by_label("Kind").select_option("add")
    expect(page.locator("#ask")).to_have_text("Add the tag “ball” to this photo?")
    expect(page.get_by_role("img", name=lost)).to_have_js_property("naturalWidth", 120)
    rows, columns = np.nonzero(read_photo(f"photos/{lost}") @ [1, -1, -1] > 80)
    box = page.locator("#subject path.over").evaluate(
        "path => { const b = path.getBBox(); return [b.x, b.y, b.width]; }"
    )
    assert np.allclose(box, [columns.min() / 0.12, rows.min() / 0.09, np.ptp(columns) / 0.12], atol=60)
    tags = cm.read_photos(album / "photos", album / "tags.csv").label_frame
    examples = [image.get_attribute("alt") for image in page.locator("#examples img").all()]
    assert tags.loc[examples, "ball"].tolist() == [1] * 4
    page.get_by_role("button", name="Accept: add this tag").click()
    page.get_by_label("Kind").select_option("remove")
    expect(page.locator("figcaption")).to_contain_text(false)
    page.locator("#accept").click()
    page.get_by_label("Kind").select_option("")
    page.locator("#reject").click()
    first = save(page)
    assert cmiml("correct photos --tags tags.csv --decisions decisions.csv --out corrected.csv") == 0
    assert Path("corrected.csv").read_bytes() == (album / "tags.csv").read_bytes()

    assert cmiml(f"audit {PHOTOS} --entries 6 --decisions decisions.csv --out review") == 0
    assert pd.read_csv("review/audit.csv").merge(first, on=["bag_id", "label"]).empty
    corrected = PHOTOS.replace("tags.csv", "corrected.csv")
    assert cmiml(f"audit {corrected} --entries 6 --decisions decisions.csv --out again") == 0
    assert Path("again/audit.csv").read_bytes() == Path("review/audit.csv").read_bytes()
    page.evaluate("localStorage.clear()")
    visit(page)
    expect(page.locator("#count")).to_have_text("0 of 6 decided · 3 elsewhere")
    page.keyboard.press("r")
    second = save(page)
    assert (len(second), len(second.merge(first))) == (4, 3)


def test_the_manual_s_code(faults):
    manual = (Path(__file__).parents[2] / "docs/reviewing.md").read_text("utf-8")
    Path("decisions.csv").write_text(f"bag_id,label,present\n{faults[0]},ball,yes\n")
    names = {}
    exec(re.findall("```python\n(.*?)```", manual, re.DOTALL)[0], names)
    assert names["changes"].to_numpy().tolist() == [[faults[0], "ball", True]]
    assert len(names["doubts"]) == 30 * 6 - 1


def test_the_tables(faults):
    audit = pd.read_csv("review/audit.csv")
    assert list(audit) == ["bag_id", "label", "given", "support", "suspicion", "swapped_with"]
    assert set(audit.nlargest(2, "suspicion")["bag_id"]) == set(faults)
    by_tag = pd.read_csv("review/audit_tags.csv", index_col="label")
    assert by_tag["n_given"].to_dict() == cm.read_photos("photos", "tags.csv").label_frame.sum().to_dict()
    assert list(pd.read_csv("review/audit_pairs.csv")) == ["label", "other", "relation", "n_bags"]


@pytest.mark.parametrize("method", ["PhotoTagger", "TagAligner --features histograms --segmentation grid"])
def test_fit_takes_decisions(faults, method):
    lost, _ = faults
    Path("d.csv").write_text(f"bag_id,label,present\n{lost},ball,yes\n")
    assert (
        cmiml(f"fit photos --tags tags.csv --method {method} --decisions d.csv --model m --keep-audit") == 0
    )
    model = cm.load_model("m")
    audit = (model if method == "PhotoTagger" else model[-1]).audit()
    assert (audit["bag_id"] == lost).any()
    assert not ((audit["bag_id"] == lost) & (audit["label"] == "ball")).any()


def test_keywords_go_round(page, album, capsys):
    photos = cm.read_photos("photos", "tags.csv")
    cm.write_keywords(photos.paths, photos.label_frame)
    regions = "--features histograms --segmentation grid --regions 16 --method TagFinder"
    assert cmiml(f"audit photos --keywords {regions} --entries 2 --out review") == 0
    visit(page)
    for kind in ("add", "remove"):
        page.get_by_label("Kind").select_option(kind)
        assert kind == "remove" or page.locator("path.over").get_attribute("d").startswith("M")
        page.keyboard.press("a")
    save(page)
    for n_written in (2, 0):
        assert cmiml("correct photos --keywords --decisions decisions.csv --xmp --out new.csv") == 0
        assert f"Wrote {n_written} XMP sidecars" in capsys.readouterr().out
    true = cm.read_photos(album / "photos", album / "tags.csv").label_frame
    assert cm.read_photos("photos", keywords=True).label_frame.equals(true)
    assert cm.read_photos("photos", "new.csv").label_frame.equals(true)


def test_text_shows_the_passages(page, monkeypatch, tmp_path):
    make_reviews(tmp_path)
    fake_encoder.install(monkeypatch, tmp_path)
    rows = pd.read_csv("reviews.csv", keep_default_na=False)
    late = [text for text, tags in TAGGED.items() if list(tags) == ["delay"]]
    lost = rows.loc[rows["text"].isin(late) & (rows["tags"] == "delay"), "document"].iloc[0]
    rows.assign(tags=rows["tags"].mask(rows["document"] == lost, "")).to_csv("lost.csv", index=False)
    assert cmiml("audit lost.csv --text-column text --method TagFinder --out review") == 0
    visit(page)
    expect(page.locator("#ask")).to_have_text("Add the tag “delay” to this document?")
    for text in page.locator("#question mark").all_text_contents():
        assert "delay" in TAGGED[text]
    assert min(page.locator("#subject mark").count(), page.locator("#examples mark").count()) > 0
    page.keyboard.press("a")
    save(page)
    assert cmiml("correct lost.csv --text-column text --decisions decisions.csv --out found.csv") == 0
    assert pd.read_csv("found.csv", keep_default_na=False).equals(rows)


def test_other_data_show_ids_and_the_questions_run_out(page, capsys):
    bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    tags = [[1, 1], [0, 1], [1, 1], *[[1, 0], [0, 1], [1, 1]] * 7]
    cm.write_dataset(cm.Dataset(bags, tags, ["low", "high"], [f"b{k}" for k in range(24)]), "bags.npz")
    assert cmiml("audit bags.npz --out review") == 0
    visit(page)
    expect(page.locator("#ask")).to_have_text("Remove the tag “high” from this bag?")
    expect(page.locator("#subject figcaption bdi")).to_have_text("b0")
    for key in "a" + "r" * 47:
        page.keyboard.press(key)
    save(page)
    assert cmiml("audit bags.npz --method TagFinder --decisions decisions.csv --out review") == 0
    visit(page)
    expect(page.locator("#finished")).to_have_text("No given tag is in doubt")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"audit {PHOTOS} --out photos/review", "would be mixed with the photos"),
        (f"audit {PHOTOS} --out review --decisions review/audit.csv", "is also an input"),
        (f"audit {PHOTOS} --out review --decisions none.csv", "no file of decisions none.csv"),
        (f"fit {PHOTOS} --model m --decisions d.csv", "line 2: there is no tag 'cow'"),
        ("correct photos --tags tags.csv --decisions d.csv --out new.csv", "line 2: there is no tag 'cow'"),
        ("correct photos --tags tags.csv --decisions d.csv", "with --out"),
        ("correct photos --tags tags.csv --decisions e.csv --xmp", "the tags are from tags.csv"),
        ("correct photos --tags tags.csv --decisions d.csv --out tags.csv", "is also an input"),
    ],
)
def test_mistakes(capsys, line, cause):
    Path("d.csv").write_text("bag_id,label,present\n000.png,cow,yes\n")
    Path("e.csv").write_text("bag_id,label,present\n000.png,sky,yes\n")
    assert cmiml(line) == 2
    assert cause in capsys.readouterr().err


def test_a_missing_extra_is_named_though_the_features_are_cached(monkeypatch, capsys):
    monkeypatch.setattr(network, "check_extra", check_extra)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert cmiml(f"audit {PHOTOS} --out review") == 2
    assert "pip install torch" in capsys.readouterr().err
