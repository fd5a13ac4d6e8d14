"""The separate objects in photos' maps, as boxes in whole pixels and as a COCO data set."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from scipy import ndimage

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


def pixel_boxes(found: PhotoMaps) -> pd.DataFrame:
    """``found.boxes`` in whole pixels. Each lies within the photo, and is at least one pixel a side."""
    values, size = found.boxes[BOX_COLUMNS].to_numpy(float), np.array(found.shape[::-1])
    start = np.rint(values[:, :2]).clip(0, size - 1)
    stop = np.rint(values[:, :2] + values[:, 2:]).clip(start + 1, size)
    whole = np.c_[start, stop - start].astype(np.int64)
    return found.boxes.assign(**dict(zip(BOX_COLUMNS, whole.T, strict=True))).round({"score": 4})


def box_of_each_pixel(mask: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(h, w) the row of ``boxes`` (n_boxes, 4) that each pixel of ``mask`` (h, w) belongs to, or -1.

    A pixel within several boxes goes to the one that best fits its connected piece of the mask.
    """
    pieces, _ = ndimage.label(mask)
    spans = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(pieces)]
    starts, stops = np.hsplit(np.reshape(spans, (-1, 4)), 2)
    owners, best = np.full(mask.shape, -1, dtype=np.int32), np.zeros(mask.shape, dtype=np.float32)
    for row, (x, y, width, height) in enumerate(boxes):
        sides = np.minimum(stops, (x + width, y + height)) - np.maximum(starts, (x, y))
        shared = sides.clip(0).prod(axis=1)
        overlaps = shared / ((stops - starts).prod(axis=1) + width * height - shared)
        window = np.s_[y : y + height, x : x + width]
        fit = np.append(0, overlaps).astype(np.float32)[pieces[window]]
        owners[window][fit > best[window]] = row
        np.maximum(best[window], fit, out=best[window])
    return owners
