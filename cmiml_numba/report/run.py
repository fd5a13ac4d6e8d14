"""A report in the making: each part is printed and saved as soon as it is known."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from cmiml_numba.dataset import Dataset
from cmiml_numba.experiments.alignment import method_trials, trial_labels
from cmiml_numba.experiments.catalogue import EXPERIMENTS
from cmiml_numba.report.page import Section, write_report
from cmiml_numba.report.sections import experiment_section, gallery_section
from cmiml_numba.report.tables import write_table


class Report:
    """With no ``folder``, it only prints."""

    def __init__(self, title: str, folder: Path | None) -> None:
        self.title, self.folder = title, folder
        self.sections: list[Section] = []
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)

    def add(self, section: Section, **tables: pd.DataFrame) -> None:
        """Print a section, and write each table as ``<its keyword>.csv``."""
        self.sections.append(section)
        if self.folder is not None:
            for name, table in tables.items():
                write_table(table, self.folder / f"{name}.csv")
        if not section.gallery:
            print(section.as_text(), flush=True)

    def run(
        self,
        name: str,
        data: Dataset,
        published_as: str | None = None,
        repeats: int | None = None,
        seed: int = 0,
        n_jobs: int = -1,
    ) -> None:
        """Run a named experiment and add its results."""
        experiment = EXPERIMENTS[name]
        results = experiment.run(data, repeats=repeats or experiment.repeats, seed=seed, n_jobs=n_jobs)
        self.add(experiment_section(name, data, results, published_as), **{name: results})
        if name == "alignment" and data.origin is not None and self.folder is not None:
            trial = method_trials(data)[0]
            self.add(gallery_section(data, trial.method, trial_labels(data, trial, seed, 0)))

    def close(self) -> None:
        if self.folder is not None:
            write_report(self.title, self.sections, self.folder / "report.html")
            print(f"Wrote {self.folder / 'report.html'}")
