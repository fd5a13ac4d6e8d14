"""The alignment paper's experiments. As there, each method labels the very bags that it learned from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from tqdm import tqdm

from cmiml_numba.alignment.candidates import LOSSES, top_candidates
from cmiml_numba.alignment.vsc import VSCAligner
from cmiml_numba.bags import Bags
from cmiml_numba.baselines import KNNAligner, RandomTag
from cmiml_numba.dataset import Dataset
from cmiml_numba.metrics.alignment import alignment_scores
from cmiml_numba.validation import check_count

REPEATS = 3
PAPER_SETTINGS: dict[str, Any] = {
    "n_candidates": 4,
    "pairwise": 1.0,
    "loss": "soft",
    "n_neighbors": 100,
    "n_landmarks": 0,
}


@dataclass(frozen=True)
class Trial:
    """One row of a table: an estimator, and what is done to the data before it sees them."""

    method: str
    estimator: Any
    columns: dict[str, Any] = field(default_factory=dict)  # what the experiment varies
    feature_prefix: str = ""
    heuristic: bool = False
    noise: tuple[float, int] = (0.0, 0)  # the share of bags, and the false tags on each


def method_trials(data: Dataset) -> list[Trial]:
    """Tables III and IV."""
    trials = [Trial("VSCAligner", VSCAligner()), Trial("VSCAligner-paper", VSCAligner(**PAPER_SETTINGS))]
    is_sift = [name.startswith("sift") for name in data.feature_names]
    if any(is_sift) and not all(is_sift):
        trials += [Trial(f"{trial.method}-sift", trial.estimator, feature_prefix="sift") for trial in trials]
    trials += [Trial(f"KNNAligner-{k}", KNNAligner(k)) for k in (50, 100)]
    return [*trials, Trial("RandomTag", RandomTag())]


def _default_and_paper(name: str, values: Sequence[Any]) -> list[Trial]:
    return [
        Trial(method, VSCAligner(**{**settings, name: value}), {name: value})
        for method, settings in (("VSCAligner", {}), ("VSCAligner-paper", PAPER_SETTINGS))
        for value in values
    ]


def top_t_trials(data: Dataset) -> list[Trial]:
    """Fig. 3."""
    return _default_and_paper("n_candidates", range(1, 7))


def loss_trials(data: Dataset) -> list[Trial]:
    """Tables V and VI."""
    return _default_and_paper("loss", LOSSES)


def pairwise_trials(data: Dataset) -> list[Trial]:
    return _default_and_paper("pairwise", (0.0, 0.01, 0.03, 0.1, 0.3, 1.0))


def candidate_trials(data: Dataset) -> list[Trial]:
    """Tables I and II."""
    trials = method_trials(data)[:2]
    return trials + [
        Trial(f"{trial.method}-heuristic-reads-truth", trial.estimator, heuristic=True) for trial in trials
    ]


def noise_trials(data: Dataset) -> list[Trial]:
    """Fig. 4."""
    levels = [(0.0, 0), *((share, count) for share in (0.1, 0.15, 0.2) for count in (1, 2, 3, 4))]
    return [
        Trial("VSCAligner", VSCAligner(), {"noisy_share": share, "false_tags": count}, noise=(share, count))
        for share, count in levels
    ]


def add_false_tags(labels: np.ndarray, share: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """A copy in which ``share`` of the bags have ``count`` more tags, or as many as they lacked."""
    noisy = labels.copy()
    for bag in rng.permutation(len(labels))[: round(share * len(labels))]:
        noisy[bag, rng.permutation(np.flatnonzero(labels[bag] == 0))[:count]] = 1
    return noisy


def heuristic_candidates(instance_labels: np.ndarray, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """(K, L) each region's TRUE label and three others at random; four at random for a void region."""
    priority = rng.random((len(instance_labels), n_labels)) + (
        instance_labels[:, None] == np.arange(n_labels)
    )
    return top_candidates(priority, np.ones(priority.shape, dtype=bool), 4)


def run_alignment(
    data: Dataset, trials: Sequence[Trial], repeats: int = REPEATS, seed: int = 0, n_jobs: int = -1
) -> pd.DataFrame:
    """One row for each trial and repeat. Repeats differ in the estimator's seed and in the noise."""
    if data.instance_labels is None:
        raise ValueError(f"{data.name} has no instance labels to score an alignment against")
    tasks = [
        delayed(_one_trial)(data, trial, seed, repeat)
        for trial in trials
        for repeat in range(check_count("repeats", repeats))
    ]
    rows = Parallel(n_jobs, return_as="generator")(tasks)
    return pd.DataFrame(tqdm(rows, total=len(tasks), desc=f"{data.name}: alignment", unit="fit"))


def trial_labels(data: Dataset, trial: Trial, seed: int, repeat: int) -> np.ndarray:
    """(n_instances,) the labels that a trial gives."""
    rng = np.random.default_rng([seed, repeat])
    estimator, state = clone(trial.estimator), int(rng.integers(2**31))
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=state)
    kept = [name.startswith(trial.feature_prefix) for name in data.feature_names]
    bags = Bags.from_instances(data.bags.instances[:, kept], data.bags.offsets)
    labels, extra = add_false_tags(data.labels, *trial.noise, rng), {}
    if trial.heuristic and data.instance_labels is not None:
        extra["candidates"] = heuristic_candidates(data.instance_labels, labels.shape[1], rng)
    return estimator.fit_predict(bags, labels, **extra)


def _one_trial(data: Dataset, trial: Trial, seed: int, repeat: int) -> dict[str, Any]:
    scores = alignment_scores(
        data.instance_labels, trial_labels(data, trial, seed, repeat), data.pixel_counts
    )
    return {"dataset": data.name, "method": trial.method, "repeat": repeat, **trial.columns, **scores}
