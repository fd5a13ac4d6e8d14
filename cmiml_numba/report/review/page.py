"""Writing the review page. Its script, its style and its data are all within the one file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from cmiml_numba.io.decisions import Decision
from cmiml_numba.report.page import write_page
from cmiml_numba.report.review.evidence import Evidence
from cmiml_numba.report.review.questions import Questions
from cmiml_numba.runtime.cache import digest


def write_review(
    path: Path,
    name: str,
    source: Path,
    questions: Questions,
    evidence: Evidence,
    earlier: Sequence[Decision],
    fingerprints: Mapping[str, str],
) -> None:
    """The page for the collection at ``source``. It saves the ``earlier`` decisions with the new ones."""
    ids, tags = list(questions.labels.index), list(questions.labels.columns)
    labels = questions.labels.to_numpy() == 1
    decided = [
        {"id": entry.bag_id, "label": entry.label, "given": entry.given, "present": entry.present}
        for entry in earlier
    ]
    data = {
        "kind": evidence.kind,
        # A browser gives all local files one storage, so the key must tell collections apart.
        "collection": digest(str(source), ids, tags)[:16],
        "round": digest(decided)[:8],
        "ids": ids,
        "tags": tags,
        "earlier": decided,
        "fingerprints": list(fingerprints.items()),
        "bags": {
            bag: shown | {"tags": labels[bag].nonzero()[0].tolist()} for bag, shown in evidence.bags.items()
        },
        "examples": {
            tag: [
                {"bag": bag, "shown": evidence.examples[bag, tag]}
                for bag in bags
                if (bag, tag) in evidence.examples
            ]
            for tag, bags in questions.examples.items()
        },
        "questions": [
            vars(question)
            | {
                "suspicion": round(question.suspicion, 3),
                "place": evidence.places[question.bag, question.tag],
            }
            for question in questions.asked
        ],
    }
    write_page("review/page.html", path, name=name, data=data)
