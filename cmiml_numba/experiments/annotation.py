"""The CMIML paper's protocol: repeated random splits, with everything tuned on the training part."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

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
from cmiml_numba.metrics.annotation import annotation_scores
from cmiml_numba.validation import check_count

REPEATS = 30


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


def run_annotation(
    data: Dataset,
    methods: Mapping[str, Any] | None = None,
    repeats: int = REPEATS,
    seed: int = 0,
    n_jobs: int = -1,
) -> pd.DataFrame:
    """One row for each method and repeat: ``dataset, method, repeat`` and the five metrics."""
    methods = annotation_methods() if methods is None else methods
    tasks = (
        delayed(_one_split)(data, methods, seed, repeat) for repeat in range(check_count("repeats", repeats))
    )
    results = Parallel(n_jobs if repeats > 1 else 1, return_as="generator")(tasks)
    progress = tqdm(results, total=repeats, desc=f"{data.name}: annotation", unit="split")
    return pd.DataFrame([row for rows in progress for row in rows])


def bags_learned_from(data: Dataset, train: np.ndarray) -> Bags:
    """All the bags, with any codebook behind their features learned anew on the training photos alone."""
    if data.origin is None or not any(name.endswith("codebook_") for name in vars(data.origin.regions)):
        return data.bags
    regions = clone(data.origin.regions).set_params(verbose=0)
    return regions.fit([data.origin.photos[bag] for bag in train]).transform(data.origin.photos)


def _one_split(data: Dataset, methods: Mapping[str, Any], seed: int, repeat: int) -> list[dict[str, Any]]:
    train, test = random_split(len(data), seed, repeat)
    bags, rows = bags_learned_from(data, train), []
    for name, method in methods.items():
        scores = clone(method).fit(bags[train], data.labels[train]).decision_function(bags[test])
        metrics = annotation_scores(data.labels[test], scores)
        rows.append({"dataset": data.name, "method": name, "repeat": repeat, **metrics})
    return rows
