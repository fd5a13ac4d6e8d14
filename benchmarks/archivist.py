"""A library of VOC's training photos, kept with ``cmiml update`` and ``cmiml review`` and nothing else.

python benchmarks/archivist.py

A third of the first 800 photos have keywords, of which one in five is left out. A simulated archivist
answers in a real browser, from VOC's own labels. Then 200 photos arrive, and the folders are rearranged.
"""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import expect, sync_playwright

import cmiml_numba as cm
import data_loaders

N_FIRST, N_KEYWORDED, LEFT_OUT, N_SCREENS, N_DOUBTS = 800, 270, 0.2, 7, 10
CMIML = [sys.executable, "-m", "cmiml_numba"]
# The tag that has most questions worth asking.
BEST_TAG = "[...suggestions].map(([tag, t]) => [worthwhile(t, []), tag]).sort((a, b) => b[0] - a[0])[0][1]"


def make_library(library: Path) -> tuple[pd.DataFrame, list[Path]]:
    """The true tags by file name, and the photos of the later batch."""
    voc = data_loaders.load_marked("voc2007")
    voc = voc.subset(~voc.is_test)
    truth = voc.label_frame.set_axis([path.name for path in voc.paths])
    (library / "2025").mkdir(parents=True)
    paths = [Path(shutil.copy(path, library / "2025")) for path in voc.paths[:N_FIRST]]
    given = truth[:N_KEYWORDED] * (np.random.default_rng(0).random(truth[:N_KEYWORDED].shape) > LEFT_OUT)
    cm.write_keywords(paths[:N_KEYWORDED], given.to_numpy(), label_names=list(truth))
    return truth, voc.paths[N_FIRST:]


def update(library: Path, truth: pd.DataFrame, when: str) -> None:
    start = time.perf_counter()
    said = subprocess.run([*CMIML, "update", library, "--quiet"], capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - start
    tags = cm.read(library, keywords=True).tags
    has_tag = (tags.cells == 1) | tags.having(2)
    true = truth.loc[[Path(own).name for own in tags.bag_ids], tags.label_names].to_numpy() == 1
    precision, recall = (true & has_tag).sum() / has_tag.sum(), (true & has_tag).sum() / true.sum()
    print(
        f"== {when}: precision {precision:.3f}, recall {recall:.3f}; {seconds:.0f} s\n{said.stdout}",
        flush=True,
    )


def review(browser: Any, library: Path, truth: pd.DataFrame) -> None:
    """A few screens of suggestions and a few doubts. Then the answers are written."""
    command = [*CMIML, "review", library, "--no-browser", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, browser.new_page() as page:
        page.goto(server.stdout.readline().split()[-1] + "#panel=grid")
        n_answers = 0
        for _ in range(N_SCREENS):
            page.wait_for_selector("#tiles .tile")
            page.select_option("#grid-tag", tag := page.evaluate(BEST_TAG))
            expect(page.locator("#grid-accept")).to_be_enabled(timeout=60_000)
            for tile in page.locator("#tiles .tile").all():
                n_answers += 1
                if not truth.loc[Path(tile.locator("footer bdi").inner_text()).name, tag]:
                    tile.click()
            page.click("#grid-accept")
            page.select_option("#grid-tag", page.evaluate(BEST_TAG))
        page.click("#to-questions")
        for _ in range(N_DOUBTS):
            if question := page.evaluate("shown[position]"):
                page.wait_for_selector("#subject img")
                n_answers += 1
                is_present = bool(truth.loc[Path(question["id"]).name, question["label"]])
                page.keyboard.press("a" if is_present != question["given"] else "r")
        page.click("#write")
        page.click("#changes-write")
        expect(page.locator("#said")).to_contain_text("Files written", timeout=60_000)
        print(f"{n_answers} answers. {page.inner_text('#said')}. {page.inner_text('#advice')}")
        server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        library = Path(folder, "library")
        truth, batch = make_library(library)
        update(library, truth, "Before any review")
        for number in (1, 2, 3):
            review(browser, library, truth)
            update(library, truth, f"After round {number}")

        (library / "inbox").mkdir()
        for path in batch:
            shutil.copy(path, library / "inbox")
        update(library, truth, "With a new batch")

        for path in list(library.glob("*/*.jpg*")):
            (place := library / "albums" / path.name[:4]).mkdir(parents=True, exist_ok=True)
            path.rename(place / path.name)
        for emptied in ("inbox", "2025"):
            shutil.rmtree(library / emptied)
        update(library, truth, "After rearranging the folders")
        update(library, truth, "With nothing new")


if __name__ == "__main__":
    main()
