"""Logistic regression that turns scores into the probabilities of tags."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from cmiml_numba.runtime.threads import blas_threads

# Ridge penalties that shrink each label's bias towards the shared bias, and the weights towards 1.
_BIAS_PULL, _WEIGHT_PULL = 2.0, 0.02
# A guess at the fraction of the labels' variance that a fit leaves unexplained. It only scales the variables
# for the optimiser, and does not move the optimum.
_UNEXPLAINED_FRACTION = 0.2
# In a larger table most absent cells are clear. Only those that some source scores high are all used, a few
# for each tag that is given. The others are sampled, and weigh more.
_SMALL_TABLE, _HARD_CELLS_A_TAG, _CLEAR_CELLS_A_TAG = 50_000, 3, 2
# Past so many given tags, the fit uses an even sample of the bags.
_MOST_TAGS = 100_000
_NEWTON_STEPS = 3

# From the logits and its own parameters: a negative log-likelihood, and its gradients in both.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def calibrated_logits(evidence: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """(n_bags, L) from ``evidence`` (n_bags, L, n_sources)."""
    return evidence @ weights + biases


def given_one(logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Probabilities from independent log odds, given that at least one instance of each bag has the tag."""
    at_least_one = -np.expm1(-np.add.reduceat(np.logaddexp(0, logits), offsets[:-1]))
    return np.minimum(expit(logits) / np.repeat(at_least_one, np.diff(offsets), axis=0), 1)


class Cells(NamedTuple):
    """The cells of a tag table that a fit uses, in their order in the table."""

    table: np.ndarray  # (n_bags, L) the targets of the bags that are used
    positions: np.ndarray  # (n_cells,) in the flattened table
    evidence: np.ndarray  # (n_cells, n_sources)
    targets: np.ndarray  # (n_cells,)
    counts: np.ndarray  # (n_cells,) how many cells each stands for

    @classmethod
    def of(cls, evidence: np.ndarray, targets: np.ndarray) -> Cells:
        """A cell whose target is NaN is not used."""
        is_known = ~np.isnan(targets)
        targets = np.where(is_known, targets, 0)
        stride = np.count_nonzero(targets) // _MOST_TAGS + 1
        evidence, table = evidence[::stride].reshape(-1, evidence.shape[2]), targets[::stride]
        counts, n_tags = np.ones(table.size), np.count_nonzero(table) + table.shape[1]
        n_hard, n_clear = (
            max(a_tag * n_tags, _SMALL_TABLE // 5) for a_tag in (_HARD_CELLS_A_TAG, _CLEAR_CELLS_A_TAG)
        )
        if table.size > max(_SMALL_TABLE, n_tags + n_hard + 2 * n_clear):
            height = np.full(table.size, -np.inf)
            for source in evidence.T:
                np.maximum(height, (source - source.mean()) / (source.std() + 1e-12), out=height)
            absent = np.flatnonzero(table == 0)
            # Rounded, so that every machine draws the same cells.
            is_clear = height[absent] < np.round(np.partition(height[absent], -n_hard)[-n_hard], 3)
            step = max(np.count_nonzero(is_clear) // n_clear, 1)
            counts[absent[is_clear]] = (
                step * (np.random.default_rng(0).integers(step, size=len(absent)) == 0)[is_clear]
            )
        counts *= is_known[::stride].ravel()
        used = np.flatnonzero(counts)
        return cls(table, used, evidence[used], table.ravel()[used].astype(np.float64), counts[used])

    def log_loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """Σ log(1 + e^logits) - targets · logits, and its gradient in the logits."""
        # One exponential serves both, and is several times faster than ``logaddexp`` and ``expit``.
        small = np.exp(-np.abs(logits))
        value = self.counts @ (np.maximum(logits, 0) + np.log1p(small)) - self.targets @ logits
        return value, self.counts * np.where(logits > 0, 1, small) / (1 + small) - self.targets


def fit_calibration(evidence: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and biases for targets (n_bags, L) in [0, 1] or NaN, assuming that none is wrong."""
    cells = Cells.of(evidence, targets)
    return minimise(lambda logits, parameters: (*cells.log_loss(logits), parameters), cells)[:2]


def minimise(
    loss: Loss, cells: Cells, start: Sequence[float] = ()
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (n_sources,) ≥ 0 shared by the labels, a bias (L,) for each, and the loss's own parameters.

    The biases are pulled towards their mean, so that a rare label borrows the others'. A weak pull of the
    weights towards 1 keeps them finite on separable data, and useful on almost none.
    """
    targets, rows = cells.table, cells.evidence
    n_labels, n_sources = targets.shape[1], rows.shape[1]
    cuts, label = np.cumsum([n_sources, 1, n_labels]), cells.positions % n_labels
    # The search is several times shorter on centred evidence, with each variable in units of its curvature.
    centre, counts = rows.mean(axis=0), targets.sum(axis=0)
    rows, curvatures = rows - centre, _UNEXPLAINED_FRACTION * counts * (1 - counts / len(targets))
    total = curvatures.sum() + 1
    units = (
        np.r_[total * rows.var(axis=0) + 1, total, curvatures + _BIAS_PULL, np.full(len(start), 4)] ** -0.5
    )

    def unpacked(point: np.ndarray) -> tuple[np.ndarray, ...]:
        weights, level, offsets, parameters = np.split(point * units, cuts)
        return weights, level - centre @ weights, offsets, parameters

    def penalised(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shared, offsets, parameters = unpacked(point)
        logits = rows @ weights + (shared + centre @ weights + offsets)[label]
        value, residuals, by_parameter = loss(logits, parameters)
        drift, by_label = weights - 1, np.bincount(label, residuals, n_labels)
        value += (_WEIGHT_PULL * (drift @ drift + shared @ shared) + _BIAS_PULL * offsets @ offsets) / 2
        by_source = residuals @ rows + _WEIGHT_PULL * (drift - shared * centre)
        by_level = by_label.sum() + _WEIGHT_PULL * shared
        return value, units * np.concatenate(
            [by_source, by_level, by_label + _BIAS_PULL * offsets, by_parameter]
        )

    first = np.r_[
        np.zeros(n_sources), logit((counts.sum() + 1) / (targets.size + 2)), np.zeros(n_labels), start
    ]
    bounds = [(0, None)] * n_sources + [(None, None)] * (1 + n_labels + len(start))
    # SciPy's and NumPy's BLAS threads would spin against each other over these tiny products.
    with blas_threads(1):
        found = minimize(penalised, first / units, jac=True, bounds=bounds, options={"ftol": 1e-11})
        point = found.x
        # The search stops where rounding errors decide. Without parameters the loss is convex, and Newton's
        # steps take it to the one optimum.
        for _ in range(0 if len(start) else _NEWTON_STEPS):
            weights, shared, offsets, _ = unpacked(point)
            chances = expit(rows @ weights + (shared + centre @ weights + offsets)[label])
            hessian = _hessian(rows, label, cells.counts * chances * (1 - chances), centre, n_labels)
            (value, gradient), step = penalised(point), np.zeros(len(point))
            free = (np.arange(len(point)) >= n_sources) | (point > 0)
            step[free] = np.linalg.solve(
                (hessian * np.outer(units, units))[np.ix_(free, free)], gradient[free]
            )
            if (point - step)[:n_sources].min() < 0 or penalised(point - step)[0] > value + 1e-9 * abs(value):
                break
            point = point - step
    weights, shared, offsets, parameters = unpacked(point)
    return weights, shared + offsets, parameters


def _hessian(
    rows: np.ndarray, label: np.ndarray, curvatures: np.ndarray, centre: np.ndarray, n_labels: int
) -> np.ndarray:
    """Of the penalised log loss, in the weights, the level at the ``centre`` and each label's own bias."""
    design, shared = np.c_[rows, np.ones(len(rows))], np.r_[-centre, 1]
    crossed = np.array([np.bincount(label, curvatures * column, n_labels) for column in design.T])
    pulls = _WEIGHT_PULL * (np.diag(np.r_[np.ones(len(centre)), 0]) + np.outer(shared, shared))
    return np.block(
        [[design.T * curvatures @ design + pulls, crossed], [crossed.T, np.diag(crossed[-1] + _BIAS_PULL)]]
    )
