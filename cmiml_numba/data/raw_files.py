"""A camera's RAW file, seen through the preview that the camera put into it."""

from __future__ import annotations

import io
from importlib.util import find_spec

from cmiml_numba.runtime.extras import install_command

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mef", ".mos", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
RAW_ADVICE = f"RAW files need the raw extra: {install_command('raw')}"
# From LibRaw's code for how the camera was held to EXIF's.
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
_LONGEST_SIDE = 2048


def reads_raw() -> bool:
    return find_spec("rawpy") is not None


def raw_preview(content: bytes, name: str) -> bytes:
    """A JPEG file of the preview, with the shot's orientation.

    A file that has none is developed at half size.
    """
    if not reads_raw():
        raise ValueError(f"{name} cannot be read as an image: {RAW_ADVICE}")
    import rawpy
    from PIL import ExifTags, Image

    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(content))
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = _ORIENTATIONS.get(raw.sizes.flip, 1)
            try:
                preview = raw.extract_thumb().data
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                preview = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
            image = (
                Image.open(io.BytesIO(preview)) if isinstance(preview, bytes) else Image.fromarray(preview)
            )
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=95, exif=exif)
    except (rawpy.LibRawError, OSError) as error:
        raise ValueError(
            f"{name} cannot be read as an image: it is damaged, or of an unknown camera"
        ) from error
    return file.getvalue()
