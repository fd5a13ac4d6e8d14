"""Time and memory of the aligners, and how far the pairwise search falls short of enumeration."""

from __future__ import annotations

import argparse
import itertools
import time

import numpy as np
from measure import peak_gigabytes

import cmiml_numba as cm
from cmiml_numba.compiled.labelling import best_labelling, compatibility, most_violated, pair_weights


def clustered_bags(n_regions: int, n_features: int, n_labels: int = 18) -> cm.Dataset:
    """Bags of ten regions, each drawn around the centre of one of the bag's three tags."""
    rng = np.random.default_rng(0)
    tags = rng.integers(n_labels, size=(n_regions // 10, 3))
    truth = np.take_along_axis(tags, rng.integers(3, size=(len(tags), 10)), axis=1)
    centres = rng.normal(size=(n_labels, n_features)) * 3 / n_features**0.5
    labels = np.eye(n_labels)[truth].max(axis=1)
    return cm.Dataset(
        centres[truth] + rng.normal(size=(*truth.shape, n_features)), labels, instance_labels=truth.ravel()
    )


def search_gap(alpha: float, n_bags: int = 1000, size: int = 6, n_labels: int = 4) -> str:
    """Both maxima of eq. 5 on random bags with two candidates a region."""
    rng, gaps = np.random.default_rng(0), []
    labellings = np.array(list(itertools.product(range(n_labels), repeat=size)))
    agree = labellings[:, :, None] == labellings[:, None, :]
    for _ in range(n_bags):
        scores, pairs = (
            rng.normal(size=(size, n_labels)),
            pair_weights(rng.normal(size=(size, 2)), 2.0, alpha),
        )
        candidates = rng.random(scores.shape).argsort(axis=1) < 2
        outside = (~candidates[np.arange(size), labellings]).sum(axis=1)
        values = scores[np.arange(size), labellings].sum(axis=1) + (agree * pairs).sum(axis=(1, 2)) / 2
        best = compatibility(scores, pairs, best_labelling(np.where(candidates, scores, -np.inf), pairs))
        violated = most_violated(scores + ~candidates, pairs, candidates)[1]
        gaps.append([values[outside == 0].max() - best, (values + outside)[outside > 0].max() - violated])
    exact, mean = np.mean(np.array(gaps) < 1e-9, axis=0), np.mean(gaps, axis=0)
    return f"alpha {alpha}, [best candidate, most violated]: exact {exact.round(3)}, gap {mean.round(4)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="VSCAligner", choices=("VSCAligner", "TagAligner"))
    parser.add_argument("--regions", type=int, default=3500)
    parser.add_argument("--features", type=int, default=400)
    parser.add_argument("--gap", action="store_true", help="measure the pairwise search instead")
    args = parser.parse_args()
    if args.gap:
        print(*map(search_gap, (0.1, 1.0)), sep="\n")
        return
    data, model = clustered_bags(args.regions, args.features), getattr(cm, args.method)()
    model.fit(data.bags[:50], data.labels[:50])
    start = time.perf_counter()
    accuracy = np.mean(model.fit_predict(data.bags, data.labels) == data.instance_labels)
    seconds, peak = time.perf_counter() - start, peak_gigabytes()
    print(f"{args.method} on {data.bags}: {seconds:.1f} s, peak {peak:.2f} GB, accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
