"""A whole CMIML fit: from bags to kernels, within the memory budget, and then Algorithm 1 on those."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.validation import check_count, check_positive, is_auto
from cmiml_numba.kernels.graphs import Epsilon
from cmiml_numba.linear.folds import Fold
from cmiml_numba.linear.spectrum import Spectrum
from cmiml_numba.models.cmiml.kernel import CMIMLPredictor, GraphKernels
from cmiml_numba.models.cmiml.objective import Penalties, default_ridge, default_sparsity
from cmiml_numba.models.cmiml.problems import ExactProblem, LandmarkProblem
from cmiml_numba.models.cmiml.solver import solve, solve_fixed_graphs
from cmiml_numba.models.defaults import default_epsilon, default_gamma, fit_scaling
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.threads import blas_threads

# Looser than a final fit's: the ranking of labels settles long before the objective does.
_TOL, _MAX_ITER = 3e-4, 500
MEMORY_BUDGET = 4e9
_MOST_LANDMARKS, _FEWEST_LANDMARKS = 2000, 10


@dataclass(frozen=True)
class CMIMLSettings:
    """:class:`CMIML`'s checked parameters, where None stands for "auto", and its constants."""

    n_concepts: int | None
    scaling: str
    gamma: float | None
    epsilons: tuple[Epsilon, ...]
    normalize: bool
    penalty: float
    sparsity: float | None
    ridge: float | None
    graph_penalty: float
    tol: float
    max_iter: int
    n_landmarks: int | str | None
    memory_budget: float
    random_state: Any
    n_jobs: int | None
    verbose: int
    least_sample: int = 1000  # with landmarks, the scaling, γ and ε come from at least this many bags


class CMIMLFit(NamedTuple):
    predictor: CMIMLPredictor
    penalties: Penalties
    n_concepts: int
    n_landmarks: int | None
    history: np.ndarray  # eq. 16 at the start and after each round
    converged: bool
    held_out: np.ndarray | None = None  # (n_bags, n_labels), if folds were given


def fit_cmiml(
    bags: Bags, labels: np.ndarray, settings: CMIMLSettings, folds: Sequence[Fold] | None = None
) -> CMIMLFit:
    """Fit on bags and their 0/1 ``labels`` (n_bags, n_labels).

    With ``folds``, also score each bag from a fit on its fold's training bags. Those fits reuse the kernels,
    keep the graph weights equal, and take λ and μ from the penalty. A bag that no fold holds out has NaN.
    """
    n_landmarks, sample, kept = _choose_bags(len(bags), settings, exact_possible=True)
    with blas_threads(settings.n_jobs):
        kernels = fit_kernels(bags[sample], labels[sample], kept, settings)
        problem: ExactProblem | LandmarkProblem
        if n_landmarks is None:
            problem = ExactProblem(kernels.square(settings.n_jobs), 2.0 * labels - 1)
        else:
            problem = LandmarkProblem(kernels.sums(bags, labels, n_jobs=settings.n_jobs))
        fit = _solved(problem, kernels, n_landmarks, settings)
        if folds is None:
            return fit
        scores = np.full(labels.shape, np.nan)
        if isinstance(problem, ExactProblem):
            kernel = problem.kernels.mean(axis=0)
            # Free the kernels, whose memory the folds need.
            del problem
            for fold in folds:
                scores[fold[1]] = FactorisedFold.of(kernel, labels, fold).scores(
                    fit.n_concepts, settings.penalty
                )
        else:
            equal = np.full(problem.n_graphs, 1 / problem.n_graphs)
            for train, held_out in folds:
                others = np.setdiff1d(np.arange(len(bags)), train)
                spectrum = (problem.sums - kernels.sums(bags, labels, others, settings.n_jobs)).spectrum()
                coefficients = spectrum.vectors @ fold_coefficients(
                    spectrum, fit.n_concepts, settings.penalty
                )
                scores[held_out] = kernels.times(bags[held_out], equal, coefficients, settings.n_jobs)
    return fit._replace(held_out=scores)


def fit_cmiml_on_cluster(partitions: Partitions, settings: CMIMLSettings) -> tuple[CMIMLFit, Dataset]:
    """The fit, and the sample of bags that was fetched to choose the landmarks and the scaling."""
    n_landmarks, chosen, kept = _choose_bags(len(partitions), settings, exact_possible=False)
    sample = partitions.subset(chosen)
    with blas_threads(settings.n_jobs):
        kernels = fit_kernels(sample.bags, sample.labels, kept, settings)
        problem = LandmarkProblem(partitions.total(partial(kernels.sums, n_jobs=settings.n_jobs)))
        return _solved(problem, kernels, n_landmarks, settings), sample


def _choose_bags(
    n_bags: int, settings: CMIMLSettings, exact_possible: bool
) -> tuple[int | None, np.ndarray, np.ndarray]:
    """The number of landmarks; the bags that settle the scaling, γ and ε; and which of those are kept."""
    n_landmarks = landmark_count(
        settings.n_landmarks, n_bags, len(settings.epsilons), settings.memory_budget, exact_possible
    )
    if n_landmarks is None:
        return None, np.arange(n_bags), np.arange(n_bags)
    drawn = check_random_state(settings.random_state).permutation(n_bags)[
        : max(n_landmarks, settings.least_sample)
    ]
    return n_landmarks, np.sort(drawn), np.flatnonzero(np.argsort(drawn) < n_landmarks)


def fit_kernels(bags: Bags, labels: np.ndarray, kept: Any, settings: CMIMLSettings) -> GraphKernels:
    """The scaling, γ and ε from these bags, and the kernels against the ``kept`` ones."""
    scaling = fit_scaling(settings.scaling, bags, labels, settings.n_jobs)
    scaled = scaling.apply(bags)
    epsilons = tuple(
        default_epsilon(scaled, n_jobs=settings.n_jobs) if is_auto(epsilon) else epsilon
        for epsilon in settings.epsilons
    )
    gamma = settings.gamma or default_gamma(scaled)
    return GraphKernels.of(bags[kept], scaling, gamma, epsilons, settings.normalize, settings.n_jobs)


def _solved(
    problem: ExactProblem | LandmarkProblem,
    kernels: GraphKernels,
    n_landmarks: int | None,
    settings: CMIMLSettings,
) -> CMIMLFit:
    n_concepts = _concept_count(settings.n_concepts, min(problem.spectrum.targets.shape))
    ridge = settings.ridge or settings.penalty * default_ridge(problem.spectrum)
    penalties = Penalties(
        ridge, settings.sparsity or default_sparsity(problem.spectrum, ridge), settings.graph_penalty
    )
    solution = solve(problem, n_concepts, penalties, settings.tol, settings.max_iter)
    announce(
        f"CMIML: {kernels.scaling.kind} scaling, gamma {kernels.gamma:.3g}, {n_concepts} concepts; "
        f"objective {solution.history[-1]:.5g} after {len(solution.history) - 1} rounds",
        settings.verbose,
    )
    if not solution.converged:
        message = f"CMIML has not converged in {settings.max_iter} rounds: raise max_iter or tol"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    predictor = CMIMLPredictor(kernels, solution.graph_weights, solution.concepts, solution.label_weights)
    return CMIMLFit(
        predictor, penalties, n_concepts, n_landmarks, np.array(solution.history), bool(solution.converged)
    )


def _concept_count(wanted: int | None, most: int) -> int:
    if wanted is not None and wanted > most:
        warnings.warn(
            f"n_concepts={wanted} is reduced to {most}: the SVD start gives no more concepts "
            "than there are labels or bags",
            stacklevel=5,
        )
    return most if wanted is None else min(wanted, most)


def fold_coefficients(spectrum: Spectrum, n_concepts: int, penalty: float) -> np.ndarray:
    """(rank, n_labels) Uᵀ P S."""
    ridge = penalty * default_ridge(spectrum)
    if n_concepts == 0:
        return spectrum.coefficients(spectrum.shift_of(ridge))
    penalties = Penalties(ridge, default_sparsity(spectrum, ridge), 0.0)
    solution = solve_fixed_graphs(spectrum, 1, n_concepts, penalties, _TOL, _MAX_ITER)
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


def most_exact_bags(n_graphs: int, budget: float) -> int:
    """An exact fit holds the kernels, and five more such matrices: their mix, and its decomposition."""
    return int((check_positive("memory_budget", budget) / (8 * (n_graphs + 5))) ** 0.5)


def landmark_count(
    n_landmarks: Any, n_bags: int, n_graphs: int, budget: float, exact_possible: bool
) -> int | None:
    """How many landmark bags to use, or None for an exact fit. Raises before anything is allocated."""
    exact_fits = n_bags <= most_exact_bags(n_graphs, budget)
    # Counts the (M, M) float64 matrices held at once for M landmarks: the running sums, one block's sums and
    # kernels, and the eigendecomposition.
    most = int((budget / (8 * (3 * n_graphs**2 + 6))) ** 0.5)
    excess = (
        f"an exact fit of {n_bags} bags needs {8 * (n_graphs + 5) * n_bags**2 / 1e9:.3g} GB, "
        f"but memory_budget is {budget / 1e9:.3g} GB"
    )
    if n_landmarks is None and not (exact_fits and exact_possible):
        cause = excess if exact_possible else "partitions cannot be fitted exactly"
        raise ValueError(f'{cause}: set n_landmarks to "auto" or a number')
    if n_landmarks is None or (is_auto(n_landmarks) and exact_fits and exact_possible):
        return None
    wanted = max(min(most, _MOST_LANDMARKS), _FEWEST_LANDMARKS) if is_auto(n_landmarks) else n_landmarks
    count = min(check_count("n_landmarks", wanted), n_bags)
    if count > most:
        raise ValueError(f"memory_budget, {budget:.3g} bytes, allows {most} landmark bags but not {count}")
    if is_auto(n_landmarks) and exact_possible:
        warnings.warn(f"{excess}: using {count} landmark bags", stacklevel=5)
    return count
