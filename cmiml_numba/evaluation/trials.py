"""The alignment paper's protocol: a method labels the very bags that it learned from, given their tags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.validation import check_count
from cmiml_numba.evaluation.workers import streaming
from cmiml_numba.metrics.alignment import alignment_scores
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.models.vsc.cccp import top_candidates
from cmiml_numba.registry import Can, entry_of
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads

REPEATS = 3


@dataclass(frozen=True)
class Trial:
    """One row of a table: an estimator, and what is done to the data before it sees them."""

    method: str
    estimator: Any
    columns: dict[str, Any] = field(default_factory=dict)  # what the experiment varies
    feature_prefix: str = ""  # only features whose names start with it are used
    heuristic: bool = False  # the candidate sets are drawn from the ground truth
    placed: bool = False  # ``fit`` is given the regions' positions, where the data are photos
    noise: tuple[float, int] = (0.0, 0)  # the share of bags, and the false tags on each
    hidden: int | None = None  # a label that is taken out of the tags
    score: Callable[..., pd.Series] | None = None  # in place of ``_scores``, with its arguments


def add_false_tags(labels: np.ndarray, share: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """A copy in which ``share`` of the bags have ``count`` more tags, or as many as they lacked."""
    noisy = labels.copy()
    for bag in rng.permutation(len(labels))[: round(share * len(labels))]:
        noisy[bag, rng.permutation(np.flatnonzero(labels[bag] == 0))[:count]] = 1
    return noisy


def heuristic_candidates(instance_labels: Any, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """(K, L) each region's TRUE label and three others at random; four at random for a void region."""
    priority = rng.random((len(instance_labels), n_labels)) + (
        instance_labels[:, None] == np.arange(n_labels)
    )
    return top_candidates(priority, np.ones(priority.shape, dtype=bool), 4)


def region_centres(masks: Sequence[np.ndarray]) -> np.ndarray:
    """(n_regions, 2) from each photo's map of rows in its bag, in fractions of its height and width."""
    centres = []
    for mask in masks:
        inside = mask >= 0
        sizes = np.maximum(np.bincount(mask[inside]), 1)
        sums = np.transpose([np.bincount(mask[inside], axis + 0.5) for axis in np.nonzero(inside)])
        centres.append(sums / sizes[:, None] / mask.shape)
    return np.vstack(centres)


def run_trials(
    data: Dataset,
    trials: Sequence[Trial],
    repeats: int = REPEATS,
    seed: int = 0,
    n_jobs: int = -1,
    is_test: np.ndarray | None = None,
) -> pd.DataFrame:
    """One row for each trial and repeat. Repeats differ in the estimator's seed and in the noise.

    ``is_test`` (n_bags,) marks the unseen bags. Without it, each repeat draws a third at random.
    """
    if data.instance_labels is None:
        raise ValueError(f"{data.name} has no instance labels to score an alignment against")
    runs = [(trial, repeat) for trial in trials for repeat in range(check_count("repeats", repeats))]
    scores = streaming(n_jobs)(
        delayed(trial.score or _scores)(data, trial, repeat, seed, is_test) for trial, repeat in runs
    )
    counted = progress(scores, data.name, total=len(runs), unit="fit")
    return pd.DataFrame(
        {"dataset": data.name, "method": trial.method, "repeat": repeat, **trial.columns, **values}
        for values, (trial, repeat) in zip(counted, runs, strict=True)
    )


def fit_trial(data: Dataset, trial: Trial, repeat: int, seed: int) -> tuple[Any, np.ndarray]:
    """The fitted estimator, and the tags that it was given."""
    rng = np.random.default_rng([seed, repeat])
    estimator, state = clone(trial.estimator), int(rng.integers(2**31))
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=state)
    kept = [name.startswith(trial.feature_prefix) for name in data.feature_names]
    bags = Bags.from_instances(data.bags.instances[:, kept], data.bags.offsets)
    labels, extra = add_false_tags(data.labels, *trial.noise, rng), {}
    if trial.hidden is not None:
        labels[:, trial.hidden] = 0
    if trial.heuristic:
        extra["candidates"] = heuristic_candidates(data.instance_labels, labels.shape[1], rng)
    if trial.placed and data.origin is not None:
        extra["positions"] = region_centres(data.origin.regions.masks(data.origin.photos))
    # One BLAS thread gives the same bits however many jobs there are.
    with blas_threads(1), ignoring_tag_warnings():
        return estimator.fit(bags, labels, **extra), labels


def _scores(data: Dataset, trial: Trial, repeat: int, seed: int, is_test: np.ndarray | None) -> pd.Series:
    model, labels = fit_trial(data, trial, repeat, seed)
    scores = alignment_scores(data.instance_labels, model.instance_labels_, data.pixel_counts)
    is_false = (labels > data.labels)[labels > 0]
    entry = entry_of(model)
    if is_false.any() and entry is not None and entry.can(Can.AUDIT):
        scores["suspicion_auc"] = roc_auc_score(is_false, model.suspicion_[labels > 0])
        scores["support_auc"] = roc_auc_score(is_false, -model.support_[labels > 0])
    return scores
