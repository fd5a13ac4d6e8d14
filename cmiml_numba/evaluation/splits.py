"""The CMIML paper's protocol: repeated random splits, with everything tuned on the training part."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.evaluation.workers import affordable_workers, alone, surviving
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.models.base import TagClassifier
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.registry import entry_of
from cmiml_numba.runtime.cache import cached
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads


@dataclass(frozen=True)
class Method:
    """An estimator, and the form in which it takes the data."""

    estimator: Any
    whole_photos: bool = False  # it gets one instance a photo


class Outcome(NamedTuple):
    """What one method said about one split's test bags."""

    method: str
    repeat: int
    labels: np.ndarray  # (n_test, n_labels) the truth
    scores: np.ndarray | None  # (n_test, n_labels), unless it failed
    fit_seconds: float = np.nan
    error: str = ""
    rows: np.ndarray | None = None  # (n_test,) the test bags' positions
    probabilities: np.ndarray | None = None  # (n_test, n_labels), if the method has them


def random_split(
    n_bags: int, seed: int, repeat: int, groups: np.ndarray | None = None, third: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Two thirds of the bags to train on, and this ``third`` to test on. ``groups`` (n_bags,) stay whole."""
    groups = np.arange(n_bags) if groups is None else groups
    sizes = np.bincount(groups)
    order = np.random.default_rng([seed, repeat]).permutation(len(sizes))
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / n_bags
    first, second = np.searchsorted(middles, [1 / 3, 2 / 3])
    # However large a group is, no third is empty.
    first = min(max(first, 1), len(sizes) - 2)
    second = min(max(second, first + 1), len(sizes) - 1)
    is_test = np.isin(groups, np.split(order, [first, second])[third])
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


class Splits(NamedTuple):
    """The splits of one data set."""

    n_bags: int
    seed: int
    groups: np.ndarray | None = None  # (n_bags,) codes
    rotates: bool = False  # whether three splits in a row test each bag once, or else each is drawn anew

    def at(self, repeat: int) -> tuple[np.ndarray, np.ndarray]:
        if self.groups is not None and self.groups.max() < 2:
            raise ValueError(
                f"at least 3 groups are needed to hold some out, but there are {self.groups.max() + 1}"
            )
        shuffle, turn = divmod(repeat, 3) if self.rotates else (repeat, 0)
        return random_split(self.n_bags, self.seed, shuffle, self.groups, 2 - turn)

    def groups_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows]


def fixed_or_random_split(
    n_bags: int, seed: int, repeat: int, is_test: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The training and test bags of a data set's own split, ``is_test`` (n_bags,), if it has one."""
    if is_test is None:
        return random_split(n_bags, seed, repeat)
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def bags_learned_from(data: Dataset, train: np.ndarray, whole_photos: bool = False) -> Bags:
    """All the bags, with any codebook behind their features learned anew on the training photos alone."""
    if data.origin is None or not (whole_photos or _has_codebook(data)):
        return data.bags
    regions, photos = data.origin.regions, data.origin.photos
    if _has_codebook(data):
        regions = clone(regions).set_params(verbose=0).fit([photos[bag] for bag in train])
    return Bags(regions.whole_photos(photos)[:, None]) if whole_photos else regions.transform(photos)


def _has_codebook(data: Dataset) -> bool:
    regions = data.origin and data.origin.regions
    return isinstance(regions, PhotoRegions) and regions.learns_codebooks


def fit_and_score(
    estimator: Any, train: Any, labels: Any, test: Any, groups: Any = None
) -> dict[str, np.ndarray]:
    """:func:`scores_of` a fresh copy, and its ``fit_seconds``, from any items that it takes."""
    model, start = clone(estimator, safe=False), time.perf_counter()
    steps = getattr(model, "steps", [("", model)])
    name, last = steps[-1]
    if not type(last).__module__.startswith("cmiml_numba."):
        labels = np.asarray(labels)
    if not isinstance(last, TagClassifier) and np.isnan(np.asarray(labels)).any():
        # Another library's estimator cannot ignore a cell.
        rows = np.flatnonzero(~np.isnan(np.asarray(labels)).any(axis=1))
        train = [train[row] for row in rows] if isinstance(train, list) else train[rows]
        labels = np.asarray(labels)[rows].astype(np.int64)
        groups = None if groups is None else groups[rows]
    takes_groups = groups is not None and has_fit_parameter(last, "groups")
    with ignoring_tag_warnings():
        model.fit(train, labels, **{f"{name}__groups" if name else "groups": groups} if takes_groups else {})
    seconds = time.perf_counter() - start
    return scores_of(model, test, np.asarray(labels).shape[1]) | {"fit_seconds": np.array(seconds)}


def scores_of(model: Any, test: Any, n_labels: int) -> dict[str, np.ndarray]:
    """A fitted model's ``scores`` (n_test, n_labels), and ``probabilities`` if it is ours and has any."""
    scores = _scores(model, test, n_labels)
    if scores.shape != (len(test), n_labels) or np.isnan(scores).any():
        raise ValueError(f"its scores, of shape {scores.shape}, are not one number for each bag and label")
    inner = getattr(model, "model_", model)
    last = inner.steps[-1][1] if hasattr(inner, "steps") else inner
    if hasattr(last, "_probabilities"):
        return {"scores": scores, "probabilities": last._probabilities(scores)}
    return {"scores": scores}


def _scores(model: Any, test: Any, n_labels: int) -> np.ndarray:
    """(n_test, n_labels) positive for present, from any of the forms that scikit-learn's classifiers give."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(test), dtype=float)
        return scores[:, None] if scores.ndim == 1 else scores
    chances, classes = model.predict_proba(test), getattr(model, "classes_", None)
    if (
        n_labels == 1
        and np.ndim(chances) == 2
        and classes is not None
        and np.shape(chances)[1] == len(classes)
    ):
        chances, classes = [chances], [classes]
    if isinstance(chances, list) and np.ndim(chances[0]) == 2:
        # One array a label, with a column for each class that the label had in training.
        classes = [(0, 1)] * len(chances) if classes is None else classes
        pairs = zip(chances, classes, strict=True)
        chances = np.column_stack([np.asarray(own) @ np.equal(seen, 1) for own, seen in pairs])
    chances = np.asarray(chances, dtype=float)
    return (chances[:, None] if chances.ndim == 1 else chances) - 0.5


def score_photo_split(
    estimator: Any,
    photos: Sequence[Any],
    tags: TagTable,
    train: np.ndarray,
    test: np.ndarray,
    groups: Any = None,
) -> dict[str, np.ndarray]:
    """:func:`fit_and_score` for a method that takes photos, given the positions of each part."""
    return fit_and_score(
        estimator, [photos[k] for k in train], tags.subset(train), [photos[k] for k in test], groups
    )


def attempt(
    name: str, repeat: int, labels: np.ndarray, compute: Callable[[], dict[str, np.ndarray]]
) -> Outcome:
    """The outcome of a call to :func:`fit_and_score`, or of its failure."""
    try:
        found = compute()
    except (Exception, SystemExit) as error:  # What one estimator raises must not cost the others' results.
        return _failure(name, repeat, labels, error)
    return Outcome(
        name,
        repeat,
        labels,
        found["scores"],
        float(found["fit_seconds"]),
        probabilities=found.get("probabilities"),
    )


def _failure(name: str, repeat: int, labels: np.ndarray, error: BaseException) -> Outcome:
    cause = "its worker died: " * isinstance(error, BrokenExecutor) + f"{type(error).__name__}: {error}"
    return Outcome(name, repeat, labels, None, error=" ".join(cause.split()))


def split_outcomes(
    data: Dataset,
    methods: Mapping[str, Any],
    repeats: int,
    seed: int,
    n_jobs: int,
    saved: Path | None = None,
    verbose: int = 1,
    splits: Splits | None = None,
) -> list[Outcome]:
    """Every method on the same splits. A failure is an outcome too, even a worker's death.

    Each result goes into the folder ``saved`` as soon as it is known, and is taken from there while the
    data, the method, the split and this package's code are the same.
    """
    if len(data) < 3 or not data.label_names:
        raise ValueError(f"{data.name} needs labels and at least 3 bags to be split for an evaluation")
    named = [(name, item if isinstance(item, Method) else Method(item)) for name, item in methods.items()]
    splits = splits or Splits(len(data), seed, check_groups(data.groups, len(data)))
    splits.at(0)  # It refuses too few groups.
    store = None if saved is None else _Store(saved.absolute(), _keys(data, named, splits))
    # Methods that need the same codebook go together, so that it is learned once.
    groups = [named] if _has_codebook(data) else [[entry] for entry in named]
    runs = [(group, repeat) for repeat in range(repeats) for group in groups]
    tasks = [partial(_run, data, group, splits, repeat, store) for group, repeat in runs]
    n_jobs = n_jobs if len(named) * repeats > 1 else 1
    sizes = round(2 * len(data) / 3), round(2 * int(data.bags.offsets[-1]) / 3)
    n_at_once = affordable_workers([method.estimator for _, method in named], *sizes, n_jobs)

    def after(error: Exception, group: list[tuple[str, Method]], repeat: int) -> list[Outcome]:
        """The outcomes of methods whose task was lost: only the one to blame fails."""
        if len(group) == 1:
            return [_failure(group[0][0], repeat, data.labels[splits.at(repeat)[1]], error)]
        outcomes: list[Outcome] = []
        for entry in group:
            result = alone(partial(_run, data, [entry], splits, repeat, store), n_jobs)
            outcomes += after(result, [entry], repeat) if isinstance(result, Exception) else result
        return outcomes

    finished = progress(surviving(tasks, n_jobs, n_at_once), data.name, verbose, total=len(tasks), unit="fit")
    results = dict(iter(finished))
    outcomes: list[Outcome] = []
    for position, run in enumerate(runs):
        result = results[position]
        outcomes += after(result, *run) if isinstance(result, Exception) else result
    return outcomes


class _Store(NamedTuple):
    folder: Path
    keys: dict[str, str]  # by method: a digest of it, the data and this package's code


def _keys(data: Dataset, methods: Sequence[tuple[str, Method]], splits: Splits) -> dict[str, str]:
    keys, shared = {}, joblib.hash((_code_digest(), data.bags, data.tags, splits))
    for name, method in methods:
        # Plain pickling is steadier from run to run, but cannot hold a lambda or a local class.
        for form in (method, joblib.wrap_non_picklable_objects(method)):
            with suppress(Exception):
                keys[name] = joblib.hash((shared, form))
                break
        else:
            warnings.warn(f"{name} cannot be pickled, so its results are not saved", stacklevel=4)
    return keys


@cache
def _code_digest() -> str:
    return joblib.hash([path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def _run(
    data: Dataset,
    methods: Sequence[tuple[str, Method]],
    splits: Splits,
    repeat: int,
    store: _Store | None,
) -> list[Outcome]:
    train, test = splits.at(repeat)
    groups = splits.groups_of(train)
    labels = data.tags.subset(train)

    @cache
    def features(whole_photos: bool) -> Bags:
        return bags_learned_from(data, train, whole_photos)

    def outcome(name: str, method: Method) -> Outcome:
        def compute() -> dict[str, np.ndarray]:
            if (entry := entry_of(method.estimator)) and entry.takes_photos:
                if data.origin is None:
                    raise ValueError(f"it takes photos, but the bags of {data.name} were not made from any")
                return score_photo_split(method.estimator, data.origin.photos, data.tags, train, test, groups)
            bags = features(method.whole_photos)
            # One BLAS thread gives the same bits however many jobs there are.
            with blas_threads(1):
                return fit_and_score(method.estimator, bags[train], labels, bags[test], groups)

        def stored() -> dict[str, np.ndarray]:
            if store is None or name not in store.keys:
                return compute()
            return cached(store.folder, joblib.hash((store.keys[name], repeat)), compute)

        return attempt(name, repeat, data.labels[test], stored)._replace(rows=test)

    return [outcome(name, method) for name, method in methods]
