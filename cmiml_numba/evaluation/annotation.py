"""The methods in each experiment on bag labels."""

from __future__ import annotations

from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cmiml_numba.baselines import LabelFrequency, PooledFeatures, Tuned
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.results import Concepts
from cmiml_numba.evaluation.splits import Method
from cmiml_numba.images.regions import PhotoRegions
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.cmiml.search import CMIMLCV
from cmiml_numba.models.tagger.estimator import PARTS, Tagger
from cmiml_numba.registry import Can, methods_that

RIVALS = tuple(entry.load() for entry in methods_that(Can.TAG_BAGS | Can.BE_TUNED))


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


def part_methods(data: Dataset) -> dict[str, Any]:
    alone = {f"Tagger-only-{part}": Tagger(parts=(part,), label_context=False) for part in PARTS}
    without = {f"Tagger-no-{part}": Tagger(parts=tuple(p for p in PARTS if p != part)) for part in PARTS}
    return {"Tagger": Tagger(), **alone, **without, "Tagger-no-context": Tagger(label_context=False)}
