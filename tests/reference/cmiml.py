"""CMIML eq. 16 and 23 as printed."""

import numpy as np


def objective(kernels, Y, P, S, delta, ridge, sparsity, graph_penalty):
    n_bags, n_labels = Y.shape
    K = sum(weight * kernel for weight, kernel in zip(delta, kernels, strict=True))
    total = 0.0
    for e in range(n_labels):
        total += np.sum((K.T @ P @ S[:, e] - Y[:, e]) ** 2) / n_bags + sparsity * np.sum(np.abs(S[:, e]))
    return total / n_labels + ridge * np.trace(P @ P.T) + graph_penalty * np.sum(delta**2)


def kronecker_concepts(K, Y, S, ridge):
    n_bags, n_labels = Y.shape
    system = sum(np.kron(np.outer(s, s), K @ K.T) for s in S.T) / (n_labels * n_bags)
    right = sum(np.outer(K @ y, s).ravel(order="F") for y, s in zip(Y.T, S.T, strict=True)) / (
        n_labels * n_bags
    )
    return np.linalg.solve(system + ridge * np.eye(len(system)), right).reshape((len(K), -1), order="F")
