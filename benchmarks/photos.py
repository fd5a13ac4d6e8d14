"""Time photos to bags from a cold cache, from a warm one, and with a new codebook."""

from __future__ import annotations

import argparse
import os
import tempfile
import time

import numpy as np
import pandas as pd
from skimage.data import astronaut

import data_loaders
from cmiml_numba.images.regions import FEATURES, PhotoRegions
from cmiml_numba.metrics.alignment import best_pixel_accuracy


def crops(count: int) -> list[np.ndarray]:
    """Different 213 x 320 parts, the usual size in MSRC, of a photo that comes with scikit-image."""
    photo = astronaut()
    return [photo[k % 20 * 15 :][:213, k // 20 * 15 :][:, :320] for k in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="a named set of photos; by default, 200 crops of one photo")
    parser.add_argument("--features", default="words", choices=FEATURES)
    arguments = parser.parse_args()
    photos = crops(200)
    if arguments.dataset:
        data = data_loaders.load(arguments.dataset, features=arguments.features)
        if data.origin is None or data.pixel_counts is None:
            parser.error(f"{arguments.dataset} is not made from photos")
        photos, counts = list(data.origin.photos), data.pixel_counts
        print(f"its regions allow a pixel accuracy of {best_pixel_accuracy(counts):.3f}")
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CMIML_CACHE"] = cache
        for case, seed in (("cold cache", 0), ("warm cache", 0), ("new codebook", 1)):
            start = time.perf_counter()
            regions = PhotoRegions(arguments.features, random_state=seed).fit(photos)
            fitted = time.perf_counter()
            bags = regions.transform(photos)
            end = time.perf_counter()
            rows.append((case, fitted - start, end - fitted, (end - start) / len(photos)))
    table = pd.DataFrame(rows, columns=["case", "fit_s", "transform_s", "s_per_photo"])
    print(bags, table.round(3).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
