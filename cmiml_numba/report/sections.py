"""From an experiment's results to its part of the report."""

from __future__ import annotations

import numpy as np
import pandas as pd

from cmiml_numba.dataset import Dataset
from cmiml_numba.experiments.catalogue import EXPERIMENTS
from cmiml_numba.experiments.published import CAVEATS, published
from cmiml_numba.metrics.alignment import alignment_scores, best_pixel_accuracy
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS
from cmiml_numba.report.overlays import gallery
from cmiml_numba.report.page import Section
from cmiml_numba.report.plots import result_plot
from cmiml_numba.report.tables import summary_table


def experiment_section(
    name: str, data: Dataset, results: pd.DataFrame, published_as: str | None = None
) -> Section:
    experiment, quoted = EXPERIMENTS[name], published(name, published_as)
    repeats = results["repeat"].nunique()
    notes = [
        experiment.note,
        f"Mean ± standard deviation over {repeats} repeats." if repeats > 1 else "One repeat.",
    ]
    if experiment.aligns and data.pixel_counts is not None:
        notes.append(
            f"These regions allow a pixel accuracy of {best_pixel_accuracy(data.pixel_counts):.3f} at best."
        )
    if len(quoted):
        notes.append(f"Quoted rows are the paper's figures for {published_as}, and were not measured here.")
    if published_as and (name, published_as) in CAVEATS:
        notes.append(CAVEATS[name, published_as])
    table = summary_table(results, experiment.metrics, quoted, ("method", *experiment.varied))
    plot = result_plot(results, experiment.plotted, experiment.varied, quoted)
    return Section(f"{data.name}: {experiment.title}", notes, table, plot)


def gallery_section(data: Dataset, method: str, predicted: np.ndarray, n_shown: int = 12) -> Section:
    chosen = np.unique(np.linspace(0, len(data) - 1, n_shown).round().astype(int)).tolist()
    note = f"{len(chosen)} of the {len(data)} bags, evenly spaced and not picked for their results."
    return Section(f"{data.name}: labels by {method}", [note], gallery=gallery(data, predicted, chosen))


def evaluation_section(results: pd.DataFrame, protocol: str) -> Section:
    notes = [protocol, "Higher average precision is better; lower is better for the rest."]
    return Section("All labels", notes, summary_table(results, ANNOTATION_METRICS))


def label_section(results: pd.DataFrame) -> Section:
    metrics, keys = ("precision", "recall", "f1", "average_precision"), ["method", "label"]
    table = summary_table(results, metrics, by=keys)
    table.insert(2, "test_bags", results.groupby(keys, sort=False)["n_bags"].mean().round(1).to_numpy())
    plot = result_plot(results, "f1", ["label"], None) if len(table) <= 60 else None
    return Section("Each label", ["Here average precision ranks the bags for one label."], table, plot)


def region_section(data: Dataset, predicted: np.ndarray) -> Section:
    counts = np.bincount(predicted[predicted >= 0], minlength=len(data.label_names))
    table = pd.DataFrame(
        {"label": data.label_names, "tagged_bags": data.labels.sum(axis=0), "instances": counts}
    )
    notes = [f"{len(predicted)} instances in {len(data)} bags."]
    if data.instance_labels is not None:
        accuracy = alignment_scores(data.instance_labels, predicted)["region_accuracy"]
        notes.append(f"Accuracy against the known instance labels: {accuracy:.3f}.")
    return Section("Instances by label", notes, table)
