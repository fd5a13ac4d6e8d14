"""A data set of regions, from photos with tags or with a known label for each pixel."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cmiml_numba.data.dataset import Dataset, PhotoOrigin
from cmiml_numba.data.tag_table import as_tag_table
from cmiml_numba.photos.collection import Photos
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.runtime.threads import map_on_threads


def tagged_dataset(paths: list[Path], tags: pd.DataFrame, features: str) -> Dataset:
    """With automatic regions."""
    return PhotoRegions(features, verbose=1).dataset(Photos(paths, as_tag_table(tags)))


def photo_dataset(
    photos: Sequence[Any],
    bag_ids: Sequence[str],
    regions: PhotoRegions,
    true_map: Callable[[Any], np.ndarray],
    label_names: Sequence[str],
) -> Dataset:
    """Fit ``regions``. A photo's tags are the labels in its true map; a region takes its commonest one."""
    bags = regions.set_params(verbose=1).fit_transform(photos)
    regions.set_params(verbose=0)
    counts = list(
        map_on_threads(
            lambda photo: _pixel_counts(photo, clone(regions), true_map, len(label_names)), photos, None
        )
    )
    pixel_counts = np.concatenate(counts)
    return Dataset(
        bags,
        np.array([of_photo.any(axis=0) for of_photo in counts]),
        label_names,
        bag_ids,
        np.where(pixel_counts.any(axis=1), pixel_counts.argmax(axis=1), -1),
        regions.get_feature_names_out(),
        pixel_counts=pixel_counts,
        origin=PhotoOrigin(photos, regions, true_map),
    )


def _pixel_counts(
    photo: Any, regions: PhotoRegions, true_map: Callable[[Any], np.ndarray], n_labels: int
) -> np.ndarray:
    """(n_regions, n_labels) how many pixels of each region have each label."""
    mask, truth = regions.masks([photo])[0], true_map(photo)
    known = (mask >= 0) & (truth >= 0)
    counts = np.bincount(mask[known] * n_labels + truth[known], minlength=(mask.max() + 1) * n_labels)
    return counts.reshape(-1, n_labels)
