"""The sections of an experiment's report that show photos, and where the tags lie in them."""

import numpy as np
import pandas as pd
from PIL import Image

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.localization import EDGE_REACH, Examples
from cmiml_numba.evaluation.report.summaries import summary_table
from cmiml_numba.pages.page import Picture, Section
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.drawing.outlines import draw_boxes, draw_labels, fitted, outlined
from cmiml_numba.photos.drawing.region_labels import gallery

_SIDE = 320
_RANKS = {"good": "around the top tenth", "typical": "around the median", "worst": "at the bottom"}


def localization_notes(data: MarkedPhotos) -> list[str]:
    notes = [f"{sum(~data.is_test)} training photos, and {sum(data.is_test)} test photos."]
    if data.boxes is not None:
        notes.append(
            "The test photos' tags are given. CorLoc is the share of a tag's photos in which its best box "
            "has an intersection over union of at least ½ with a true box. “In box” is the share of its "
            "masks' pixels that lie in its true boxes. For box AP no tag is given, and each box must "
            "match an object of its own. All are means over the tags. The pretrained detector that proposes "
            "the boxes was trained on boxes of other photos."
        )
    else:
        notes.append("No tags are given. A pixel without a label is wrong, and void pixels are left out.")
    if data.outlines:
        notes.append(
            f"Edge accuracy is the pixel accuracy within {EDGE_REACH} pixels of an edge, in the "
            f"{len(data.outlines)} photos with exact outlines, after a second fit that leaves them out."
        )
    return notes


def gallery_section(data: Dataset, method: str, predicted: np.ndarray, n_shown: int = 12) -> Section:
    chosen = np.unique(np.linspace(0, len(data) - 1, n_shown).round().astype(int)).tolist()
    note = f"{len(chosen)} of the {len(data)} photos, evenly spaced and not picked for their results."
    return Section(f"{data.name}: labels by {method}", [note], gallery=gallery(data, predicted, chosen))


def located_label_section(by_label: pd.DataFrame) -> Section:
    keys = "dataset", "method", "repeat", "label", "n_photos"
    metrics = [name for name in by_label if name not in keys]
    ordered = by_label.sort_values("label", kind="stable")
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
