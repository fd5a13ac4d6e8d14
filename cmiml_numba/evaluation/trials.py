"""The alignment paper's protocol: a method labels the very bags that it learned from, given their tags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed
from sklearn.base import clone

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.validation import check_count
from cmiml_numba.evaluation.workers import streaming
from cmiml_numba.metrics.instances import alignment_scores
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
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
    placed: bool = False  # ``fit`` is given the regions' positions, where the data are photos

    def fit(self, data: Dataset, repeat: int, seed: int) -> tuple[Any, np.ndarray]:
        """The fitted estimator, and the tags that it was given."""
        rng = np.random.default_rng([seed, repeat])
        estimator, state = clone(self.estimator), int(rng.integers(2**31))
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=state)
        kept = [name.startswith(self.feature_prefix) for name in data.feature_names]
        bags = Bags.from_instances(data.bags.instances[:, kept], data.bags.offsets)
        labels, arguments = self.given(data, rng)
        # One BLAS thread gives the same bits however many jobs there are.
        with blas_threads(1), ignoring_tag_warnings():
            return estimator.fit(bags, labels, **arguments), labels

    def given(self, data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
        """The tags, and the other arguments of ``fit``."""
        if self.placed and data.origin is not None:
            return data.labels, {"positions": region_centres(data.origin.regions.masks(data.origin.photos))}
        return data.labels, {}

    def scores(self, data: Dataset, repeat: int, seed: int, is_test: np.ndarray | None) -> pd.Series:
        model, _ = self.fit(data, repeat, seed)
        return alignment_scores(data.instance_labels, model.instance_labels_, data.pixel_counts)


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
    scores = streaming(n_jobs)(delayed(trial.scores)(data, repeat, seed, is_test) for trial, repeat in runs)
    counted = progress(scores, data.name, total=len(runs), unit="fit")
    return pd.DataFrame(
        {"dataset": data.name, "method": trial.method, "repeat": repeat, **trial.columns, **values}
        for values, (trial, repeat) in zip(counted, runs, strict=True)
    )
