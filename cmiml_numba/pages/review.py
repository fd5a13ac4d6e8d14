"""The review page: which cells it asks about, which tags it suggests, and writing it as one file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmiml_numba.data.tag_table import Source, TagTable
from cmiml_numba.pages.gallery import View
from cmiml_numba.pages.page import write_page
from cmiml_numba.runtime.cache import digest
from cmiml_numba.tables.decisions import Decision

N_EXAMPLES = 4
# A question is worth asking if its answer is this likely to change what the files say.
WORTH_ASKING = 0.2
# A verified cell was once doubted, so it is a sure example but seldom a typical one: the best others go
# first.
_LEAST_SUPPORT, _VERIFIED_SUPPORT = 0.5, 0.9
# A tag's suggestions go on to this probability, to fill a screen.
_POSSIBLE, _SCREEN = 0.05, 24
_MOST_QUESTIONS = 300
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
    table = questions.tags
    ids = table.bag_ids or []
    decided = decisions_as_json(earlier)
    data = {
        "kind": noun,
        # A browser gives all local files one storage, so the key must tell collections apart.
        "collection": digest(str(source), ids, table.label_names)[:16],
        "round": digest(decided)[:8],
        "ids": ids,
        "tags": table.label_names,
        "earlier": decided,
        "fingerprints": list(fingerprints.items()),
        "views": [[ids[bag], view | tags_of_item(table, bag)] for bag, view in views.items()],
        "asked": round_as_json(questions, suggestions),
    }
    write_page("review.html", path, title=f"Tag review: {source.name}", data=data, is_live=False)


def decisions_as_json(decisions: Sequence[Decision]) -> list[dict[str, Any]]:
    return [
        {"id": one.bag_id, "label": one.label, "given": one.given, "present": one.present}
        for one in decisions
    ]


def tags_of_item(table: TagTable, row: int) -> dict[str, list[str]]:
    is_guess = table.sources is not None and table.sources[row] == Source.GUESSED
    masks = {"tags": table.cells[row] == 1, "guesses": is_guess & (table.cells[row] != 1)}
    return {key: [table.label_names[tag] for tag in np.flatnonzero(mask)] for key, mask in masks.items()}


def round_as_json(questions: Questions, suggestions: Mapping[int, list[Tile]]) -> dict[str, Any]:
    """What a page asks. It goes by ids and names, so it holds while items and tags come and go."""
    table = questions.tags
    ids, names, is_guess = table.bag_ids or [], table.label_names, table.having(Source.GUESSED)

    def cell(bag: int, tag: int) -> list[Any]:
        """The item; False if it lacks the tag, or None if that is unknown; and whether it is guessed."""
        is_unknown = is_guess[bag, tag] or np.isnan(table.cells[bag, tag])
        return [ids[bag], None if is_unknown else False, bool(is_guess[bag, tag])]

    asked = [
        {
            "id": ids[one.bag],
            "label": names[one.tag],
            "given": one.given,
            "suspicion": round(one.suspicion, 3),
            "partner": None if one.partner is None else names[one.partner],
        }
        for one in questions.asked
    ]
    return {
        "questions": asked,
        "suggestions": [
            [
                names[tag],
                [[round(tile.probability, 3), *(cell(bag, tag) for bag in tile.bags)] for tile in tiles],
            ]
            for tag, tiles in suggestions.items()
        ],
        "examples": [[names[tag], [ids[bag] for bag in bags]] for tag, bags in questions.examples.items()],
        "worthAsking": WORTH_ASKING,
        "startsWithGrid": bool(table.new),
    }


def advice_on(asked: Mapping[str, Any]) -> str:
    """How many of a round's questions are worth a person's time. ``templates/answers.js`` counts alike."""
    cells = {(one["id"], one["label"]) for one in asked["questions"] if one["suspicion"] >= WORTH_ASKING}
    for label, tiles in asked["suggestions"]:
        for probability, *members in tiles:
            cells |= {
                (bag_id, label)
                for bag_id, _, is_guess in members
                if abs(is_guess - probability) >= WORTH_ASKING
            }
    if not cells:
        return "Further review is not worth your time: no open question is likely to change a tag."
    return f"Questions worth your time: {len(cells)}."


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


def choose_questions(audit: pd.DataFrame, table: TagTable, most: int | None) -> Questions:
    """The ``most`` suspect cells of ``audit``, given or absent; by default those that are in any doubt.

    The two ends of a swap come together.
    """
    labels = table.to_frame()
    cells = audit.assign(
        bag=labels.index.get_indexer(audit["bag_id"]),
        tag=labels.columns.get_indexer(audit["label"]),
        partner=labels.columns.get_indexer(audit["swapped_with"]),
    )
    cells = cells[~table.having(Source.GUESSED)[cells["bag"], cells["tag"]]]
    if most is None:
        most = min(int((cells["suspicion"] >= _POSSIBLE).sum()), _MOST_QUESTIONS)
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
    probabilities: np.ndarray,
    is_guess: np.ndarray,
    new_tags: Collection[int],
    bursts_of: Callable[[list[int]], np.ndarray | None] = lambda _: None,
) -> dict[int, list[Tile]]:
    """Each tag's tiles; the new tags first, and then those with most to gain.

    ``probabilities`` (n_items, n_labels) is that an item has a tag which no person gave it; 0 if it is not to
    be asked. The likeliest come first. The guesses that are in the files follow, the least sure first.
    """
    rows_of = {}
    for tag, (column, guessed) in enumerate(zip(probabilities.T, is_guess.T, strict=True)):
        guesses = np.flatnonzero(guessed & (column > 0))
        others = np.where(guessed, 0, column)
        n_likely = np.count_nonzero(others >= WORTH_ASKING)
        n_filling = min(np.count_nonzero(others >= _POSSIBLE), _SCREEN) if n_likely else 0
        n_new = min(np.count_nonzero(others), _OF_A_NEW_TAG) if tag in new_tags else 0
        best = np.argsort(-others, kind="stable")[: max(n_likely, n_filling, n_new)]
        if len(rows := np.r_[best, guesses[np.argsort(column[guesses], kind="stable")]]):
            rows_of[tag] = rows[:_MOST_A_TAG]
    # If there are too many, every tag keeps its best ones.
    turns = np.sort(np.concatenate([[0], *(np.arange(len(rows)) for rows in rows_of.values())]))
    longest = int(turns[:_MOST_IN_ALL][-1]) + 1
    shown = sorted({row for rows in rows_of.values() for row in rows[:longest].tolist()})
    bursts = bursts_of(shown) if shown else None
    burst_of = dict(zip(shown, shown if bursts is None else bursts, strict=True))

    def gain(tag: int) -> float:
        return np.abs(is_guess[rows_of[tag], tag] - probabilities[rows_of[tag], tag]).sum()

    suggestions = {}
    for tag in sorted(rows_of, key=lambda tag: (tag not in new_tags, -gain(tag))):
        tiles: dict[tuple[int, bool, bool], Tile] = {}
        for row in rows_of[tag][:longest].tolist():
            # Frames that the model tells apart get an answer each.
            key = burst_of[row], is_guess[row, tag], probabilities[row, tag] > 0.5
            tiles.setdefault(key, Tile(float(probabilities[row, tag]), [])).bags.append(row)
        suggestions[tag] = list(tiles.values())
    return suggestions
