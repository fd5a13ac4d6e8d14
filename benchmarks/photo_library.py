"""A whole photo library: the cost of a new photo, of a refit and of maps; and a simulated index of any size.

python benchmarks/photo_library.py new-photos refit maps objects simulated
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from measure import in_new_process, peak_gigabytes
from PIL import Image

import cmiml_numba as cm
import data_loaders
from cmiml_numba.cli.main import main
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.collection import Photos
from cmiml_numba.photos.encoding import index
from cmiml_numba.photos.encoding.patches import N_REGIONS, PatchGroups
from cmiml_numba.photos.encoding.signatures import Signature
from cmiml_numba.runtime.cache import IndexFile

N_NEW = 48


def cpu_seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def small_model(**settings: Any) -> tuple[Any, list[Path]]:
    """Fitted on 100 of Corel5k's photos; and some others."""
    photos = data_loaders.load_marked("corel5k").subset(slice(0, 4500, 20))
    tags = photos.label_frame.iloc[:100][["sky", "water", "tree", "people"]]
    return cm.PhotoTagger(**settings).fit(photos.paths[:100], tags), photos.paths[100:]


def new_photos() -> str:
    lines = []
    for quick in (False, True):
        model, others = small_model(quick=quick)
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, CMIML_CACHE=folder):
            model.predict(others[-8:])  # This loads the networks.
            seconds = cpu_seconds(lambda: model.predict(others[:N_NEW]))  # noqa: B023
            kilobytes = IndexFile().path.stat().st_size / (N_NEW + 8) / 1000
        lines.append(f"quick={quick}: {seconds / N_NEW:.2f} CPU-seconds and {kilobytes:.0f} kB a new photo")
    return "\n".join(lines)


def refit() -> str:
    corel = data_loaders.load_marked("corel5k")
    train = corel.subset(~corel.is_test)
    cm.PhotoTagger().fit(train.paths, train.label_frame)  # This fills the index.
    seconds = cpu_seconds(lambda: cm.PhotoTagger().fit(train.paths, train.label_frame))
    return f"A refit of Corel5k: {seconds:.0f} CPU-seconds"


def maps(n_photos: int = 8) -> str:
    """What ``predict --maps`` takes beyond ``predict``, on photos of 24 megapixels."""
    model, others = small_model()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, CMIML_CACHE=folder):
        cm.save_model(model, f"{folder}/model")
        Path(folder, "new").mkdir()
        grain = rng.integers(-6, 7, size=(4000, 6000, 1), dtype=np.int16)  # for a camera's file size
        for path in others[:n_photos]:
            pixels = (np.asarray(Image.open(path).resize((6000, 4000))) + grain).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, "new", path.name), quality=90)
        time.sleep(2)  # The index does not trust a file that has only just changed.
        line = f"predict {folder}/model {folder}/new --out {folder}/tags.csv --quiet".split()
        main(line)
        list(model.locate(others[-1:]))  # This imports and compiles what maps need.
        seconds = cpu_seconds(lambda: main([*line, "--maps", f"{folder}/maps"])) - cpu_seconds(
            lambda: main(line)
        )
    return f"Maps of a 24-megapixel photo: {seconds / n_photos:.2f} CPU-seconds"


def objects(n_photos: int = 24) -> str:
    """Boxes, and then their outlines, on indexed photos of VOC with their true tags."""
    voc = data_loaders.load_marked("voc2007")
    train, new = voc.subset(slice(200)), voc.subset(slice(-n_photos - 1, None))
    model = cm.PhotoTagger().fit(train.paths, train.label_frame)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, CMIML_CACHE=folder):
        model.predict(new.paths)
        first = next(model.locate(new.paths[:1], new.label_frame[:1]))
        first.mask(first.tags[0])  # This loads the networks.
        found: list[cm.PhotoMaps] = []
        boxes = cpu_seconds(lambda: found.extend(model.locate(new.paths[1:], new.label_frame[1:])))
        outlines = cpu_seconds(lambda: [maps.mask(maps.tags[0]) for maps in found])
    return f"CPU-seconds a photo: boxes {boxes / n_photos:.2f}, outlines {outlines / n_photos:.2f}"


def simulate_index(tags: np.ndarray, words: np.ndarray, networks: index.Networks) -> list[Signature]:
    """Each of a photo's tags moves its vectors, and a few of its regions, in a direction of its own."""
    rng = np.random.default_rng(1)
    directions = unit(rng.normal(size=(tags.shape[1], 384)))
    backgrounds = unit(rng.normal(size=(20_000, 384)))
    grid = np.arange(14 * 18).reshape(14, 18) * N_REGIONS // (14 * 18)
    suffixes = [index._key(part, "", networks[part == "joint"]) for part in ("regions", "summary", "joint")]
    signatures, entries = [], {}
    for row, own in enumerate(map(np.flatnonzero, tags)):
        regions = backgrounds[rng.integers(len(backgrounds), size=N_REGIONS)]
        regions[: 8 * len(own)] += np.repeat(directions[own], 8, axis=0)[:N_REGIONS]
        summary = unit(np.array([regions[:16].mean(axis=0), regions.mean(axis=0)])).ravel()
        joint = unit(words[own].sum(axis=0) + 0.3 * rng.normal(size=words.shape[1]))
        values = PatchGroups(unit(regions), grid).to_bytes(), index._packed(summary), index._packed(joint)
        signatures.append(Signature(f"{row:032}", rng.integers(-127, 128, size=768, dtype=np.int8)))
        entries |= {
            signatures[-1].key + suffix: value for suffix, value in zip(suffixes, values, strict=True)
        }
        if row % 1000 == 0 or row == len(tags) - 1:
            IndexFile().put(entries)
            entries = {}
    return signatures


def simulated(n_photos: int = 100_000, n_tags: int = 1000) -> str:
    """No photo is opened and no network runs, so a real search takes about 0.2 s more, for its words."""
    rng = np.random.default_rng(0)
    rates = 1 / np.arange(10, n_tags + 10)
    tags = np.zeros((n_photos, n_tags), np.int8)
    np.put_along_axis(tags, rng.choice(n_tags, (n_photos, 4), p=rates / rates.sum()), 1, axis=1)
    names = [f"tag {tag}" for tag in range(n_tags)]
    words = unit(rng.normal(size=(n_tags, 768)))
    ids = [f"{row}.jpg" for row in range(n_photos)]

    def vectors(_: Any, texts: list[str]) -> np.ndarray:
        return words[[names.index(text) if text in names else len(text) for text in texts]]

    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, CMIML_CACHE=folder):
        signatures = simulate_index(tags, words, cm.PhotoTagger()._networks())
        with (
            mock.patch.object(
                index,
                "checked_signatures",
                lambda photos, *_: [signatures[int(path.stem)] for path in photos],
            ),
            mock.patch.object(index.JointModel, "words", vectors),
        ):
            photos = Photos(list(map(Path, ids)), TagTable(tags, names, ids))
            start = time.perf_counter()
            cm.AutoTagger().fit(photos)
            fit = f"a fit in {(time.perf_counter() - start) / 60:.1f} minutes and {peak_gigabytes():.1f} GB"
            times = []
            for arguments in ({"query": "tag 5"}, {"query": "tag 6"}, {"like": ids[:3]}, {"like": ids[3:6]}):
                start = time.perf_counter()
                cm.search(photos, **arguments)
                times.append(f"{time.perf_counter() - start:.2f}")
    searches = "a search by words in {} s, and then {} s; by examples in {} s, and then {} s".format(*times)
    return f"{n_photos} photos and {n_tags} tags: {fit}; {searches}"


CASES = {"new-photos": new_photos, "refit": refit, "maps": maps, "objects": objects, "simulated": simulated}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    for case in parser.parse_args().cases:
        print(in_new_process(CASES[case]), flush=True)
