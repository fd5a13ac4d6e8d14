"""The report's section for each kind of result in ``evaluation/results.py``."""

from functools import singledispatch

import numpy as np
from PIL import Image

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.localization import EDGE_REACH
from cmiml_numba.evaluation.published import Quotation
from cmiml_numba.evaluation.report.summaries import (
    comparison_table,
    concept_plot,
    failure_notes,
    result_plot,
    summary_table,
)
from cmiml_numba.evaluation.results import (
    Concepts,
    Examples,
    InstanceScores,
    Labelling,
    LocalizationScores,
    Scores,
    TagScores,
)
from cmiml_numba.metrics.alignment import best_pixel_accuracy
from cmiml_numba.pages.page import Picture, Section
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.drawing.outlines import draw_boxes, draw_labels, fitted, outlined
from cmiml_numba.photos.drawing.region_labels import gallery

DIRECTION = "Higher average precision is better; lower is better for the other measures."
_SIDE = 320
_RANKS = {"good": "around the top tenth", "typical": "around the median", "worst": "at the bottom"}


@singledispatch
def score_section(scores: Scores, data: Dataset | MarkedPhotos, quoted: Quotation) -> Section:
    """An experiment's summary table and plot, with any published figures below the measured ones."""
    raise TypeError(f"no section is registered for {type(scores).__name__}")


@score_section.register
def _tag_scores(scores: TagScores, data: Dataset, quoted: Quotation) -> Section:
    notes = [
        f"Mean ± standard deviation over random splits, two thirds to train and tune on. {scores.note}",
        f"{DIRECTION} “From best” is the paired difference in average precision, with its 95% interval.",
        *quoted.notes,
        *failure_notes(scores.table),
    ]
    plot = result_plot(scores.table, "average_precision", (), quoted.rows)
    return Section(f"{data.name}: {scores.title}", notes, comparison_table(scores.table, quoted.rows), plot)


@score_section.register
def _instance_scores(scores: InstanceScores, data: Dataset | MarkedPhotos, quoted: Quotation) -> Section:
    repeats = scores.table["repeat"].nunique()
    notes = [
        scores.note,
        f"Mean ± standard deviation over {repeats} repeats." if repeats > 1 else "One repeat.",
    ]
    if isinstance(data, Dataset) and data.pixel_counts is not None and "added" not in scores.metrics:
        notes.append(
            f"These regions allow a pixel accuracy of {best_pixel_accuracy(data.pixel_counts):.3f} at best."
        )
    table = summary_table(scores.table, scores.metrics, quoted.rows, ("method", *scores.varied))
    plot = result_plot(scores.table, scores.plotted, scores.varied, quoted.rows)
    return Section(f"{data.name}: {scores.title}", notes + quoted.notes, table, plot)


@score_section.register
def _localization_scores(scores: LocalizationScores, data: MarkedPhotos, quoted: Quotation) -> Section:
    notes = [scores.note, f"{sum(~data.is_test)} training photos, and {sum(data.is_test)} test photos."]
    if data.boxes is not None:
        notes.append(
            "The test photos' tags are given. CorLoc is the share of a tag's photos in which its best box "
            "has an intersection over union of at least ½ with a true box. “In box” is the share of its "
            "masks' pixels that lie in its true boxes. Both are means over the tags."
        )
    else:
        notes.append("No tags are given. A pixel without a label is wrong, and void pixels are left out.")
    if data.outlines:
        notes.append(
            f"Edge accuracy is the pixel accuracy within {EDGE_REACH} pixels of an edge, in the "
            f"{len(data.outlines)} photos with exact outlines, after a second fit that leaves them out."
        )
    return Section(f"{data.name}: {scores.title}", notes, summary_table(scores.table, scores.metrics))


@singledispatch
def illustration_section(result: object, data: Dataset | MarkedPhotos) -> Section:
    """The picture of one of an experiment's illustrations."""
    raise TypeError(f"no section is registered for {type(result).__name__}")


@illustration_section.register
def _concepts(result: Concepts, data: Dataset) -> Section:
    note = f"S of a CMIML with {result.n_concepts} concepts on all the bags. Red is positive, blue negative."
    plot = concept_plot(result.label_weights, data.label_names)
    return Section(f"{data.name}: which labels share which concepts", [note], plot=plot)


@illustration_section.register
def _labelling(result: Labelling, data: Dataset) -> Section:
    return gallery_section(data, result.method, result.instance_labels)


def gallery_section(data: Dataset, method: str, predicted: np.ndarray, n_shown: int = 12) -> Section:
    chosen = _evenly_spaced(len(data), n_shown)
    note = f"{len(chosen)} of the {len(data)} photos, evenly spaced and not picked for their results."
    return Section(f"{data.name}: labels by {method}", [note], gallery=gallery(data, predicted, chosen))


def _evenly_spaced(n_bags: int, n_shown: int) -> list[int]:
    return np.unique(np.linspace(0, n_bags - 1, n_shown).round().astype(int)).tolist()


def located_label_section(scores: LocalizationScores) -> Section:
    keys = "dataset", "method", "repeat", "label", "n_photos"
    metrics = [name for name in scores.by_label if name not in keys]
    ordered = scores.by_label.sort_values("label", kind="stable")
    return Section("Each label", table=summary_table(ordered, metrics, by=("label", "n_photos", "method")))


def example_section(examples: Examples) -> Section:
    """For each photo: its masks, its best boxes or its labels, and the truth."""
    photos, rows = examples.photos, []
    shown = zip(photos.label_frame.index, photos.paths, examples.maps, examples.scores, strict=True)
    for bag_id, path, found, score in shown:
        pixels, names = fitted(path, _SIDE), found.label_names
        images = {f"{bag_id}: {score:.2f}": outlined(path, found, _SIDE)}
        if photos.boxes is not None:
            best = found.boxes.drop_duplicates("label")
            for caption, boxes in (("each tag's best box", best), ("ground truth", photos.boxes[path])):
                images[caption] = Image.fromarray(pixels)
                draw_boxes(images[caption], boxes, names, _SIDE / max(found.shape))
        elif photos.true_map is not None:
            for caption, labels in (("labels", found.labels), ("ground truth", photos.true_map(path))):
                images[caption] = draw_labels(pixels, labels, names)
        rows.append([Picture.of(caption, image) for caption, image in images.items()])
    measure = (
        "pixel accuracy" if photos.boxes is None else "the mean overlap of its best boxes with true ones"
    )
    note = (
        f"Each test photo is ranked by {measure}, which follows its name. These are {_RANKS[examples.kind]}."
    )
    return Section(f"{examples.method}: {examples.kind} photos", [note], gallery=rows)
