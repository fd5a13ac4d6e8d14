"""The report's sections that show maps of photos."""

from __future__ import annotations

from PIL import Image

from cmiml_numba.evaluation.results import Examples, LocalizationScores
from cmiml_numba.report.outlines import draw_boxes, draw_labels, fitted, outlined
from cmiml_numba.report.page import Picture, Section
from cmiml_numba.report.tables import summary_table

_SIDE = 320
_RANKS = {"good": "around the top tenth", "typical": "around the median", "worst": "at the bottom"}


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
