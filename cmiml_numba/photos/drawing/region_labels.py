"""The labels of photos' regions, as PNG masks and as rows of pictures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.pages.page import Picture
from cmiml_numba.photos.drawing.outlines import draw_labels, fitted, label_colours
from cmiml_numba.runtime.messages import warn_of
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import replacing

_SIDE = 320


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
