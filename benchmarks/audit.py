"""The audit on VOC: against cleanlab, and in a simulated review. Needs ``pip install cleanlab``."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score

# The experiments are modules of the checkout, and are not installed.
sys.path.append(str(Path(__file__).parents[1]))

import cmiml_numba as cm
import data_loaders
from benchmarks import auditing
from benchmarks.auditing import audit_scores, regression_probabilities, whole_features
from cmiml_numba.photos.collection import MarkedPhotos

N_DECISIONS = 200


def cleanlab_suspicion(adjusted: bool, features: np.ndarray, tags: np.ndarray, seed: int) -> np.ndarray:
    """Its scores of each tag against the rest. By default they rank as the plain regression does."""
    probabilities = regression_probabilities(features, tags, seed)
    qualities = [
        get_label_quality_scores(given, np.c_[1 - chance, chance], adjust_pred_probs=adjusted)
        for given, chance in zip(tags.T, probabilities.T, strict=True)
    ]
    return 1 - np.array(qualities).T


def rival(photos: MarkedPhotos) -> str:
    features, labels, means = whole_features(photos), photos.label_frame.to_numpy(), {}
    for name, adjusted in (("default", False), ("adjust_pred_probs", True)):
        suspect = partial(cleanlab_suspicion, adjusted, features)
        means[name] = pd.DataFrame([audit_scores(suspect, labels, 0, repeat) for repeat in range(3)]).mean()
    return pd.DataFrame(means).T.round(3).to_string()


def review(photos: MarkedPhotos) -> str:
    """All three corruptions at once. The reviewer knows the truth, and decides the most suspect cells."""
    truth, lines = photos.label_frame.to_numpy(), []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        tags = auditing.added(auditing.swapped(auditing.dropped(truth, rng), rng), rng)
        ranking = np.argsort(-cm.PhotoTagger().fit(photos.paths, tags).suspicion_, axis=None, kind="stable")
        verified = np.isin(np.arange(tags.size), ranking[:N_DECISIONS]).reshape(tags.shape)
        original, tags = tags, np.where(verified, truth, tags)
        model = cm.PhotoTagger().fit(photos.paths, tags, verified, original=original)
        wrong, again = (tags != truth).ravel(), np.argsort(-model.suspicion_, axis=None, kind="stable")
        lines.append(
            f"seed {seed}: {wrong.sum()} faults are left, and it expects {model.suspicion_.sum():.0f}"
        )
        left = [order[~verified.ravel()[order]] for order in (again, ranking)]
        precisions = [average_precision_score(wrong[order], -np.arange(len(order))) for order in left]
        lines.append(
            "  their average precision is {:.3f} after a refit, and {:.3f} without".format(*precisions)
        )
        for depth in (200, 400, 600):
            found = wrong[again[:depth]].sum(), wrong[ranking[N_DECISIONS:][:depth]].sum()
            lines.append(f"  the next {depth} hold {found[0]} after a refit, and {found[1]} without")
    return "\n".join(lines)


if __name__ == "__main__":
    cases = {"cleanlab": rival, "review": review}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(cases)}")
    voc = data_loaders.load_marked("voc2007")
    for name in parser.parse_args().cases or cases:
        print(name, cases[name](voc.subset(~voc.is_test)), sep="\n", flush=True)
