"""A folder of maps: a mask for each tag found, an overlay for each photo, a table of boxes and a page."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.data.photos import Photos
from cmiml_numba.images.maps import PhotoMaps
from cmiml_numba.report.file_names import file_names
from cmiml_numba.report.objects import BOX_COLUMNS, pixel_boxes
from cmiml_numba.report.outlines import fitted, keyed_name, label_colours, outlined
from cmiml_numba.report.page import Picture, write_page
from cmiml_numba.report.tables import write_result
from cmiml_numba.runtime.storage import latest, replacing

MASKS, OVERLAYS, TABLE, PAGE = CONTENTS = "masks", "overlays", "boxes.csv", "index.html"
COLUMNS = ["bag_id", "label", *BOX_COLUMNS, "score", "pixels", "mask", "overlay"]
# An overlay has about this many pixels, so that a panorama stays legible, and a side of at most this many.
OVERLAY_PIXELS, LONGEST_SIDE = 480 * 360, 1600


@dataclass(frozen=True)
class MaskFile:
    label: int
    path: str  # within the folder
    pixels: int
    share: float  # of the photo's area


@dataclass(frozen=True)
class MappedPhoto:
    bag_id: str
    overlay: str  # within the folder
    masks: list[MaskFile]


class MapFolder:
    """Writes each photo's pictures as they come, and keeps only their names and boxes until ``close``."""

    def __init__(self, folder: Path, photos: Photos, label_names: Sequence[str]) -> None:
        self.folder = folder
        self.photos = photos
        self.label_names = list(label_names)
        self.mapped: dict[int, MappedPhoto] = {}
        self._rows: list[dict[str, Any]] = []
        self._photo_names = file_names([posixpath.splitext(bag_id)[0] for bag_id in photos.bag_ids])
        self._tag_folders = file_names(label_names)
        self._colours = ["#" + colour.tobytes().hex() for colour in label_colours(len(label_names))]
        self._shown_names = [keyed_name(label_names, label) for label in range(len(label_names))]

    def add(self, position: int, found: PhotoMaps) -> None:
        """Write the masks and the overlay of the photo at ``position`` in ``photos``."""
        name, boxes = self._photo_names[position], pixel_boxes(found)
        photo = MappedPhoto(self.photos.bag_ids[position], f"{OVERLAYS}/{name}.jpg", [])
        self._save(self._overlay(self.photos.paths[position], found, boxes), photo.overlay, quality=85)
        rows = []
        for tag in found.tags:
            label, mask = self.label_names.index(tag), found.mask(tag)
            path, pixels = f"{MASKS}/{self._tag_folders[label]}/{name}.png", int(np.count_nonzero(mask))
            self._save(Image.fromarray(mask * np.uint8(255)), path)
            photo.masks.append(MaskFile(label, path, pixels, pixels / mask.size))
            own = boxes[boxes["label"] == tag].to_dict("records") or [{"label": tag}]
            rows += [box | {"pixels": pixels, "mask": path} for box in own]
        self._rows += [row | {"bag_id": photo.bag_id, "overlay": photo.overlay} for row in rows or [{}]]
        self.mapped[position] = photo

    def close(self, title: str) -> Path:
        """Write the table and the page, and return the page's path."""
        whole_numbers = dict.fromkeys([*BOX_COLUMNS, "pixels"], "Int64")
        write_result(pd.DataFrame(self._rows, columns=COLUMNS).astype(whole_numbers), self.folder / TABLE)
        photos = list(self.mapped.values())
        counts = Counter(mask.label for photo in photos for mask in photo.masks)
        write_page(
            "maps.html",
            self.folder / PAGE,
            title=title,
            photos=photos,
            names=self._shown_names,
            colours=self._colours,
            counts=sorted(counts.items(), key=lambda item: self.label_names[item[0]].casefold()),
            n_untagged=sum(not photo.masks for photo in photos),
        )
        self._warn_of_other_pictures()
        return self.folder / PAGE

    def pictures(self, positions: Sequence[int]) -> list[list[Picture]]:
        """The overlays of some photos, as one row of a report's gallery."""
        return [[self._picture(position) for position in positions]]

    def _picture(self, position: int) -> Picture:
        photo = self.mapped[position]
        tags = ", ".join(self._shown_names[mask.label] for mask in photo.masks)
        return Picture(
            f"{photo.bag_id}: {tags or 'no tags'}", latest(self.folder / photo.overlay).read_bytes()
        )

    def _overlay(self, photo: Path, found: PhotoMaps, boxes: pd.DataFrame) -> Image.Image:
        side = min(round((OVERLAY_PIXELS * max(found.shape) / min(found.shape)) ** 0.5), LONGEST_SIDE)
        image, scale = Image.fromarray(fitted(photo, side)), side / max(found.shape)
        pen = ImageDraw.Draw(image)
        for tag, (x, y, width, height) in zip(
            boxes["label"], scale * boxes[BOX_COLUMNS].to_numpy(), strict=True
        ):
            corners = x, y, x + max(width - 1, 0), y + max(height - 1, 0)
            # The white line keeps a dark colour visible on a dark photo.
            pen.rectangle(corners, outline="white", width=3)
            pen.rectangle(corners, outline=self._colours[self.label_names.index(tag)], width=2)
        # The masks come last, so that no box runs through a name.
        return outlined(np.asarray(image), found, side)

    def _save(self, image: Image.Image, path: str, **settings: Any) -> None:
        with replacing(self.folder / path) as draft:
            image.save(draft, **settings)

    def _warn_of_other_pictures(self) -> None:
        """They may be the user's own, so they are left."""
        ours = {row.get(column) for row in self._rows for column in ("mask", "overlay")}
        paths = [*self.folder.glob(f"{MASKS}/**/*.png"), *self.folder.glob(f"{OVERLAYS}/*.jpg")]
        others = {path.relative_to(self.folder).as_posix() for path in paths} - ours
        warn_of(self.folder, "pictures that are not from this run", sorted(others))
