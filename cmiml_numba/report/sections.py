"""The report's sections for a user's own data: scores, instance labels and audits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.documents import Documents
from cmiml_numba.metrics.alignment import alignment_scores
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS
from cmiml_numba.report.gallery import gallery
from cmiml_numba.report.marked_text import marked_documents
from cmiml_numba.report.page import Picture, Section
from cmiml_numba.report.plots import result_plot
from cmiml_numba.report.tables import summary_table

DIRECTION = "Higher average precision is better; lower is better for the other measures."
TAG_NOTES = {
    "kind": "A thing is kept apart from its surroundings, and a backdrop takes only what no thing does. "
    "--things and --backdrops overrule a tag's kind. An unlocated tag is on no photo or on nearly all.",
    "account": "A shared tag shares out its {noun}s with their other tags. An own or overlapping tag is "
    "found on its own. A tag that is everywhere is on too many {noun}s to be located.",
    "share": "Share is how much of a {noun} with the tag it is estimated to cover.",
}
# The rows of pictures for the bags at some positions.
Pictures = Callable[[list[int]], list[list[Picture]]]


def failure_notes(results: pd.DataFrame) -> list[str]:
    failed = results[results["error"] != ""].groupby(["method", "error"], sort=False)["repeat"]
    return [f"{method} FAILED on splits {splits.tolist()}: {cause}" for (method, cause), splits in failed]


def gallery_section(data: Dataset, method: str, predicted: np.ndarray, n_shown: int = 12) -> Section:
    chosen = _evenly_spaced(len(data), n_shown)
    note = f"{len(chosen)} of the {len(data)} photos, evenly spaced and not picked for their results."
    return Section(f"{data.name}: labels by {method}", [note], gallery=gallery(data, predicted, chosen))


def map_section(method: str, n_photos: int, pictures_of: Pictures, n_shown: int) -> Section:
    chosen = _evenly_spaced(n_photos, n_shown)
    note = (
        f"{len(chosen)} of the {n_photos} photos, evenly spaced and not picked for their results. "
        "index.html has them all. Each shows its given tags, or if it has none, the predicted ones."
    )
    return Section(f"Maps by {method}", [note], gallery=pictures_of(chosen))


def text_section(documents: Documents, method: str, found: pd.DataFrame, n_shown: int) -> Section:
    chosen = _evenly_spaced(len(documents), n_shown)
    notes = [
        f"{len(chosen)} of the {len(documents)} documents, evenly spaced and not picked for their results. "
        "passages.csv has them all.",
        "A document's given tags follow its id. A marked passage is followed by the tags found in it, with "
        "their probabilities. A dotted one is the likeliest for a given tag, but is not above ½.",
    ]
    return Section(f"Passages found by {method}", notes, documents=marked_documents(documents, found, chosen))


def _evenly_spaced(n_bags: int, n_shown: int) -> list[int]:
    return np.unique(np.linspace(0, n_bags - 1, n_shown).round().astype(int)).tolist()


def evaluation_section(results: pd.DataFrame, protocol: str) -> Section:
    notes = [protocol, DIRECTION, *failure_notes(results)]
    return Section("All labels", notes, summary_table(results, ANNOTATION_METRICS))


def label_section(results: pd.DataFrame, plural: str) -> Section:
    metrics, keys = ("precision", "recall", "f1", "average_precision"), ["method", "label"]
    table = summary_table(results, metrics, by=keys)
    table.insert(2, f"n_{plural}", results.groupby(keys, sort=False)["n_bags"].mean().round(1).to_numpy())
    plot = result_plot(results, "f1", ["label"], None) if len(table) <= 60 else None
    return Section(
        "Each label",
        [f"Average precision ranks the {plural} for one label. “n {plural}” counts those with it."],
        table,
        plot,
    )


def diagnostic_section(table: pd.DataFrame, resampled: str) -> Section:
    """From ``diagnostic_table``s with a column ``method``."""
    cells = [
        "" if np.isnan(row.value) else f"{row.value:.2f} ({row.low:.2f} to {row.high:.2f}; {row.chance:.2f})"
        for row in table.itertuples()
    ]
    wide = table.assign(cell=cells).pivot_table("cell", ["method", "label"], "measure", "first", sort=False)
    notes = [
        f"In brackets: a 95% interval from resampling the {resampled}, and then chance.",
        "The Brier score and the calibration error are better when lower. See also predictions.csv.",
    ]
    return Section("Each label as a test", notes, wide.rename_axis(columns=None).reset_index())


def region_section(data: Dataset, predicted: np.ndarray, plural: str) -> Section:
    counts = np.bincount(predicted[predicted >= 0], minlength=len(data.label_names))
    table = pd.DataFrame(
        {"label": data.label_names, f"tagged_{plural}": (data.labels == 1).sum(axis=0), "instances": counts}
    )
    notes = [
        f"{len(predicted)} instances in {len(data)} {plural}; {np.sum(predicted < 0)} have none of the tags."
    ]
    if data.instance_labels is not None:
        accuracy = alignment_scores(data.instance_labels, predicted)["region_accuracy"]
        notes.append(f"Accuracy against the known instance labels: {accuracy:.3f}.")
    return Section("Instances by label", notes, table)


def tag_section(description: pd.DataFrame, noun: str) -> Section:
    """A model's ``describe_tags()``."""
    notes = [note.format(noun=noun) for column, note in TAG_NOTES.items() if column in description]
    table = description.reset_index().rename(columns={"n_bags": f"n_{noun}s"})
    return Section("How each tag was understood", notes, table.round(2))


def audit_sections(audit: pd.DataFrame, data: Dataset, predicted: np.ndarray, plural: str) -> list[Section]:
    """:func:`suspect_sections`, with the labels of the regions if the bags were made from photos."""
    return suspect_sections(audit, data.bag_ids, partial(gallery, data, predicted), plural)


def suspect_sections(
    audit: pd.DataFrame, bag_ids: Sequence[str], pictures_of: Pictures, plural: str, n_shown: int = 6
) -> list[Section]:
    position, found = {bag_id: bag for bag, bag_id in enumerate(bag_ids)}, []
    note = f"Support is the probability of the tag, judged from the other {plural}. audit.csv has the rest."
    # Most audits rank every absent tag, also those that are plainly absent.
    missing = ~audit["given"] & (audit["support"] > 0.5)
    for title, rows in (("The most suspect tags", audit["given"]), ("Tags that seem to be missing", missing)):
        worst = audit[rows].head(n_shown).drop(columns="given")
        if len(worst):
            pictures = pictures_of([position[bag_id] for bag_id in worst["bag_id"].unique()])
            found.append(Section(title, [note], worst.round(3), gallery=pictures))
    return found
