"""Maps of regions: reading a user's own, changing their size, and listing each region's pixels."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from cmiml_numba.photos.pixels.files import file_content, is_path, opened, tiff_tag, turn_upright
from cmiml_numba.photos.pixels.reading import stored_values

_PNG_BIT_DEPTH = 24  # its place in the file


class Members(NamedTuple):
    """Which pixels stand for each region. Every region has at least one."""

    rows: np.ndarray
    columns: np.ndarray
    regions: np.ndarray

    def histograms(self, bins: np.ndarray, n_bins: int, step: int = 1) -> np.ndarray:
        """(n_regions, n_bins) histograms that sum to 1, given the bin of each ``step`` x ``step`` square."""
        found = bins[self.rows // step, self.columns // step]
        size = (int(self.regions.max()) + 1) * n_bins
        counts = np.bincount(self.regions.astype(np.int64) * n_bins + found, minlength=size)
        counts = counts.reshape(-1, n_bins)
        return counts / counts.sum(axis=1, keepdims=True)


def members_of(regions: np.ndarray, shape: tuple[int, ...]) -> Members:
    """The pixels of each region in a photo of ``shape`` (h, w), which may be smaller than the map."""
    small = resized(regions, shape)
    rows, columns = np.nonzero(small >= 0)
    members = Members(rows, columns, small[rows, columns])
    lost = np.bincount(members.regions, minlength=regions.max() + 1) == 0
    if not lost.any():
        return members
    # A thin region can vanish when the mask is scaled down. It then uses the scaled pixels that overlap it.
    rows, columns = np.nonzero(np.append(lost, False)[regions])
    borrowed = rows * shape[0] // len(regions), columns * shape[1] // regions.shape[1], regions[rows, columns]
    return Members(*map(np.concatenate, zip(members, borrowed, strict=True)))


def resized(regions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The map at ``shape`` (h, w), each pixel taking the value under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(regions.shape, shape, strict=True)
    )
    return regions[rows][:, columns]


def renumbered(ids: np.ndarray) -> np.ndarray:
    """int32 ranks 0, 1, ... of the non-negative ids, and -1 for the others."""
    present = np.unique(ids)
    return np.where(ids < 0, -1, np.searchsorted(present[present >= 0], ids)).astype(np.int32)


def read_mask(mask: Any, photo_name: str, working_folder: Path = Path()) -> np.ndarray:
    """(h, w) regions numbered from 0, and -1 for none, from a path, an array or a callable."""
    source = mask() if callable(mask) else mask
    ids = _ids_in_file(working_folder / source, os.fspath(source)) if is_path(source) else np.asarray(source)
    name = mask_name(source, photo_name)
    if ids.ndim != 2:
        raise ValueError(f"{name} must have shape (h, w), not {ids.shape}")
    if ids.dtype.kind not in "biu" and not (
        ids.dtype.kind == "f" and np.isfinite(ids).all() and (ids == np.rint(ids)).all()
    ):
        raise ValueError(f"{name} must hold whole numbers")
    if not (ids >= 0).any():
        raise ValueError(f"{name} has no region: no id is 0 or more")
    return renumbered(ids)


def mask_name(mask: Any, photo_name: str) -> str:
    return f"the mask {os.fspath(mask)} of {photo_name}" if is_path(mask) else f"the mask of {photo_name}"


def _ids_in_file(path: Path, name: str) -> np.ndarray:
    content = file_content(path)
    with opened(content, name) as image:
        if not (flaw := _why_ids_are_lost(image, content)):
            turn_upright(image)
            return _ids_in(image)
    raise ValueError(f"{name} cannot be a mask, as {flaw}; save it as a grey, palette or 8-bit colour PNG")


def _why_ids_are_lost(image: Image.Image, content: bytes) -> str | None:
    is_lossy_webp = image.format == "WEBP" and b"VP8L" not in content
    is_lossy_tiff = "jpeg" in str(image.info.get("compression"))
    if image.format in ("JPEG", "AVIF", "HEIF") or is_lossy_webp or is_lossy_tiff:
        return "its lossy compression makes up ids along the borders"
    bits = content[_PNG_BIT_DEPTH] if image.format == "PNG" else tiff_tag(image, ExifTags.Base.BitsPerSample)
    if len(image.getbands()) > 1 and (bits or 8) > 8:
        return f"only 8 of each channel's {bits} bits can be read, which would merge ids"
    return None


def _ids_in(image: Image.Image) -> np.ndarray:
    if len(image.getbands()) == 1:
        ids = stored_values(image, np.asarray(image))
    else:
        ids = np.asarray(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1], dtype=np.int32)
    if not image.has_transparency_data:
        return ids
    if image.mode.startswith("I"):
        # The conversion below would first clip the ids at 255.
        return np.where(ids == image.info["transparency"], np.int32(-1), ids)
    return np.where(np.asarray(image.convert("RGBA"))[..., 3] == 0, np.int32(-1), ids)
