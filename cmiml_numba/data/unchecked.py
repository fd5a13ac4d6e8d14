"""Keywords that a model wrote and nobody has checked. They are on the photos, but are not learned from."""

from __future__ import annotations

from typing import Any

import numpy as np


class Unchecked(dict[str, dict[str, Any]]):
    """By id: "suggested" names such keywords. "absent", if there, names the only tags known to be absent."""

    def __deepcopy__(self, memo: object) -> Unchecked:
        return self  # pandas copies a frame's notes at every step, and this one is large and never changes.


def trusted(labels: Any) -> Any:
    """A frame of labels with NaN in the cells that its notes call unchecked.

    Other labels stay as they are.
    """
    unchecked = getattr(labels, "attrs", {}).get("unchecked")
    if not unchecked or not hasattr(labels, "columns"):
        return labels
    values = labels.to_numpy(dtype=float, copy=True)
    for row, bag_id in zip(values, labels.index, strict=True):
        if own := unchecked.get(bag_id):
            if "absent" in own:
                row[(row == 0) & ~labels.columns.isin(own["absent"])] = np.nan
            row[(row == 1) & labels.columns.isin(own["suggested"])] = np.nan
    masked = type(labels)(values, *labels.axes)
    masked.attrs = {name: note for name, note in labels.attrs.items() if name != "unchecked"}
    return masked
