"""The kinds of experiment: how each is run, and how it is shown."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation import comparison, finding, localization, trials, vocabulary
from cmiml_numba.evaluation.published import Quotation
from cmiml_numba.evaluation.report import experiments as pictures
from cmiml_numba.evaluation.report.summaries import (
    comparison_table,
    failure_notes,
    result_plot,
    summary_table,
)
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.metrics.instances import ALIGNMENT_METRICS, best_pixel_accuracy
from cmiml_numba.pages.page import Section
from cmiml_numba.pages.writer import Report
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.registry import AUTO
from cmiml_numba.store.model_file import save_model

Data = TypeVar("Data", bound=Dataset | MarkedPhotos)


@dataclass(frozen=True)
class RunSettings:
    """What the person who runs an experiment chooses."""

    repeats: int | None = None  # None is the protocol's own number
    seed: int = 0
    n_jobs: int = -1
    only: Collection[str] = ()  # the methods to run; all if empty
    save_to: Path | None = None  # keeps each split's result, so that an interrupted run resumes
    is_test: np.ndarray | None = None  # (n_bags,) the data set's own test bags, if it has a fixed split
    cases: Sequence[finding.Case] = ()  # the forms in which the data set is run, if it has several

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

    def method_names(self, data: Dataset) -> list[str]:
        return [trial.method for trial in self.trials(data)]

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        chosen, repeats = self._trials(data, settings), settings.repeats or trials.REPEATS
        return trials.run_trials(data, chosen, repeats, settings.seed, settings.n_jobs, settings.is_test)

    def illustrations(self, data: Dataset, settings: RunSettings) -> Iterator[Section]:
        for trial in self._trials(data, settings)[: self.n_illustrated] if data.origin else ():
            model, _ = trial.fit(data, 0, settings.seed)
            title = ", ".join([trial.method, *(f"{key} {value}" for key, value in trial.columns.items())])
            yield pictures.gallery_section(data, title, model.instance_labels_)

    def _trials(self, data: Dataset, settings: RunSettings) -> list[Trial]:
        return [trial for trial in self.trials(data) if settings.includes(trial.method)]


class FindingExperiment(Experiment[Dataset]):
    """Which instances of unseen bags carry each tag."""

    def method_names(self, data: Dataset) -> list[str]:
        return finding.finding_methods(data)

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        table = finding.run_finding(
            settings.cases or [finding.Case("", data)],
            self.chosen(data, settings),
            # On a fixed split, further repeats would change only the seeds.
            settings.repeats or (trials.REPEATS if settings.is_test is None else 1),
            settings.seed,
            settings.n_jobs,
            settings.is_test,
        )
        return table if settings.cases else table.drop(columns="case")


class AnswersExperiment(Experiment[Dataset]):
    """How much answers about single instances teach."""

    def method_names(self, data: Dataset) -> list[str]:
        return [AUTO.name, finding.TF_IDF_CEILING if data.bags.passages else finding.CEILING]

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        return finding.run_answers(data, self.chosen(data, settings), settings.seed, settings.is_test)


class LocalizationExperiment(Experiment[MarkedPhotos]):
    """Where each tag lies in unseen photos. It takes photos, so that only a region model cuts regions."""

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
        notes = [self.note, *pictures.localization_notes(data)]
        section = Section(f"{data.name}: {self.title}", notes, summary_table(table, self.metrics))
        report.add(section, **{name: table})
        report.export(section, name)
        report.add(pictures.located_label_section(by_label), **{f"{name}_per_label": by_label})
        for shown in examples:
            report.add(pictures.example_section(shown))


def _file_size(model: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cmiml")
        save_model(model, path)
        return path.stat().st_size


class VocabularyExperiment(Experiment[MarkedPhotos]):
    """Which of many words unseen photos have."""

    def method_names(self, data: MarkedPhotos) -> list[str]:
        return list(vocabulary.VOCABULARY_METHODS)

    def run(self, data: MarkedPhotos, settings: RunSettings) -> pd.DataFrame:
        return pd.DataFrame(
            {"dataset": data.name, "method": method, "repeat": repeat}
            | vocabulary.run_vocabulary(method, data, settings.seed + repeat, settings.n_jobs)
            for method in self.chosen(data, settings)
            for repeat in range(settings.repeats or 1)
        )
