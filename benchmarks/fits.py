"""Whole fits: against one eigendecomposition, on landmarks, and from a cold start."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from measure import best_time, in_new_process, peak_gigabytes

import cmiml_numba as cm
import data_loaders
from cmiml_numba.evaluation.splits import random_split
from cmiml_numba.models.tag_problems import ignoring_tag_warnings


def tagged_bags(n_bags: int, n_features: int, n_labels: int) -> tuple[cm.Bags, np.ndarray]:
    """Bags of nine instances, each drawn around the centre of one of the bag's three tags."""
    rng = np.random.default_rng(0)
    tags = rng.integers(n_labels, size=(n_bags, 3))
    instances = rng.normal(size=(n_labels, n_features))[np.repeat(tags, 3)]
    instances += rng.normal(size=instances.shape)
    labels = np.zeros((n_bags, n_labels), dtype=np.int64)
    np.put_along_axis(labels, tags, 1, axis=1)
    return cm.Bags.from_instances(instances, np.arange(n_bags + 1) * 9), labels


def timed_fit(model: cm.CMIML | cm.Tagger, bags: cm.Bags, labels: np.ndarray, repeats: int = 1) -> float:
    type(model)().fit(bags[:30], labels[:30, :3])
    return best_time(partial(model.fit, bags, labels), repeats)[0]


def against_eigh(model: cm.CMIML, bags: cm.Bags, labels: np.ndarray, repeats: int) -> str:
    seconds, peak = timed_fit(model, bags, labels, repeats), peak_gigabytes()
    eigh, _ = best_time(partial(np.linalg.eigh, model.predictor_.kernels.square().mean(axis=0)), repeats)
    return f"{seconds:.2f} s, {seconds / eigh:.2f} x one eigh, {model.n_iter_} rounds, peak {peak:.2f} GB"


def scene() -> str:
    data, model = data_loaders.load("scene"), cm.CMIML()
    timing = against_eigh(model, data.bags, data.labels, 3)
    long_run = cm.CMIML(tol=1e-9).fit(data.bags, data.labels)
    excess = model.objective_history_[-1] / long_run.objective_history_[-1] - 1
    return f"{timing}; objective {excess:.3%} above a run of {long_run.n_iter_} rounds"


def scene_landmarks() -> str:
    data, scores = data_loaders.load("scene"), []
    for repeat in range(5):
        train, test = map(data.subset, random_split(len(data), 0, repeat))
        models = cm.CMIML(), cm.CMIML(n_landmarks=len(train) // 3)
        scores.append([model.fit(train.bags, train.labels).score(test.bags, test.labels) for model in models])
    return "average precision {:.4f} exact, {:.4f} on a third as landmarks".format(*np.mean(scores, axis=0))


def corel_shape() -> str:
    return against_eigh(cm.CMIML(50), *tagged_bags(5000, 36, 260), 1)


def tagger_against_eigh(n_features: int, n_labels: int) -> str:
    seconds, peak = timed_fit(cm.Tagger(), *tagged_bags(2000, n_features, n_labels), 2), peak_gigabytes()
    eigh, _ = best_time(
        partial(np.linalg.eigh, np.cov(np.random.default_rng(0).normal(size=(2000, 2500)))), 3
    )
    return f"{seconds:.1f} s, {seconds / eigh:.1f} x one eigh of order 2000, peak {peak:.2f} GB"


def tagger_against_cmiml() -> str:
    data = tagged_bags(5000, 36, 260)
    seconds, peak = timed_fit(cm.Tagger(), *data), peak_gigabytes()
    return f"{seconds:.0f} s, {seconds / timed_fit(cm.CMIML(50), *data):.2f} x CMIML's, peak {peak:.2f} GB"


def tagger(n_bags: int) -> str:
    return f"{timed_fit(cm.Tagger(), *tagged_bags(n_bags, 15, 10)):.0f} s, peak {peak_gigabytes():.2f} GB"


def passages(n_passages: int) -> str:
    """Documents of ten passages of 20 made-up words. A tag shows in the features and words of one."""
    rng = np.random.default_rng(0)
    n_tags, n_features = 10, 384
    vocabulary = np.array(["".join(rng.choice(list(ascii_lowercase), 7)) for _ in range(50_000)])
    frequencies = 1 / np.arange(1, len(vocabulary) + 1)
    words = rng.choice(len(vocabulary), (n_passages, 20), p=frequencies / frequencies.sum())
    features = rng.standard_normal((n_passages, n_features), np.float32)
    labels = rng.random((n_passages // 10, n_tags)) < 0.15
    documents, tags = np.nonzero(labels)
    rows = 10 * documents + rng.integers(10, size=len(tags))
    features[rows, tags] += 4
    words[rows, tags] = len(vocabulary) - 1 - tags
    bags = cm.Bags.from_instances(features, np.arange(0, n_passages + 1, 10))
    bags.passages = [
        [" ".join(vocabulary[row]) for row in document] for document in words.reshape(-1, 10, 20)
    ]

    model = cm.AutoTagger(verbose=0)
    with ignoring_tag_warnings():
        model.fit(bags[:30], labels[:30, :2])
    start = time.process_time()
    model.fit(bags, labels)
    seconds = time.process_time() - start
    return f"{type(model.model_).__name__}, {seconds:.0f} CPU-s, peak {peak_gigabytes():.2f} GB with the data"


def landmarks(n_bags: int) -> str:
    seconds = timed_fit(cm.CMIML(n_landmarks=1000), *tagged_bags(n_bags, 15, 10))
    return f"{seconds:.1f} s, peak {peak_gigabytes():.2f} GB"


def mapped(path: Path, n_bags: int) -> str:
    instances = np.load(path / "instances.npy", mmap_mode="r")
    bags = cm.Bags.from_instances(instances, np.arange(n_bags + 1) * 9)
    seconds = timed_fit(cm.CMIML(n_landmarks=1000), bags, np.load(path / "labels.npy"))
    return f"{seconds:.0f} s, peak {peak_gigabytes() - instances.nbytes / 1e9:.2f} GB beside the map"


def from_a_memory_map(n_bags: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        bags, labels = tagged_bags(n_bags, 15, 10)
        np.save(Path(folder, "instances.npy"), bags.instances)
        np.save(Path(folder, "labels.npy"), labels > 0)
        return in_new_process(mapped, Path(folder), n_bags)


START = """
import sys, time
import numba, numpy as np, pandas, scipy.linalg, sklearn.base, sklearn.model_selection, threadpoolctl
start = time.perf_counter()
from cmiml_numba import CMIML
imported = time.perf_counter()
bags = np.random.default_rng(0).normal(size=(int(sys.argv[1]), 9, 15))
CMIML().fit(bags, bags[:, 0, :3] > 0)
print(f"import {imported - start:.2f} s, first fit {time.perf_counter() - imported:.1f} s")
"""


def start_up(n_bags: int) -> str:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, warm = (
            subprocess.check_output([sys.executable, "-c", START, str(n_bags)], env=environment)
            for _ in range(2)
        )
    return f"cold: {cold.decode().strip()}; warm: {warm.decode().strip()}"


CASES = {
    "scene": scene,
    "scene-landmarks": scene_landmarks,
    "corel-shape": corel_shape,
    "20000-bags": partial(landmarks, 20_000),
    "200000-bags": partial(landmarks, 200_000),
    "million-bags": partial(from_a_memory_map, 1_000_000),
    "tagger": partial(tagger_against_eigh, 15, 5),
    "tagger-100-labels": partial(tagger_against_eigh, 36, 100),
    "tagger-corel-shape": tagger_against_cmiml,
    "tagger-20000-bags": partial(tagger, 20_000),
    "tagger-200000-bags": partial(tagger, 200_000),
    "25000-passages": partial(passages, 25_000),
    "100000-passages": partial(passages, 100_000),
    "start-up": partial(start_up, 100),
    "start-up-large": partial(start_up, 1000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(CASES)}")
    for name in parser.parse_args().cases or CASES:
        print(f"{name}: {in_new_process(CASES[name])}", flush=True)
