"""Writing the review page. Its scripts, its style and its data are all within the one file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cmiml_numba.io.decisions import Decision
from cmiml_numba.report.page import write_page
from cmiml_numba.report.questions import Questions
from cmiml_numba.report.suggestions import Tile
from cmiml_numba.report.views import View
from cmiml_numba.runtime.cache import digest


def write_review(
    path: Path,
    source: Path,
    noun: str,
    questions: Questions,
    suggestions: Mapping[int, list[Tile]],
    views: Mapping[int, View],
    earlier: Sequence[Decision],
    fingerprints: Mapping[str, str],
) -> None:
    """The page for the collection at ``source``. It saves the ``earlier`` decisions with the new ones."""
    ids = questions.tags.bag_ids
    tags = questions.tags.label_names
    marks = questions.tags.cells
    decided = [
        {"id": entry.bag_id, "label": entry.label, "given": entry.given, "present": entry.present}
        for entry in earlier
    ]

    def cells(tile: Tile, tag: int) -> list[list[int | None]]:
        """Each item, with False if it lacks the tag, or None if that is unknown."""
        return [[bag, None if np.isnan(marks[bag, tag]) else False] for bag in tile.bags]

    data = {
        "kind": noun,
        # A browser gives all local files one storage, so the key must tell collections apart.
        "collection": digest(str(source), ids, tags)[:16],
        "round": digest(decided)[:8],
        "ids": ids,
        "tags": tags,
        "earlier": decided,
        "fingerprints": list(fingerprints.items()),
        "views": {
            bag: view | {"tags": np.flatnonzero(marks[bag] == 1).tolist()} for bag, view in views.items()
        },
        "examples": questions.examples,
        "questions": [vars(one) | {"suspicion": round(one.suspicion, 3)} for one in questions.asked],
        "suggestions": [
            {"tag": tag, "tiles": [[round(tile.probability, 3), *cells(tile, tag)] for tile in tiles]}
            for tag, tiles in suggestions.items()
        ],
        "startsWithGrid": bool(questions.tags.new),
    }
    write_page("review.html", path, title=f"Tag review: {source.name}", data=data)
