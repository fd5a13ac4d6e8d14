"""Every experiment by name: how it is run, and how its results are shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from cmiml_numba.dataset import Dataset
from cmiml_numba.experiments import alignment, annotation
from cmiml_numba.metrics.alignment import ALIGNMENT_METRICS
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS


@dataclass(frozen=True)
class Experiment:
    title: str
    note: str
    run: Callable[..., pd.DataFrame]  # (data, repeats=, seed=, n_jobs=)
    repeats: int
    metrics: tuple[str, ...]
    plotted: str  # the metric that the plot shows
    varied: tuple[str, ...] = ()  # columns besides the method; the last is the plot's x axis
    aligns: bool = False


def _alignment(
    title: str, note: str, trials: Callable[[Dataset], list[alignment.Trial]], *varied: str
) -> Experiment:
    def run(data: Dataset, **settings: int) -> pd.DataFrame:
        return alignment.run_alignment(data, trials(data), **settings)

    return Experiment(title, note, run, alignment.REPEATS, ALIGNMENT_METRICS, "region_accuracy", varied, True)


_PAPER = "“paper” is the paper's settings: T = 4, α = 1, soft loss, 100 neighbours, linear."

EXPERIMENTS = {
    "annotation": Experiment(
        "Which tags does a bag have?",
        "Random splits, two thirds to train and tune on. Higher average precision is better; lower is "
        "better for the rest. “unit” is held to the paper's unit norm.",
        annotation.run_annotation,
        annotation.REPEATS,
        ANNOTATION_METRICS,
        "average_precision",
    ),
    "alignment": _alignment(
        "Which tag does each instance have?",
        f"Each method labels the bags that it learned from, given their tags alone. {_PAPER}",
        alignment.method_trials,
    ),
    "top-t": _alignment(
        "The number of candidates, T",
        f"The paper's Fig. 3 has its best at T = 4; its values are not printed. {_PAPER}",
        alignment.top_t_trials,
        "n_candidates",
    ),
    "candidates": _alignment(
        "Candidate sets",
        "The heuristic sets READ THE GROUND TRUTH: each region's true label and three others at random. "
        f"They are no usable method. {_PAPER}",
        alignment.candidate_trials,
    ),
    "losses": _alignment("The soft loss against the 0/1 loss", _PAPER, alignment.loss_trials, "loss"),
    "noise": _alignment(
        "False tags",
        "A share of the bags is given tags that it should not have. The paper's Fig. 4 prints no values.",
        alignment.noise_trials,
        "noisy_share",
        "false_tags",
    ),
    "pairwise": _alignment(
        "The weight of the pairwise term, α", _PAPER, alignment.pairwise_trials, "pairwise"
    ),
}
