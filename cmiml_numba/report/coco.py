"""Boxes and masks as a COCO data set, which ``pycocotools`` and labelling tools read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from cmiml_numba.images.maps import PhotoMaps
from cmiml_numba.report.objects import BOX_COLUMNS, box_of_each_pixel, pixel_boxes
from cmiml_numba.report.rings import parts_of
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.runtime.version import VERSION


class CocoAnnotations:
    """Writes each photo's annotations as they come, and keeps only its name and size."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.images: list[dict[str, Any]] = []
        self.count = 0

    def add(self, bag_id: str, found: PhotoMaps) -> None:
        """Enter a photo, with one annotation for each of its boxes."""
        image_id, (height, width) = len(self.images) + 1, found.shape
        self.images.append({"id": image_id, "file_name": bag_id, "width": width, "height": height})
        for annotation in _annotations(found):
            self.file.write(",\n" if self.count else "\n")
            self.count += 1
            self.file.write(json.dumps({"id": self.count, "image_id": image_id, **annotation}))


@contextmanager
def coco_file(path: Path, label_names: Sequence[str]) -> Iterator[CocoAnnotations]:
    """A file to add photos to. It takes the name ``path`` once the block has ended without error."""
    head = {
        "info": {"description": f"Found by cmiml_numba {VERSION}, and not checked by a person"},
        "licenses": [],
        "categories": [
            {"id": number, "name": name, "supercategory": ""} for number, name in enumerate(label_names, 1)
        ],
    }
    # JSON's escapes keep the file in ASCII, since pycocotools opens it in the system's encoding.
    with replacing(path) as draft, draft.open("w", encoding="ascii") as file:
        file.write(json.dumps(head).removesuffix("}") + ',\n"annotations": [')
        annotations = CocoAnnotations(file)
        yield annotations
        file.write(f'\n],\n"images": {json.dumps(annotations.images)}}}\n')


def _annotations(found: PhotoMaps) -> Iterator[dict[str, Any]]:
    for tag, rows in pixel_boxes(found).groupby("label", sort=False):
        boxes = rows[BOX_COLUMNS].to_numpy()
        owners = box_of_each_pixel(found.mask(tag), boxes)
        for row, (box, score) in enumerate(zip(boxes.tolist(), rows["score"], strict=True)):
            mask = owners == row
            yield {
                "category_id": found.label_names.index(tag) + 1,
                "bbox": box,
                "area": int(np.count_nonzero(mask)),
                "iscrowd": 0,
                # A score of 1 would pass for a person's annotation.
                "score": min(score, 0.999),
                "segmentation": polygons_of(mask),
            }


def polygons_of(mask: np.ndarray) -> list[list[int]]:
    """As x, y, x, y, ... COCO's have no holes, so each hole is reached by a cut of no width."""
    polygons = []
    for shell, *holes in parts_of(mask):
        ring = [*shell, *(corner for hole in holes for corner in [*hole, shell[0]])]
        polygons.append([value for corner in ring[:-1] for value in corner])
    return polygons
