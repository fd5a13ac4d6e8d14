"""The experiments that are in neither paper, and measure only our own models. ``reproduce.py`` runs them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import auditing, partial_tags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation import trials
from cmiml_numba.evaluation.catalogue import NOISE, NOISE_COLUMNS
from cmiml_numba.evaluation.experiment import Experiment, InstanceExperiment, RunSettings, TagExperiment
from cmiml_numba.evaluation.methods import with_noise
from cmiml_numba.evaluation.results import InstanceScores
from cmiml_numba.evaluation.splits import bags_learned_from, fixed_or_random_split
from cmiml_numba.evaluation.trials import Trial, fit_trial
from cmiml_numba.metrics.alignment import alignment_scores
from cmiml_numba.models.aligner.estimator import TagAligner
from cmiml_numba.models.tagger.estimator import PARTS, Tagger
from cmiml_numba.models.vsc.estimator import VSCAligner
from cmiml_numba.photos.collection import MarkedPhotos

BACKGROUND_METRICS = ("hidden_unlabelled", "others_unlabelled", "others_accuracy")
_BACKGROUNDS = ("grass", "sky", "road")
_FEW_REPEATS = 3


def part_methods(data: Dataset) -> dict[str, Any]:
    alone = {f"Tagger-only-{part}": Tagger(parts=(part,), label_context=False) for part in PARTS}
    without = {f"Tagger-no-{part}": Tagger(parts=tuple(p for p in PARTS if p != part)) for part in PARTS}
    return {"Tagger": Tagger(), **alone, **without, "Tagger-no-context": Tagger(label_context=False)}


def part_trials(data: Dataset) -> list[Trial]:
    settings: dict[str, dict[str, Any]] = {
        "no-share": {"share": 0},
        "no-cohesion": {"cohesion": 0},
        "no-doubt": {"doubt_tags": False},
        "one-round": {"n_rounds": 1},
    }
    trials = [Trial(f"TagAligner-{name}", TagAligner(**values)) for name, values in settings.items()]
    return with_noise([Trial("TagAligner", TagAligner()), *trials], [(0.0, 0), (0.2, 4)])


def background_trials(data: Dataset) -> list[Trial]:
    """Each background class is hidden in turn; in data without them, the commonest label."""
    names = [name for name in _BACKGROUNDS if name in data.label_names]
    return [
        Trial(
            "TagAligner-none",
            TagAligner(allow_none=True),
            {"hidden": name},
            hidden=data.label_names.index(name),
            score=on_hidden_class,
        )
        for name in names or [data.label_names[data.labels.sum(axis=0).argmax()]]
    ]


def unseen_trials(data: Dataset) -> list[Trial]:
    models = Tagger(), TagAligner(), VSCAligner()
    return [Trial(type(model).__name__, model, score=on_unseen_bags) for model in models]


def on_unseen_bags(
    data: Dataset, trial: Trial, repeat: int, seed: int, is_test: np.ndarray | None
) -> pd.Series:
    """The estimator labels test bags, and is given none of their tags."""
    train, test = fixed_or_random_split(len(data), seed, repeat, is_test)
    bags, truth = bags_learned_from(data, train), data.subset(test)
    model, _ = fit_trial(Dataset(bags[train], data.labels[train]), trial, repeat, seed)
    return alignment_scores(truth.instance_labels, model.predict_instances(bags[test]), truth.pixel_counts)


def on_hidden_class(
    data: Dataset, trial: Trial, repeat: int, seed: int, is_test: np.ndarray | None
) -> pd.Series:
    assert trial.hidden is not None
    model, _ = fit_trial(data, trial, repeat, seed)
    return background_scores(data.instance_labels, model.instance_labels_, trial.hidden, data.pixel_counts)


def background_scores(
    instance_labels: Any, predicted: np.ndarray, hidden: int, pixel_counts: Any = None
) -> pd.Series:
    """With the label ``hidden`` removed from the tags: how much of it, and of the rest, stays unlabelled.

    The third value is the accuracy on the rest. All are shares of pixels if known, and otherwise of regions.
    """
    counts = pixel_counts
    if counts is None:
        counts = np.asarray(instance_labels)[:, None] == np.arange(
            max(hidden, predicted.max(), max(instance_labels)) + 1
        )
    of_hidden, of_others = counts[:, hidden], counts.sum(axis=1) - counts[:, hidden]
    answered = np.flatnonzero((predicted >= 0) & (predicted != hidden))
    values = (
        of_hidden[predicted < 0].sum() / of_hidden.sum(),
        of_others[predicted < 0].sum() / of_others.sum(),
        counts[answered, predicted[answered]].sum() / of_others.sum(),
    )
    return pd.Series(values, index=BACKGROUND_METRICS, dtype=float)


@dataclass(frozen=True)
class AuditExperiment(Experiment[Dataset | MarkedPhotos]):
    """Which of the training tags are wrong."""

    suits_any_set = may_take_photos = True

    def method_names(self, data: Dataset | MarkedPhotos) -> list[str]:
        return auditing.audit_methods(data)

    def run(self, data: Dataset | MarkedPhotos, settings: RunSettings) -> InstanceScores:
        train = data if settings.is_test is None else data.subset(~settings.is_test)
        methods = list(filter(settings.includes, self.method_names(data)))
        table = auditing.run_audit(
            train, methods, settings.repeats or trials.REPEATS, settings.seed, settings.n_jobs
        )
        return InstanceScores(self.title, self.note, table, (), auditing.AUDIT_METRICS, "dropped")


@dataclass(frozen=True)
class PartialExperiment(Experiment[Dataset | MarkedPhotos]):
    """Which tags unseen items have, if some training tags are missing."""

    suits_any_set = may_take_photos = True

    def method_names(self, data: Dataset | MarkedPhotos) -> list[str]:
        return partial_tags.table_learners(data)

    def run(self, data: Dataset | MarkedPhotos, settings: RunSettings) -> InstanceScores:
        methods = list(filter(settings.includes, self.method_names(data)))
        repeats = settings.repeats or _FEW_REPEATS
        table = partial_tags.run_partial(
            data, methods, repeats, settings.seed, settings.n_jobs, settings.is_test
        )
        return InstanceScores(self.title, self.note, table, ("case",), partial_tags.PARTIAL_METRICS, "recall")


@dataclass(frozen=True)
class GroupExperiment(Experiment[Dataset]):
    """What near copies of one bag do to a score and to the audit."""

    suits_any_set = True

    def method_names(self, data: Dataset) -> list[str]:
        return partial_tags.table_learners(data)

    def run(self, data: Dataset, settings: RunSettings) -> InstanceScores:
        methods = list(filter(settings.includes, self.method_names(data)))
        table = partial_tags.run_groups(
            data, methods, settings.repeats or _FEW_REPEATS, settings.seed, settings.n_jobs
        )
        return InstanceScores(
            self.title, self.note, table, ("case",), partial_tags.GROUP_METRICS, "coin_auroc"
        )


OWN_EXPERIMENTS: dict[str, Experiment] = {
    "tagger-parts": TagExperiment("Tagger's parts", "Each part alone, and each left out.", part_methods),
    "aligner-parts": InstanceExperiment("TagAligner's parts", NOISE, part_trials, *NOISE_COLUMNS),
    "none": InstanceExperiment(
        "None of these tags",
        "One class is hidden from the tags. Its pixels should stay unlabelled, and the others' should not.",
        background_trials,
        ("hidden",),
        BACKGROUND_METRICS,
        "hidden_unlabelled",
        n_illustrated=1,
    ),
    "unseen": InstanceExperiment(
        "Unseen bags",
        "Each method learns from the training bags' tags alone, and labels the test bags given no tags.",
        unseen_trials,
        uses_fixed_split=True,
    ),
    "audit": AuditExperiment(
        "Which of the given tags are wrong?",
        "The training tags are corrupted in three ways: a tenth more are added at random; 30% are dropped; a "
        "tenth are swapped for tags that often occur with them. The first four columns are the average "
        "precision of finding the changed cells, among the given tags or the absent ones. The last two are "
        "for the cells with suspicion above ½, in the worst of the three.",
        uses_fixed_split=True,
    ),
    "partial": PartialExperiment(
        "Partly tagged collections",
        "A third of the training cells, or of the rows, lose their tags. “Cells taken as absent” and “rows "
        "left out” are for comparison: the first is told something false, and the second is told which rows.",
        uses_fixed_split=True,
    ),
    "groups": GroupExperiment(
        "Items in groups",
        "Up to 200 bags are each copied three times with noise. A coin is tossed for each group, so an "
        "honest “coin auroc” is ½. False tags are added to whole groups, and “wrong tags found” is the "
        "average precision of the audit for them.",
    ),
}
