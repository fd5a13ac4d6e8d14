"""The least-squares term of eq. 16, |Kᵀ P S - Y|², in the solver's forms, and the memory that they take."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from cmiml_numba.data.validation import check_count, check_positive, is_auto
from cmiml_numba.linear.spectrum import KernelSums, Spectrum
from cmiml_numba.models.cmiml.steps import sylvester_solve

Operator = Callable[[np.ndarray], np.ndarray]
_MOST_LANDMARKS, _FEWEST_LANDMARKS = 2000, 10


class Problem(ABC):
    """What the alternation needs to know of the kernels and the targets."""

    def __init__(self, spectrum: Spectrum, n_graphs: int) -> None:
        self.spectrum, self.n_graphs = spectrum, n_graphs

    @abstractmethod
    def moments(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Zθᵀ Zθ' (g, g, c, c) and Zθᵀ Y (g, c, E), where Zθ = Kθᵀ P for each of the g graphs."""

    @abstractmethod
    def concept_step(
        self, label_weights: np.ndarray, graph_weights: np.ndarray, shift: float, start: np.ndarray
    ) -> np.ndarray:
        """Eq. 22: P for the given S, δ and λ E N. It is never worse than ``start``."""


class DiagonalProblem(Problem):
    """One fixed kernel, seen from its eigenbasis, where a step costs O(N c E) and not O(N² c)."""

    def __init__(self, spectrum: Spectrum) -> None:
        super().__init__(spectrum, 1)
        self.squares = spectrum.values**2
        self.correlations = spectrum.values[:, None] * spectrum.targets

    def moments(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram = concepts.T @ (self.squares[:, None] * concepts)
        return gram[None, None], (concepts.T @ self.correlations)[None]

    def concept_step(
        self, label_weights: np.ndarray, graph_weights: np.ndarray, shift: float, start: np.ndarray
    ) -> np.ndarray:
        right_side = self.correlations @ label_weights.T
        return sylvester_solve(self.squares, label_weights @ label_weights.T, shift, right_side)


class MixtureProblem(Problem):
    """Kernels whose weights δ change. The spectrum of their mean preconditions conjugate gradients."""

    @abstractmethod
    def normal_equations(
        self, graph_weights: np.ndarray, label_weights: np.ndarray
    ) -> tuple[Operator, np.ndarray]:
        """P ↦ K Kᵀ P, and K Y Sᵀ, for the kernels mixed by δ."""

    def concept_step(
        self,
        label_weights: np.ndarray,
        graph_weights: np.ndarray,
        shift: float,
        start: np.ndarray,
        reduction: float = 1e-3,
    ) -> np.ndarray:
        """Iterates until the distance from the optimum, in objective, has shrunk by ``reduction``."""
        square, right_side = self.normal_equations(graph_weights, label_weights)
        gram, basis = label_weights @ label_weights.T, self.spectrum.vectors
        concepts, direction, energy = start, np.zeros_like(start), np.inf
        residual = right_side - square(start) @ gram - shift * start
        for iteration in range(200):
            guess = basis @ sylvester_solve(self.spectrum.values**2, gram, shift, basis.T @ residual)
            energy, last_energy = np.vdot(residual, guess), energy
            if iteration == 0:
                goal = max(reduction * energy, 1e-24 * self.spectrum.target_norm)
            if energy <= goal:
                break
            direction = guess + energy / last_energy * direction
            image = square(direction) @ gram + shift * direction
            step = np.vdot(residual, direction) / np.vdot(direction, image)
            concepts, residual = concepts + step * direction, residual - step * image
        return concepts


class ExactProblem(MixtureProblem):
    """Symmetric kernels (g, N, N) and targets (N, E)."""

    def __init__(self, kernels: np.ndarray, targets: np.ndarray) -> None:
        self.kernels, self.targets, self.mixed = kernels, targets, kernels.mean(axis=0)
        super().__init__(Spectrum.of(self.mixed, targets), len(kernels))

    def moments(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = concepts.T @ self.kernels
        return outputs[:, None] @ outputs.transpose(0, 2, 1), outputs @ self.targets

    def normal_equations(
        self, graph_weights: np.ndarray, label_weights: np.ndarray
    ) -> tuple[Operator, np.ndarray]:
        kernel = self.mixed
        np.matmul(graph_weights, self.kernels.reshape(self.n_graphs, -1), out=kernel.reshape(-1))
        return lambda concepts: (concepts.T @ kernel @ kernel).T, (label_weights @ self.targets.T @ kernel).T


class LandmarkProblem(MixtureProblem):
    """Kernels between all the bags and a few landmark bags, known only by their sums."""

    def __init__(self, sums: KernelSums) -> None:
        self.sums = sums
        super().__init__(sums.spectrum(), len(sums.gram))

    def moments(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grams = concepts.T @ (self.sums.gram.transpose(0, 2, 1, 3) @ concepts)
        return grams, concepts.T @ self.sums.correlations

    def normal_equations(
        self, graph_weights: np.ndarray, label_weights: np.ndarray
    ) -> tuple[Operator, np.ndarray]:
        square = graph_weights @ np.tensordot(graph_weights, self.sums.gram, 1)
        return square.__matmul__, np.tensordot(graph_weights, self.sums.correlations, 1) @ label_weights.T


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
