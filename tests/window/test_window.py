"""The live window: a real browser against the real server."""

import http.client
import json
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect

import cmiml_numba as cm
from cmiml_numba.catalogue.answers import Answers
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.photos.encoding import network
from tests.browser_pages import press
from tests.library import N_KEYWORDED, cmiml, edit, keywords, make_library, settle, sidecars, window
from tests.released.workspace import make_workspace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
expect.set_options(timeout=20_000)


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    make_workspace(monkeypatch, tmp_path)
    monkeypatch.setattr("cmiml_numba.window.session._PAUSE", 0.05)
    return make_library(64)


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may be asked of another host."""
    errors, hosts = [], set()
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert errors == [] and hosts <= {"127.0.0.1", None}


def stored(data="library"):
    answers = Answers(Catalogue.of(Path(data))).about(cm.read(data, labelled=False))
    return {(Path(one.bag_id).name, one.label): one.present for one in answers}


def tiles(page):
    expect(page.locator("#grid-accept")).to_be_enabled()
    titles = page.locator("#tiles .tile").evaluate_all("tiles => tiles.map((tile) => tile.title)")
    return [Path(name).name for title in titles for name in title.splitlines()]


def wait_for(page, condition):
    """Playwright's own would need eval, which the page forbids."""
    page.evaluate(f"async () => {{ while (!({condition})) await new Promise((go) => setTimeout(go, 20)); }}")


def flush(page):
    wait_for(page, "!store.outbox.length")


def write(page, what):
    page.click("#write")
    expect(page.locator("#changes")).to_contain_text(what)
    page.click("#changes-write")
    expect(page.locator("#said")).to_contain_text("Files written")


def ask(address, name, sent=None, method="POST", **headers):
    place = urlsplit(address)
    connection = http.client.HTTPConnection(place.netloc)
    connection.request(
        method, place.path + name, sent if isinstance(sent, bytes) else json.dumps(sent), headers
    )
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, content


def test_two_rounds_with_a_burst_a_write_and_an_undo(page, truth):
    last = truth.index[-1]
    shutil.copy(f"library/new/{last}", "library/new/again.png")
    tag, before = truth.columns[truth.loc[last]][0], sidecars()
    with window() as (session, address):
        settle(session)
        page.goto(f"{address}#panel=grid&suggested={tag}")
        shown = tiles(page)
        expect(page.locator(".tile", has_text="×2").first.locator("img")).to_have_count(2)
        alone = page.locator(".tile", has_not_text="×").first
        wrong = Path(alone.get_attribute("title")).name
        alone.click()
        flush(page)
        assert stored() == {(wrong, tag): False}

        # A new round has come, and nothing has moved.
        wait_for(page, "offered")
        assert tiles(page) == shown
        page.reload()
        page.click("#grid-accept")
        flush(page)
        assert stored()[last, tag] and stored()["again.png", tag] and sidecars() == before

        write(page, f"{last}: Add “{tag}”")
        assert {cell for cell, present in stored().items() if present} <= keywords()[0]
        page.click("#undo-write")
        expect(page.locator("#said")).to_contain_text("Took back the write")
        assert sidecars() == before

    with window() as (session, address):
        settle(session)
        asked = {
            (Path(cell[0]).name, label)
            for label, own in session.asked["suggestions"]
            for _, *cells in own
            for cell in cells
        }
        assert asked and not asked & stored().keys()


def test_guesses_are_shown_as_such_and_it_says_when_to_stop(page, truth):
    assert cmiml("update library") == 0
    with window() as (session, address):
        settle(session)
        page.goto(f"{address}#panel=grid&suggested=sky")
        name = tiles(page)[0]
        expect(page.locator(".tile").first).to_contain_text("guessed")
        expect(page.locator("#advice")).to_have_text("Further review is not worth your time")
        press(page, " ", "a")
        write(page, "Confirm the guess “sky”")
    facts, guesses = keywords()
    assert (name, "sky") not in facts | guesses and "sky" not in dict(map(reversed, guesses))


def test_hits_become_a_keyword_and_a_tag_is_begun(page, truth):
    with window() as (session, address):
        settle(session)
        page.goto(f"{address}#panel=finding")
        page.select_option("#with", "ball")
        expect(page.locator("#found .tile")).to_have_count(int(truth["ball"][:N_KEYWORDED].sum()))
        page.locator("#found .tile").first.click()
        expect(page.locator("#large path.over")).not_to_have_count(0)
        page.click("#more")
        expect(page.locator("#found-count")).to_contain_text("the most like")

        page.fill("#words", "a stone")
        page.press("#words", "Enter")
        expect(page.locator("#found-count")).to_contain_text("the best first")
        page.fill("#name", "<b>Rock & roll")
        page.click("#make-keyword")
        shown = tiles(page)
        assert truth.loc[shown[:10], "stone"].all()
        page.click("#grid-accept")
        write(page, "Add “<b>Rock & roll”")
        assert {name for name, tag in keywords()[0] if "Rock" in tag} == set(shown)

        page.click("#to-finding")
        page.fill("#name", "red ball")
        page.click("#begin-tag")
        wait_for(page, "suggestions.has('red ball')")
        page.click("#to-grid")
        page.select_option("#grid-tag", "red ball")
        assert truth.loc[tiles(page)[:4], "ball"].all()


def test_it_asks_while_the_first_index_is_running(page, monkeypatch):
    def slow(*arguments):
        if next(batches) >= 7:
            go_on.wait()
        return run_network(*arguments)

    run_network, go_on, batches = network.run_network, threading.Event(), iter(range(999))
    monkeypatch.setattr(network, "run_network", slow)
    monkeypatch.setattr("cmiml_numba.window.session._FIRST_STAGE", 28)
    with window() as (session, address):
        try:
            page.goto(f"{address}#panel=grid")
            expect(page.locator("#activity")).to_contain_text("Indexing 0 of 36")
            page.click("#to-grid")
            shown = tiles(page)
            page.click("#grid-accept")
            flush(page)
            assert {name for name, _ in stored()} == set(shown)
        finally:
            go_on.set()
        settle(session)


def test_a_table_of_documents_is_corrected_in_place(page):
    rows = pd.read_csv("reviews.csv", keep_default_na=False)
    lost = rows.loc[rows["tags"] == "delay", "document"].iloc[0]
    rows.assign(tags=rows["tags"].mask(rows["document"] == lost, "")).to_csv("reviews.csv", index=False)
    wrong = Path("reviews.csv").read_bytes()
    with window("reviews.csv") as (session, address):
        settle(session)
        page.goto(f"{address}#panel=questions")
        expect(page.locator("#ask")).to_have_text("Add the tag “delay” to this document?")
        expect(page.locator("#subject mark").first).to_be_visible()
        press(page, "a")
        write(page, "This will change reviews.csv")
        assert pd.read_csv("reviews.csv", keep_default_na=False).equals(rows)
        page.click("#to-finding")
        page.fill("#words", "late")
        page.press("#words", "Enter")
        expect(page.locator("#found mark").first).to_contain_text("late")
    assert cmiml("undo reviews.csv") == 0
    assert Path("reviews.csv").read_bytes() == wrong


def test_slides_show_heat_maps_and_their_table_is_remembered(page):
    right = Path("slides.csv").read_text()
    Path("slides.csv").write_text(right.replace("s05,1", "s05,?"))
    assert cmiml("update slides --tags slides.csv") == 0
    with window("slides --tags slides.csv") as (session, address):
        settle(session)
        page.goto(f"{address}#panel=grid")
        assert tiles(page) == ["s05"]
        press(page, "v")
        expect(page.locator("#large .heat img")).not_to_have_js_property("naturalWidth", 0)
        press(page, "Escape")
        page.click("#grid-accept")
        flush(page)
        assert all(int(one["id"][1:]) % 2 for one in session.find("", "s01", "")[:4])
    assert cmiml("update slides") == 0
    assert Path("slides.csv").read_text() == right


def test_decisions_are_exported_and_loaded(page, truth):
    Path("d.csv").write_text(f"bag_id,label,present\nnew/{truth.index[-1]},sky,no\n")
    with window() as (session, address):
        page.goto(address)
        page.set_input_files("#file", "d.csv")
        expect(page.locator("#said")).to_have_text("Decisions loaded: 1")
        assert f"{truth.index[-1]},sky,,no,f" in json.loads(ask(address, "export")[1])
        settle(session)


def test_a_bad_request_gets_its_cause_and_changes_nothing(truth):
    good = {"id": f"new/{truth.index[-1]}", "label": "sky", "given": None, "present": True}
    view = {"id": "../tags.csv", "labels": [], "isLarge": True, "words": ""}
    with window() as (session, address):
        settle(session)
        root = address.rsplit("/", 2)[0]
        for status, cause, answer in [
            (403, "whole address", ask(root + "/", "answer", [good])),
            (403, "whole address", ask(root + "/wrong/", "", method="GET")),
            (403, "own name", ask(address, "answer", [good], Host="photos.example")),
            (403, "own page", ask(address, "answer", [good], Origin="http://photos.example")),
            (403, "own page", ask(address, "answer", [good], Origin="null")),
            (405, "", ask(address, "undo", method="GET")),
            (404, "", ask(address, "pictures/../../library/old/000.png", method="GET")),
            (413, "at most", ask(address, "answer", b"", **{"Content-Length": "99999999"})),
            (400, "Expecting", ask(address, "answer", b"{")),
            (400, "'present'", ask(address, "answer", [good, good | {"present": "yes"}])),
            (400, "no photo", ask(address, "answer", [good, good | {"id": "none.png"}])),
            (400, "no tag", ask(address, "answer", [good, good | {"label": "cow"}])),
            (400, "no photo", ask(address, "view", view)),
            (400, "no photo", ask(address, "find", {"words": "", "like": "tags.csv", "label": ""})),
            (400, "needs a name", ask(address, "tag", {"name": " ", "description": ""})),
            (400, "the file, line 2", ask(address, "load", {"text": "bag_id,label,present\na,sky,no\n"})),
            (400, "look at it again", ask(address, "write", {"plan": "old"})),
            (400, "left to undo", ask(address, "undo")),
        ]:
            assert answer[0] == status and cause in answer[1].decode(), answer
        assert (
            urlsplit(address).hostname == "127.0.0.1" and not stored() and not session.catalogue.vocabulary()
        )


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_answer_outlives_the_command(how):
    command = [sys.executable, "-m", "cmiml_numba", "review", "data.csv", "--no-browser"]
    items = cm.read("data.csv")
    answer = {"id": items.bag_ids[0], "label": items.label_names[0], "given": None, "present": False}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert ask(process.stdout.readline().split()[-1], "answer", [answer])[0] == 200
        finally:
            process.send_signal(how)
        process.communicate()
    assert process.returncode == (0 if how == signal.SIGINT else -how)
    assert [one.present for one in Answers(Catalogue.of(Path("data.csv"))).about(items)] == [False]


def test_an_answer_follows_a_photo_that_was_moved_after_it_was_shown(truth):
    name = truth.index[-1]
    with window() as (session, _):
        settle(session)
        session.view(f"new/{name}", [], False, "")
        Path("library/new").rename("library/filed")
        session.answer([(f"new/{name}", "sky", None, False)])
        with pytest.raises(ValueError, match="there is no photo"):
            session.answer([(f"new/{truth.index[-2]}", "sky", None, False)])
        settle(session)
    assert stored() == {(name, "sky"): False}


def test_a_guess_that_is_taken_off_after_a_yes_stays_off():
    assert cmiml("update library") == 0
    name, tag = min(keywords()[1])
    with window() as (session, _):
        session.answer([(f"new/{name}", tag, None, True)])
        settle(session)
    edit(f"library/new/{name}.xmp", removed=[tag])
    assert cmiml("update library") == cmiml("update library --threshold 0.1") == 0
    assert (name, tag) not in set.union(*keywords())


def test_a_new_tag_goes_beside_the_table_and_the_rest_into_it():
    documents = cm.read("reviews.csv")
    first = documents.label_frame.query("delay == 0").index[0]
    with window("reviews.csv") as (session, _):
        session.begin_tag("weather", "")
        session.answer([(first, "weather", None, True), (first, "delay", False, True)])
        session.write(session.changes()["plan"])
        settle(session)
    assert cm.read("reviews.csv").label_frame.loc[first, "delay"] == 1
    assert cm.read("reviews.csv", "reviews-corrected.csv").label_frame.loc[first, "weather"] == 1
    Path("reviews-corrected.csv").write_text("mine")
    assert cmiml("update reviews.csv") == 0
    assert Path("reviews-corrected.csv").read_text() == "mine" and Path("reviews-corrected-2.csv").exists()
