"""The gallery of a model's answers: the tags that it predicts, or where it finds the given ones."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.collection import Collection
from cmiml_numba.media.chain import Chain, can
from cmiml_numba.media.medium import Options
from cmiml_numba.media.reading import medium_of
from cmiml_numba.registry import Can
from cmiml_numba.report.gallery import PAGE, PAGE_SIZE, Gallery
from cmiml_numba.report.page import Section
from cmiml_numba.report.sections import suspect_sections, tag_section
from cmiml_numba.report.writer import Report, say_written
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import remove

_HOW = "Choose a tag, or point at one, to see it alone. Open a {noun} to see it large."


def write_predicted_maps(
    chain: Chain, items: Collection, scores: np.ndarray, chosen: np.ndarray, options: Options
) -> None:
    """The gallery and the files of places that the ``options`` of ``cmiml predict`` ask for."""
    if not options.keys() & {"maps", "coco"}:
        return
    medium = medium_of(items)
    located = medium.with_side_files(chain, items, medium.locate(chain, items, None), options)
    if "maps" in options:
        gallery = _predicted_gallery(chain, items, scores, chosen)
        say_written(medium.write_gallery(gallery, items, located, options["maps"], options))
    else:
        deque(progress(located, "maps", total=len(items), unit=medium.noun), maxlen=0)


def write_alignment(
    chain: Chain, items: Collection, folder: Path, page_size: int | None, options: Options
) -> None:
    """The gallery, the tables and the report of a model that was fitted on ``items``."""
    medium = medium_of(items)
    model = chain.estimator
    report = Report(f"Alignment of {items.name}", folder)
    report.parts.append(
        Section("Where each tag lies", [f"The gallery shows all the {medium.plural}."], link=PAGE)
    )
    medium.write_alignment(chain, items, _aligned_gallery(chain, items, page_size), report, options)
    if can(model, Can.AUDIT):
        audit = model.audit(items.bag_ids)
        report.add(tag_section(model.describe_tags(), medium.noun), audit=audit)
        for section in suspect_sections(audit, medium.plural):
            report.add(section)
    else:
        # An audit left by an earlier run would be mistaken for this run's.
        remove(folder / "audit.csv")
    report.close()


def _predicted_gallery(chain: Chain, items: Collection, scores: np.ndarray, chosen: np.ndarray) -> Gallery:
    """``chosen`` (n_items, n_labels) is the mask of the predicted tags."""
    model = chain.estimator
    noun = medium_of(items).noun
    has_probabilities = hasattr(model, "_probabilities")
    probabilities = model._probabilities(scores) if has_probabilities else np.full(scores.shape, np.nan)
    explanation = (
        f"A {noun}'s predicted tags are in bold, each with its probability. {_HOW.format(noun=noun)}"
    )
    title = f"Tags found in {items.name}"
    return Gallery(
        title, explanation, noun, items.bag_ids, model.label_names_, chosen, probabilities, _has_map(model)
    )


def _aligned_gallery(chain: Chain, items: Collection, page_size: int | None) -> Gallery:
    """For the model's own training ``items``."""
    model = chain.estimator
    noun = medium_of(items).noun
    support = model._audit().support if can(model, Can.AUDIT) else np.full(items.labels.shape, np.nan)
    explanation = (
        f"A {noun}'s given tags are in bold, each with its probability as judged from the other {noun}s. "
        + _HOW.format(noun=noun)
    )
    return Gallery(
        f"Where the tags of {items.name} lie",
        explanation,
        noun,
        items.bag_ids,
        items.label_names,
        items.labels == 1,
        support,
        _has_map(model),
        page_size or PAGE_SIZE,
    )


def _has_map(model: Any) -> np.ndarray:
    """A class such as "normal" has no place."""
    rules = vars(model).get("rules_")
    if rules is None:
        return np.ones(len(model.label_names_), dtype=bool)
    return rules.has_map
