"""People's answers about single instances: read from a frame, and kept with a model so that they stick."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.collection import layout_fingerprint
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.names import match_names
from cmiml_numba.data.tag_table import Evidence, TagTable, show_answers
from cmiml_numba.models.tag_table.rules import named_backgrounds
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.messages import item_noun, listed

_COLUMNS = ["bag_id", "position", "label", "present"]
_PRESENT = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
# By a bag's ``layout_fingerprint`` and then by tag, the pairs of a position and its answer.
KeptAnswers = dict[str, dict[str, list[Any]]]


def with_evidence(table: TagTable, frame: Any, ids: Sequence[Any] | None = None) -> TagTable:
    """With the answers of ``fit(..., evidence=frame)``, and the tags that they imply.

    The items go by their ``ids``, or else by the table's, or else by their positions.
    """
    if frame is None:
        return table
    if not (isinstance(frame, pd.DataFrame) and set(_COLUMNS) <= set(frame)):
        raise ValueError(f"evidence must be a DataFrame with the columns {listed(_COLUMNS)}")
    names = table.label_names
    rows = _rows_of(frame["bag_id"], ids or table.bag_ids or range(len(table)))
    tags = match_names(list(map(str, frame["label"])), names)
    meanings = [meaning_of_yes(name, table) for name in names]
    evidence = [
        {name: dict(answers) for name, answers in of_item.items()}
        for of_item in table.evidence or [{}] * len(table)
    ]
    implied = np.full(table.cells.shape, np.nan)
    for row, tag, cells in zip(rows, tags, frame[_COLUMNS].itertuples(), strict=True):
        place = f"row {cells.Index!r} of the evidence"
        position = id_key(str(cells.position))
        present = _PRESENT.get(id_key(str(cells.present)).lower())
        if tag is None:
            raise ValueError(f"{place}: there is no tag {cells.label!r}; the tags are {listed(names)}")
        if present is None or not position.isdecimal():
            raise ValueError(f"{place}: position must be a whole number from 0, and present yes or no")
        meaning = meanings[tag] if present else {names[tag]: False}
        for name, answer in meaning.items():
            if evidence[row].setdefault(name, {}).setdefault(int(position), answer) != answer:
                raise ValueError(f"{place}: an earlier answer about that instance says the opposite")
            if answer:
                implied[row, tag] = 1
    return replace(table.corrected(implied) if (implied == 1).any() else table, evidence=evidence)


def meaning_of_yes(name: str, table: TagTable) -> dict[str, bool]:
    """By tag, what follows for an instance that has the tag ``name``.

    A slide with a tumour has normal tissue too, so a background class says only what the instance is not.
    """
    for classes in table.classes:
        if name in classes and named_backgrounds(classes, [range(len(classes))])[classes.index(name)]:
            return {other: False for other in classes if other != name}
    return {name: True}


def _rows_of(named: pd.Series, ids: Sequence[Any]) -> Iterator[int]:
    """The item that each cell names. From a CSV file, pandas makes the number 7 of the id "007"."""
    as_text = [id_key(str(bag_id)) for bag_id in ids]
    as_numbers = [int(key) if key.isdecimal() else key for key in as_text]
    counts = Counter([*as_text, *(key for key in as_numbers if isinstance(key, int))])
    rows = {key: row for keys in (as_text, as_numbers) for row, key in enumerate(keys)}
    for index, bag_id in named.items():
        key: Any = id_key(str(bag_id))
        if isinstance(bag_id, Real) and key.isdecimal():
            key = int(key)
        if counts[key] != 1:
            problem = "several items have the id" if counts[key] else "there is no item"
            raise ValueError(
                f"row {index!r} of the evidence: {problem} {bag_id!r}; the ids are like {listed(as_text[:2])}"
            )
        yield rows[key]


def check_positions(training: Training) -> None:
    """Refuse an answer about an instance that its bag does not have."""
    for row, evidence in enumerate(training.evidence):
        size = training.bags.offsets[row + 1] - training.bags.offsets[row]
        if (last := max(map(max, evidence.values()), default=0)) >= size:
            name = f"{item_noun()} {training.bag_ids[row] if training.bag_ids else row!r}"
            raise ValueError(f"the evidence names position {last} of {name}, whose last is {size - 1}")


def answer_table(training: Training) -> np.ndarray:
    """(n_instances, n_labels) 1 for yes, 0 for no, and NaN where there is no answer."""
    answers = np.full((training.bags.offsets[-1], len(training.label_names)), np.nan, np.float32)
    show_by_bag(answers, training.bags, training.evidence, training.label_names)
    return answers


def show_by_bag(values: np.ndarray, bags: Bags, evidence: Sequence[Evidence], label_names: list[str]) -> None:
    """Put 1 or 0 into ``values`` (n_instances, n_labels) wherever the bags' ``evidence`` has an answer."""
    for row, of_bag in enumerate(evidence):
        show_answers(values[bags.offsets[row] : bags.offsets[row + 1]], of_bag, label_names)


def kept_answers(training: Training) -> KeptAnswers:
    """The answers as a model file holds them, with no item's id or content. Copies of a bag pool theirs."""
    kept: KeptAnswers = {}
    for row, evidence in enumerate(training.evidence):
        of_bag = kept.setdefault(_fingerprint(training.bags, row), {}) if evidence else {}
        for name, answers in evidence.items():
            of_bag.setdefault(name, []).extend(map(list, answers.items()))
    return kept


def recalled_answers(kept: KeptAnswers, bags: Bags) -> list[Evidence]:
    """For each bag, the answers that were given about a training bag with just its instances."""
    by_bag = (kept.get(_fingerprint(bags, row), {}) for row in range(len(bags)))
    return [{name: dict(pairs) for name, pairs in of_bag.items()} for of_bag in by_bag]


def _fingerprint(bags: Bags, row: int) -> str:
    return layout_fingerprint(bags.passages[row] if bags.passages else bags[row])
