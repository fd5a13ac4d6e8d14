"""The CMIML paper's protocol: repeated random splits, with everything tuned on the training part."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from tqdm import tqdm

from cmiml_numba.bags import Bags
from cmiml_numba.baselines import PooledFeatures
from cmiml_numba.cmiml.estimator import CMIML
from cmiml_numba.cmiml.search import CMIMLCV
from cmiml_numba.dataset import Dataset
from cmiml_numba.metrics.annotation import annotation_scores, label_scores
from cmiml_numba.validation import check_count

REPEATS = 30


class Outcome(NamedTuple):
    """What one method said about one split's test bags."""

    method: str
    repeat: int
    labels: np.ndarray  # (n_test, n_labels) the truth
    scores: np.ndarray  # (n_test, n_labels)


def annotation_methods() -> dict[str, Any]:
    return {
        "CMIMLCV": CMIMLCV(),
        "CMIMLCV-unit": CMIMLCV(scaling="unit"),
        "CMIML": CMIML(),
        "PooledFeatures-forest": PooledFeatures(),
    }


def random_split(n_bags: int, seed: int, repeat: int) -> tuple[np.ndarray, np.ndarray]:
    """Two thirds of the bags to train on and the rest to test on. It depends on nothing else."""
    order = np.random.default_rng([seed, repeat]).permutation(n_bags)
    return np.sort(order[: round(2 * n_bags / 3)]), np.sort(order[round(2 * n_bags / 3) :])


def bags_learned_from(data: Dataset, train: np.ndarray) -> Bags:
    """All the bags, with any codebook behind their features learned anew on the training photos alone."""
    if data.origin is None or not any(name.endswith("codebook_") for name in vars(data.origin.regions)):
        return data.bags
    regions = clone(data.origin.regions).set_params(verbose=0)
    return regions.fit([data.origin.photos[bag] for bag in train]).transform(data.origin.photos)


def run_annotation(
    data: Dataset,
    methods: Mapping[str, Any] | None = None,
    repeats: int = REPEATS,
    seed: int = 0,
    n_jobs: int = -1,
) -> pd.DataFrame:
    """One row for each method and repeat: ``dataset, method, repeat`` and the five metrics."""
    methods = annotation_methods() if methods is None else methods
    return annotation_table(data.name, split_outcomes(data, methods, repeats, seed, n_jobs))


def split_outcomes(
    data: Dataset, methods: Mapping[str, Any], repeats: int, seed: int, n_jobs: int
) -> list[Outcome]:
    if len(data) < 3:
        raise ValueError(f"{data.name} has {len(data)} bags, too few to split for an evaluation")
    tasks = [
        delayed(_one_split)(data, methods, seed, repeat) for repeat in range(check_count("repeats", repeats))
    ]
    results = Parallel(n_jobs if repeats > 1 else 1, return_as="generator")(tasks)
    progress = tqdm(results, total=repeats, desc=f"{data.name}: annotation", unit="split")
    return [outcome for outcomes in progress for outcome in outcomes]


def held_out_outcomes(
    methods: Mapping[str, Any], train: Dataset, test: Dataset, repeat: int = 0
) -> list[Outcome]:
    return [
        Outcome(
            name,
            repeat,
            test.labels,
            clone(method).fit(train.bags, train.labels).decision_function(test.bags),
        )
        for name, method in methods.items()
    ]


def _one_split(data: Dataset, methods: Mapping[str, Any], seed: int, repeat: int) -> list[Outcome]:
    train, test = random_split(len(data), seed, repeat)
    relearned = Dataset(bags_learned_from(data, train), data.labels)
    return held_out_outcomes(methods, relearned.subset(train), relearned.subset(test), repeat)


def annotation_table(dataset: str, outcomes: Iterable[Outcome]) -> pd.DataFrame:
    return pd.DataFrame(
        {"dataset": dataset, "method": method, "repeat": repeat, **annotation_scores(labels, scores)}
        for method, repeat, labels, scores in outcomes
    )


def label_table(data: Dataset, outcomes: Iterable[Outcome]) -> pd.DataFrame:
    """One row for each method, repeat and label."""
    frames = []
    for method, repeat, labels, scores in outcomes:
        keys = {"dataset": data.name, "method": method, "repeat": repeat, "label": data.label_names}
        frames.append(pd.DataFrame(keys).join(label_scores(labels, scores)))
    return pd.concat(frames, ignore_index=True)
