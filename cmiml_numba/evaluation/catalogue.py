"""The papers' experiments by name, with the methods that each runs."""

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
from cmiml_numba.evaluation.comparison import ANNOTATION_COLUMNS
from cmiml_numba.evaluation.experiment import Experiment, InstanceExperiment, TagExperiment
from cmiml_numba.evaluation.splits import Method
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.models.aligner.estimator import TagAligner
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.cmiml.search import CMIMLCV
from cmiml_numba.models.tagger.estimator import Tagger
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
OURS = Trial("TagAligner", TagAligner())
VSC = [Trial("VSCAligner", VSCAligner()), Trial("VSCAligner-paper", VSCAligner(**PAPER_SETTINGS))]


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


def method_trials(data: Dataset) -> list[Trial]:
    """Tables III and IV."""
    trials = [OURS, *VSC]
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


PAPER_NOTE = (
    "“paper” has the paper's settings in place of our defaults. Pixel and region accuracy are the fractions "
    "that get their true label, and class accuracy is the mean of the latter over the labels."
)

EXPERIMENTS: dict[str, Experiment] = {
    "annotation": TagExperiment(
        "Which tags does a bag have?",
        "“unit” scales each instance to length 1, as the paper does.",
        annotation_methods,
        saved_columns=tuple(ANNOTATION_COLUMNS),
    ),
    "compare": TagExperiment(
        "The field's methods",
        "Each rival is tuned by the same 3-fold cross-validation as CMIMLCV. “unit” scales each instance "
        "to length 1, as the paper does.",
        comparison_methods,
    ),
    "alignment": InstanceExperiment(
        "Which tag does each instance have?",
        f"Each method labels the bags that it learned from, given their tags alone. {PAPER_NOTE}",
        method_trials,
        n_illustrated=2,  # TagAligner, and the paper's method
    ),
}
