"""What the commands and the report say of a model of a user's own data, in the user's words."""

from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.metrics.instances import alignment_scores
from cmiml_numba.pages.page import Section

# Plain words for the column ``account`` of ``describe_tags()``.
_LOCATED = {
    "shared": "with the other tags",
    "own": "on its own",
    "overlapping": "on its own, within another tag",
    "everywhere": "no, as nearly all have it",
}


def percentages(fractions: Any) -> list[str]:
    return ["" if np.isnan(fraction) else f"{fraction:.0%}" for fraction in fractions]


def region_section(
    data: Dataset, predicted: np.ndarray, counts: np.ndarray, plural: str, parts: str
) -> Section:
    """``plural`` is what the bags are called, and ``parts`` their instances."""
    table = pd.DataFrame({"tag": data.label_names, plural: (data.labels == 1).sum(axis=0), parts: counts})
    notes = [
        f"There are {len(predicted)} {parts} in {len(data)} {plural}. One may carry several tags, or none."
    ]
    if data.instance_labels is not None:
        accuracy = alignment_scores(data.instance_labels, predicted)["region_accuracy"]
        notes.append(f"Accuracy against the known instance labels: {accuracy:.3f}.")
    return Section(f"The {parts} that carry each tag", notes, table)


def tag_section(
    description: pd.DataFrame, labels: np.ndarray, support: np.ndarray, noun: str, is_verbose: bool
) -> Section:
    """A model's ``describe_tags()``, and how its held-out ``support`` agrees with the training ``labels``.

    Both arrays are (n_items, n_labels), with NaN where nothing is known.
    """
    is_scored = ~np.isnan(labels + support)
    has_tag = is_scored & (labels == 1)
    is_found = is_scored & (support > 0.5)
    n_right = pd.Series((has_tag & is_found).sum(axis=0))
    table = pd.DataFrame(
        {
            "tag": description.index,
            f"{noun}s": (labels == 1).sum(axis=0),
            "found": percentages(n_right / has_tag.sum(axis=0)),
            "right": percentages(n_right / is_found.sum(axis=0)),
            "covers": percentages(description["share"]),
        }
    )
    notes = [
        f"Each {noun} was judged by a model that had not seen it. Found is how many of a tag's {noun}s that "
        f"model recognised, and right is how many of the {noun}s that it picked have the tag.",
        f"Covers is how much of such a {noun} the tag seems to cover.",
        "These estimates are optimistic. cmiml evaluate measures strictly.",
    ]
    if "kind" in description:
        notes.append("A thing gets boxes, and a backdrop does not. --things and --backdrops overrule that.")
    description = description.replace({"account": _LOCATED}).rename(columns={"account": "located"})
    # The first column counts the items.
    for name, column in description.iloc[:, 1:].drop(columns="share").round(2).items():
        if is_verbose or name == "kind" or (name == "note" and column.any()):
            table[name] = column.to_numpy()
    return Section("How well each tag was learned", notes, table)


def suspect_sections(audit: pd.DataFrame, noun: str, n_shown: int = 6) -> list[Section]:
    """The cells of an audit that are more likely wrong than right."""
    likely = audit[audit["suspicion"] > 0.5]
    if not len(likely):
        return [Section("Suspect tags", ["Nothing looks wrong: no tag is more likely wrong than right."])]
    table = pd.DataFrame(
        {noun: likely["bag_id"], "tag": likely["label"], "chance": percentages(likely["suspicion"])}
    )
    titles = {True: "Tags that seem to be wrong", False: "Tags that seem to be missing"}
    worst = {title: table[likely["given"] == given].head(n_shown) for given, title in titles.items()}
    notes = ["audit.csv has the rest, and cmiml review asks about them."]
    return [Section(title, notes, rows) for title, rows in worst.items() if len(rows)]
