"""Time and peak memory of fits on a folder of slides' feature files, each fit in a process of its own."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from measure import in_new_process, peak_gigabytes

import cmiml_numba as cm

TAGS, N_TISSUES, PATCH = ["necrosis", "tumor"], 6, 256
N_TEST = 20


def write_slides(folder: Path, n_slides: int, n_patches: int, n_features: int, seed: int) -> np.ndarray:
    """Files as CLAM writes them, and ``slides.csv``. Returns (n_instances, n_tags) the patches' true tags.

    A slide is a disc of mixed tissue with its own stain. Half have a tag, as a spot on 1% to 5% of it.
    """
    centres = np.random.default_rng(0).normal(size=(N_TISSUES + len(TAGS), n_features)) * 6 / n_features**0.5
    rng, truth = np.random.default_rng(seed), []
    side = int(1.2 * n_patches**0.5) + 2
    grid = np.indices((side, side)).reshape(2, -1).T
    places = grid[np.sort(np.argsort(np.hypot(*(grid - side / 2).T), kind="stable")[:n_patches])]
    tags = pd.DataFrame(rng.random((n_slides, len(TAGS))) < 0.5, columns=TAGS).astype(int)
    tags.index = pd.Index([f"slide-{number:04}" for number in range(n_slides)], name="slide_id")
    folder.mkdir(parents=True)
    for slide, row in tags.iterrows():
        marked = np.zeros((n_patches, len(TAGS)), dtype=bool)
        for tag in np.flatnonzero(row):
            nearest = np.argsort(np.hypot(*(places - rng.choice(places)).T))
            marked[nearest[: 1 + int(n_patches * rng.uniform(0.01, 0.05))], tag] = True
        features = centres[rng.integers(N_TISSUES, size=n_patches)] + marked @ centres[N_TISSUES:]
        features += rng.normal(size=features.shape) + 0.1 * rng.normal(size=n_features)
        with h5py.File(folder / f"{slide}.h5", "w") as file:
            file.create_dataset("features", data=features, dtype="f4", chunks=(1, n_features))
            file["coords"] = 10_000 + PATCH * places
        truth.append(marked)
    tags.to_csv(folder / "slides.csv")
    return np.vstack(truth)


def product_seconds(data: cm.Dataset) -> float:
    """The time to multiply every patch by a float32 matrix with 1000 columns."""
    patches = data.bags[0]
    matrix = np.ones((patches.shape[1], 1000), np.float32)
    patches @ matrix
    start = time.perf_counter()
    for _ in range(len(data)):
        patches @ matrix
    return time.perf_counter() - start


def measure(method: str, folder: Path, truth: np.ndarray) -> str:
    start = time.perf_counter()
    data = cm.read_dataset(folder / "train", folder / "train" / "slides.csv")
    listed = time.perf_counter()
    model = getattr(cm, method)().fit(data)
    seconds, peak = time.perf_counter() - listed, peak_gigabytes()
    new = cm.read_dataset(folder / "test").bags
    precision = cm.instance_average_precision(truth, model.predict_instance_proba(new))
    return (
        f"opened in {listed - start:.1f} s, fitted in {seconds:.1f} s, "
        f"{seconds / product_seconds(data):.1f} products, peak {peak:.2f} GB, "
        f"instance average precision on {N_TEST} new slides {precision:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["AutoTagger"])
    parser.add_argument("--slides", type=int, default=60)
    parser.add_argument("--patches", type=int, default=4000)
    parser.add_argument("--features", type=int, default=384)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        write_slides(Path(place, "train"), args.slides, args.patches, args.features, 1)
        test_truth = write_slides(Path(place, "test"), N_TEST, args.patches, args.features, 2)
        print(f"{args.slides} files of {args.patches} x {args.features}", flush=True)
        for name in args.methods:
            print(f"{name}: {in_new_process(measure, name, Path(place), test_truth)}", flush=True)
