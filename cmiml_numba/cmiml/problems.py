"""The least-squares term of eq. 16, |Kᵀ P S - Y|², in the two forms that the solver works on."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from cmiml_numba.cmiml.steps import sylvester_solve
from cmiml_numba.kernels.spectrum import Spectrum


class Problem(Protocol):
    """What the alternation needs to know of the kernels and the targets."""

    n_bags: int
    target_norm: float  # |Y|²

    def moments(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Zθᵀ Zθ' (g, g, c, c) and Zθᵀ Y (g, c, E), where Zθ = Kθᵀ P for each of the g graphs."""

    def concept_step(
        self, label_weights: np.ndarray, graph_weights: np.ndarray, shift: float, start: np.ndarray
    ) -> np.ndarray:
        """Eq. 22: P for the given S, δ and λ E N. It is never worse than ``start``."""


class DiagonalProblem:
    """One fixed kernel, seen from its eigenbasis, where a step costs O(N c E) and not O(N² c)."""

    def __init__(self, spectrum: Spectrum) -> None:
        self.n_bags, self.target_norm = spectrum.n_bags, spectrum.target_norm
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


class MixtureProblem:
    """Symmetric kernels (g, N, N) whose weights δ change.

    One eigendecomposition, at the starting δ, preconditions conjugate gradients at every other δ.
    """

    def __init__(self, kernels: np.ndarray, targets: np.ndarray, spectrum: Spectrum) -> None:
        self.n_bags, self.target_norm = spectrum.n_bags, spectrum.target_norm
        self.kernels, self.targets, self.spectrum = kernels, targets, spectrum

    def moments(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = concepts.T @ self.kernels
        return outputs[:, None] @ outputs.transpose(0, 2, 1), outputs @ self.targets

    def concept_step(
        self,
        label_weights: np.ndarray,
        graph_weights: np.ndarray,
        shift: float,
        start: np.ndarray,
        reduction: float = 1e-3,
    ) -> np.ndarray:
        """Iterates until the distance from the optimum, in objective, has shrunk by ``reduction``."""
        kernel = np.tensordot(graph_weights, self.kernels, 1)
        gram, basis = label_weights @ label_weights.T, self.spectrum.vectors
        concepts, direction, energy = start, np.zeros_like(start), np.inf
        residual = kernel @ (self.targets @ label_weights.T - kernel @ start @ gram) - shift * start
        for iteration in range(200):
            guess = basis @ sylvester_solve(self.spectrum.values**2, gram, shift, basis.T @ residual)
            energy, last_energy = np.vdot(residual, guess), energy
            if iteration == 0:
                goal = max(reduction * energy, 1e-24 * self.target_norm)
            if energy <= goal:
                break
            direction = guess + energy / last_energy * direction
            image = kernel @ (kernel @ direction) @ gram + shift * direction
            step = np.vdot(residual, direction) / np.vdot(direction, image)
            concepts, residual = concepts + step * direction, residual - step * image
        return concepts
