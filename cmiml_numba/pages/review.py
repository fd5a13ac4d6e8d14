"""The review page: which cells it asks about, which tags it suggests, and writing it as one file."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cmiml_numba.data.tag_table import Source, TagTable
from cmiml_numba.pages.gallery import View
from cmiml_numba.pages.page import write_page
from cmiml_numba.runtime.cache import digest
from cmiml_numba.tables.decisions import Decision

N_EXAMPLES = 4
# A verified cell was once doubted, so it is a sure example but seldom a typical one: the best others go
# first.
_LEAST_SUPPORT, _VERIFIED_SUPPORT = 0.5, 0.9
# A tag that has any suggestion this likely is offered. Its list goes on to the second number, to
# fill a screen.
_LIKELY, _POSSIBLE, _SCREEN = 0.2, 0.05, 24
# A new tag's probabilities say little, so it gets this many whatever they are.
_OF_A_NEW_TAG = 96
_MOST_A_TAG, _MOST_IN_ALL = 1000, 20_000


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


@dataclass(frozen=True)
class Question:
    bag: int
    tag: int
    given: bool
    suspicion: float
    partner: int | None  # the tag that this one seems to have been swapped with


@dataclass(frozen=True)
class Questions:
    tags: TagTable
    asked: list[Question]  # in the page's order
    examples: dict[int, list[int]]  # for each tag that is asked about, the bags that surely have it


def choose_questions(audit: pd.DataFrame, table: TagTable, most: int) -> Questions:
    """The ``most`` suspect cells of ``audit``, given or absent. The two ends of a swap come together."""
    labels = table.to_frame()
    cells = audit.assign(
        bag=labels.index.get_indexer(audit["bag_id"]),
        tag=labels.columns.get_indexer(audit["label"]),
        partner=labels.columns.get_indexer(audit["swapped_with"]),
    )
    chosen = {
        (row.bag, row.tag): Question(
            row.bag, row.tag, row.given, row.suspicion, row.partner if row.partner >= 0 else None
        )
        for row in cells.nlargest(most, "suspicion").itertuples()
    }
    ordered: dict[Question, None] = {}
    for question in chosen.values():
        ordered[question] = None
        ordered[chosen.get((question.bag, question.partner), question)] = None

    bags, tags = np.nonzero(table.having(Source.CONFIRMED) & (table.cells == 1))
    checked = pd.DataFrame({"bag": bags, "tag": tags, "support": _VERIFIED_SUPPORT})
    sure = cells["given"] & (cells["support"] > _LEAST_SUPPORT) & (cells["suspicion"] < 1 - _LEAST_SUPPORT)
    ranked = pd.concat([cells.loc[sure, list(checked)], checked]).sort_values(
        "support", ascending=False, kind="stable"
    )
    best = ranked.groupby("tag").head(N_EXAMPLES).groupby("tag")["bag"].agg(list).to_dict()
    return Questions(table, list(ordered), {tag: best.get(tag, []) for _, tag in chosen})


class Tile(NamedTuple):
    probability: float
    bags: list[int]  # one item, or the frames of a burst; the likeliest first


def choose_suggestions(
    probabilities: np.ndarray, bursts: np.ndarray | None, new_tags: Collection[int]
) -> dict[int, list[Tile]]:
    """Each tag's tiles, the likeliest first; the new tags first, and then those with most to gain.

    ``probabilities`` (n_items, n_labels) is that an item has a tag which it was not given; 0 if it is not to
    be asked.
    """
    rows_of = {}
    for tag, column in enumerate(probabilities.T):
        n_likely = np.count_nonzero(column >= _LIKELY)
        n_filling = min(np.count_nonzero(column >= _POSSIBLE), _SCREEN) if n_likely else 0
        n_new = min(np.count_nonzero(column), _OF_A_NEW_TAG) if tag in new_tags else 0
        if count := min(max(n_likely, n_filling, n_new), _MOST_A_TAG):
            rows_of[tag] = np.argsort(-column, kind="stable")[:count]
    # If there are too many, every tag keeps its best ones.
    turns = np.sort(np.concatenate([[0], *(np.arange(len(rows)) for rows in rows_of.values())]))
    longest = int(turns[:_MOST_IN_ALL][-1]) + 1

    suggestions = {}
    for tag in sorted(
        rows_of, key=lambda tag: (tag not in new_tags, -probabilities[rows_of[tag], tag].sum())
    ):
        tiles: dict[int, Tile] = {}
        for row in rows_of[tag][:longest].tolist():
            key = row if bursts is None else bursts[row]
            tiles.setdefault(key, Tile(float(probabilities[row, tag]), [])).bags.append(row)
        suggestions[tag] = list(tiles.values())
    return suggestions
