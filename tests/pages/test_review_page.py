"""The review page in a browser, on questions that are made up here, so that nothing is fitted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.data.tag_table import Source, TagTable, as_tag_table
from cmiml_numba.pages.gallery import instance_view
from cmiml_numba.pages.review import choose_questions, write_review
from cmiml_numba.photos.collection import Photos
from cmiml_numba.photos.drawing.views import photo_view
from cmiml_numba.tables.decisions import applied, located, read_decision_files, settled
from cmiml_numba.text.collection import Documents
from cmiml_numba.text.medium import document_view
from tests.browser_pages import PHONE, double_click, open_page, press, save_decisions

PETS = pd.DataFrame({"cat": [1, 0], "dog": [0, 1]}, index=["a", "b"])
HEADER = "bag_id,label,present\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def questions_on(labels, decisions=(), swaps=None):
    """One for every cell that is not decided, row by row."""
    table = applied(decisions, as_tag_table(labels))
    cells = table.to_frame().stack()[~table.having(Source.CONFIRMED).ravel()].rename_axis(["bag_id", "label"])
    audit = (cells > 0).rename("given").reset_index()
    audit = audit.assign(support=0.5, suspicion=np.linspace(1, 0, len(audit)), swapped_with=swaps)
    return choose_questions(audit, table, len(audit))


def visit(page, labels=PETS, source="pets", earlier=(), swaps=None):
    decisions = settled(located(read_decision_files(earlier), labels), as_tag_table(labels))
    questions = questions_on(labels, decisions, swaps)
    view = instance_view(np.ones((1, labels.shape[1])), range(labels.shape[1]))
    show(page, questions, dict.fromkeys(range(len(labels)), view), "bag", source, decisions)


def show(page, questions, views, noun, source="pets", decisions=()):
    write_review(Path("review.html"), Path(source), noun, questions, {}, views, decisions, {})
    open_page(page, "review.html")


def saved(page):
    # These pages know no fingerprints.
    return [line.removesuffix(",") for line in save_decisions(page).splitlines()[1:]]


def load(page, text):
    Path("mine.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    page.set_input_files("#file", "mine.csv")


@pytest.mark.parametrize("by_mouse", [False, True])
def test_accept_reject_skip_and_undo(page, by_mouse):
    visit(page)
    for name in (
        "Accept: remove this tag",
        "Reject: leave it off",
        "Undo",
        "Accept: add this tag",
        "Skip",
        "Reject: keep this tag",
    ):
        if by_mouse:
            page.get_by_role("button", name=name, exact=True).click()
        else:
            press(page, name[0].lower())
    expect(page.locator("#count")).to_have_text("3 of 4 decided · 1 skipped")
    expect(page.locator("#unsaved")).to_have_text("3 not saved")
    expect(page.locator("#rest")).to_contain_text("skipped: 1")
    assert saved(page) == ["a,cat,yes,no", "a,dog,no,yes", "b,dog,yes,yes"]
    expect(page.locator("#unsaved")).to_have_text("")
    press(page, "u")
    expect(page.locator("#unsaved")).to_have_text("1 not saved")


def test_a_held_key_or_a_double_click_answers_once_and_keys_can_be_turned_off(page):
    visit(page)
    for _ in range(3):
        page.keyboard.down("a")
    page.keyboard.up("a")
    press(page, "Control+a")
    page.get_by_label("Use keys").uncheck()
    page.locator("#ask").click()
    press(page, "r")
    double_click(page, "#accept")
    expect(page.locator("#count")).to_have_text("2 of 4 decided")
    page.reload()
    expect(page.get_by_label("Use keys")).not_to_be_checked()


def test_a_held_enter_or_a_double_skip_acts_once_and_an_undo_can_be_redone(page):
    visit(page)
    page.locator("#accept").focus()
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    double_click(page, "#skip")
    expect(page.locator("#count")).to_have_text("1 of 4 decided · 1 skipped")
    press(page, "Control+z", "Control+z", "Control+Shift+Z")
    expect(page.locator("#count")).to_have_text("1 of 4 decided")


def test_typing_in_a_filter_answers_nothing_and_progress_follows_the_filter(page):
    visit(page)
    page.locator("#tag").focus()
    page.keyboard.type("cat")
    page.locator("#tag").select_option("cat")
    expect(page.locator("#count")).to_have_text("0 of 2 decided")
    page.locator("#accept").click()
    page.reload()
    expect(page.locator("#count")).to_have_text("1 of 2 decided")
    expect(page.locator("#tag option:checked")).to_have_text("cat (1)")


def test_an_answer_that_is_taken_back_after_saving_is_not_called_saved(page):
    visit(page)
    press(page, "a", "a")
    saved(page)
    press(page, "u")
    page.reload()
    expect(page.locator("#unsaved")).to_have_text("1 not saved")
    press(page, "ArrowLeft", "x")
    expect(page.locator("#count")).to_have_text("0 of 4 decided")
    assert saved(page) == []
    expect(page.locator("#unsaved")).to_have_text("")


def test_on_a_phone_the_buttons_stay_and_the_marked_passage_is_in_view(page):
    page.set_viewport_size(PHONE)
    documents = Documents(
        [["Short."], ["word " * 150] * 9 + ["The one."]], TagTable(np.eye(2), ["t", "W" * 90], ["a", "b"])
    )
    views = {
        row: document_view(own, np.eye(len(own))[:, [-1, -1]], [0, 1], False)
        for row, own in enumerate(documents.passages)
    }
    show(page, questions_on(documents.label_frame), views, "document")
    place = page.locator("#reject").bounding_box()
    for _ in range(4):
        expect(page.locator("#subject mark")).to_be_in_viewport(ratio=0.9)
        page.mouse.click(place["x"] + 9, place["y"] + 9)
        assert page.locator("#reject").bounding_box() == place
    expect(page.locator("#count")).to_have_text("4 of 4 decided")


def test_a_decision_about_a_tag_that_has_changed_is_named_and_left_out(page):
    visit(page)
    load(page, "bag_id,label,given,present\na,cat,no,no\nb,cat,no,yes\n")
    expect(page.get_by_role("alert")).to_contain_text("1 decision, such as “cat” on a")
    assert saved(page) == ["b,cat,no,yes"]


def test_an_answer_can_be_changed(page):
    visit(page)
    press(page, "a", "ArrowLeft")
    expect(page.locator("#why")).to_contain_text("Your answer: removed.")
    press(page, "s")
    assert saved(page) == ["a,cat,yes,no"]
    page.locator("#list button").first.click()
    press(page, "r")
    assert saved(page) == ["a,cat,yes,yes"]


def test_filters(page):
    def listed(**filters):
        for name, value in filters.items():
            page.locator(f"#{name}").select_option(label=value)
        return page.locator("#list bdi").all_text_contents()

    visit(page, swaps=["dog", "cat", None, None])
    expect(page.locator("#why")).to_contain_text("It may stand for “dog”.")
    assert listed(kind="Swapped tags") == ["cat", "a", "dog", "a"]
    assert listed(kind="Tags to add") == ["dog", "a", "cat", "b"]
    assert listed(tag="cat (1)") == ["cat", "b"]
    page.locator("#skip").click()
    assert listed(tag="All", kind="All", state="Skipped") == ["cat", "b"]
    assert listed(state="Decided") == []
    page.locator("#undo").click()
    # The filters are as they were at that answer.
    assert page.locator("#list bdi").all_text_contents() == ["cat", "b"]
    assert page.locator("#tag option").all_text_contents() == ["All", "cat (1)", "dog (1)"]


def test_decisions_outlast_a_reload_but_stay_with_their_collection(page):
    visit(page)
    expect(page.locator("#work")).to_be_focused()
    press(page, "a", "s")
    expect(page.locator("#count")).to_have_text("1 of 4 decided · 1 skipped")
    page.wait_for_timeout(1000)  # The browser stores in the background, and no person reloads sooner.
    page.reload()
    expect(page.locator("#count")).to_have_text("1 of 4 decided · 1 skipped")
    expect(page.locator("#position")).to_have_text("3 of 4")
    expect(page.locator("#expected")).to_contain_text("about 1 mistake among the open ones")
    visit(page, source="other pets")
    expect(page.locator("#count")).to_have_text("0 of 4 decided")
    visit(page)
    assert saved(page) == ["a,cat,yes,no"]


def test_a_later_round_keeps_unsaved_decisions_and_obeys_an_edited_file(page):
    visit(page)
    press(page, "a", "a", "s")
    Path("edited.csv").write_text(HEADER + "a,cat,yes\n")
    visit(page, earlier="edited.csv")
    expect(page.locator("#count")).to_have_text("1 of 3 decided · 1 elsewhere")
    assert saved(page) == ["a,cat,,yes", "a,dog,no,yes"]


def test_two_tabs_share_their_decisions(browser):
    with browser.new_context(offline=True) as context:
        one, other = context.new_page(), context.new_page()
        visit(one)
        visit(other)
        press(one, "a")
        expect(other.locator("#count")).to_have_text("1 of 4 decided")


def test_a_full_storage_is_reported_and_loses_no_answer(page):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    visit(page)
    press(page, "a")
    expect(page.get_by_role("alert")).to_contain_text("Save them before you leave")
    assert saved(page) == ["a,cat,yes,no"]


def test_a_file_from_a_spreadsheet_is_loaded_and_can_be_undone(page):
    visit(page)
    press(page, "a")
    load(
        page,
        '\ufeffTitle\r\nNote;Photo;Tag;Present\r\n"x;\r\ny";a;Cat;TRUE\r\n;b;cat;1\r\n;b;dog;\r\n;;;\r\n',
    )
    expect(page.get_by_role("status")).to_have_text("Decisions loaded: 2; answers that they changed: 1")
    assert saved(page) == ["a,cat,,yes", "b,cat,,yes"]
    press(page, "u")
    assert saved(page) == ["a,cat,yes,no"]


def test_a_faulty_file_loads_nothing(page):
    visit(page)
    for text, cause in [
        (HEADER + "a,cat,no\nc,cat,no\n", "line 3: there is no bag “c” here"),
        (HEADER + "a,cow,no\n", "line 2: there is no tag “cow” here"),
        (HEADER + "a,cat,no\na,cat,yes\n", "lines 2 and 3 disagree"),
        (HEADER + "a,cat,perhaps\n", "line 2: present must be yes, no or empty"),
        (HEADER + 'a,"cat,no\n', "line 2: a quote"),
        ("photo,tags\na,cat\n", "needs the columns"),
        ((HEADER + "a,é,no\n").encode("cp1252"), "UTF-8"),
    ]:
        load(page, text)
        expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.locator("#count")).to_have_text("0 of 4 decided")


def test_odd_names_stay_text_and_go_round_exactly(page):
    tags = [
        "</script><img src=x onerror=alert(1)>",
        "=1+1",
        "'=1+1",
        'a "b", c; d',
        "猫 🐈",
        "قطة",
        "{{ x }}",
        "__proto__",
        "x\ny",
        "W" * 200,
    ]
    ids = [" <b>&amp;#?%20.png", "@'\".png"]
    photos = Photos([Path(name) for name in ids], TagTable(np.zeros((2, len(tags)), dtype=int), tags, ids))
    for path in photos.paths:
        Image.new("RGB", (30, 20)).save(path)
    questions = questions_on(photos.label_frame)
    found = cm.PhotoMaps((20, 30), tags, [0], np.ones((1, 4, 6)))
    views = {row: photo_view(path, found, [0], Path(), False) for row, path in enumerate(photos.paths)}
    page.set_viewport_size({"width": 340, "height": 640})
    show(page, questions, views, "photo", "<img src=x onerror=alert(1)>")
    for bag_id in ids:
        expect(page.locator("#subject img")).to_have_js_property("naturalWidth", 30)
        assert page.locator("figcaption a").evaluate("link => link.href") == Path(bag_id).resolve().as_uri()
        for tag in tags:
            assert page.locator("#ask bdi, figcaption bdi").all_text_contents() == [tag, bag_id]
            assert page.evaluate("document.documentElement.scrollWidth") == 340
            expect(page.locator("#accept")).to_be_in_viewport()
            press(page, "a")
    rows = saved(page)
    assert cm.read_decisions("decisions.csv", photos)[0].to_numpy().all()
    written = pd.read_csv("decisions.csv")[["bag_id", "label"]].stack()
    assert not written.str.match(r"\s*[=+\-@]").any()
    page.evaluate("localStorage.clear()")
    page.reload()
    load(page, Path("decisions.csv").read_bytes())
    expect(page.locator("#count")).to_have_text("20 of 20 decided")
    assert saved(page) == rows


def test_a_long_document_shows_its_best_passage_first(page):
    documents = Documents(
        [[f"<i>{k}</i> " + "word " * 40 for k in range(500)]], TagTable(np.ones((1, 1)), ["t"], ["a"])
    )
    view = document_view(documents.passages[0], np.eye(500)[:, [400]], [0], False)
    show(page, questions_on(documents.label_frame), {0: view}, "document")
    expect(page.locator(".text").first).to_have_text(f"[…] {documents.passages[0][400]} […]")
    page.get_by_text("The start of the document (500 passages)").click()
    expect(page.get_by_text("<i>0</i>")).to_be_visible()
    expect(page.get_by_text("<i>300</i>")).to_have_count(0)


def test_thousands_of_questions_make_a_small_page(page):
    visit(page, pd.DataFrame(1, [f"bag {k}" for k in range(2500)], ["cat", "dog"]))
    load(page, HEADER + "".join(f"bag {k},{tag},yes\n" for k in range(2000) for tag in ("cat", "dog")))
    expect(page.locator("#position")).to_have_text("4001 of 5000")
    expect(page.locator("[aria-current]")).to_be_in_viewport()
    assert page.locator("*").count() < 1000
