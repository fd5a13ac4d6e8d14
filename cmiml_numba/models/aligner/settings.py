"""TagAligner's checked parameters, its constants, and the settings that keep it within a memory budget."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.models.assignment import Assignment
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.runtime.memory import affordable_landmarks, result_bytes

# The sample has at least so many instances for each landmark.
_ROWS_A_LANDMARK = 4


@dataclass(frozen=True)
class AlignerSettings:
    assignment: Assignment
    ridge: float | None  # None for "auto"
    n_landmarks: int
    n_rounds: int
    scaling: str
    random_state: Any
    n_jobs: int | None
    verbose: int
    memory_budget: float
    finder: FinderSettings  # locates some tags on their own, if either of the next two is set
    allow_none: bool
    may_overlap: bool = False  # whether an instance may have several tags
    shareable: bool = False  # whether each landmark is pooled over several bags

    width: float = 2.0  # the kernel's γ times the mean squared distance
    first_ridge: float = 0.5  # times the instances per tag, until a ridge is chosen
    ridge_rounds: tuple[int, ...] = (4, 9)  # those that choose it anew
    n_trusting_rounds: int = 2  # no tag is doubted in these first rounds, whose scores are still poor
    sharpness_bounds: tuple[float, float] = (1.0, 30.0)
    sharpness_sample: int = 5000  # instances, but no more than make so many scores:
    sharpness_cells: int = 100_000
    # A table of more cells than this is judged only in every few rounds.
    small_table: int = 50_000
    judging_gap: int = 4
    most_float64_values: int = 4_000_000  # more kernel values than this are held in float32

    # Past so many instances, or fewer where the budget asks, the rounds work on a sample of the bags. Its
    # large bags are thinned. The regression is then fitted anew on all the bags, from sums.
    most_rows: int = 150_000
    sample_bytes: float = 2e9  # its rounds take at most so much, or half of a larger budget
    sampled_bags: int = 1000  # are wanted, if that leaves each so many instances:
    thinned_size: int = 16
    n_folds: int = 3  # whose sums give the held-out scores

    # With ``allow_none``:
    n_none_rounds: int = 8
    # The first guess at "none" takes a heavier ridge, so that it sees a region's look and not its
    # surroundings.
    seed_ridge_factor: float = 10.0
    seed_ridge_per_region: float = 0.025  # its floor, which grows so that more data cannot outweigh it
    kept_lift: float = 0.85  # a region keeps its tag with this fraction of the lift of its bag's best region
    least_lift: float = 0.02
    least_coverage: float = 0.1  # the floor of the regression's fit of a constant, which divides its scores

    def sharpness_rows(self, rows: np.ndarray, n_labels: int) -> np.ndarray:
        """Those of the instances at ``rows`` on which the sharpness is fitted."""
        most = min(self.sharpness_sample, self.sharpness_cells // n_labels + 1)
        return rows[:: len(rows) // most + 1]

    def doubting_rounds(self, n_cells: int) -> range:
        """The rounds that weigh the trust in the given tags anew."""
        gap = 1 if n_cells <= self.small_table else self.judging_gap
        return range(min(self.n_trusting_rounds, self.n_rounds - 1), self.n_rounds, gap)


def held_bytes(source: Source, n_labels: int, budget: float) -> float:
    """See :func:`result_bytes`."""
    return result_bytes(len(source), source.sizes.sum(), n_labels, budget, isinstance(source, Bags))


def within_budget(source: Source, n_labels: int, settings: AlignerSettings) -> AlignerSettings:
    """The settings with as many landmarks, and as large a sample, as the budget allows."""
    sizes, n_instances = source.sizes, int(source.sizes.sum())
    n_rows, mean_size = min(ROWS_AT_ONCE + sizes.max(), n_instances), float((sizes**2).sum() / n_instances)
    held = held_bytes(source, n_labels, settings.memory_budget)
    smoothed = min(mean_size, settings.assignment.largest_smoothed_bag)

    def a_row(m: int) -> float:
        """In the rounds: its features and its bag's inverse, its scaled copies, scores and cohesion."""
        itemsize = 8 if n_instances * m <= settings.most_float64_values else 4
        return (
            itemsize * (m + min(mean_size, m) + 12 * (n_labels + 1) + 2 * smoothed) + 32 * source.n_features
        )

    def fixed(m: int) -> float:
        block = n_rows * (8 * m + 32 * source.n_features + 64 * n_labels + 8 * smoothed) + 12_000 * m
        return held + 80 * m**2 + block

    def need(m: int) -> float:
        return fixed(m) + a_row(m) * min(_ROWS_A_LANDMARK * m + settings.thinned_size, n_instances)

    n_landmarks = affordable_landmarks(settings.n_landmarks, settings.memory_budget, need, n_instances)
    m = min(n_landmarks, n_instances)
    most_rows = min(round((max(settings.memory_budget, need(m)) - fixed(m)) / a_row(m)), settings.most_rows)
    if n_instances > most_rows:
        # A sample of wide instances gains little from filling the budget.
        modest = max(settings.sample_bytes, settings.memory_budget / 2, need(m) - fixed(m))
        most_rows = min(most_rows, round(modest / a_row(m)))
    return replace(settings, n_landmarks=n_landmarks, most_rows=most_rows)
