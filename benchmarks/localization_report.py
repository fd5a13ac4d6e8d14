"""The experiment on maps of photos, and its report of where the tags lie."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from benchmarks import localization
from benchmarks.localization import EDGE_REACH, Examples
from cmiml_numba.evaluation.experiment import Experiment, RunSettings
from cmiml_numba.evaluation.published import Quotation
from cmiml_numba.evaluation.summaries import summary_table
from cmiml_numba.pages.page import Picture, Section
from cmiml_numba.pages.writer import Report
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.drawing.outlines import draw_boxes, draw_labels, fitted, outlined
from cmiml_numba.store.model_file import save_model

_SIDE = 320
_RANKS = {"good": "around the top tenth", "typical": "around the median", "worst": "at the bottom"}


def localization_notes(data: MarkedPhotos) -> list[str]:
    notes = [f"{sum(~data.is_test)} training photos, and {sum(data.is_test)} test photos."]
    if data.boxes is not None:
        notes.append(
            "The test photos' tags are given. CorLoc is the fraction of a tag's photos in which its best box "
            "has an intersection over union of at least ½ with a true box. “In box” is the fraction of its "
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


class LocalizationExperiment(Experiment[MarkedPhotos]):
    """Where each tag lies in unseen photos. It takes photos, so that only a region model cuts regions."""

    task = "localization"

    def method_names(self, data: MarkedPhotos) -> list[str]:
        return localization.methods_for(data)

    def add_to(
        self, report: Report, name: str, data: MarkedPhotos, settings: RunSettings, quoted: Quotation
    ) -> None:
        if data.boxes is None and data.true_map is None:
            raise ValueError(f"{data.name} has no boxes or pixel labels to score maps on")
        rows, frames, examples = [], [], []
        for method in self.chosen(data, settings):
            for repeat in range(settings.repeats or 1):
                model = localization.localizer(method, data, settings.seed + repeat, settings.n_jobs)
                found = localization.run_localization(method, model, data, _file_size)
                keys = {"dataset": data.name, "method": method, "repeat": repeat}
                rows.append(keys | found.overall)
                frames.append(pd.DataFrame(keys | dict(found.by_label.reset_index().items())))
                examples += found.examples if repeat == 0 else []
        table, by_label = pd.DataFrame(rows), pd.concat(frames)
        notes = [self.note, *localization_notes(data)]
        section = Section(f"{data.name}: {self.title}", notes, summary_table(table, self.metrics))
        report.add(section, **{name: table})
        report.export(section, name)
        report.add(located_label_section(by_label), **{f"{name}_per_label": by_label})
        for shown in examples:
            report.add(example_section(shown))


def _file_size(model: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cmiml")
        save_model(model, path)
        return path.stat().st_size
