"""``cmiml update`` and ``cmiml review`` on simulated libraries whose index is full.

python benchmarks/window.py 5000 10000 100000

The photos are tiny files with real sidecars, two in three of them with keywords from 100. The index holds
simulated vectors for them. The words of a search go through the real network, and the browser is real.
"""

import argparse
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from photo_library import simulate_index
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import cmiml_numba as cm
from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.encoding.signatures import N_DETAILS
from cmiml_numba.photos.keywords.lists import FLAT
from cmiml_numba.photos.keywords.xmp import EMPTY, Packet
from cmiml_numba.photos.pixels.reading import DECODING
from cmiml_numba.runtime.cache import remembered

N_TAGS = 100
CMIML = [sys.executable, "-m", "cmiml_numba"]
TIMED = """async ([name, sent]) => {
  const start = performance.now();
  await call(name, sent);
  return (performance.now() - start) / 1000;
}"""


def make_library(library: Path, n_photos: int) -> None:
    rng = np.random.default_rng(0)
    rates = 1 / np.arange(10, N_TAGS + 10)
    tags = np.zeros((n_photos, N_TAGS), np.int8)
    np.put_along_axis(tags, rng.choice(N_TAGS, (n_photos, 3), p=rates / rates.sum()), 1, axis=1)
    signatures = simulate_index(tags, unit(rng.normal(size=(N_TAGS, 768))), cm.PhotoTagger()._networks())
    Image.effect_noise((48, 32), 40).convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    sidecar = Packet(EMPTY, library).holding({FLAT: ["@"]}).decode()
    paths = [library / f"album {row // 500}/{row}.jpg" for row in range(n_photos)]
    for row, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        # A few more bytes of picture give each file a fingerprint of its own.
        path.write_bytes(jpeg.getvalue()[:-2] + str(row).encode() + b"\xff\xd9")
        if row % 3:
            keywords = "</rdf:li><rdf:li>".join(f"tag {tag}" for tag in np.flatnonzero(tags[row]))
            Path(f"{path}.xmp").write_text(sidecar.replace("@", keywords), "utf-8")
    time.sleep(2)  # The index does not trust a file that has only just changed.
    details = rng.integers(-99, 99, (n_photos, N_DETAILS), np.int8)
    remembered(
        ("signature", DECODING), paths, lambda row: signatures[row].key.encode() + details[row].tobytes(), 1
    )


def seconds_to_update(library: Path) -> float:
    start = time.perf_counter()
    subprocess.run([*CMIML, "update", library, "--quiet"], check=True, capture_output=True)
    return time.perf_counter() - start


def in_window(page: Page, library: Path, waits_for_round: bool) -> str:
    start = time.perf_counter()
    with subprocess.Popen(
        [*CMIML, "review", library, "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as server:
        page.goto(server.stdout.readline().split()[-1] + "#panel=grid")
        page.wait_for_selector("#tiles .tile img")
        first_screen = time.perf_counter() - start
        while page.evaluate("call('status')")["activity"]:
            time.sleep(0.5)
        ready = time.perf_counter() - start

        cells = page.evaluate("suggestedCells().slice(0, 21)")
        answers = [["answer", [cell | {"present": True}]] for cell in cells]
        number, answered = page.evaluate("call('status')")["round"], time.perf_counter()
        delays = [page.evaluate(TIMED, answers[0])]
        relearning = ""
        if waits_for_round:
            while page.evaluate("store.round") == number:
                time.sleep(0.1)
            relearning = f"; new suggestions {time.perf_counter() - answered:.1f} s after an answer"
        searches = []
        # These are timed while the model learns again.
        for answer, cell in zip(answers[1:], cells, strict=False):
            delays.append(page.evaluate(TIMED, answer))
            asked = {"words": f"a dog and {len(delays)} cats"} if len(delays) % 2 else {"like": cell["id"]}
            searches.append(page.evaluate(TIMED, ["find", {"words": "", "like": "", "label": ""} | asked]))
            time.sleep(1.5)
        while page.evaluate("call('status')")["activity"]:
            time.sleep(0.5)
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1e6
        server.send_signal(signal.SIGINT)
    return (
        f"first screen {first_screen:.1f} s, search ready {ready:.0f} s; "
        f"an answer {np.median(delays):.3f} s, at most {max(delays):.3f}; "
        f"a search {np.median(searches):.2f} s, at most {max(searches):.2f}; {peak:.1f} GB{relearning}"
    )


def measure(n_photos: int) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ["CMIML_CACHE"] = folder
        library = Path(folder, "library")
        make_library(library, n_photos)
        first, again = seconds_to_update(library), seconds_to_update(library)
        print(f"{n_photos} photos: update {first:.0f} s, and with nothing new {again:.1f} s", flush=True)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        print(f"{n_photos} photos: {in_window(page, library, n_photos <= 10_000)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", type=int)
    for size in parser.parse_args().sizes:
        measure(size)
