"""The kinds of experiment: how each is run, and how it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation import comparison, trials
from cmiml_numba.evaluation.published import Quotation
from cmiml_numba.evaluation.summaries import comparison_table, failure_notes, result_plot, summary_table
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.metrics.instances import ALIGNMENT_METRICS, best_pixel_accuracy
from cmiml_numba.pages.page import Section
from cmiml_numba.pages.writer import Report
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.drawing.region_labels import gallery

Data = TypeVar("Data", bound=Dataset | MarkedPhotos)


@dataclass(frozen=True)
class Case:
    """One form of a data set. All the forms of a set have the same test bags' positions."""

    title: str
    data: Dataset
    flipped: float = 0.0  # the fraction of the training tag table's cells that are made wrong


@dataclass(frozen=True)
class RunSettings:
    """What the person who runs an experiment chooses."""

    repeats: int | None = None  # None is the protocol's own number
    seed: int = 0
    n_jobs: int = -1
    only: Collection[str] = ()  # the methods to run; all if empty
    save_to: Path | None = None  # keeps each split's result, so that an interrupted run resumes
    is_test: np.ndarray | None = None  # (n_bags,) the data set's own test bags, if it has a fixed split
    cases: Sequence[Case] = ()  # the forms in which the data set is run, if it has several

    def includes(self, method: str) -> bool:
        return not self.only or method in self.only


@dataclass(frozen=True)
class Experiment(ABC, Generic[Data]):
    """Some methods, and a protocol that scores them."""

    title: str
    note: str
    _: KW_ONLY
    metrics: tuple[str, ...] = ALIGNMENT_METRICS  # the columns to summarise
    plotted: str = "region_accuracy"
    varied: tuple[str, ...] = ()  # the columns that set rows apart, besides the method
    saved_columns: tuple[str, ...] = ()  # all if empty
    uses_fixed_split: bool = False  # whether it reads ``RunSettings.is_test``
    task: ClassVar[str] = ""  # what it measures, by which ``--experiment all`` picks those that suit a set
    suits_any_set: ClassVar[bool] = False  # whether it needs only the tags
    may_take_photos: ClassVar[bool] = False  # in place of bags, where the set offers them

    @abstractmethod
    def method_names(self, data: Data) -> list[str]:
        """The methods that it would run on these data. Nothing is fitted."""

    def chosen(self, data: Data, settings: RunSettings) -> list[str]:
        return list(filter(settings.includes, self.method_names(data)))

    def run(self, data: Data, settings: RunSettings) -> pd.DataFrame:
        """Fit and score the methods. There is one row for each method and repeat."""
        raise NotImplementedError

    def add_to(self, report: Report, name: str, data: Data, settings: RunSettings, quoted: Quotation) -> None:
        table = self.run(data, settings)
        section = self.section(table, data, quoted)
        report.add(section, **{name: table[list(self.saved_columns or table)]})
        report.export(section, name)
        if report.folder is not None:
            for illustration in self.illustrations(data, settings):
                report.add(illustration)

    def section(self, table: pd.DataFrame, data: Data, quoted: Quotation) -> Section:
        """The summary table and plot, with any published figures below the measured ones."""
        repeats = table["repeat"].nunique()
        notes = [
            self.note,
            f"Mean ± standard deviation over {repeats} repeats." if repeats > 1 else "One repeat.",
        ]
        if isinstance(data, Dataset) and data.pixel_counts is not None and not self.suits_any_set:
            best = best_pixel_accuracy(data.pixel_counts)
            notes.append(f"These regions allow a pixel accuracy of {best:.3f} at best.")
        varied = [column for column in self.varied if column in table]
        summary = summary_table(table, self.metrics, quoted.rows, ("method", *varied))
        plot = result_plot(table, self.plotted, varied, quoted.rows)
        return Section(f"{data.name}: {self.title}", notes + quoted.notes, summary, plot)

    def illustrations(self, data: Data, settings: RunSettings) -> Iterator[Section]:
        """Pictures take further fits, so only a run that writes a page asks for them."""
        return iter(())


@dataclass(frozen=True)
class TagExperiment(Experiment[Dataset]):
    """Which tags bags have, on random splits."""

    methods: Callable[[Dataset], dict[str, Any]]
    task = "annotation"

    def method_names(self, data: Dataset) -> list[str]:
        return list(self.methods(data))

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        return comparison.compare(
            {name: method for name, method in self.methods(data).items() if settings.includes(name)},
            # The papers split by bag, and their figures stand beside these.
            with_fields(data, groups=None, instance_labels=None, instance_tags=None),
            settings.repeats or comparison.REPEATS,
            random_state=settings.seed,
            n_jobs=settings.n_jobs,
            save_to=settings.save_to,
        )

    def section(self, table: pd.DataFrame, data: Dataset, quoted: Quotation) -> Section:
        notes = [
            f"Mean ± standard deviation over random splits, two thirds to train and tune on. {self.note}",
            "Higher average precision, which is the AP by item, is better; lower is better for the other "
            "measures. “From best” is the paired difference in average precision, with its 95% interval.",
            *quoted.notes,
            *failure_notes(table),
        ]
        plot = result_plot(table, "average_precision", (), quoted.rows)
        return Section(f"{data.name}: {self.title}", notes, comparison_table(table, quoted.rows), plot)


@dataclass(frozen=True)
class InstanceExperiment(Experiment[Dataset]):
    """Which tag each instance has."""

    trials: Callable[[Dataset], list[Trial]]
    n_illustrated: int = 0  # this many of the first trials are shown on photos
    task = "alignment"

    def method_names(self, data: Dataset) -> list[str]:
        return [trial.method for trial in self.trials(data)]

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        chosen, repeats = self._trials(data, settings), settings.repeats or trials.REPEATS
        return trials.run_trials(data, chosen, repeats, settings.seed, settings.n_jobs, settings.is_test)

    def illustrations(self, data: Dataset, settings: RunSettings) -> Iterator[Section]:
        for trial in self._trials(data, settings)[: self.n_illustrated] if data.origin else ():
            model, _ = trial.fit(data, 0, settings.seed)
            title = ", ".join([trial.method, *(f"{key} {value}" for key, value in trial.columns.items())])
            yield _gallery_section(data, title, model.instance_labels_)

    def _trials(self, data: Dataset, settings: RunSettings) -> list[Trial]:
        return [trial for trial in self.trials(data) if settings.includes(trial.method)]


def _gallery_section(data: Dataset, method: str, predicted: np.ndarray, n_shown: int = 12) -> Section:
    chosen = np.unique(np.linspace(0, len(data) - 1, n_shown).round().astype(int)).tolist()
    note = f"{len(chosen)} of the {len(data)} photos, evenly spaced and not picked for their results."
    return Section(f"{data.name}: labels by {method}", [note], gallery=gallery(data, predicted, chosen))
