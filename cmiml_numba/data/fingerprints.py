"""Short digests by which an item is known again under another name, and known to be unchanged."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

_JPEG, _SCAN = b"\xff\xd8", b"\xff\xda"


def photo_fingerprint(path: Path) -> str:
    """Of the picture alone, so that an edit of its keywords does not change it."""
    from cmiml_numba.data.photo_formats import open_image  # Bags and text need no Pillow.
    from cmiml_numba.data.raw_files import RAW_SUFFIXES, raw_preview

    content = path.read_bytes()
    if path.suffix.lower() in RAW_SUFFIXES:
        with suppress(ValueError):
            content = raw_preview(content, path.name)
    if content.startswith(_JPEG):
        return _digest(content[max(content.rfind(_SCAN), 0) :])
    # Pillow's decoders share no base class for a damaged file, which is known by its bytes.
    with suppress(Exception), open_image(io.BytesIO(content)) as image:
        return _digest(image.tobytes())
    return _digest(content)


def text_fingerprint(passages: Iterable[str]) -> str:
    """However the text is spaced or split."""
    return _digest("".join("".join(passages).split()).encode(errors="surrogatepass"))


def bag_fingerprint(instances: np.ndarray) -> str:
    """Whatever the order of its instances."""
    rows = np.ascontiguousarray(instances.clip(-3e38, 3e38), dtype="<f4")
    return _digest(b"".join(sorted(row.tobytes() for row in rows)))


def _digest(content: bytes) -> str:
    # The letter keeps a spreadsheet from taking it for a number.
    return "f" + hashlib.sha256(content).hexdigest()[:16]
