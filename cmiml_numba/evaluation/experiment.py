"""The kinds of experiment, and how each is run.

A new kind is a subclass of :class:`Experiment`, a subclass of ``Scores`` in ``results.py``, and a function
in ``evaluation/report/experiments.py`` that shows those scores.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation import comparison, finding, localization, trials, vocabulary
from cmiml_numba.evaluation.results import InstanceScores, Labelling, LocalizationScores, Scores, TagScores
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.metrics.alignment import ALIGNMENT_METRICS
from cmiml_numba.photos.collection import MarkedPhotos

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
    file_size: Callable[[Any], int] | None = None  # the bytes of a fitted model's file

    def includes(self, method: str) -> bool:
        return not self.only or method in self.only


@dataclass(frozen=True)
class Experiment(ABC, Generic[Data]):
    """Some methods, and a protocol that scores them."""

    title: str
    note: str
    uses_fixed_split: bool = field(default=False, kw_only=True)  # whether it reads ``RunSettings.is_test``
    suits_any_set: ClassVar[bool] = False  # whether it needs only the tags
    may_take_photos: ClassVar[bool] = False  # in place of bags, where the set offers them

    @abstractmethod
    def method_names(self, data: Data) -> list[str]:
        """The methods that it would run on these data. Nothing is fitted."""

    @abstractmethod
    def run(self, data: Data, settings: RunSettings) -> Scores:
        """Fit and score the methods."""

    def illustrations(self, data: Data, settings: RunSettings) -> Iterator[object]:
        """Results for pictures. They take further fits, so only a run that writes a page asks for them."""
        return iter(())


@dataclass(frozen=True)
class TagExperiment(Experiment[Dataset]):
    """Which tags bags have, on random splits."""

    methods: Callable[[Dataset], dict[str, Any]]
    saved_columns: tuple[str, ...] = ()  # all if empty
    illustration: Callable[[Dataset], object] | None = None

    def method_names(self, data: Dataset) -> list[str]:
        return list(self.methods(data))

    def run(self, data: Dataset, settings: RunSettings) -> TagScores:
        # The papers split by bag, and their figures stand beside these.
        data = with_fields(data, groups=None, instance_labels=None, instance_tags=None)
        table = comparison.compare(
            {name: method for name, method in self.methods(data).items() if settings.includes(name)},
            data,
            settings.repeats or comparison.REPEATS,
            random_state=settings.seed,
            n_jobs=settings.n_jobs,
            save_to=settings.save_to,
        )
        return TagScores(self.title, self.note, table, self.saved_columns)

    def illustrations(self, data: Dataset, settings: RunSettings) -> Iterator[object]:
        if self.illustration is not None:
            yield self.illustration(data)


@dataclass(frozen=True)
class InstanceExperiment(Experiment[Dataset]):
    """Which tag each instance has."""

    trials: Callable[[Dataset], list[Trial]]
    varied: tuple[str, ...] = ()  # columns besides the method; the last is the plot's x axis
    metrics: tuple[str, ...] = ALIGNMENT_METRICS
    plotted: str = "region_accuracy"
    n_illustrated: int = field(default=0, kw_only=True)  # this many of the first trials are shown on photos

    def method_names(self, data: Dataset) -> list[str]:
        return [trial.method for trial in self.trials(data)]

    def run(self, data: Dataset, settings: RunSettings) -> InstanceScores:
        table = trials.run_trials(
            data,
            self._chosen(data, settings),
            settings.repeats or trials.REPEATS,
            settings.seed,
            settings.n_jobs,
            settings.is_test,
        )
        return InstanceScores(self.title, self.note, table, self.varied, self.metrics, self.plotted)

    def illustrations(self, data: Dataset, settings: RunSettings) -> Iterator[Labelling]:
        if data.origin is None:
            return
        for trial in self._chosen(data, settings)[: self.n_illustrated]:
            model, _ = trials.fit_trial(data, trial, 0, settings.seed)
            title = ", ".join([trial.method, *(f"{key} {value}" for key, value in trial.columns.items())])
            yield Labelling(title, model.instance_labels_)

    def _chosen(self, data: Dataset, settings: RunSettings) -> list[Trial]:
        return [trial for trial in self.trials(data) if settings.includes(trial.method)]


@dataclass(frozen=True)
class FindingExperiment(Experiment[Dataset]):
    """Which instances of unseen bags carry each tag."""

    def method_names(self, data: Dataset) -> list[str]:
        return finding.finding_methods()

    def run(self, data: Dataset, settings: RunSettings) -> InstanceScores:
        table = finding.run_finding(
            settings.cases or [finding.Case("", data)],
            list(filter(settings.includes, self.method_names(data))),
            # On a fixed split, further repeats would change only the seeds.
            settings.repeats or (trials.REPEATS if settings.is_test is None else 1),
            settings.seed,
            settings.n_jobs,
            settings.is_test,
        )
        varied = ("case",) if settings.cases else ()
        table = table if settings.cases else table.drop(columns="case")
        metrics = finding.FINDING_METRICS
        return InstanceScores(self.title, self.note, table, varied, metrics, metrics[0])


@dataclass(frozen=True)
class LocalizationExperiment(Experiment[MarkedPhotos]):
    """Where each tag lies in unseen photos. It takes photos, so that only a region model cuts regions."""

    def method_names(self, data: MarkedPhotos) -> list[str]:
        return localization.methods_for(data)

    def run(self, data: MarkedPhotos, settings: RunSettings) -> LocalizationScores:
        if data.boxes is None and data.true_map is None:
            raise ValueError(f"{data.name} has no boxes or pixel labels to score maps on")
        rows, by_label, examples = [], [], []
        for method in filter(settings.includes, self.method_names(data)):
            for repeat in range(settings.repeats or 1):
                model = localization.localizer(method, data, settings.seed + repeat, settings.n_jobs)
                found = localization.run_localization(method, model, data, settings.file_size)
                keys = {"dataset": data.name, "method": method, "repeat": repeat}
                rows.append(keys | found.overall)
                by_label.append(pd.DataFrame(keys | dict(found.by_label.reset_index().items())))
                examples += found.examples if repeat == 0 else []
        table, metrics = pd.DataFrame(rows), localization.LOCALIZATION_METRICS
        return LocalizationScores(self.title, self.note, table, metrics, pd.concat(by_label), examples)


@dataclass(frozen=True)
class VocabularyExperiment(Experiment[MarkedPhotos]):
    """Which of many words unseen photos have."""

    def method_names(self, data: MarkedPhotos) -> list[str]:
        return list(vocabulary.VOCABULARY_METHODS)

    def run(self, data: MarkedPhotos, settings: RunSettings) -> InstanceScores:
        rows = [
            {"dataset": data.name, "method": method, "repeat": repeat}
            | vocabulary.run_vocabulary(method, data, settings.seed + repeat, settings.n_jobs)
            for method in filter(settings.includes, self.method_names(data))
            for repeat in range(settings.repeats or 1)
        ]
        metrics = vocabulary.VOCABULARY_METRICS
        return InstanceScores(
            self.title, self.note, pd.DataFrame(rows), (), metrics, "mean_average_precision"
        )
