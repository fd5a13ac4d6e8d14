"""The CMIML objective (eq. 14 and 16)."""

from typing import NamedTuple

import numpy as np

from cmiml_numba.linear.spectrum import Spectrum

# The automatic λ is this fraction of the one that is best for squared error: labels rank better with less.
RIDGE_FRACTION = 0.1


class Penalties(NamedTuple):
    """The three regularisation weights of eq. 16."""

    ridge: float  # λ, on the concepts P
    sparsity: float  # μ, on the label weights S
    graph: float  # ζ, on the graph weights δ


def objective(
    loss: float,
    concepts: np.ndarray,
    label_weights: np.ndarray,
    graph_weights: np.ndarray,
    penalties: Penalties,
) -> float:
    """Eq. 16: loss + μ |S|₁ / E + λ |P|² + ζ |δ|², where the loss is |Kᵀ P S - Y|² / (E N).

    P is (N, c), S is (c, E) and δ is (n_graphs,). With S = I and μ = 0 this is eq. 14.
    """
    return float(
        loss
        + penalties.sparsity * np.abs(label_weights).sum() / label_weights.shape[1]
        + penalties.ridge * np.vdot(concepts, concepts)
        + penalties.graph * graph_weights @ graph_weights
    )


def default_ridge(spectrum: Spectrum) -> float:
    """λ, from generalised cross-validation of the model without concepts."""
    return RIDGE_FRACTION * spectrum.best_shift() / spectrum.shift_of(1.0)


def default_sparsity(spectrum: Spectrum, ridge: float) -> float:
    """The μ at which a concept that serves one typical label is shrunk just as λ alone would shrink it.

    Such a concept has |s|₁ = 1 at balance when μ = 2 E λ |p|², and E |p|² is |A₀|² on average.
    """
    independent = spectrum.coefficients(spectrum.shift_of(ridge))
    return 2 * ridge * max(float(np.vdot(independent, independent)), 1e-12)
