"""Documents with the passages that were found marked by tag."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmiml_numba.data.documents import Documents
from cmiml_numba.report.outlines import label_colours
from cmiml_numba.text.finding import THRESHOLD


@dataclass(frozen=True)
class Mark:
    tag: str
    colour: str  # as #rrggbb
    probability: float | None = None

    @property
    def is_weak(self) -> bool:
        return self.probability is not None and self.probability <= THRESHOLD


@dataclass(frozen=True)
class MarkedDocument:
    title: str
    tags: list[Mark]  # those that it was given
    passages: list[tuple[str, list[Mark]]]  # each with the tags found in it, the likeliest first


def marked_documents(
    documents: Documents, found: pd.DataFrame, chosen: Sequence[int]
) -> list[MarkedDocument]:
    """The chosen documents, marked as the table of passages ``found`` says."""
    names = documents.label_names
    colours = {
        name: f"#{bytes(rgb).hex()}" for name, rgb in zip(names, label_colours(len(names)), strict=True)
    }
    marked = []
    for bag in chosen:
        rows = found[found["document"] == documents.bag_ids[bag]]
        passages: list[tuple[str, list[Mark]]] = [(text, []) for text in documents.passages[bag]]
        for row in rows.sort_values("probability", ascending=False).itertuples():
            probability = None if np.isnan(row.probability) else row.probability
            passages[row.position][1].append(Mark(row.tag, colours[row.tag], probability))
        tags = np.flatnonzero(documents.labels[bag] == 1)
        given = [Mark(names[label], colours[names[label]]) for label in tags]
        marked.append(MarkedDocument(documents.bag_ids[bag], given, passages))
    return marked
