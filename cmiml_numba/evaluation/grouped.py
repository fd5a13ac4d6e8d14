"""The protocol for grouped collections: make each bag a patient with three slides that are much alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation import corruption
from cmiml_numba.evaluation.splits import Splits, fit_and_score
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.registry import METHODS
from cmiml_numba.runtime.progress import progress

GROUP_METRICS = ("coin_auroc", "wrong_tags_found")
_N_COPIES, _MOST_GROUPS = 3, 200
# Of each feature's deviation.
_JITTER = 0.1


def copied(data: Dataset, rng: np.random.Generator) -> tuple[Dataset, np.ndarray]:
    """Some of the bags, each several times with noise; and (n_bags,) the copies' groups."""
    chosen = rng.permutation(len(data))[:_MOST_GROUPS]
    groups = np.repeat(np.arange(len(chosen)), _N_COPIES)
    noise = _JITTER * data.bags.instances.std(axis=0)
    bags = [bag + noise * rng.normal(size=bag.shape) for bag in data.bags[chosen[groups]]]
    return Dataset(bags, data.labels[chosen[groups]]), groups


def run_groups(
    data: Dataset, methods: Sequence[str], repeats: int, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """One row for each method and repeat, with the groups and without them."""
    results = []
    for method in methods:
        for repeat in progress(range(repeats), method, unit="repeat"):
            rng = np.random.default_rng([seed, repeat])
            copies, groups = copied(data, rng)
            coins = rng.integers(2, size=(groups.max() + 1, 1))[groups]
            noisy = corruption.added(copies.labels[::_N_COPIES], rng)[groups]
            model = METHODS[method].load()(random_state=seed + repeat, n_jobs=n_jobs)
            for case, known in (("groups used", groups), ("groups ignored", None)):
                splits = Splits(len(copies), seed, known)
                train, test = splits.at(repeat)
                found = fit_and_score(
                    model, copies.bags[train], coins[train], copies.bags[test], splits.groups_of(train)
                )
                with ignoring_tag_warnings():
                    suspicion = model.fit(copies.bags, noisy, groups=known).suspicion_
                figures = (
                    roc_auc_score(coins[test, 0], found["scores"][:, 0]),
                    average_precision_score(copies.labels[noisy == 1] == 0, suspicion[noisy == 1]),
                )
                keys = {"dataset": data.name, "method": method, "repeat": repeat, "case": case}
                results.append(keys | dict(zip(GROUP_METRICS, figures, strict=True)))
    return pd.DataFrame(results)
