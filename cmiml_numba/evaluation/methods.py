"""The methods in each experiment: on the tags of bags, and on the labels of instances."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cmiml_numba.baselines import (
    JSGSC,
    BiLayer,
    KNNAligner,
    LabelFrequency,
    MultiEdgeGraph,
    PooledFeatures,
    RandomTag,
    Tuned,
)
from cmiml_numba.baselines.region_pool import is_within_limits
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.results import Concepts
from cmiml_numba.evaluation.splits import Method
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.models.aligner.estimator import TagAligner
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.cmiml.search import CMIMLCV
from cmiml_numba.models.tagger.estimator import Tagger
from cmiml_numba.models.vsc.cccp import LOSSES
from cmiml_numba.models.vsc.estimator import VSCAligner
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.registry import Can, methods_that

RIVALS = tuple(entry.load() for entry in methods_that(Can.TAG_BAGS | Can.BE_TUNED))
PAPER_SETTINGS: dict[str, Any] = {
    "n_candidates": 4,
    "pairwise": 1.0,
    "loss": "soft",
    "cooccurrence_weight": 1.0,
    "share": 0.0,
    "n_neighbors": 100,
    "n_landmarks": 0,
}
_OURS = Trial("TagAligner", TagAligner())
_VSC = [Trial("VSCAligner", VSCAligner()), Trial("VSCAligner-paper", VSCAligner(**PAPER_SETTINGS))]


def annotation_methods(data: Dataset) -> dict[str, Any]:
    methods: dict[str, Any] = {
        "Tagger": Tagger(),
        "CMIMLCV": CMIMLCV(),
        "CMIMLCV-unit": CMIMLCV(scaling="unit"),
        "CMIML": CMIML(),
        "PooledFeatures-forest": PooledFeatures(),
    }
    regions = data.origin and data.origin.regions
    if isinstance(regions, PhotoRegions) and regions.features == "dinov2":
        linear = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
        search = Tuned(PooledFeatures(linear), {"estimator__logisticregression__C": (0.001, 0.01, 0.1)})
        methods["PooledFeatures-linear-whole-photo"] = Method(search, whole_photos=True)
    return methods


def comparison_methods(data: Dataset) -> dict[str, Any]:
    """Table I."""
    rivals = {rival.__name__: Tuned(rival()) for rival in RIVALS}
    return {**annotation_methods(data), **rivals, "LabelFrequency": LabelFrequency()}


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


def fitted_concepts(data: Dataset) -> Concepts:
    model = CMIML(half_the_labels(data)).fit(data.bags, data.labels)
    return Concepts(model.label_weights_, model.n_concepts_)


def method_trials(data: Dataset) -> list[Trial]:
    """Tables III and IV."""
    trials = [_OURS, *_VSC]
    is_sift = [name.startswith("sift") for name in data.feature_names]
    if any(is_sift) and not all(is_sift):
        trials += [replace(trial, method=f"{trial.method}-sift", feature_prefix="sift") for trial in trials]
    trials += [Trial(f"KNNAligner-{k}", KNNAligner(k)) for k in (50, 100)]
    rivals = [
        Trial("BiLayer", BiLayer()),
        Trial("MultiEdgeGraph", MultiEdgeGraph()),
        Trial("JSGSC", JSGSC(), placed=True),
    ]
    # A refusal would end the whole experiment.
    n_regions, n_labels = int(data.bags.offsets[-1]), len(data.label_names)
    trials += [
        rival for rival in rivals if is_within_limits(n_regions, rival.estimator.n_neighbors, n_labels)
    ]
    return [*trials, Trial("RandomTag", RandomTag())]


def _varying(name: str, values: Sequence[Any]) -> list[Trial]:
    return [
        Trial(trial.method, VSCAligner(**trial.estimator.get_params() | {name: value}), {name: value})
        for trial in _VSC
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
    return _VSC + [
        replace(trial, method=f"{trial.method}-heuristic-reads-truth", heuristic=True) for trial in _VSC
    ]


def noise_trials(data: Dataset) -> list[Trial]:
    """Fig. 4."""
    levels = [(0.0, 0), *((share, count) for share in (0.1, 0.15, 0.2) for count in (1, 2, 3, 4))]
    return with_noise([_OURS, _VSC[0]], levels)


def with_noise(trials: Sequence[Trial], levels: Sequence[tuple[float, int]]) -> list[Trial]:
    return [
        replace(trial, columns={"noisy_share": share, "false_tags": count}, noise=(share, count))
        for trial in trials
        for share, count in levels
    ]
