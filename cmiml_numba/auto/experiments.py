"""Running a named experiment into a report, for ``cmiml demo`` and ``reproduce.py``."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cmiml_numba.auto.outputs import claim_output
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.catalogue import EXPERIMENTS
from cmiml_numba.evaluation.experiment import RunSettings
from cmiml_numba.evaluation.published import quotation
from cmiml_numba.evaluation.report.experiments import (
    example_section,
    illustration_section,
    located_label_section,
    score_section,
)
from cmiml_numba.evaluation.results import LocalizationScores
from cmiml_numba.pages.writer import Report
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.store.model_file import save_model


def checked_report(title: str, folder: Path | None, experiments: Iterable[str]) -> Report:
    """A report for these experiments, whose files can all be written. ``splits/`` is not of their set."""
    if folder is not None:
        endings = (".csv", "_per_label.csv", ".md", ".tex")
        files = [name + ending for name in experiments for ending in endings]
        claim_output(folder, [], ["report.html", *files])
    return Report(title, folder)


def run_and_report(
    report: Report,
    name: str,
    data: Dataset | MarkedPhotos,
    settings: RunSettings,
    published_as: str | None = None,
) -> None:
    """Add the experiment's scores, beside those published for the data set called ``published_as``."""
    experiment = EXPERIMENTS[name]
    if report.folder is not None:
        settings = replace(settings, save_to=report.folder / "splits")
    scores = experiment.run(data, replace(settings, file_size=_file_size))
    section = score_section(scores, data, quotation(name, published_as))
    report.add(section, **{name: scores.saved_table})
    report.export(section, name)
    if isinstance(scores, LocalizationScores):
        report.add(located_label_section(scores), **{f"{name}_per_label": scores.by_label})
        for examples in scores.examples:
            report.add(example_section(examples))
    if report.folder is not None:
        for result in experiment.illustrations(data, settings):
            report.add(illustration_section(result, data))


def _file_size(model: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cmiml")
        save_model(model, path)
        return path.stat().st_size
