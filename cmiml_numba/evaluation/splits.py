"""The CMIML paper's protocol: repeated random splits, with everything tuned on the training part."""

import inspect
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
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.workers import affordable_workers, alone, surviving
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.media.chain import Chain
from cmiml_numba.metrics.instances import ALIGNMENT_METRICS, alignment_scores, instance_average_precision
from cmiml_numba.models.base import TagClassifier
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.registry import entry_of
from cmiml_numba.runtime.cache import cached
from cmiml_numba.runtime.messages import listed
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads

INSTANCE_METRICS = (*ALIGNMENT_METRICS, "instance_average_precision")
_OF_BAGS = "decision_function", "predict_proba", "predict"
_OF_INSTANCES = "predict_instances", "predict_instance_proba", "instance_scores"
Split = tuple[np.ndarray, np.ndarray]  # the positions of the training items, and of the test items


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
    scores: np.ndarray | None = None  # (n_test, n_labels), unless it failed or labels only instances
    decisions: np.ndarray | None = None  # likewise, the tags that it gives
    probabilities: np.ndarray | None = None  # likewise, if it has them
    of_instances: np.ndarray | None = None  # the ``INSTANCE_METRICS``, if the data and the method have any
    fit_seconds: Any = np.nan
    error: str = ""
    rows: np.ndarray | None = None  # (n_test,) the test bags' positions


def random_split(
    n_bags: int, seed: int, repeat: int, groups: np.ndarray | None = None, third: int = 2
) -> Split:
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


def random_splits(
    n_bags: int, seed: int, repeats: int, groups: np.ndarray | None, rotates: bool = False
) -> list[Split]:
    """If it ``rotates``, three splits in a row test each bag once. Otherwise each is drawn anew."""
    if groups is not None and groups.max() < 2:
        raise ValueError(f"at least 3 groups are needed to hold some out, but there are {groups.max() + 1}")
    turns = [divmod(repeat, 3) if rotates else (repeat, 0) for repeat in range(repeats)]
    return [random_split(n_bags, seed, shuffle, groups, 2 - turn) for shuffle, turn in turns]


def apart_from_test(train: np.ndarray, test: np.ndarray, groups: np.ndarray) -> Split:
    """The split without the training items whose group (n_bags,) is also tested."""
    return train[~np.isin(groups[train], groups[test])], test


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
    estimator: Any, train: Any, labels: Any, test: Any, groups: Any = None, truth: Dataset | None = None
) -> dict[str, Any]:
    """:func:`scores_of` a fresh copy, and its ``fit_seconds``, from any items that it takes.

    ``truth`` has the labels of the test bags' instances, if those are to be scored too.
    """
    model, start = clone(estimator, safe=False), time.perf_counter()
    name, last = getattr(model, "steps", [("", model)])[-1]
    if not _is_ours(last):
        labels = np.asarray(labels)
    if not isinstance(last, TagClassifier) and np.isnan(np.asarray(labels)).any():
        # Another library's estimator cannot ignore a cell.
        rows = np.flatnonzero(~np.isnan(np.asarray(labels)).any(axis=1))
        train = [train[row] for row in rows] if isinstance(train, list) else train[rows]
        labels = np.asarray(labels)[rows].astype(np.int64)
        groups = None if groups is None else groups[rows]
    takes_groups = groups is not None and len(set(groups)) > 1 and has_fit_parameter(last, "groups")
    with ignoring_tag_warnings():
        model.fit(train, labels, **{f"{name}__groups" if name else "groups": groups} if takes_groups else {})
    found = {"fit_seconds": np.array(time.perf_counter() - start)}
    if truth is not None and any(hasattr(model, method) for method in _OF_INSTANCES):
        found["of_instances"] = _instance_scores(model, test, truth)
        if not any(hasattr(model, method) for method in _OF_BAGS):
            return found
    return found | scores_of(model, test, np.asarray(labels).shape[1])


def _is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("cmiml_numba.")


def _instance_scores(model: Any, bags: Any, truth: Dataset) -> np.ndarray:
    """The ``INSTANCE_METRICS``. An aligner labels the bags given their tags, and ranks them given none."""
    values = pd.Series(np.nan, INSTANCE_METRICS)
    if truth.instance_labels is not None and hasattr(model, "predict_instances"):
        takes_tags = len(inspect.signature(model.predict_instances).parameters) > 1
        labelled = model.predict_instances(bags, *[(truth.labels == 1).astype(np.int64)] * takes_tags)
        values.update(alignment_scores(truth.instance_labels, np.hstack(labelled), truth.pixel_counts))
    if ranking := getattr(model, "predict_instance_proba", None) or getattr(model, "instance_scores", None):
        marks = truth.instance_labels if truth.instance_tags is None else truth.instance_tags
        values["instance_average_precision"] = instance_average_precision(marks, np.vstack(ranking(bags)))
    return values.to_numpy()


def scores_of(model: Any, test: Any, n_labels: int) -> dict[str, Any]:
    """A fitted model's ``scores`` and ``decisions`` (n_test, n_labels); for ours, any ``probabilities``."""
    scores = _scores(model, test, n_labels)
    scores = scores[:, None] if scores.ndim == 1 else scores
    if scores.shape != (len(test), n_labels) or np.isnan(scores).any():
        raise ValueError(f"its scores, of shape {scores.shape}, are not one number for each bag and label")
    found = {"scores": scores, "decisions": scores > 0}
    last = Chain.of(model.model_ if _is_ours(model) and hasattr(model, "model_") else model).estimator
    if hasattr(last, "_probabilities"):
        found["probabilities"] = last._probabilities(scores)
    elif not _is_ours(last):
        said = np.asarray(model.predict(test)) if hasattr(model, "predict") else scores
        said = said.reshape(scores.shape) if said.size == scores.size else scores
        # Numbers that all lie from 0 to 1 are yes and no, or probabilities.
        found["decisions"] = said > (0.5 if 0 <= said.min() <= said.max() <= 1 else 0)
    return found


def _scores(model: Any, test: Any, n_labels: int) -> np.ndarray:
    """(n_test, n_labels) or (n_test,), from any of the forms that scikit-learn's classifiers give."""
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(test), dtype=float)
    if not hasattr(model, "predict_proba"):
        if not hasattr(model, "predict"):
            raise ValueError(
                f"it has none of {listed(_OF_BAGS)}; {listed(_OF_INSTANCES)} need data with instance labels"
            )
        return np.asarray(model.predict(test), dtype=float)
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
        chances = np.column_stack([np.asarray(of_label) @ np.equal(seen, 1) for of_label, seen in pairs])
    return np.asarray(chances, dtype=float)


def attempt(name: str, repeat: int, labels: np.ndarray, compute: Callable[[], dict[str, Any]]) -> Outcome:
    """The outcome of a call to :func:`fit_and_score`, or of its failure."""
    try:
        return Outcome(name, repeat, labels, **compute())
    except (Exception, SystemExit) as error:  # What one estimator raises must not cost the others' results.
        return _failure(name, repeat, labels, error)


def _failure(name: str, repeat: int, labels: np.ndarray, error: BaseException) -> Outcome:
    cause = "its worker died: " * isinstance(error, BrokenExecutor) + f"{type(error).__name__}: {error}"
    return Outcome(name, repeat, labels, error=" ".join(cause.split()))


def split_outcomes(
    data: Dataset,
    methods: Mapping[str, Any],
    splits: Sequence[Split],
    n_jobs: int,
    saved: Path | None = None,
    verbose: int = 1,
) -> list[Outcome]:
    """Every method on the same splits. A failure is an outcome too, even a worker's death.

    Each result goes into the folder ``saved`` as soon as it is known, and is taken from there while the
    data, the method, the split and this package's code are the same.
    """
    named = [(name, item if isinstance(item, Method) else Method(item)) for name, item in methods.items()]
    store = None if saved is None else _Store(saved.absolute(), _keys(data, named))
    # Methods that need the same codebook go together, so that it is learned once.
    groups = [named] if _has_codebook(data) else [[entry] for entry in named]
    runs = [(group, repeat) for repeat in range(len(splits)) for group in groups]
    tasks = [partial(_run, data, group, splits[repeat], repeat, store) for group, repeat in runs]
    n_jobs = n_jobs if len(named) * len(splits) > 1 else 1
    sizes = max((len(train), int(data.bags.sizes[train].sum())) for train, _ in splits)
    n_at_once = affordable_workers([method.estimator for _, method in named], *sizes, n_jobs)

    def after(error: Exception, group: list[tuple[str, Method]], repeat: int) -> list[Outcome]:
        """The outcomes of methods whose task was lost: only the one to blame fails."""
        if len(group) == 1:
            return [_failure(group[0][0], repeat, data.labels[splits[repeat][1]], error)]
        outcomes: list[Outcome] = []
        for entry in group:
            result = alone(partial(_run, data, [entry], splits[repeat], repeat, store), n_jobs)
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


def _keys(data: Dataset, methods: Sequence[tuple[str, Method]]) -> dict[str, str]:
    truth = data.tags, data.groups, data.instance_labels, data.instance_tags
    of_data = joblib.hash((_code_digest(), data.bags, *truth))
    keys = {}
    for name, method in methods:
        # Plain pickling is steadier from run to run, but cannot hold a lambda or a local class.
        for form in (method, joblib.wrap_non_picklable_objects(method)):
            with suppress(Exception):
                keys[name] = joblib.hash((of_data, form))
                break
        else:
            warnings.warn(f"{name} cannot be pickled, so its results are not saved", stacklevel=4)
    return keys


@cache
def _code_digest() -> str:
    return joblib.hash([path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def _run(
    data: Dataset, methods: Sequence[tuple[str, Method]], split: Split, repeat: int, store: _Store | None
) -> list[Outcome]:
    train, test = split
    groups = check_groups(data._groups_at(train), len(train))
    labels = data.tags.subset(train)
    truth = None if data.instance_labels is None and data.instance_tags is None else data.subset(test)

    @cache
    def features(whole_photos: bool) -> Bags:
        return bags_learned_from(data, train, whole_photos)

    def outcome(name: str, method: Method) -> Outcome:
        def compute() -> dict[str, np.ndarray]:
            if (entry := entry_of(method.estimator)) and entry.takes_photos:
                if data.origin is None:
                    raise ValueError(f"it takes photos, but the bags of {data.name} were not made from any")
                learned, tested = ([data.origin.photos[bag] for bag in part] for part in split)
                return fit_and_score(method.estimator, learned, labels, tested, groups)
            bags = features(method.whole_photos)
            # One BLAS thread gives the same bits however many jobs there are.
            with blas_threads(1):
                return fit_and_score(method.estimator, bags[train], labels, bags[test], groups, truth)

        def stored() -> dict[str, np.ndarray]:
            if store is None or name not in store.keys:
                return compute()
            return cached(store.folder, joblib.hash((store.keys[name], split)), compute)

        return attempt(name, repeat, data.labels[test], stored)._replace(rows=test)

    return [outcome(name, method) for name, method in methods]
