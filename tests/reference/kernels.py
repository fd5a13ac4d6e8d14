"""CMIML eq. 3 as plain loops."""

import itertools
import math

import numpy as np


def degrees(bag, epsilon):
    if epsilon == "mean":
        pairs = [math.dist(x, y) for x, y in itertools.combinations(bag, 2)]
        epsilon = sum(pairs) / len(pairs) if pairs else 0.0
    return [sum(a == b or math.dist(x, y) < epsilon for b, y in enumerate(bag)) for a, x in enumerate(bag)]


def bag_kernels(bags, other, gamma, epsilons):
    out = np.zeros((len(epsilons), len(bags), len(other)))
    for graph, epsilon in enumerate(epsilons):
        left, right = ([[1 / n for n in degrees(bag, epsilon)] for bag in side] for side in (bags, other))
        for i, j in itertools.product(range(len(bags)), range(len(other))):
            total = 0.0
            for x, u in zip(bags[i], left[i], strict=True):
                for y, v in zip(other[j], right[j], strict=True):
                    total += u * v * math.exp(-gamma * math.dist(x, y) ** 2)
            out[graph, i, j] = total / (sum(left[i]) * sum(right[j]))
    return out
