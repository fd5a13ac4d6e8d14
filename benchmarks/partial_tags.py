"""The protocols for collections as they are: partly tagged, or with near copies of each item."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import auditing
from benchmarks.own_trials import fixed_or_random_split
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.splits import fit_and_score, random_split
from cmiml_numba.metrics.instances import mean_average_precision
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.registry import METHODS, Can, methods_that
from cmiml_numba.runtime.progress import progress

PARTIAL_METRICS = ("recall", "precision", "mean_average_precision")
_HIDDEN_SHARE = 1 / 3
GROUP_METRICS = ("coin_auroc", "wrong_tags_found")
_N_COPIES, _MOST_GROUPS = 3, 200
# Of each feature's deviation.
_JITTER = 0.1


def table_learners(data: Dataset | MarkedPhotos) -> list[str]:
    on_photos = isinstance(data, MarkedPhotos)
    return [entry.name for entry in methods_that(Can.VERIFY) if entry.takes_photos == on_photos]


def partial_tables(labels: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each case's name and training table. A column that is added comes last."""
    cells = rng.random(labels.shape) < _HIDDEN_SHARE
    rows = rng.random(len(labels)) < _HIDDEN_SHARE
    in_rows = np.broadcast_to(rows[:, None], labels.shape)
    yield "all tags", labels
    yield "cells unknown", labels.mask(cells)
    yield "cells taken as absent", labels.mask(cells, 0)
    yield "rows left out", labels.mask(in_rows)
    yield "rows empty", labels.mask(in_rows, 0)
    yield "rows only “Scanned”", labels.mask(in_rows, 0).assign(Scanned=rows.astype(int))


def run_partial(
    data: Dataset | MarkedPhotos,
    methods: Sequence[str],
    repeats: int,
    seed: int,
    n_jobs: int | None,
    is_test: np.ndarray | None,
) -> pd.DataFrame:
    """One row for each method, repeat and case. Recall and precision are over all the test cells."""
    items: Callable[[np.ndarray], Any]
    items = data.bags.__getitem__ if isinstance(data, Dataset) else lambda rows: data.subset(rows).paths
    results = []
    for method in methods:
        for repeat in progress(range(repeats), method, unit="repeat"):
            train, test = fixed_or_random_split(len(data), seed, repeat, is_test)
            truth = data.label_frame.to_numpy()[test]
            model = METHODS[method].load()(random_state=seed + repeat, n_jobs=n_jobs)
            for case, table in partial_tables(
                data.label_frame.iloc[train], np.random.default_rng([seed, repeat])
            ):
                scores = fit_and_score(model, items(train), table, items(test))["scores"][:, : truth.shape[1]]
                hits = np.count_nonzero((scores > 0) & (truth == 1))
                figures = (
                    hits / truth.sum(),
                    hits / max((scores > 0).sum(), 1),
                    mean_average_precision(truth, scores),
                )
                keys = {"dataset": data.name, "method": method, "repeat": repeat, "case": case}
                results.append(keys | dict(zip(PARTIAL_METRICS, figures, strict=True)))
    return pd.DataFrame(results)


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
            noisy = auditing.added(copies.labels[::_N_COPIES], rng)[groups]
            model = METHODS[method].load()(random_state=seed + repeat, n_jobs=n_jobs)
            for case, known in (("groups used", groups), ("groups ignored", None)):
                train, test = random_split(len(copies), seed, repeat, known)
                training_groups = None if known is None else known[train]
                found = fit_and_score(
                    model, copies.bags[train], coins[train], copies.bags[test], training_groups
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
