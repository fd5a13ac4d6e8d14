"""A round of review: the decisions so far go into a fit, and its doubts go onto a page."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.catalogue.answers import Answers
from cmiml_numba.catalogue.writes import carry_out, summary
from cmiml_numba.data.bags import offsets_of
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.prediction import Guesses
from cmiml_numba.data.tag_table import Source
from cmiml_numba.media.medium import Options
from cmiml_numba.media.reading import medium_of
from cmiml_numba.pages.gallery import View
from cmiml_numba.pages.page import Section
from cmiml_numba.pages.review import (
    Questions,
    Tile,
    advice_on,
    choose_questions,
    choose_suggestions,
    round_as_json,
    write_review,
)
from cmiml_numba.pages.tables import write_result
from cmiml_numba.pages.writer import say_written
from cmiml_numba.runtime.messages import listed
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.storage import when_published
from cmiml_numba.state.estimator import set_live
from cmiml_numba.tables.decisions import (
    Decision,
    changed_cells,
    settled,
    with_decisions,
    with_instance_answers,
    with_tags_begun,
)

CELLS, TAGS, PAIRS = "audit.csv", "audit_tags.csv", "audit_pairs.csv"
SUGGESTIONS, PAGE = "suggestions.csv", "review.html"
FILES = CELLS, TAGS, PAIRS, SUGGESTIONS, PAGE
_ROWS_PRINTED, _MOST_UNSURE = 10, 100


def reviewed(
    items: Collection, answers: Answers, begins_tags: bool = True
) -> tuple[Collection, list[Decision]]:
    """The collection with the answers applied, and those of them that still hold. Files are imported."""
    located = answers.about(items)
    begun = with_tags_begun(items, located) if begins_tags else items
    decisions = settled(located, begun.tags)
    corrected = with_decisions(begun, decisions)
    corrected = with_instance_answers(
        corrected, answers.of_instances, [*begun.label_names, *begun.tags.ignored]
    )
    answers.keep(items)
    if answers.of_instances:
        announce(f"Answers about single {medium_of(items).parts} that are used: {len(answers.of_instances)}")
    if decisions or answers.files:
        overruled = changed_cells(begun.tags, corrected.tags)["bag_id"]
        whose = f", on {listed(overruled.unique().tolist())}" * bool(len(overruled))
        announce(f"Answers that are used: {len(decisions)}. Tags that they change: {len(overruled)}{whose}")
    return corrected, decisions


def write_own_tags(
    items: Collection,
    answers: Sequence[Decision],
    guesses: Guesses | None,
    options: Options,
    advice: str = "",
) -> None:
    """Plan the changes to the photos' keywords now, and make them once the other outputs are there."""
    entries = medium_of(items).writing.plan_own_tags(items, answers, guesses, options)

    def write() -> None:
        n_written = len(carry_out(options["catalogue"], entries))
        print(
            f"Wrote {n_written} XMP sidecar{'' if n_written == 1 else 's'} in {items.name}",
            *summary(entries),
            sep="\n",
        )
        if ending := ("cmiml undo takes that back. " * bool(n_written) + advice).strip():
            print(ending)

    when_published(write)


def next_round(
    tagger: AutoTagger,
    items: Collection,
    probabilities: np.ndarray,
    n_questions: int | None,
    asked: Any = None,
) -> tuple[Questions, dict[int, list[Tile]]]:
    """The doubts and suggestions of a model that was fitted on ``items``, about the ``asked`` ones."""
    audit = tagger.audit(items.bag_ids, swaps=True)
    if asked is not None:
        audit = audit[audit["bag_id"].isin(list(compress(items.bag_ids, asked)))]
        probabilities = probabilities * asked[:, None]

    def bursts_of(rows: list[int]) -> np.ndarray | None:
        return medium_of(items).encoding.near_duplicates(items.subset(rows), tagger.n_jobs)

    new_tags = [items.label_names.index(name) for name in items.tags.new]
    suggestions = choose_suggestions(probabilities, items.tags.having(Source.GUESSED), new_tags, bursts_of)
    return choose_questions(audit, items.tags, n_questions), suggestions


def least_sure(tagger: AutoTagger, items: Collection) -> list[tuple[str, list[str]]]:
    """For each tag, the training ``items`` whose passages or patches are most in doubt, the most first."""
    if medium_of(items).takes == "photos":
        return []
    probabilities = tagger._estimator().instance_probabilities_
    starts = offsets_of(medium_of(items).reading.sizes(items))[:-1]
    doubts = np.maximum.reduceat(probabilities * (1 - probabilities), starts) * (items.labels == 1)
    order = np.argsort(-doubts, axis=0, kind="stable")[:_MOST_UNSURE].T
    return [
        (name, [items.bag_ids[row] for row in rows])
        for name, rows in zip(items.label_names, order, strict=True)
    ]


def write_audit(
    tagger: AutoTagger,
    items: Collection,
    decisions: list[Decision],
    source: Path,
    n_questions: int | None,
    folder: Path,
) -> None:
    """The tables and the review page of a model that was fitted on ``items``, which lie at ``source``."""
    audit = tagger.audit(items.bag_ids, swaps=True)
    _write_tables(tagger, audit, folder)
    set_live(tagger, verbose=0)
    medium = medium_of(items)
    probabilities = unlisted_probabilities(tagger, items)
    questions, suggestions = next_round(tagger, items, probabilities, n_questions)
    suggested = _suggestion_table(suggestions, probabilities, items.label_frame)
    write_result(suggested, folder / SUGGESTIONS)

    views = _views(tagger, items, questions, suggestions, folder)
    named = {*suggested["bag_id"], *(decision.bag_id for decision in decisions)}
    rows = {one.bag for one in questions.asked} | {
        row for row, bag_id in enumerate(items.bag_ids) if bag_id in named
    }
    fingerprints = {decision.bag_id: decision.item for decision in decisions}
    ids = [items.bag_ids[row] for row in sorted(rows)]
    fingerprints |= dict(zip(ids, items._fingerprints(sorted(rows)), strict=True))
    write_review(folder / PAGE, source, medium.noun, questions, suggestions, views, decisions, fingerprints)
    n_likely = int((audit["suspicion"] > 0.5).sum())
    more = "; --entries shows more" if n_likely > len(questions.asked) else ""
    print(
        f"Tags that are likely wrong or missing: {n_likely}. Doubts on the page: {len(questions.asked)}{more}"
    )
    print(f"Suggestions on the page: {len(suggested)}, for {len(suggestions)} tags")
    print(advice_on(round_as_json(questions, suggestions)))
    say_written(f"{folder / PAGE}. Answer it in a browser, save, and give that file to cmiml correct.")


def unlisted_probabilities(tagger: AutoTagger, items: Collection) -> np.ndarray:
    """(n_items, n_labels) that an item has a tag which it lacks or which is unknown; 0 if that is
    not asked.
    """
    audit = tagger._audit()
    rules = tagger._estimator().rules_
    marks = items.labels
    probabilities = np.where(np.isnan(marks), audit.support, audit.suspicion * ~audit.verified)
    unfitted = np.flatnonzero(np.isnan(probabilities).any(axis=1))
    if len(unfitted):
        probabilities[unfitted] = tagger.predict_proba(items.subset(unfitted))
    # A parent follows from the keywords below it.
    is_settled = (marks == 1) | items.tags.having(Source.CONFIRMED)
    probabilities[is_settled | rules.is_withheld | rules.only_groups] = 0
    return probabilities


def _suggestion_table(
    suggestions: dict[int, list[Tile]], probabilities: np.ndarray, labels: pd.DataFrame
) -> pd.DataFrame:
    cells = [(bag, tag) for tag, tiles in suggestions.items() for tile in tiles for bag in tile.bags]
    bags, tags = np.array(cells, dtype=int).reshape(-1, 2).T
    columns = {
        "bag_id": labels.index[bags],
        "label": labels.columns[tags],
        "probability": probabilities[bags, tags],
    }
    return pd.DataFrame(columns)


def _views(
    tagger: AutoTagger,
    items: Collection,
    questions: Questions,
    suggestions: dict[int, list[Tile]],
    folder: Path,
) -> dict[int, View]:
    """A large view of each item that is asked about, and a small one of each example and each tile."""
    shown = np.zeros(items.labels.shape, dtype=bool)
    for tag, bags in questions.examples.items():
        shown[bags, tag] = True
    for tag, tiles in suggestions.items():
        shown[[bag for tile in tiles for bag in tile.bags], tag] = True
    is_asked = np.zeros(len(items), dtype=bool)
    for question in questions.asked:
        shown[question.bag, question.tag] = is_asked[question.bag] = True
    views: dict[int, View] = {}
    for is_small in (False, True):
        rows = np.flatnonzero(shown.any(axis=1) & (is_asked != is_small))
        if len(rows):
            # An item's other tags keep their own places from the one that is asked about.
            tags = pd.DataFrame(shown[rows] | (items.labels[rows] == 1), columns=items.label_names)
            drawn = medium_of(items).showing.views(
                tagger._chain(), items.subset(rows), tags, folder, is_small
            )
            views |= dict(zip(rows.tolist(), drawn, strict=True))
    return views


def _write_tables(tagger: AutoTagger, audit: pd.DataFrame, folder: Path) -> None:
    by_tag = tagger.audit_tags().reset_index()
    pairs = tagger.audit_pairs()
    for name, table in ((CELLS, audit), (TAGS, by_tag), (PAIRS, pairs)):
        write_result(table, folder / name)
    faults = by_tag[["label", "n_given", "n_false", "n_missing"]].round()
    faults = faults.set_axis(["tag", "given", "wrong", "missing"], axis=1).convert_dtypes()
    n_faults = faults["wrong"] + faults["missing"]
    if n_faults.any():
        worst = faults.loc[n_faults[n_faults > 0].nlargest(_ROWS_PRINTED).index]
        note = f"How often each seems to be wrong or missing. {TAGS} has every tag."
        print(Section("Tags with the most faults", [note], worst).as_text())
    if len(pairs):
        print(Section("Related tags", [f"{PAIRS} has every pair."], pairs.head(_ROWS_PRINTED)).as_text())
