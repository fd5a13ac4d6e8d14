"""What the page shows beside a question, and how that is made for documents and for plain bags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cmiml_numba.data.documents import Documents
from cmiml_numba.report.review.questions import Questions

_MOST_INSTANCES = 3
# Of a longer document, the page holds the start and the passages that it marks.
_MOST_CHARACTERS = 20_000


@dataclass
class Evidence:
    """The values are JSON, which ``evidence.js`` draws according to ``kind``."""

    kind: str  # what an item is called; only a "photo" and a "document" have drawings of their own
    bags: dict[int, dict[str, Any]] = field(default_factory=dict)  # each that is asked about
    places: dict[tuple[int, int], Any] = field(default_factory=dict)  # by bag and tag: what supports the tag
    examples: dict[tuple[int, int], str] = field(default_factory=dict)  # likewise: a picture or a passage


def instance_evidence(questions: Questions, chances: Sequence[np.ndarray], noun: str = "bag") -> Evidence:
    """``chances`` has (n_instances, n_labels) probabilities for each of ``questions.bags``."""
    evidence = Evidence(noun)
    for (bag, asked), own in zip(questions.by_bag.items(), chances, strict=True):
        evidence.bags[bag] = {"size": len(own)}
        evidence.places |= {(bag, question.tag): _likeliest(own[:, question.tag]) for question in asked}
    evidence.examples = {(bag, tag): "" for tag, bags in questions.examples.items() for bag in bags}
    return evidence


def passage_evidence(
    questions: Questions, documents: Documents, chances: Sequence[np.ndarray], fitted: Sequence[np.ndarray]
) -> Evidence:
    """As :func:`instance_evidence`. ``fitted`` has the probabilities of every document, for the examples."""
    evidence = instance_evidence(questions, chances, "document")
    evidence.examples = {}
    for bag, asked in questions.by_bag.items():
        passages = documents.passages[bag]
        n_first = int((np.cumsum(list(map(len, passages))) <= _MOST_CHARACTERS).sum())
        shown = set(range(n_first)).union(*(evidence.places[bag, question.tag] for question in asked))
        evidence.bags[bag]["passages"] = {k: _cut(passages[k], _MOST_CHARACTERS) for k in sorted(shown)}
    for tag, bags in questions.examples.items():
        # A passage that several documents share is shown once.
        best = {documents.passages[bag][fitted[bag][:, tag].argmax()]: bag for bag in bags}
        evidence.examples |= {(bag, tag): _cut(passage, 300) for passage, bag in best.items()}
    return evidence


def _likeliest(chances: np.ndarray) -> list[int]:
    """The positions of the best instances, the best first. Even a false tag has a best guess."""
    order = np.argsort(-chances, kind="stable")[:_MOST_INSTANCES]
    return [int(position) for position in order if chances[position] > chances.max() / 2]


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
