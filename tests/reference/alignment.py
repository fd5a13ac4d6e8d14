"""The alignment paper's equations, dense and by enumeration."""

import itertools
import math

import numpy as np


def similarity(points, owners, sigma, k):
    k = min(k, *((owners != owner).sum() for owner in owners))
    nearest = [
        sorted(np.flatnonzero(owners != owner), key=lambda b: math.dist(x, points[b]))[:k]
        for x, owner in zip(points, owners, strict=True)
    ]
    V = np.eye(len(points))
    for a, b in itertools.product(range(len(points)), repeat=2):
        if b in nearest[a] or a in nearest[b]:
            V[a, b] = math.exp(-(math.dist(points[a], points[b]) ** 2) / sigma**2)
    return V


def confidence(V, U, allowed, n_updates):
    R = allowed / allowed.sum(axis=1, keepdims=True)
    for _ in range(n_updates):
        R = R * ((V @ R @ U) / (R @ U @ R.T @ R @ U + 1e-300)) ** 0.25
    return R, np.sum((V - R @ U @ R.T) ** 2)


def compatibility(scores, points, sigma, alpha, labelling):
    """Eq. 1."""
    total = sum(scores[m][label] for m, label in enumerate(labelling))
    for a, b in itertools.combinations(range(len(labelling)), 2):
        if labelling[a] == labelling[b]:
            total += alpha * math.exp(-(math.dist(points[a], points[b]) ** 2) / sigma**2)
    return total


def maxima(scores, points, sigma, alpha, candidates, loss):
    """Eq. 5's two terms: the best loss-augmented labelling outside the set, and the best one inside."""
    inside = set(itertools.product(*(np.flatnonzero(row) for row in candidates)))
    best_outside = -math.inf
    for y in set(itertools.product(range(len(loss)), repeat=len(scores))) - inside:
        least = min(sum(loss[a][b] for a, b in zip(y, c, strict=True)) for c in inside)
        best_outside = max(best_outside, least + compatibility(scores, points, sigma, alpha, y))
    return best_outside, max(compatibility(scores, points, sigma, alpha, c) for c in inside)
