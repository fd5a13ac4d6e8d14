"""CMIML's Algorithm 1: alternating minimisation of eq. 16 over S, P and δ; on all the bags, or on a fold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cmiml_numba.linear.folds import Fold
from cmiml_numba.linear.spectrum import Spectrum
from cmiml_numba.models.cmiml.objective import Penalties, default_ridge, default_sparsity, objective
from cmiml_numba.models.cmiml.problems import DiagonalProblem, MixtureProblem, Problem
from cmiml_numba.models.cmiml.steps import balance, graph_weight_step, initial_factors, label_weight_step
from cmiml_numba.runtime.threads import blas_threads

# Progress is judged over this many rounds, since a single one can stall by chance.
WINDOW = 5
# The stopping test is relative to the objective, but to no less than this. An all-zero model's objective
# is 1, and smaller gains no longer change the scores.
_SMALL = 0.01
# Looser than a final fit's: the ranking of labels settles long before the objective does.
_FOLD_TOL, _FOLD_MAX_ITER = 3e-4, 500


@dataclass
class Solution:
    """A point of eq. 16, and the objective at the start and after each round that led to it."""

    concepts: np.ndarray  # P (N, c)
    label_weights: np.ndarray  # S (c, E)
    graph_weights: np.ndarray  # δ (n_graphs,)
    history: list[float] = field(default_factory=list)
    converged: bool = False


def solve(
    problem: MixtureProblem, n_concepts: int, penalties: Penalties, tol: float, max_iter: int
) -> Solution:
    """Algorithm 1. ``n_concepts = 0`` solves eq. 14, where S stays the identity.

    S and P first settle at equal graph weights, where rounds are cheap. Then δ joins in.
    """
    solution = solve_fixed_graphs(problem.spectrum, problem.n_graphs, n_concepts, penalties, tol, max_iter)
    solution.concepts = problem.spectrum.vectors @ solution.concepts
    if problem.n_graphs > 1:
        _alternate(problem, solution, n_concepts > 0, penalties, tol, max_iter - (len(solution.history) - 1))
    return solution


def solve_fixed_graphs(
    spectrum: Spectrum, n_graphs: int, n_concepts: int, penalties: Penalties, tol: float, max_iter: int
) -> Solution:
    """Algorithm 1 without its δ-step. The concepts are returned in the spectrum's basis, as Uᵀ P."""
    n_labels = spectrum.targets.shape[1]
    independent = spectrum.coefficients(spectrum.shift_of(penalties.ridge))
    factors = independent, np.eye(n_labels)
    if n_concepts:
        factors = balance(*initial_factors(independent, n_concepts), penalties)
    solution = Solution(*factors, np.full(n_graphs, 1 / n_graphs))
    with blas_threads(1):
        _alternate(DiagonalProblem(spectrum), solution, n_concepts > 0, penalties, tol, max_iter)
    return solution


def _alternate(
    problem: Problem,
    solution: Solution,
    learn_concepts: bool,
    penalties: Penalties,
    tol: float,
    max_iter: int,
) -> None:
    """Improve ``solution`` in place until a round gains less than ``tol`` of the objective."""
    if not learn_concepts:
        penalties = penalties._replace(sparsity=0.0)
    P, S, delta = solution.concepts, solution.label_weights, solution.graph_weights
    n_entries = problem.spectrum.n_bags * S.shape[1]

    def update_graphs(
        P: np.ndarray, S: np.ndarray, learn: bool
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The δ-step. Returns the objective, δ, and the Hessian and linear term of the next S-step."""
        grams, correlations = problem.moments(P)
        quadratic = np.tensordot(grams, S @ S.T, 2) / n_entries
        linear = np.tensordot(correlations, S, 2) / n_entries
        weights, mix = delta, delta if len(linear) > 1 else np.ones(1)
        if learn and len(linear) > 1:
            weights = mix = graph_weight_step(quadratic + penalties.graph * np.eye(len(delta)), linear, delta)
        loss = mix @ quadratic @ mix - 2 * mix @ linear + problem.spectrum.target_norm / n_entries
        hessian = np.tensordot(np.outer(mix, mix), grams, 2) * (2 / problem.spectrum.n_bags)
        value = objective(loss, P, S, weights, penalties)
        return value, weights, hessian, np.tensordot(mix, correlations, 1) * (2 / problem.spectrum.n_bags)

    value, delta, hessian, linear = update_graphs(P, S, learn=False)
    values, last_exact, momentum = [value], S, 0.0
    solution.converged = False
    while len(values) <= max_iter and not solution.converged:
        exact = label_weight_step(hessian, linear, penalties.sparsity, S) if learn_concepts else S
        # Plain alternation converges slowly. Add momentum to S, and retry without it if the objective rose.
        for push in (momentum, 0.0):
            new_S = exact + push * (exact - last_exact)
            new_S = np.where(new_S * exact > 0, new_S, 0.0)
            new_P = problem.concept_step(new_S, delta, penalties.ridge * n_entries, P)
            if learn_concepts:
                new_P, new_S = balance(new_P, new_S, penalties)
            value, *rest = update_graphs(new_P, new_S, learn=True)
            if value <= values[-1] or push == 0:
                break
        momentum = 1 / (2 - push) if learn_concepts else 0.0
        P, S, last_exact, (delta, hessian, linear) = new_P, new_S, exact, rest
        values.append(value)
        recent = values[-WINDOW - 1 :]
        # Subtract the graph penalty's minimum. That constant would make relative gains look small, and so
        # stop the fit early.
        floor = penalties.graph / len(delta)
        solution.converged = recent[0] - recent[-1] <= tol * (len(recent) - 1) * max(value - floor, _SMALL)
    solution.concepts, solution.label_weights, solution.graph_weights = P, S, delta
    solution.history += values[1:] if solution.history else values


def fold_coefficients(spectrum: Spectrum, n_concepts: int, penalty: float) -> np.ndarray:
    """(rank, n_labels) Uᵀ P S."""
    ridge = penalty * default_ridge(spectrum)
    if n_concepts == 0:
        return spectrum.coefficients(spectrum.shift_of(ridge))
    penalties = Penalties(ridge, default_sparsity(spectrum, ridge), 0.0)
    solution = solve_fixed_graphs(spectrum, 1, n_concepts, penalties, _FOLD_TOL, _FOLD_MAX_ITER)
    return solution.concepts @ solution.label_weights


class FactorisedFold(NamedTuple):
    """One fold of an exact kernel. It serves every penalty and every number of concepts."""

    spectrum: Spectrum  # of the training bags
    rows: np.ndarray  # (n_held_out, rank) the held-out bags' kernel rows, in its eigenbasis

    @classmethod
    def of(cls, kernel: np.ndarray, labels: np.ndarray, fold: Fold) -> FactorisedFold:
        train, held_out = fold
        spectrum = Spectrum.of(kernel[np.ix_(train, train)], 2.0 * labels[train] - 1)
        return cls(spectrum, kernel[np.ix_(held_out, train)] @ spectrum.vectors)

    def scores(self, n_concepts: int, penalty: float) -> np.ndarray:
        """(n_held_out, n_labels)."""
        return self.rows @ fold_coefficients(self.spectrum, n_concepts, penalty)
