"""The separate objects in photos' maps, as boxes in whole pixels and as a COCO data set."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from cmiml_numba.pages.rings import parts_of
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.runtime.version import VERSION

BOX_COLUMNS = ["x", "y", "width", "height"]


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
    for row, (tag, *box, score) in enumerate(pixel_boxes(found).itertuples(index=False)):
        mask = found.outline(row)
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


def pixel_boxes(found: PhotoMaps) -> pd.DataFrame:
    """``found.boxes`` in whole pixels. Each lies within the photo, and is at least one pixel a side."""
    values, size = found.boxes[BOX_COLUMNS].to_numpy(float), np.array(found.shape[::-1])
    start = np.rint(values[:, :2]).clip(0, size - 1)
    stop = np.rint(values[:, :2] + values[:, 2:]).clip(start + 1, size)
    whole = np.c_[start, stop - start].astype(np.int64)
    return found.boxes.assign(**dict(zip(BOX_COLUMNS, whole.T, strict=True))).round({"score": 4})
