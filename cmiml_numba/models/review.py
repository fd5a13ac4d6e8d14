"""What a person's review has settled about a tag table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.names import label_order
from cmiml_numba.data.validation import check_marks, label_names_of
from cmiml_numba.metrics.matching import row_ids, row_order


class Review(NamedTuple):
    """Two masks (n_bags, n_labels)."""

    verified: np.ndarray  # the cells that were checked
    original: np.ndarray | None  # the tags before that, if they are known

    def rows(self, chosen: np.ndarray) -> Review:
        return Review(self.verified[chosen], None if self.original is None else self.original[chosen])

    @classmethod
    def of(
        cls,
        verified: Any,
        original: Any,
        shape: tuple[int, ...],
        label_names: list[str],
        bag_ids: list[str | int] | None,
    ) -> Review:
        """From the arguments of ``fit``. A frame is matched by its names."""

        def mask(name: str, table: Any) -> np.ndarray:
            try:
                cells = check_marks(table, *shape) == 1
                cells = cells[:, label_order(label_names_of(table, shape[1]), label_names)]
            except ValueError as error:
                raise ValueError(f"{name} must be a mask like the labels: {error}") from error
            return cells[row_order(bag_ids, row_ids(table), f"{name} cells")]

        if verified is None:
            if original is not None:
                raise ValueError(
                    "original gives the tags before a review, so verified must say which were checked"
                )
            return cls(np.zeros(shape, dtype=bool), None)
        return cls(mask("verified", verified), None if original is None else mask("original", original))
