"""Time photos to bags from a cold cache, from a warm one, and with a new codebook; or against the network."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from skimage.data import astronaut

import data_loaders
from cmiml_numba.metrics.instances import best_pixel_accuracy
from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.descriptors import FEATURES
from cmiml_numba.photos.encoding.network import Backbone
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.pixels.reading import read_photo


def crops(count: int) -> list[np.ndarray]:
    """Different 213 x 320 parts, the usual size in MSRC, of a photo that comes with scikit-image."""
    photo = astronaut()
    return [photo[k % 20 * 15 :][:213, k // 20 * 15 :][:, :320] for k in range(count)]


def seconds(work: Callable[[], Any]) -> np.ndarray:
    """On the clock, and of all this process's threads."""
    start = np.array([time.perf_counter(), time.process_time()])
    work()
    return np.array([time.perf_counter(), time.process_time()]) - start


def against_network(paths: list[Path], dtype: str, folder: Path) -> pd.DataFrame:
    """The cases take turns on eight photos at a time, so that a busy machine slows them alike."""
    import torch

    regions = PhotoRegions("dinov2", backbone_dtype=dtype)
    backbone = Backbone.checked(str(regions.backbone), None, dtype, "cpu", regions.batch_size)
    module = backbone.load().module
    os.environ["CMIML_CACHE"] = str(folder)
    regions.fit_transform(paths[:1])  # This loads the kernels.

    def bare(batches: list[Any]) -> None:
        with torch.inference_mode():
            for batch in batches:
                module(batch)

    totals: dict[str, Any] = dict.fromkeys(["bare network", "PhotoRegions"], 0)
    for start in range(0, len(paths), 8):
        part, batches = paths[start : start + 8], []
        for first in range(0, len(part), backbone.batch_size):
            pixels = [
                read_photo(path, regions.max_side) for path in part[first : first + backbone.batch_size]
            ]
            inputs = [network.network_input(photo, module.config.patch_size) for photo in pixels]
            for shape in {one.shape for one in inputs}:
                batches.append(
                    torch.from_numpy(np.stack([one for one in inputs if one.shape == shape])).to(module.dtype)
                )
        works = partial(bare, batches), partial(regions.transform, part)
        for case, work in zip(totals, works, strict=True):
            os.environ["CMIML_CACHE"] = tempfile.mkdtemp(dir=folder)
            totals[case] += seconds(work)
    table = pd.DataFrame(totals, index=["clock_s", "cpu_s"]).T / len(paths)
    return table.join((table / table.iloc[0]).set_axis(["clock_ratio", "cpu_ratio"], axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="a named set of photos; by default, 200 crops of one photo")
    parser.add_argument("--features", default="words", choices=FEATURES)
    parser.add_argument(
        "--against-network",
        type=int,
        metavar="N",
        help="instead, time N cold photos against the bare DINOv2 network",
    )
    parser.add_argument("--backbone-dtype", default="float32", choices=network.DTYPES)
    arguments = parser.parse_args()
    if count := arguments.against_network:
        with tempfile.TemporaryDirectory() as folder:
            if arguments.dataset:
                paths = data_loaders.load_marked(arguments.dataset).paths[:count]
            else:
                paths = [Path(folder, f"{index}.jpg") for index in range(count)]
                for path, photo in zip(paths, crops(count), strict=True):
                    Image.fromarray(photo).save(path, quality=90)
            print(against_network(paths, arguments.backbone_dtype, Path(folder)).round(3).to_string())
        return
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
