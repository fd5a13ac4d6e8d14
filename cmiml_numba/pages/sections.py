"""The report's sections for a user's own data: tags, instance labels and audits."""

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.metrics.instances import alignment_scores
from cmiml_numba.pages.page import Section

TAG_NOTES = {
    "kind": "A thing is kept apart from its surroundings, and a backdrop takes only what no thing does. "
    "--things and --backdrops overrule a tag's kind. An unlocated tag is on no photo or on nearly all.",
    "account": "A shared tag shares out its {noun}s with their other tags. An own or overlapping tag is "
    "found on its own. A tag that is everywhere is on too many {noun}s to be located.",
    "share": "Share is how much of a {noun} with the tag it is estimated to cover.",
}


def region_section(data: Dataset, predicted: np.ndarray, counts: np.ndarray, plural: str) -> Section:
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


def suspect_sections(audit: pd.DataFrame, plural: str, n_shown: int = 6) -> list[Section]:
    """The cells of an audit that are more likely wrong than right."""
    likely = audit[audit["suspicion"] > 0.5]
    if not len(likely):
        return [Section("Suspect tags", ["Nothing looks wrong: no tag is more likely wrong than right."])]
    notes = [
        f"Support is the probability of the tag, judged from the other {plural}. audit.csv has the rest."
    ]
    titles = {True: "The most suspect tags", False: "Tags that seem to be missing"}
    worst = {title: likely[likely["given"] == given].head(n_shown) for given, title in titles.items()}
    return [
        Section(title, notes, rows.drop(columns="given").round(3))
        for title, rows in worst.items()
        if len(rows)
    ]
