"""Running a named experiment into a report, for ``cmiml demo`` and ``reproduce.py``."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cmiml_numba.auto.outputs import claim_output
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.catalogue import EXPERIMENTS
from cmiml_numba.evaluation.experiment import RunSettings
from cmiml_numba.evaluation.published import quotation
from cmiml_numba.pages.writer import Report
from cmiml_numba.photos.collection import MarkedPhotos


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
    if report.folder is not None:
        settings = replace(settings, save_to=report.folder / "splits")
    EXPERIMENTS[name].add_to(report, name, data, settings, quotation(name, published_as))
