"""How soon the pages open and answer a key in Chromium, with 10,000 photos and 1000 tags."""

from __future__ import annotations

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.pages.gallery import Gallery
from cmiml_numba.pages.review import Question, Questions, choose_suggestions, write_review

N_ITEMS, N_TAGS, N_QUESTIONS, N_PRESSES = 10_000, 1000, 2000, 8
OUTLINE = "M" + " ".join(f"{500 + 300 * np.cos(t):.0f} {500 + 300 * np.sin(t):.0f}" for t in range(30)) + "Z"
# From the key's event to the frame after the next, by when its effect has been painted.
WATCH_KEYS = """() => {
  window.delays = [];
  addEventListener("keydown", (event) => requestAnimationFrame(() => requestAnimationFrame(
    () => delays.push(performance.now() - event.timeStamp))), true);
}"""


def write_pages(folder: Path) -> None:
    rng = np.random.default_rng(0)
    ids = [f"album {row // 100}/{row}.jpg" for row in range(N_ITEMS)]
    names = [f"tag {tag}" for tag in range(N_TAGS)]
    probabilities = rng.random((N_ITEMS, N_TAGS)) ** 200
    has_tag = probabilities > 0.5
    Image.effect_noise((480, 360), 40).save(folder / "photo.jpg")
    views = [
        {"picture": f"photo.jpg?{row}", "ratio": 4 / 3, "places": dict.fromkeys(tags.tolist(), OUTLINE)}
        for row, tags in enumerate(map(np.flatnonzero, has_tag))
    ]
    Gallery("Maps", "", "photo", ids, names, has_tag, probabilities, np.ones(N_TAGS, bool)).write(
        views, folder
    )

    asked = [Question(bag, tag, True, 0.9, None) for bag, tag in np.argwhere(has_tag)[:N_QUESTIONS].tolist()]
    examples = {tag: np.flatnonzero(has_tag[:, tag])[:3].tolist() for tag in range(N_TAGS)}
    questions = Questions(TagTable(has_tag * 1.0, names, ids), asked, examples)
    suggestions = choose_suggestions(probabilities * ~has_tag, has_tag < 0, [])
    by_row = dict(enumerate(views))
    write_review(folder / "review.html", folder, "photo", questions, suggestions, by_row, [], {})

    # The report's size depends on the tags alone.
    cm.write_dataset(
        cm.Dataset(rng.normal(size=(200, 2, 3)), rng.random((200, N_TAGS)) < 0.3), folder / "bags.npz"
    )
    main(f"evaluate {folder}/bags.npz --method LabelFrequency --repeats 1 --quiet --out {folder}".split())


def seconds(browser: Any, address: str, ready: str, key: str, first_click: bool = False) -> str:
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(address)
        page.wait_for_selector(ready)
        opening = time.perf_counter() - start
        if first_click:
            page.locator(ready).first.click()
        page.evaluate(WATCH_KEYS)
        for _ in range(N_PRESSES):
            page.wait_for_timeout(500)  # The grid takes no answer before it can have been seen.
            page.keyboard.press(key)
        page.wait_for_function(f"delays.length === {N_PRESSES}")
        return f"opens in {opening:.2f} s; the slowest key takes {max(page.evaluate('delays')) / 1000:.3f} s"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        write_pages(Path(name))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        root = Path(name).as_uri()
        print("questions", seconds(browser, f"{root}/review.html#panel=questions", "#question img", "a"))
        print("grid", seconds(browser, f"{root}/review.html#panel=grid", ".tile img", "a"))
        print("gallery", seconds(browser, f"{root}/index.html", "#cards .drawn", "ArrowRight", True))
        print("report", seconds(browser, f"{root}/report.html", "section", "PageDown"))
