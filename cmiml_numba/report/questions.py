"""Which of an audit's cells the page asks about, and which bags it shows as sure examples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmiml_numba.data.tag_table import Source, TagTable

N_EXAMPLES = 4
# A verified cell was once doubted, so it is a sure example but seldom a typical one: the best others go
# first.
_LEAST_SUPPORT, _VERIFIED_SUPPORT = 0.5, 0.9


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
