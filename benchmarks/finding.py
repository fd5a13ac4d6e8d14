"""The protocol for finding tags: learn from bags' tags, then rank the instances of unseen, untagged bags."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.own_trials import fixed_or_random_split
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count
from cmiml_numba.evaluation.experiment import Case, Experiment, RunSettings
from cmiml_numba.evaluation.splits import bags_learned_from, random_split
from cmiml_numba.evaluation.trials import REPEATS
from cmiml_numba.evaluation.workers import streaming
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.metrics.instances import mean_average_precision
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.registry import AUTO, METHODS, Can
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads

CEILING, TF_IDF, TF_IDF_CEILING = "Ceiling-reads-truth", "TF-IDF", "TF-IDF-reads-truth"
N_ANSWERS = (0, 10, 30, "all")  # for each tag
FINDING_METRICS = ("instance_average_precision", "bag_average_precision", "fit_seconds")
_LANDMARKS, _WIDTH, _MAX_ITER = 1000, 1.0, 100
_RIDGES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.001)


def finding_methods(data: Dataset) -> list[str]:
    """The methods that can leave an instance without a tag, and then the ceiling."""
    able = [entry for entry in METHODS.values() if entry.can(Can.OVERLAP) or entry.can(Can.ANSWER_NONE)]
    of_text = [AUTO.name, TF_IDF] if data.bags.passages else []
    return [*of_text, *(entry.name for entry in able if entry.takes == "bags"), CEILING]


def flip_tags(labels: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A copy in which ``fraction`` of the cells, present and absent alike, say the opposite."""
    chosen = rng.permutation(labels.size).reshape(labels.shape) < round(fraction * labels.size)
    return np.where(chosen, 1 - labels, labels)


def ranking_scores(test: Dataset, instance_scores: np.ndarray, bag_scores: np.ndarray) -> dict[str, float]:
    """The mean over the tags of the average precision over instances, and of that over bags."""
    tags, known = true_tags(test)
    return {
        "instance_average_precision": mean_average_precision(tags[known], instance_scores[known]),
        "bag_average_precision": mean_average_precision(test.labels, bag_scores),
    }


def score_method(method: str, train: Dataset, test: Dataset, seed: int = 0) -> dict[str, float]:
    """The ``FINDING_METRICS`` of one of :func:`finding_methods`. Only a ceiling sees instance labels."""
    start = time.perf_counter()
    if method == CEILING:
        ceiling = fit_ceiling(train, seed)
        seconds = time.perf_counter() - start
        instance_scores = ceiling.instance_scores(test.bags)
        bag_scores = np.maximum.reduceat(instance_scores, test.bags.offsets[:-1])
    elif method in (TF_IDF, TF_IDF_CEILING):
        # On the training part of hallmarks, these n-grams and this C beat whole words and C = 100.
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=3, sublinear_tf=True)
        rival = make_pipeline(grams, OneVsRestClassifier(LogisticRegression(C=10)))
        passages, documents = _texts(train)
        rival.fit(*((documents, train.labels) if method == TF_IDF else (passages, true_tags(train)[0])))
        seconds = time.perf_counter() - start
        instance_scores, bag_scores = (np.c_[rival.decision_function(texts)] for texts in _texts(test))
    else:
        model = _estimator(method, seed).fit(train.bags, train.labels)
        seconds = time.perf_counter() - start
        instance_scores = model.predict_instance_proba(test.bags)
        bag_scores = model.decision_function(test.bags)
    return ranking_scores(test, instance_scores, bag_scores) | {"fit_seconds": seconds}


def run_finding(
    cases: Sequence[Case],
    methods: Sequence[str],
    repeats: int,
    seed: int = 0,
    n_jobs: int = -1,
    is_test: np.ndarray | None = None,
) -> pd.DataFrame:
    """One row for each case, method and repeat. Repeats differ in the methods' seed and in the flipped cells.

    ``is_test`` (n_bags,) marks the unseen bags. Without it, each repeat draws a third at random.
    """
    for case in cases:
        true_tags(case.data)  # Refuse a set without them before anything is fitted.
    every_repeat = range(check_count("repeats", repeats))
    runs = [(case, method, repeat) for case in cases for method in methods for repeat in every_repeat]
    scores = streaming(n_jobs)(delayed(_scores)(*run, seed, is_test) for run in runs)
    counted = progress(scores, cases[0].data.name, total=len(runs), unit="fit")
    return pd.DataFrame(
        {"dataset": case.data.name, "method": method, "repeat": repeat, "case": case.title, **values}
        for values, (case, method, repeat) in zip(counted, runs, strict=True)
    )


def run_answers(data: Dataset, methods: Sequence[str], seed: int, is_test: np.ndarray | None) -> pd.DataFrame:
    """One row for each of ``N_ANSWERS``, and one for a supervised model. The answers are the true tags.

    Each round asks about the training instances that the last round's model is least sure of.
    """
    train, test = map(data.subset, fixed_or_random_split(len(data), seed, 0, is_test))
    truth, is_known = true_tags(train)
    is_asked = np.zeros(truth.shape, dtype=bool)
    doubts = np.zeros(truth.shape)
    rows = []
    for count in N_ANSWERS if AUTO.name in methods else ():
        ranked = np.argsort(-(doubts + is_asked) * is_known[:, None], axis=0, kind="stable")
        np.put_along_axis(
            is_asked, ranked[: count if isinstance(count, int) else is_known.sum()], True, axis=0
        )
        instances, tags = np.nonzero(is_asked & is_known[:, None])
        bags = train.bags.bag_index[instances]
        places = {"bag_id": np.take(train.bag_ids, bags), "position": instances - train.bags.offsets[bags]}
        evidence = pd.DataFrame(places).assign(
            label=np.take(train.label_names, tags), present=truth[instances, tags]
        )
        with ignoring_tag_warnings():
            model = _estimator(AUTO.name, seed).fit(train, evidence=evidence)
        doubts = 0.5 - abs(model.model_.instance_probabilities_ - 0.5)
        scores = ranking_scores(test, model.predict_instance_proba(test), model.decision_function(test))
        rows.append({"method": AUTO.name, "answers": str(count), **scores})
    for method in sorted(set(methods) - {AUTO.name}):
        rows.append({"method": method, "answers": "all", **score_method(method, train, test, seed)})
    return pd.DataFrame(rows).assign(dataset=data.name, repeat=0)


def _texts(data: Dataset) -> tuple[list[str], list[str]]:
    """The passages, and the whole documents."""
    documents = data.bags.passages or []
    return [text for passages in documents for text in passages], list(map(" ".join, documents))


def _estimator(method: str, seed: int) -> Any:
    model = METHODS.get(method, AUTO).load()()
    settings = {"allow_none": True, "verbose": 0, "random_state": seed}
    return model.set_params(**{key: value for key, value in settings.items() if key in model.get_params()})


def _scores(case: Case, method: str, repeat: int, seed: int, is_test: np.ndarray | None) -> dict[str, float]:
    data, rng = case.data, np.random.default_rng([seed, repeat])
    train_bags, test_bags = fixed_or_random_split(len(data), seed, repeat, is_test)
    train, test = data.subset(train_bags), data.subset(test_bags)
    bags = bags_learned_from(data, train_bags)
    train.bags, test.bags = bags[train_bags], bags[test_bags]
    train.labels = flip_tags(train.labels, case.flipped, rng)
    # One BLAS thread gives the same bits however many jobs there are.
    with blas_threads(1), ignoring_tag_warnings():
        return score_method(method, train, test, int(rng.integers(2**31)))


@dataclass(frozen=True, eq=False)
class Ceiling:
    """One logistic regression a tag, on Gaussian landmark features."""

    scaling: Scaling
    landmarks: LandmarkFeatures
    weights: np.ndarray  # (rank, n_labels)
    biases: np.ndarray  # (n_labels,)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        """(n_instances, n_labels) log odds."""
        return self.landmarks.transform(self.scaling.apply(bags).instances, self.weights) + self.biases


def true_tags(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """(n_instances, n_labels) which tags each instance has, and (n_instances,) whether that is known."""
    if data.instance_tags is not None:
        return data.instance_tags, np.ones(len(data.instance_tags), dtype=bool)
    if data.instance_labels is None:
        raise ValueError(f"{data.name} has no instance labels to score the found tags against")
    return data.instance_labels[:, None] == np.arange(len(data.label_names)), data.instance_labels >= 0


def fit_ceiling(data: Dataset, seed: int = 0) -> Ceiling:
    """Choose the ridge on a third of these training bags, by instance average precision, and fit on all."""
    tags, known = true_tags(data)
    scaling = fit_scaling("auto", data.bags, data.labels)
    bags = scaling.apply(data.bags)
    landmarks = LandmarkFeatures.of(bags.instances, default_gamma(bags, _WIDTH), _LANDMARKS, seed)
    features, tags = landmarks.transform(bags.instances[known]).astype(np.float32), tags[known]
    centre = features.mean(axis=0)
    features -= centre
    held_out = np.isin(bags.bag_index[known], random_split(len(data), seed, 0)[1])

    rates = (tags.sum(axis=0) + 0.5) / (len(tags) + 1)
    solution = np.vstack([np.zeros((features.shape[1], tags.shape[1])), logit(rates)])
    learning, testing, tried = features[~held_out], features[held_out], []
    for ridge in _RIDGES:
        solution = _logistic(learning, tags[~held_out], ridge, solution)
        precision = mean_average_precision(tags[held_out], testing @ solution[:-1].astype(np.float32))
        tried.append((np.nan_to_num(precision), ridge, solution))
    _, ridge, solution = max(tried, key=lambda entry: entry[0])

    solution = _logistic(features, tags, ridge, solution)
    return Ceiling(scaling, landmarks, solution[:-1], solution[-1] - centre @ solution[:-1])


def _logistic(features: np.ndarray, tags: np.ndarray, ridge: float, start: np.ndarray) -> np.ndarray:
    """(rank + 1, n_labels) the weights and then the biases that minimise the log loss + ridge |W|² / 2.

    All the tags share each pass over the features, which is where the time goes.
    """

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = np.vsplit(flat.reshape(start.shape), [-1])
        scores = features @ weights.astype(np.float32) + biases
        errors = expit(scores) - tags
        loss = (np.logaddexp(0, scores) - tags * scores).sum() + ridge * (weights**2).sum() / 2
        gradient = (errors.T.astype(np.float32) @ features).T + ridge * weights
        return loss, np.vstack([gradient, errors.sum(axis=0)]).ravel()

    options = {"maxiter": _MAX_ITER, "ftol": 1e-5}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


class FindingExperiment(Experiment[Dataset]):
    """Which instances of unseen bags carry each tag."""

    task = "finding"

    def method_names(self, data: Dataset) -> list[str]:
        return finding_methods(data)

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        table = run_finding(
            settings.cases or [Case("", data)],
            self.chosen(data, settings),
            # On a fixed split, further repeats would change only the seeds.
            settings.repeats or (REPEATS if settings.is_test is None else 1),
            settings.seed,
            settings.n_jobs,
            settings.is_test,
        )
        return table if settings.cases else table.drop(columns="case")


class AnswersExperiment(Experiment[Dataset]):
    """How much answers about single instances teach."""

    def method_names(self, data: Dataset) -> list[str]:
        return [AUTO.name, TF_IDF_CEILING if data.bags.passages else CEILING]

    def run(self, data: Dataset, settings: RunSettings) -> pd.DataFrame:
        return run_answers(data, self.chosen(data, settings), settings.seed, settings.is_test)
