"""Rows of photos under the labels of their regions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.report.outlines import draw_labels, fitted
from cmiml_numba.report.page import Picture

_SIDE = 320


def label_map(mask: np.ndarray, region_labels: np.ndarray) -> np.ndarray:
    """(h, w) each pixel's label, from its region's; -1 outside every region."""
    return np.where(mask >= 0, region_labels[mask], -1)


def gallery(data: Dataset, predicted: np.ndarray, chosen: Sequence[int]) -> list[list[Picture]]:
    """For each chosen bag: its photo, the predicted labels and, where known, the true ones."""
    if data.origin is None:
        return []
    rows = []
    for bag in chosen:
        photo = data.origin.photos[bag]
        regions = data.bags.rows_of([bag])
        [mask] = data.origin.regions.masks([photo])
        tags = ", ".join(data.label_names[label] for label in np.flatnonzero(data.labels[bag] == 1))
        maps = {f"{data.bag_ids[bag]}: {tags or 'no tags'}": np.full((1, 1), -1)}
        maps["predicted"] = label_map(mask, predicted[regions])
        if data.origin.true_map is not None:
            maps["ground truth"] = data.origin.true_map(photo)
        elif data.instance_labels is not None:
            maps["ground truth"] = label_map(mask, data.instance_labels[regions])
        pixels = fitted(photo, _SIDE)
        images = {caption: draw_labels(pixels, labels, data.label_names) for caption, labels in maps.items()}
        rows.append([Picture.of(caption, image) for caption, image in images.items()])
    return rows
