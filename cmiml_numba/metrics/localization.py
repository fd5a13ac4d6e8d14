"""How well the maps of photos agree with true boxes and true pixel labels.

``found`` is a ``PhotoMaps`` throughout. Each photo is reduced to a few counts, so the maps can stream.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from cmiml_numba.data.names import match_names
from cmiml_numba.data.validation import check_count

BOX_COLUMNS = ["x", "y", "width", "height"]


class BoxMatch(NamedTuple):
    """One tag in one photo that truly has it."""

    label: str
    overlap: float  # the greatest intersection over union of the tag's first box with a true one
    inside: int  # pixels of its mask that lie in a true box
    painted: int  # pixels of its mask


def corloc(maps: Iterable[Any], true_boxes: Iterable[Any]) -> float:
    """Measure how often a tag's best box finds one of its objects.

    A tag is found in a photo if its first box has an intersection over union of at least ½ with one of its
    true boxes. A tag without a box there is not found.

    Parameters
    ----------
    maps : iterable of n_photos PhotoMaps
        As from ``locate``, usually with the true tags given.
    true_boxes : iterable of n_photos DataFrames
        One row an object: ``label``, which is a name, and ``x``, ``y``, ``width`` and ``height`` in pixels.

    Returns
    -------
    float
        The fraction of a tag's photos in which it is found, averaged over the tags. NaN without true boxes.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> found = cm.PhotoMaps((1, 4), ["cat"], [0], [[[1, 1, 1, 0]]])
    >>> cm.corloc([found], [{"label": ["cat"], "x": 0, "y": 0, "width": 2, "height": 1}])
    1.0
    """
    return float(box_table(_all_matches(maps, true_boxes))["corloc"].mean())


def in_box_share(maps: Iterable[Any], true_boxes: Iterable[Any]) -> float:
    """Measure how much of each tag's masks lies on its objects.

    Only the photos with a true box of the tag count. A pixel is in a box if its centre is.

    Parameters
    ----------
    maps : iterable of n_photos PhotoMaps
        As from ``locate``, usually with the true tags given.
    true_boxes : iterable of n_photos DataFrames
        One row an object: ``label``, which is a name, and ``x``, ``y``, ``width`` and ``height`` in pixels.

    Returns
    -------
    float
        The fraction of all of a tag's mask pixels that lie in its true boxes, averaged over the tags. A tag
        whose masks are all empty scores 0. NaN without true boxes.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> found = cm.PhotoMaps((1, 4), ["cat"], [0], [[[1, 1, 1, 1]]])
    >>> cm.in_box_share([found], [{"label": ["cat"], "x": 0, "y": 0, "width": 3, "height": 1}])
    0.75
    """
    return float(box_table(_all_matches(maps, true_boxes))["in_box"].mean())


def mean_iou(maps: Iterable[Any], true_labels: Iterable[Any]) -> float:
    """Measure the intersection over union of each tag's pixels in ``labels`` with its true pixels.

    Parameters
    ----------
    maps : iterable of n_photos PhotoMaps
        As from ``locate``. A pixel whose label is -1 counts as missed.
    true_labels : iterable of n_photos (h, w) arrays of int
        Each pixel's index into the maps' ``label_names``. A pixel with -1 is void, and is left out.

    Returns
    -------
    float
        Pixels are summed over the photos, and the mean is over the tags that truly occur. NaN if none does.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> found = cm.PhotoMaps((1, 4), ["cat"], [0], [[[1, 0, 0, 1]]])
    >>> cm.mean_iou([found], [[[0, 0, -1, -1]]])
    0.5
    """
    return float(pixel_table(_summed_counts(maps, true_labels))["iou"].mean())


def pixel_accuracy(maps: Iterable[Any], true_labels: Iterable[Any], near_edges: int | None = None) -> float:
    """Measure the fraction of pixels that have their true tag in ``labels``.

    Parameters
    ----------
    maps : iterable of n_photos PhotoMaps
        As from ``locate``. A pixel whose label is -1 counts as wrong.
    true_labels : iterable of n_photos (h, w) arrays of int
        Each pixel's index into the maps' ``label_names``. A pixel with -1 is void, and is left out.
    near_edges : int, optional
        Count only the pixels that are at most this far from a pixel that is void or has another true label.
        The photo's border is no edge.

    Returns
    -------
    float
        Pixels are summed over the photos. NaN if none counts.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> found = cm.PhotoMaps((1, 5), ["cat"], [0], [[[1, 1, 1, 0, 0]]])
    >>> truth = [[0, 0, 0, 0, -1]]
    >>> cm.pixel_accuracy([found], [truth]), cm.pixel_accuracy([found], [truth], near_edges=2)
    (0.75, 0.5)
    """
    reach = None if near_edges is None else check_count("near_edges", near_edges)
    return counted_accuracy(_summed_counts(maps, true_labels, reach))


def box_matches(found: Any, true_boxes: Any) -> list[BoxMatch]:
    """One match for each tag that has a true box in this photo."""
    truth, matches = pd.DataFrame(true_boxes), []
    if truth.empty:
        return []
    if absent := [column for column in ["label", *BOX_COLUMNS] if column not in truth]:
        raise ValueError(f"the true boxes lack the columns {absent}")
    true = truth[BOX_COLUMNS].to_numpy(float)
    if not np.isfinite(true).all() or (true[:, 2:] < 0).any():
        raise ValueError("a true box must have finite numbers, and no negative size")
    indices = match_names(list(map(str, truth["label"])), found.label_names)
    if None in indices:
        raise ValueError(f"the model has no tag {truth['label'].iloc[indices.index(None)]!r}")
    known = np.array(indices, dtype=np.int64)
    for index in dict.fromkeys(known.tolist()):
        name, boxes = found.label_names[index], true[known == index]
        predicted = found.boxes.loc[found.boxes["label"] == name, BOX_COLUMNS].to_numpy(float)
        mask, within = found.mask(name), np.zeros(found.shape, dtype=bool)
        for left, top, right, bottom in np.ceil(_corners(boxes) - 0.5).clip(0).astype(int):
            within[top:bottom, left:right] = True
        overlap = float(box_overlaps(predicted[0], boxes).max()) if len(predicted) else 0.0
        matches.append(BoxMatch(name, overlap, int(np.sum(mask & within)), int(mask.sum())))
    return matches


def box_precision(found: Sequence[pd.DataFrame], true_boxes: Sequence[pd.DataFrame]) -> float:
    """One tag's average precision at an overlap of ½, as in VOC 2010, from its boxes in each photo."""
    hits = []
    for predicted, truth in zip(found, true_boxes, strict=True):
        true = truth[BOX_COLUMNS].to_numpy(float)
        is_taken = np.zeros(len(true), dtype=bool)
        for *box, score in predicted.sort_values("score", ascending=False)[[*BOX_COLUMNS, "score"]].to_numpy(
            float
        ):
            overlaps = box_overlaps(np.array(box), true)
            is_hit = overlaps.max(initial=0) >= 0.5 and not is_taken[overlaps.argmax()]
            if is_hit:
                is_taken[overlaps.argmax()] = True
            hits.append((score, is_hit))
    # Of boxes with one score, the wrong ones come first.
    ranked = np.array([is_hit for _, is_hit in sorted(hits, key=lambda hit: (-hit[0], hit[1]))], dtype=bool)
    precisions = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    n_true = sum(map(len, true_boxes))
    return float(np.maximum.accumulate(precisions[::-1])[::-1][ranked].sum() / n_true) if n_true else np.nan


def box_overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n,) the intersection over union of a box (4,) with each of ``others`` (n, 4): x, y, width, height."""
    first, rest = _corners(box[None]), _corners(others)
    sides = np.minimum(first[:, 2:], rest[:, 2:]) - np.maximum(first[:, :2], rest[:, :2])
    shared = sides.clip(0).prod(axis=1)
    return shared / np.maximum(box[2:].prod() + others[:, 2:].prod(axis=1) - shared, 1e-12)


def box_table(matches: Sequence[BoxMatch]) -> pd.DataFrame:
    """By label: ``n_photos``, ``corloc`` and ``in_box``."""
    frame = pd.DataFrame(matches, columns=BoxMatch._fields)
    sums = frame.assign(n_photos=1, hits=frame["overlap"] >= 0.5).groupby("label").sum().astype(float)
    means = {"corloc": sums["hits"] / sums["n_photos"], "in_box": sums["inside"] / sums["painted"].clip(1)}
    return pd.DataFrame({"n_photos": sums["n_photos"].astype(int), **means})


def pixel_counts(found: Any, true_labels: Any, reach: int | None = None) -> np.ndarray:
    """(3, n_labels) each label's right, true and predicted pixels: not void, and within reach of an edge."""
    truth, n_labels = np.asarray(true_labels), len(found.label_names)
    if truth.shape != found.shape:
        raise ValueError(f"true labels of shape {truth.shape} do not match a photo of shape {found.shape}")
    if truth.dtype.kind not in "iu" or truth.min() < -1 or truth.max() >= n_labels:
        raise ValueError(f"a true label must be -1 or the index of one of the {n_labels} labels")
    if reach is not None:
        truth = edge_band(truth.astype(np.int64), reach)
    predicted, truth = found.labels[truth >= 0], truth[truth >= 0]
    kinds = truth[predicted == truth], truth, predicted[predicted >= 0]
    return np.array([np.bincount(labels.astype(np.int64), minlength=n_labels) for labels in kinds])


def pixel_table(counts: np.ndarray) -> pd.DataFrame:
    """By label index, from summed :func:`pixel_counts`: ``pixel_accuracy`` and ``iou``, if it occurs."""
    occurs = np.flatnonzero(counts[1])
    right, true, predicted = counts[:, occurs]
    return pd.DataFrame({"pixel_accuracy": right / true, "iou": right / (true + predicted - right)}, occurs)


def counted_accuracy(counts: np.ndarray) -> float:
    """The fraction of right pixels in :func:`pixel_counts`, or NaN if all are void."""
    return float(counts[0].sum() / counts[1].sum()) if counts[1].any() else np.nan


def edge_band(true_labels: np.ndarray, reach: int) -> np.ndarray:
    """(h, w) the labels, void except within ``reach`` pixels of a pixel that has another label or is void."""
    down, across = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disc = down**2 + across**2 <= reach**2
    highest = ndimage.maximum_filter(true_labels, footprint=disc, mode="nearest")
    lowest = ndimage.minimum_filter(true_labels, footprint=disc, mode="nearest")
    return np.where(highest != lowest, true_labels, -1)


def _corners(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _all_matches(maps: Iterable[Any], true_boxes: Iterable[Any]) -> list[BoxMatch]:
    return [match for pair in _pairs(maps, true_boxes) for match in box_matches(*pair)]


def _summed_counts(maps: Iterable[Any], true_labels: Iterable[Any], reach: int | None = None) -> np.ndarray:
    counts = [pixel_counts(found, truth, reach) for found, truth in _pairs(maps, true_labels)]
    return np.sum(counts, axis=0) if counts else np.zeros((3, 0))


def _pairs(maps: Iterable[Any], truths: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    for found, truth in zip_longest(maps, truths):
        if found is None or truth is None:
            raise ValueError("there must be as many maps as true annotations: give one for each photo")
        yield found, truth
