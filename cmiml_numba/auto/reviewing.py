"""A round of review: the decisions so far go into a fit, and its doubts go onto a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.data.collection import Collection
from cmiml_numba.io.decisions import Decision, applied, decisions_about
from cmiml_numba.media.corrections import changed_cells
from cmiml_numba.media.reading import medium_of
from cmiml_numba.report.page import Section
from cmiml_numba.report.review.page import write_review
from cmiml_numba.report.review.questions import choose_questions
from cmiml_numba.report.tables import write_result
from cmiml_numba.report.writer import say_written
from cmiml_numba.runtime.progress import announce
from cmiml_numba.state.estimator import set_live

CELLS, TAGS, PAIRS, PAGE = FILES = "audit.csv", "audit_tags.csv", "audit_pairs.csv", "review.html"
_ROWS_PRINTED = 10


@dataclass(frozen=True)
class Reviewed:
    """A collection's tags with a reviewer's decisions applied. The frames are (n_items, n_labels)."""

    decisions: list[Decision]
    labels: pd.DataFrame  # corrected
    verified: pd.DataFrame
    original: pd.DataFrame  # before the decisions

    @classmethod
    def of(cls, items: Collection, files: Sequence[Path]) -> Reviewed:
        decisions = decisions_about(items, files)
        labels, verified = applied(decisions, items)
        # The table may have been corrected since, so the decisions know best what it said.
        undone = [replace(one, present=one.given) for one in decisions if one.given is not None]
        before = items.label_frame
        before.attrs.clear()  # The decisions of several rounds may have been about several classes.
        if files:
            announce(
                f"Decisions: {len(decisions)}; tags changed: {len(changed_cells(items.label_frame, labels))}"
            )
        return cls(decisions, labels, verified, applied(undone, before)[0].fillna(labels).fillna(0))

    def within(self, items: Collection) -> Reviewed:
        """For the items that are left once the unreadable ones are dropped."""
        frames = (frame.loc[items.bag_ids] for frame in (self.labels, self.verified, self.original))
        return Reviewed(self.decisions, *frames)

    def fit(self, tagger: AutoTagger, items: Collection, client: Any = None) -> AutoTagger:
        return tagger.fit(items, self.labels, self.verified, original=self.original, client=client)


def write_audit(
    tagger: AutoTagger, items: Collection, reviewed: Reviewed, source: Path, n_questions: int, folder: Path
) -> None:
    """The tables and the review page of a model that was fitted on ``items``, which lie at ``source``."""
    audit = tagger.audit(items.bag_ids, swaps=True)
    _write_tables(tagger, audit, folder)
    questions = choose_questions(audit, reviewed.labels, reviewed.verified, n_questions)
    set_live(tagger, verbose=0)
    evidence = medium_of(items).evidence(tagger._chain(), items, questions, folder)
    decided = {decision.bag_id for decision in reviewed.decisions}
    rows = {*questions.bags, *(row for row, bag_id in enumerate(items.bag_ids) if bag_id in decided)}
    fingerprints = {decision.bag_id: decision.item for decision in reviewed.decisions}
    fingerprints |= {items.bag_ids[row]: items._fingerprint(row) for row in sorted(rows)}
    write_review(folder / PAGE, source.name, source, questions, evidence, reviewed.decisions, fingerprints)
    n_likely = int((audit["suspicion"] > 0.5).sum())
    more = "; --entries shows more" if n_likely > len(questions.asked) else ""
    print(f"Likely wrong: {n_likely}. Questions on the page: {len(questions.asked)}{more}")
    say_written(folder / PAGE)


def _write_tables(tagger: AutoTagger, audit: pd.DataFrame, folder: Path) -> None:
    by_tag = tagger.audit_tags().reset_index()
    pairs = tagger.audit_pairs()
    for name, table in ((CELLS, audit), (TAGS, by_tag), (PAIRS, pairs)):
        write_result(table, folder / name)
    worst = by_tag.loc[(by_tag["n_false"] + by_tag["n_missing"]).nlargest(_ROWS_PRINTED).index]
    note = f"The expected numbers of false and missing tags. {TAGS} has every tag."
    print(Section("Tags with the most faults", [note], worst.round(2)).as_text())
    if len(pairs):
        print(Section("Related tags", [f"{PAIRS} has every pair."], pairs.head(_ROWS_PRINTED)).as_text())
