"""The gallery and the report of where a model finds the given tags."""

from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.collection import Collection
from cmiml_numba.media.chain import Chain, can
from cmiml_numba.media.medium import Options
from cmiml_numba.media.reading import medium_of
from cmiml_numba.models.tag_table.rules import rules_of
from cmiml_numba.pages.gallery import HOW_TO_USE, PAGE, PAGE_SIZE, Gallery
from cmiml_numba.pages.page import Section
from cmiml_numba.pages.sections import suspect_sections, tag_section
from cmiml_numba.pages.writer import Report
from cmiml_numba.registry import Can
from cmiml_numba.runtime.storage import remove


def write_alignment(
    chain: Chain, items: Collection, folder: Path, page_size: int | None, options: Options
) -> None:
    """The gallery, the tables and the report of a model that was fitted on ``items``."""
    medium = medium_of(items)
    model = chain.estimator
    report = Report(f"Where the tags of {items.name} lie", folder)
    report.parts.append(
        Section("Where each tag lies", [f"The gallery shows all the {medium.plural}."], link=PAGE)
    )
    medium.showing.write_alignment(chain, items, _aligned_gallery(chain, items, page_size), report, options)
    if can(model, Can.AUDIT):
        audit = model.audit(items.bag_ids)
        report.add(what_was_learned(model, items, options["verbose"]), audit=audit)
        for section in suspect_sections(audit, medium.noun):
            report.add(section)
    else:
        # An audit left by an earlier run would be mistaken for this run's.
        remove(folder / "audit.csv")
    report.close()


def what_was_learned(model: Any, items: Collection, is_verbose: bool) -> Section:
    """Of a model that audits, and was fitted on ``items``."""
    support = model._audit().support
    return tag_section(model.describe_tags(), items.labels, support, medium_of(items).noun, is_verbose)


def _aligned_gallery(chain: Chain, items: Collection, page_size: int | None) -> Gallery:
    """For the model's own training ``items``."""
    model = chain.estimator
    noun = medium_of(items).noun
    support = model._audit().support if can(model, Can.AUDIT) else np.full(items.labels.shape, np.nan)
    explanation = (
        f"A {noun}'s given tags are in bold, each with its probability as judged from the other {noun}s. "
        + HOW_TO_USE.format(noun=noun)
    )
    return Gallery(
        f"Where the tags of {items.name} lie",
        explanation,
        noun,
        items.bag_ids,
        items.label_names,
        items.labels == 1,
        support,
        rules_of(model).has_map,
        page_size or PAGE_SIZE,
        files=medium_of(items).showing.map_files,
    )
