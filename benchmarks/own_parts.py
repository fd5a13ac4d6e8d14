"""The experiments that measure only our own models and their parts. ``reproduce.py`` runs them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import auditing, partial_tags
from benchmarks.finding import FINDING_METRICS, AnswersExperiment, FindingExperiment
from benchmarks.localization import LOCALIZATION_METRICS
from benchmarks.localization_report import LocalizationExperiment
from benchmarks.own_trials import BACKGROUND_METRICS, HeuristicTrial, HidingTrial, NoisyTrial, UnseenTrial
from benchmarks.vocabulary import VOCABULARY_METRICS, VocabularyExperiment
from cmiml_numba import CMIML, CMIMLCV, Dataset, TagAligner, Tagger, VSCAligner
from cmiml_numba.evaluation import trials
from cmiml_numba.evaluation.catalogue import OURS, PAPER_NOTE, VSC
from cmiml_numba.evaluation.experiment import Experiment, InstanceExperiment, RunSettings, TagExperiment
from cmiml_numba.evaluation.published import Quotation
from cmiml_numba.evaluation.summaries import plain_axes
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.metrics.instances import ALIGNMENT_METRICS
from cmiml_numba.models.tagger.estimator import PARTS
from cmiml_numba.models.vsc.margin import LOSSES
from cmiml_numba.pages.page import Section, png_of
from cmiml_numba.photos.collection import MarkedPhotos

_BACKGROUNDS = ("grass", "sky", "road")
_FEW_REPEATS = 3
NOISE = (
    "A share of the bags is given tags that it should not have. The AUCs say how well those are found: "
    "by a tag's support alone, and by its suspicion, which also weighs the bag's other tags."
)
NOISE_COLUMNS: dict[str, Any] = {
    "varied": ("noisy_share", "false_tags"),
    "metrics": (*ALIGNMENT_METRICS, "suspicion_auc", "support_auc"),
}


def graph_methods(data: Dataset) -> dict[str, Any]:
    """Fig. 4."""
    single = {"zero": 0, "mean": "mean", "chosen": "auto"}
    return {"CMIMLCV": CMIMLCV()} | {
        f"CMIMLCV-{name}": CMIMLCV(epsilons=value) for name, value in single.items()
    }


def half_the_labels(data: Dataset) -> int:
    return (min(len(data.label_names), len(data)) + 1) // 2


def concept_methods(data: Dataset) -> dict[str, Any]:
    """Fig. 5."""
    return {
        "CMIMLCV": CMIMLCV(),
        "CMIMLCV-half": CMIMLCV(half_the_labels(data)),
        "CMIMLCV-no-concepts": CMIMLCV(0),
    }


def _varying(name: str, values: Sequence[Any]) -> list[Trial]:
    return [
        Trial(trial.method, VSCAligner(**trial.estimator.get_params() | {name: value}), {name: value})
        for trial in VSC
        for value in values
    ]


def top_t_trials(data: Dataset) -> list[Trial]:
    """Fig. 3."""
    return _varying("n_candidates", range(1, 7))


def loss_trials(data: Dataset) -> list[Trial]:
    """Tables V and VI."""
    return _varying("loss", LOSSES)


def pairwise_trials(data: Dataset) -> list[Trial]:
    return _varying("pairwise", (0.0, 0.01, 0.03, 0.1, 0.3, 1.0))


def candidate_trials(data: Dataset) -> list[Trial]:
    """Tables I and II."""
    return VSC + [HeuristicTrial(f"{trial.method}-heuristic-reads-truth", trial.estimator) for trial in VSC]


def noise_trials(data: Dataset) -> list[Trial]:
    """Fig. 4."""
    levels = [(0.0, 0), *((share, count) for share in (0.1, 0.15, 0.2) for count in (1, 2, 3, 4))]
    return with_noise([OURS, VSC[0]], levels)


def with_noise(trials: Sequence[Trial], levels: Sequence[tuple[float, int]]) -> list[Trial]:
    return [
        NoisyTrial(trial.method, trial.estimator, {"noisy_share": share, "false_tags": count})
        for trial in trials
        for share, count in levels
    ]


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
    return with_noise([OURS, *trials], [(0.0, 0), (0.2, 4)])


def background_trials(data: Dataset) -> list[Trial]:
    """Each background class is hidden in turn; in data without them, the commonest label."""
    names = [name for name in _BACKGROUNDS if name in data.label_names]
    return [
        HidingTrial("TagAligner-none", TagAligner(allow_none=True), {"hidden": name})
        for name in names or [data.label_names[data.labels.sum(axis=0).argmax()]]
    ]


def unseen_trials(data: Dataset) -> list[Trial]:
    return [UnseenTrial(type(model).__name__, model) for model in (Tagger(), TagAligner(), VSCAligner())]


class ConceptExperiment(TagExperiment):
    def illustrations(self, data: Dataset, settings: RunSettings) -> Iterator[Section]:
        model = CMIML(half_the_labels(data)).fit(data.bags, data.labels)
        note = (
            f"S of a CMIML with {model.n_concepts_} concepts on all the bags. Red is positive, blue negative."
        )
        plot = concept_plot(model.label_weights_, data.label_names)
        yield Section(f"{data.name}: which labels share which concepts", [note], plot=plot)


def concept_plot(label_weights: np.ndarray, label_names: Sequence[str]) -> bytes:
    """S (c, E), each concept scaled to its largest weight, and the labels grouped by their main concept."""
    shown = label_weights / np.maximum(np.abs(label_weights).max(axis=1, keepdims=True), 1e-300)
    order = np.argsort(np.abs(shown).argmax(axis=0), kind="stable")

    def draw(axes: Any) -> None:
        axes.imshow(shown[:, order].T, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
        axes.set_yticks(range(len(order)), [label_names[label] for label in order])
        axes.set(xticks=range(0, len(shown), len(shown) // 20 + 1), xlabel="concept")
        axes.figure.set_figheight(1 + 0.17 * len(order))

    return png_of(draw)


class Sweep(InstanceExperiment):
    """Its last varied column holds numbers, and is the x axis of a curve for each method."""

    def section(self, table: pd.DataFrame, data: Dataset, quoted: Quotation) -> Section:
        section = super().section(table, data, quoted)
        section.plot = png_of(lambda axes: _curves(axes, table, self.plotted, self.varied))
        return section


def _curves(axes: Any, results: pd.DataFrame, metric: str, varied: Sequence[str]) -> None:
    *grouping, x = varied
    steps = sorted(results[x].unique())
    for (method, *values), rows in results.groupby(["method", *grouping], sort=False):
        scores = rows.groupby(x)[metric]
        name = ", ".join(
            [method, *(f"{key.replace('_', ' ')} {v}" for key, v in zip(grouping, values, strict=True))]
        )
        positions = [steps.index(step) for step in scores.mean().index]
        axes.errorbar(positions, scores.mean(), scores.std().fillna(0), marker="o", capsize=2, label=name)
    axes.set_xticks(range(len(steps)), [f"{step:g}" for step in steps])
    axes.set(xlabel=x.replace("_", " "), ylabel=metric.replace("_", " "))
    axes.figure.legend(loc="outside right center", frameon=False)
    plain_axes(axes)


class AuditExperiment(Experiment[Dataset | MarkedPhotos]):
    """Which of the training tags are wrong."""

    suits_any_set = may_take_photos = True

    def method_names(self, data: Dataset | MarkedPhotos) -> list[str]:
        return auditing.audit_methods(data)

    def run(self, data: Dataset | MarkedPhotos, settings: RunSettings) -> pd.DataFrame:
        train = data if settings.is_test is None else data.subset(~settings.is_test)
        methods = self.chosen(data, settings)
        return auditing.run_audit(
            train, methods, settings.repeats or trials.REPEATS, settings.seed, settings.n_jobs
        )


class PartialExperiment(Experiment[Dataset | MarkedPhotos]):
    """Which tags unseen items have, if some training tags are missing."""

    suits_any_set = may_take_photos = True

    def method_names(self, data: Dataset | MarkedPhotos) -> list[str]:
        return partial_tags.table_learners(data)

    def run(self, data: Dataset | MarkedPhotos, settings: RunSettings) -> pd.DataFrame:
        methods = self.chosen(data, settings)
        repeats = settings.repeats or _FEW_REPEATS
        return partial_tags.run_partial(
            data, methods, repeats, settings.seed, settings.n_jobs, settings.is_test
        )


class GroupExperiment(Experiment[Dataset]):
    """What near copies of one bag do to a score and to the audit."""

    suits_any_set = True

    def method_names(self, data: Dataset) -> list[str]:
        return partial_tags.table_learners(data)

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        methods = self.chosen(data, settings)
        return partial_tags.run_groups(
            data, methods, settings.repeats or _FEW_REPEATS, settings.seed, settings.n_jobs
        )


OWN_EXPERIMENTS: dict[str, Experiment] = {
    "finding": FindingExperiment(
        "Which instances carry each tag?",
        "Each method learns from the training bags' tags alone, may answer “none”, and ranks the test bags "
        "and their instances given no tags. Average precision is the mean over the tags. The ceiling READS "
        "THE TRUE INSTANCE LABELS of the training bags, and is no usable method.",
        metrics=FINDING_METRICS,
        plotted=FINDING_METRICS[0],
        varied=("case",),
        uses_fixed_split=True,
    ),
    "answers": AnswersExperiment(
        "What do answers about instances teach?",
        "AutoTagger IS GIVEN THE TRUE TAGS of so many training instances for each tag, those that it was "
        "least sure of, and ranks the test bags and their instances. The last row is a supervised model.",
        metrics=FINDING_METRICS[:2],
        plotted=FINDING_METRICS[0],
        varied=("answers",),
        uses_fixed_split=True,
    ),
    "localization": LocalizationExperiment(
        "Where is each tag in a photo?",
        "Each method learns from the training photos' tags alone. “Tagger-regions” is Tagger on 32 regions "
        "with DINOv2's features. “Tagging ap” is the mean over the tags of their average precision.",
        metrics=LOCALIZATION_METRICS,
        uses_fixed_split=True,
    ),
    "vocabulary": VocabularyExperiment(
        "A large vocabulary",
        "F1 is the harmonic mean of the words' mean precision and mean recall: when each photo gets its five "
        "best words; by “predict”, of whose words “share right” are right; and by thresholds that are "
        "cross-validated on the training photos. Mean average precision is by word, and average precision by "
        "photo. “New tags” is the former over all the photos, for the words on 20 to 200 of them, from their "
        "names and three examples each. Nobody knows whether the pretrained networks saw these photos.",
        metrics=VOCABULARY_METRICS,
        plotted="mean_average_precision",
        uses_fixed_split=True,
    ),
    "graphs": TagExperiment(
        "Three graphs against one",
        "The single graphs have ε = 0, each bag's mean distance, and a searched ε (the paper's Fig. 4).",
        graph_methods,
    ),
    "concepts": ConceptExperiment(
        "Latent concepts", "“half” has half as many concepts as labels (the paper's Fig. 5).", concept_methods
    ),
    "top-t": Sweep(
        "The number of candidates, T",
        f"The paper's Fig. 3 has its best at T = 4; its values are not printed. {PAPER_NOTE}",
        top_t_trials,
        varied=("n_candidates",),
    ),
    "candidates": InstanceExperiment(
        "Candidate sets",
        "The heuristic sets READ THE GROUND TRUTH: each region's true label and three others at random. "
        f"They are no usable method. {PAPER_NOTE}",
        candidate_trials,
    ),
    "losses": InstanceExperiment(
        "The soft loss against the 0/1 loss", PAPER_NOTE, loss_trials, varied=("loss",)
    ),
    "noise": Sweep("False tags", NOISE, noise_trials, **NOISE_COLUMNS),
    "pairwise": Sweep(
        "The weight of the pairwise term, α", PAPER_NOTE, pairwise_trials, varied=("pairwise",)
    ),
    "tagger-parts": TagExperiment("Tagger's parts", "Each part alone, and each left out.", part_methods),
    "aligner-parts": Sweep("TagAligner's parts", NOISE, part_trials, **NOISE_COLUMNS),
    "none": InstanceExperiment(
        "None of these tags",
        "One class is hidden from the tags. Its pixels should stay unlabelled, and the others' should not.",
        background_trials,
        varied=("hidden",),
        metrics=BACKGROUND_METRICS,
        plotted="hidden_unlabelled",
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
        metrics=auditing.AUDIT_METRICS,
        plotted="dropped",
        uses_fixed_split=True,
    ),
    "partial": PartialExperiment(
        "Partly tagged collections",
        "A third of the training cells, or of the rows, lose their tags. “Cells taken as absent” and “rows "
        "left out” are for comparison: the first is told something false, and the second is told which rows.",
        metrics=partial_tags.PARTIAL_METRICS,
        plotted="recall",
        varied=("case",),
        uses_fixed_split=True,
    ),
    "groups": GroupExperiment(
        "Items in groups",
        "Up to 200 bags are each copied three times with noise. A coin is tossed for each group, so an "
        "honest “coin auroc” is ½. False tags are added to whole groups, and “wrong tags found” is the "
        "average precision of the audit for them.",
        metrics=partial_tags.GROUP_METRICS,
        plotted="coin_auroc",
        varied=("case",),
    ),
}

OWN_QUOTED: dict[str, Any] = {
    # The best that we found, of 2023 and 2024: the repositories of parham1998 on GitHub, on image annotation.
    "vocabulary": (
        ("method", "f1_thresholds", "mean_average_precision"),
        {"Corel5k": [("Fine-tuned networks", 0.520, 0.605)]},
    ),
    # Liu et al., Tables I and II.
    "candidates": (
        ("method", "pixel_accuracy", "region_accuracy"),
        {
            "MSRC-350": [("VSC", 0.74, 0.70), ("Heuristic", 0.58, 0.55)],
            "SAIAPR TC-12": [("VSC", 0.55, 0.53), ("Heuristic", 0.38, 0.34)],
        },
    ),
    # Liu et al., Tables V and VI.
    "losses": (
        ("method", "loss", "region_accuracy", "class_accuracy"),
        {
            "MSRC-350": [("VSC", "zero-one", 0.69, 0.56), ("VSC", "soft", 0.70, 0.58)],
            "SAIAPR TC-12": [("VSC", "zero-one", 0.52, 0.43), ("VSC", "soft", 0.53, 0.44)],
        },
    ),
}
