"""From the commands to the grid, the gallery and the report, in each browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.models.likeness import n_standing_out
from examples.make_photos import make_photos
from tests.browser_pages import DESKTOP, PHONE, double_click, open_page, press, save_decisions
from tests.released.workspace import make_workspace

pytestmark = pytest.mark.filterwarnings("ignore:.*cells read as unknown")
SIZES = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
AUDIT = "audit library/photos --tags part.csv --entries 5 --out review"


def cmiml(line):
    assert main([*line.split(), "--quiet"]) == 0


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Among them a library in which half the photos have no tags yet, and none has "ball"."""
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        make_workspace(patch, folder)
        make_photos(Path("library"), 60)
        shutil.copy("library/photos/059.png", "library/photos/059 again.png")
        tags = pd.read_csv("library/tags.csv")
        tags.assign(tags=tags["tags"].str.replace(", ball", "")).head(30).to_csv("part.csv", index=False)
        cmiml(f"{AUDIT} --new-tags ball")
        cmiml("align photos --tags tags.csv --gallery 5 --out photo_maps")
        cmiml("align reviews.csv --out text_maps")
        pd.read_csv("slides.csv").assign(tumor=["normal", "tumor"] * 8).set_axis(
            ["id", "label"], axis=1
        ).to_csv("classes.csv", index=False)
        cmiml("fit slides --tags classes.csv --model m")
        cmiml("predict m slides --out p.csv --maps slide_maps")
        cmiml("search photos ball --top 4 --out found")
    return folder


@pytest.fixture(autouse=True)
def workspace(pages, tmp_path, monkeypatch):
    make_workspace(monkeypatch, tmp_path)
    shutil.copytree(pages, tmp_path, dirs_exist_ok=True)


def tile_names(page):
    return page.locator(".tile footer bdi").all_text_contents()


@SIZES
def test_two_rounds_of_the_grid_tag_a_library(page, size):
    truth = cm.read_photos("library/photos", "library/tags.csv", keep_unlisted=True).label_frame.bfill()
    page.set_viewport_size(size)
    open_page(page, "review/review.html")
    expect(page.locator("#grid-ask")).to_contain_text("ball")
    seen = tile_names(page)
    for tile, name in zip(page.locator(".tile").all(), seen, strict=True):
        expect(tile).to_be_in_viewport(ratio=1)
        if not truth.loc[name, "ball"]:
            tile.click()
    on_screen = page.locator(".tile img").evaluate_all("images => images.map(image => image.alt)")
    place = page.locator("#grid-accept").bounding_box()
    double_click(page, "#grid-accept")
    assert page.locator("#grid-accept").bounding_box() == place
    save_decisions(page)
    first = pd.read_csv("decisions.csv")
    assert set(first["bag_id"]) == set(on_screen)
    assert (first["present"] == "yes").tolist() == (truth.loc[first["bag_id"], "ball"] == 1).tolist()

    cmiml(f"{AUDIT} --decisions decisions.csv")
    assert pd.read_csv("review/suggestions.csv").merge(first, on=["bag_id", "label"]).empty
    open_page(page, "review/review.html", "#panel=grid&suggested=grass")
    seen = tile_names(page)
    assert truth.loc[seen[0], "grass"] == 1 and min(seen) >= "030.png"
    expect(page.locator("#grid-accept")).to_be_enabled()
    press(page, "ArrowRight", " ", "a")
    save_decisions(page)
    cmiml("correct library/photos --tags part.csv --decisions decisions.csv --out new.csv")
    corrected = cm.read("library/photos", "new.csv").label_frame
    assert corrected.loc[seen[:3], "grass"].tolist() == [1, 0, 1]
    assert (
        corrected["ball"].count() == len(first)
        and corrected["ball"].sum() == (first["present"] == "yes").sum()
    )


def test_a_burst_is_one_tile_and_any_tile_can_be_reopened(page):
    tag = pd.read_csv("library/tags.csv")["tags"].iloc[-1].split(",")[0]
    open_page(page, "review/review.html", f"#suggested={tag}")
    burst = page.locator(".tile", has_text="059")
    expect(burst).to_contain_text("×2")
    expect(burst).to_have_count(1)
    page.locator("#grid-accept").click()
    page.locator("#grid-tag").select_option(tag)
    page.locator("#grid-state").select_option("decided")
    assert save_decisions(page).count("059") == 2
    burst.click()
    expect(page.locator("#unsaved")).to_have_text("2 not saved")
    assert "059" not in save_decisions(page)


def test_a_new_tag_goes_from_the_grid_into_the_keywords(page):
    cm.write_keywords((photos := cm.read("photos", "tags.csv", ignore="ball")).paths, photos.label_frame)
    cmiml("audit photos --new-tags ball --out review")
    open_page(page, "review/review.html")
    best = tile_names(page)[0]
    page.locator("#grid-flip").click()
    page.locator(".tile").first.click()
    page.locator("#grid-accept").click()
    save_decisions(page)
    cmiml("correct photos --decisions decisions.csv --xmp")
    assert cm.read("photos").label_frame.query("ball == 1").index.tolist() == [best]


def test_tiles_without_their_pictures_are_not_decided(page):
    shutil.rmtree("review/pictures")
    open_page(page, "review/review.html")
    page.locator("#grid-accept").click()
    expect(page.get_by_role("alert")).to_contain_text("Keep this page beside its folder")
    expect(page.locator("#unsaved")).to_have_text("")


def test_passages_are_suggested_for_a_new_tag_of_documents(page):
    cmiml("audit reviews.csv --ignore delay --new-tags late --out review")
    open_page(page, "review/review.html")
    expect(page.locator(".tile mark").first).to_contain_text("late")
    page.locator("#grid-accept").click()
    save_decisions(page)
    cmiml("correct reviews.csv --decisions decisions.csv --out new.csv")
    assert cm.read("reviews.csv", "new.csv").label_frame["late"].sum() == len(pd.read_csv("decisions.csv"))


@SIZES
def test_the_gallery_shows_one_tag_alone_and_keeps_its_place(page, size):
    tags = cm.read("photos", "tags.csv").label_frame
    page.set_viewport_size(size)
    open_page(page, "photo_maps/index.html")
    expect(page.locator("#count")).to_have_text("1 to 5 of 12 photos")
    first = page.locator("#cards .card").first
    expect(first.locator("path.over")).to_have_count(
        int(tags.loc[first.locator("figcaption").inner_text()].sum())
    )
    first.locator(".chips button").first.hover()
    expect(first.locator("path.over")).to_have_count(1)
    page.get_by_label("Tag").select_option(label=f"grass ({tags['grass'].sum()})")
    page.mouse.move(0, 0)
    page.reload()
    drawn = page.locator("#cards path.over").evaluate_all("paths => paths.map(path => path.dataset.tag)")
    assert set(drawn) == {str(list(tags).index("grass"))}

    names = page.locator("#cards figcaption").all_text_contents()
    page.locator("#cards .drawn").nth(1).scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    page.locator("#cards .drawn").nth(1).click()
    press(page, "ArrowRight")
    expect(page.locator("#large figcaption")).to_have_text(names[2])
    expect(page.locator("#large img")).to_be_in_viewport(ratio=1)
    press(page, "Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    # Firefox scrolls by fractions of a pixel.
    assert abs(page.evaluate("scrollY") - scrolled) < 1 and page.url.endswith("#tag=grass")
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_any_document_can_be_found(page):
    documents = cm.read("reviews.csv")
    open_page(page, "text_maps/index.html")
    page.get_by_label("Find").fill(documents.bag_ids[-1].upper())
    page.locator("#cards .drawn").first.click()
    expect(page.locator("#large .text")).to_have_text(" ".join(documents.passages[-1]))


def test_a_tag_shows_its_own_documents_in_one_colour_with_probabilities(page):
    tags = cm.read("reviews.csv").label_frame
    open_page(page, "text_maps/index.html")
    colours = page.locator(".chips button", has_text="staff").evaluate_all(
        "all => all.map(own => own.style.cssText)"
    )
    assert len(set(colours)) == 1 < len(colours)
    chip = page.locator(".card").first.locator(".chips button").last
    chip.scroll_into_view_if_needed()
    place = chip.bounding_box()
    chip.hover()
    assert chip.bounding_box() == place
    page.mouse.move(0, 0)
    open_page(page, "text_maps/report.html")
    rows = (
        page.locator("section", has_text="The passages that carry each tag")
        .locator("tbody tr")
        .all_inner_texts()
    )
    reported = {row.split()[0]: row.split()[-1] for row in rows}
    open_page(page, "text_maps/index.html")
    for tag, count in tags.sum().items():
        page.get_by_label("Tag").select_option(label=f"{tag} ({count})")
        expect(page.locator("#count")).to_contain_text(f"of {count} documents")
        marks = page.locator(".card:not(.divider ~ *) mark")
        expect(marks).to_have_count(int(reported[tag]))
        assert re.fullmatch(rf"{tag}: (over )?\d+%", marks.first.get_attribute("title"))
    # A document that lacks the tag has no evidence for it.
    open_page(page, "text_maps/index.html", f"#item={tags.index[tags['price'] == 0][0]}")
    page.locator("#large .chips button", has_text="price").click()
    expect(page.locator("#large mark")).to_have_count(0)


def test_a_normal_slide_shows_whose_map_it_is(page):
    open_page(page, "slide_maps/index.html", "#tag=normal")
    expect(page.locator("#count")).to_have_text("1 to 8 of 8 slides")
    expect(page.locator(".legend", has_text="probability of “tumor”")).to_have_count(8)
    expect(page.get_by_role("link", name="heat_maps")).to_be_visible()


def test_photos_are_found_by_their_tags_and_the_other_files_are_linked(page):
    open_page(page, "photo_maps/index.html")
    page.get_by_label("Find").fill("grass")
    expect(page.locator("#count")).to_contain_text(
        f"of {cm.read('photos', 'tags.csv').label_frame['grass'].sum()} "
    )
    assert all(Path("photo_maps", name).exists() for name in page.locator("header a").all_text_contents())
    expect(page.get_by_role("link", name="overlays")).to_be_visible()


def test_a_search_says_where_its_good_matches_end(page):
    cmiml("fit reviews.csv --model text")
    cmiml("search reviews.csv delay --model text --out late")
    open_page(page, "late/index.html")
    expect(page.locator(".card:not(.divider ~ *)")).to_have_count(
        int(cm.read("reviews.csv").label_frame["delay"].sum())
    )
    open_page(page, "found/index.html")
    expect(page.locator(".chips button")).to_have_count(0)
    page.locator("#cards .drawn").first.click()
    expect(page.locator("#large figcaption")).to_contain_text("--like")
    noise = np.random.default_rng(0).normal(size=500)
    assert n_standing_out(noise) <= 1 and n_standing_out(noise + 9 * (np.arange(500) < 80)) in (80, 81)


def test_the_most_suspicious_slide_comes_first_with_its_verdict(page):
    open_page(page, "slide_maps/index.html")
    verdicts = page.locator("#cards .chips .given bdi").all_text_contents()
    assert verdicts == ["tumor"] * 8 + ["normal"] * 8
    expect(page.locator("#cards img").first).to_have_js_property("complete", True)
    assert page.locator("#cards img").first.evaluate("image => image.naturalWidth") > 0
    assert not Path("slide_maps/heat_maps/normal").exists()


def test_a_search_s_page_follows_its_table(page):
    open_page(page, "found/index.html")
    assert (
        page.locator("#cards figcaption").all_text_contents()
        == pd.read_csv("found/search.csv")["bag_id"].tolist()
    )


def test_no_page_holds_a_path_of_this_machine(pages):
    for path in Path().rglob("*.html"):
        assert pages.name not in path.read_text("utf-8") and not re.search(
            r'(src|href)="http', path.read_text("utf-8")
        )


@pytest.mark.parametrize("n_tags", [1, 70])
def test_the_report_explains_itself(page, n_tags):
    rng = np.random.default_rng(0)
    tags = (
        pd.DataFrame(rng.integers(2, size=(90, n_tags)))
        .add_prefix("noise ")
        .rename(columns={"noise 0": "plain"})
    )
    if n_tags > 1:
        tags = tags.assign(rare=np.arange(90) < 2, never=0).astype(int)
    bags = rng.normal(size=(90, 2, 3)) + 5 * tags["plain"].to_numpy()[:, None, None]
    cm.write_dataset(cm.Dataset(bags, tags), "many.npz")
    cmiml("evaluate many.npz --method CMIML --repeats 3 --jobs 1 --out scores")
    page.set_viewport_size(PHONE)
    open_page(page, "scores/report.html")
    summary = page.locator("section").first
    expect(summary).to_contain_text("Guessing would score 0.")
    expect(summary).to_contain_text("Good (1): 'plain'")
    rows = page.locator("section").nth(1).locator("tbody tr")
    expect(rows.first).to_contain_text("plain")
    if n_tags > 1:
        expect(summary).to_contain_text("Too few examples to tell (2)")
        assert not re.search(r"\d\.\d", rows.filter(has_text="never").inner_text())
    expect(page.locator(".plot:visible")).to_have_count(2)
    undefined = page.locator("th[title='']").all_text_contents()
    assert set(undefined) <= {"method", "tag", "true class", "gets plain", "gets not plain"}
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_tile_can_be_seen_large_and_skipped_and_marks_outlast_a_reload(page):
    page.set_viewport_size({"width": 800, "height": 560})
    open_page(page, "review/review.html", "#panel=grid&suggested=ball")
    first, second, *_ = shown = tile_names(page)
    press(page, "v")
    assert page.locator("#large img").bounding_box()["width"] > 400
    press(page, "r", "ArrowRight", "s", "Escape")
    page.locator("#grid-next").click()
    page.reload()
    expect(page.locator("#grid-accept")).to_contain_text("reject 1, skip 1")
    assert f"{first},ball,,no" in save_decisions(page)

    page.locator("#grid-accept").click()
    expect(page.locator("#grid-accept")).to_be_enabled()
    press(page, " ")  # It marks a tile, and does not accept the next screen.
    expect(page.locator("#grid-accept")).to_contain_text("reject 1")
    assert second not in save_decisions(page)
    page.reload()
    press(page, "u")
    assert tile_names(page) == shown
    expect(page.locator("#grid-accept")).to_contain_text("reject 1, skip 1")


def test_a_finished_keyword_says_so_and_nothing_is_ready_to_accept(page):
    open_page(page, "review/review.html", "#panel=grid&suggested=sand")
    page.locator("#grid-accept").click()
    expect(page.locator("#tiles")).to_contain_text("“sand” is done.")
    expect(page.locator("#grid-accept")).to_be_disabled()
    page.locator("#onward").click()
    expect(page.locator("#grid-ask")).to_contain_text("ball")


def test_loaded_decisions_follow_their_fingerprints(page):
    open_page(page, "review/review.html", "#panel=questions")
    photos = cm.read("library/photos", labelled=False)
    asked = page.evaluate("questions[0]")
    known = photos._fingerprint(photos.bag_ids.index(asked["id"]))
    rows = [f"old name.png,{asked['label']},,no,{known}", f"{asked['id']},sky,,yes,f0123456789abcdef"]
    Path("old.csv").write_text("bag_id,label,given,present,fingerprint\n" + "\n".join(rows))
    page.set_input_files("#file", "old.csv")
    expect(page.locator("#said")).to_have_text("Decisions loaded: 2")
    assert save_decisions(page).splitlines()[1:] == [rows[0].replace("old name.png", asked["id"]), rows[1]]


def test_the_keys_go_on_after_a_tick_box_or_a_refused_file(page):
    open_page(page, "review/review.html", "#panel=questions")
    page.locator("#outline").click()
    expect(page.locator("#work")).to_be_focused()
    page.locator("#load").focus()
    page.set_input_files("#file", "part.csv")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was loaded")
    press(page, "r")
    expect(page.locator("#count")).to_contain_text("1 of 5")


@pytest.mark.parametrize("size", [(920, 700), (1150, 700), (1280, 700), (740, 360)])
def test_buttons_are_whole_and_the_photo_has_room(page, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    open_page(page, "review/review.html", "#panel=questions")
    for button in page.locator("#work .answers button").all():
        expect(button).to_be_in_viewport(ratio=1)
        assert button.evaluate("own => own.scrollWidth <= own.clientWidth")
    assert page.locator("#subject .picture").bounding_box()["height"] > 200
