"""Label masks of photos, as PNG files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.report.label_pictures import label_map
from cmiml_numba.report.outlines import label_colours
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import replacing


def mask_legend(label_names: Sequence[str]) -> pd.DataFrame:
    """What each pixel value stands for. 0 is no label."""
    return pd.DataFrame({"value": np.arange(len(label_names)) + 1, "label": label_names})


def write_masks(data: Dataset, predicted: np.ndarray, folder: Path) -> np.ndarray:
    """Write each photo's mask at its full size, and return (n_instances,) the regions' sizes in pixels.

    ``a/b.jpg`` gives ``a/b.png``; or ``a/b.jpg.png`` for every photo, if two would share a name.
    """
    assert data.origin is not None
    names = [str(Path(bag_id).with_suffix(".png")) for bag_id in data.bag_ids]
    if max(Counter(name.casefold() for name in names).values()) > 1:
        names = [f"{bag_id}.png" for bag_id in data.bag_ids]
    palette, sizes = bytes(3) + label_colours(len(data.label_names)).tobytes(), []
    by_bag = zip(data.origin.photos, np.split(predicted, data.bags.offsets[1:-1]), names, strict=True)
    for photo, labels, name in progress(by_bag, "masks", total=len(names), unit="photo"):
        (regions,) = data.origin.regions.masks([photo])
        sizes.append(np.bincount(regions[regions >= 0], minlength=len(labels)))
        few = len(data.label_names) < 256
        image = Image.fromarray((label_map(regions, labels) + 1).astype(np.uint8 if few else np.uint16))
        if few:
            image.putpalette(palette)
        with replacing(folder / name) as draft:
            image.save(draft)
    # Other PNG files may be the user's own, so warn of them and leave them.
    others = {path.relative_to(folder) for path in folder.rglob("*.png")} - set(map(Path, names))
    warn_of(folder, "masks that are not from this run", sorted(map(str, others)))
    return np.concatenate(sizes)
