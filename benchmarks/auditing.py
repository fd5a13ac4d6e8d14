"""The protocol for finding wrong tags: corrupt the training tags, and rank the cells by suspicion."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from benchmarks.localization import REGION_MODEL
from cmiml_numba.data.bags import pool
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.registry import METHODS, Can, methods_that
from cmiml_numba.runtime.progress import progress

REGRESSION = "Plain-regression"
AUDIT_METRICS = ("added", "dropped", "swapped_false", "swapped_lost", "least_precision", "least_recall")
# From 0/1 tags (n_bags, n_labels) and a seed to each cell's suspicion.
Auditor = Callable[[np.ndarray, int], np.ndarray]


def audit_methods(data: Dataset | MarkedPhotos) -> list[str]:
    on_photos = isinstance(data, MarkedPhotos)
    ours = [entry.name for entry in methods_that(Can.VERIFY) if entry.takes_photos == on_photos]
    return [*ours, *[REGION_MODEL] * on_photos, REGRESSION]


def whole_features(data: Dataset | MarkedPhotos) -> np.ndarray:
    """(n_bags, d) standardised: DINOv2's class token and mean patch, or a bag's pooled features."""
    if isinstance(data, Dataset):
        return scale(pool(data.bags))
    return scale(PhotoRegions("dinov2").fit(data.paths[:1]).whole_photos(data.paths))


def regression_probabilities(features: np.ndarray, tags: np.ndarray, seed: int) -> np.ndarray:
    """(n_bags, n_labels) from a five-fold logistic regression with C = 0.01."""
    probabilities = np.empty(tags.shape)
    for train, held_out in KFold(min(5, len(tags)), shuffle=True, random_state=seed).split(features):
        for label, given in enumerate(tags[train].T):
            if given.min() == given.max():
                probabilities[held_out, label] = given[0]
            else:
                model = LogisticRegression(C=0.01, max_iter=1000).fit(features[train], given)
                probabilities[held_out, label] = model.predict_proba(features[held_out])[:, 1]
    return probabilities


def auditor(method: str, data: Dataset | MarkedPhotos, n_jobs: int | None) -> Auditor:
    """One of :func:`audit_methods`, ready for any tags of these bags or photos."""
    if method == REGRESSION:
        features = whole_features(data)
        return lambda tags, seed: np.abs(tags - regression_probabilities(features, tags, seed))
    if isinstance(data, Dataset):
        return partial(_suspicion, METHODS[method].load()(n_jobs=n_jobs), data.bags)
    if method == REGION_MODEL:
        bags = PhotoRegions("dinov2", n_jobs=n_jobs).fit_transform(data.paths)
        return partial(_suspicion, METHODS["Tagger"].load()(allow_none=True, n_jobs=n_jobs), bags)
    model = METHODS[method].load()(n_jobs=n_jobs)
    # The tags' names are evidence for photos.
    return lambda tags, seed: _suspicion(
        model, data.paths, pd.DataFrame(tags, columns=data.label_names), seed
    )


def audit_scores(suspect: Auditor, labels: np.ndarray, seed: int, repeat: int) -> dict[str, float]:
    """The ``AUDIT_METRICS`` of one draw of each corruption of the 0/1 ``labels`` (n_bags, n_labels)."""
    scores, precisions, recalls = {}, [], []
    for corrupt, sides in (
        (added, {"added": 1}),
        (dropped, {"dropped": 0}),
        (swapped, {"swapped_false": 1, "swapped_lost": 0}),
    ):
        tags = corrupt(labels, np.random.default_rng([seed, repeat]))
        changed = tags != labels
        if not changed.any():
            raise ValueError("the tag table is too small or too full to be corrupted")
        suspicion = suspect(tags, seed + repeat)
        for name, side in sides.items():
            scores[name] = float(average_precision_score(changed[tags == side], suspicion[tags == side]))
        n_found = np.count_nonzero(changed & (suspicion > 0.5))
        precisions.append(n_found / max(int(np.count_nonzero(suspicion > 0.5)), 1))
        recalls.append(n_found / changed.sum())
    return scores | {"least_precision": min(precisions), "least_recall": min(recalls)}


def run_audit(
    data: Dataset | MarkedPhotos, methods: Sequence[str], repeats: int, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """One row for each method and repeat. Every method sees the same corrupted tags."""
    rows, labels = [], data.label_frame.to_numpy()
    for method in methods:
        suspect = auditor(method, data, n_jobs)
        for repeat in progress(range(repeats), method, unit="repeat"):
            keys = {"dataset": data.name, "method": method, "repeat": repeat}
            rows.append(keys | audit_scores(suspect, labels, seed, repeat))
    return pd.DataFrame(rows)


def _suspicion(model: Any, inputs: Any, tags: Any, seed: int) -> np.ndarray:
    with ignoring_tag_warnings():
        return model.set_params(random_state=seed).fit(inputs, tags).suspicion_


def added(labels: np.ndarray, rng: np.random.Generator, share: float = 0.1) -> np.ndarray:
    """As many random absent cells become tags as ``share`` of the tags."""
    return _flipped(labels, rng.permutation(np.flatnonzero(labels == 0))[: round(share * labels.sum())])


def dropped(labels: np.ndarray, rng: np.random.Generator, share: float = 0.3) -> np.ndarray:
    """``share`` of the tags go missing."""
    return _flipped(labels, rng.permutation(np.flatnonzero(labels))[: round(share * labels.sum())])


def swapped(labels: np.ndarray, rng: np.random.Generator, share: float = 0.1) -> np.ndarray:
    """``share`` of the tags move to one that their bag lacks, drawn by how often the two occur together."""
    # The small constant serves a tag that occurs with none of the absent ones.
    together, noisy = labels.T @ labels + 1e-9, labels.copy()
    for bag, tag in rng.permutation(np.argwhere(labels))[: round(share * labels.sum())]:
        odds = together[tag] * ((labels[bag] == 0) & (noisy[bag] == 0))
        if odds.any():
            noisy[bag, [tag, rng.choice(len(odds), p=odds / odds.sum())]] = 0, 1
    return noisy


def _flipped(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    noisy = labels.copy()
    noisy.flat[cells] = 1 - labels.flat[cells]
    return noisy
