"""A folder of photos' maps: an overlay for each photo, a table of boxes, and on request the masks."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from cmiml_numba.pages.file_names import file_names
from cmiml_numba.pages.gallery import PAGE, PICTURES
from cmiml_numba.pages.tables import write_result
from cmiml_numba.photos.drawing.coco import BOX_COLUMNS, pixel_boxes
from cmiml_numba.photos.drawing.outlines import outlined
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.runtime.messages import warn_of
from cmiml_numba.runtime.storage import latest, replacing

MASKS, OVERLAYS, TABLE = "masks", "overlays", "boxes.csv"
CONTENTS = MASKS, OVERLAYS, TABLE, PICTURES, PAGE
COLUMNS = ["bag_id", "label", *BOX_COLUMNS, "score", "pixels", "mask", "overlay"]
# An overlay has about this many pixels, so that a panorama stays legible, and a side of at most this many.
OVERLAY_PIXELS, LONGEST_SIDE = 480 * 360, 1024


class MapFolder:
    """Writes each photo's pictures as they come, and keeps only their names and boxes until ``close``."""

    def __init__(
        self, folder: Path, ids: Sequence[str], label_names: Sequence[str], with_masks: bool
    ) -> None:
        self.folder = folder
        self.ids = ids
        self.with_masks = with_masks
        self._rows: list[dict[str, Any]] = []
        self._photo_names = file_names([posixpath.splitext(bag_id)[0] for bag_id in ids])
        self._tag_folders = dict(zip(label_names, file_names(label_names), strict=True))

    def add(self, position: int, found: PhotoMaps, picture: str) -> None:
        """For the photo at ``position``, whose small ``picture`` is in the folder already."""
        name = self._photo_names[position]
        side = min(round((OVERLAY_PIXELS * max(found.shape) / min(found.shape)) ** 0.5), LONGEST_SIDE)
        overlay = f"{OVERLAYS}/{name}.jpg"
        self._save(outlined(latest(self.folder / picture), found, side), overlay, quality=85)
        boxes = pixel_boxes(found)
        rows = []
        for tag in found.tags:
            mask = (found if self.with_masks else found._scaled(side)).mask(tag)
            columns: dict[str, Any] = {"pixels": round(mask.mean() * found.shape[0] * found.shape[1])}
            if self.with_masks:
                columns["mask"] = f"{MASKS}/{self._tag_folders[tag]}/{name}.png"
                self._save(Image.fromarray(mask * np.uint8(255)), columns["mask"])
            of_tag = boxes[boxes["label"] == tag].to_dict("records") or [{"label": tag}]
            rows += [box | columns for box in of_tag]
        self._rows += [row | {"bag_id": self.ids[position], "overlay": overlay} for row in rows or [{}]]

    def close(self) -> None:
        """Write the table. Other pictures in the folder may be the user's own, so they are named and left."""
        whole_numbers = dict.fromkeys([*BOX_COLUMNS, "pixels"], "Int64")
        write_result(pd.DataFrame(self._rows, columns=COLUMNS).astype(whole_numbers), self.folder / TABLE)
        ours = {row.get(column) for row in self._rows for column in ("mask", "overlay")}
        paths = [*self.folder.glob(f"{MASKS}/**/*.png"), *self.folder.glob(f"{OVERLAYS}/*.jpg")]
        others = {path.relative_to(self.folder).as_posix() for path in paths} - ours
        warn_of(self.folder, "pictures that are not from this run", sorted(others))

    def _save(self, image: Image.Image, path: str, **settings: Any) -> None:
        with replacing(self.folder / path) as draft:
            image.save(draft, **settings)
