"""Hausdorff distances, MIML-kNN and MIMLBoost as plain loops."""

import math

import numpy as np
from scipy.optimize import minimize_scalar


def hausdorff(first, second, distance):
    nearest = [min(math.dist(a, b) for b in second) for a in first]
    nearest += [min(math.dist(a, b) for a in first) for b in second]
    return max(nearest) if distance == "maximal" else sum(nearest) / len(nearest)


def hausdorff_matrix(bags, other, distance):
    return np.array([[hausdorff(first, second, distance) for second in other] for first in bags])


def mimlknn_scores(bags, labels, new_bags, n_neighbors, n_citers):
    among = hausdorff_matrix(bags, bags, "average")

    def counts(distances, itself=None):
        others = [j for j in range(len(bags)) if j != itself]
        voters = sorted(others, key=lambda j: distances[j])[:n_neighbors]
        for j in others:
            closer = sum(among[j, k] < distances[j] for k in others if k != j)
            if closer < n_citers:
                voters.append(j)
        return sum(labels[j] for j in voters)

    weights = np.linalg.pinv([counts(row, i) for i, row in enumerate(among)]) @ (2 * labels - 1)
    return np.array([counts(row) for row in hausdorff_matrix(new_bags, bags, "average")]) @ weights


def mimlboost_scores(bags, labels, gamma, ridge, n_rounds):
    """The training bags' scores, with every instance a landmark."""
    instances = np.vstack(bags)
    owners = np.array([i for i, bag in enumerate(bags) for _ in bag])
    design = np.array([[math.exp(-gamma * math.dist(a, b) ** 2) for b in instances] + [1] for a in instances])
    gram = design.T @ design + ridge * np.eye(len(instances) + 1)
    signs, scores = 2 * labels - 1, np.zeros(labels.shape)

    def loss(step, weights, errors):
        return np.sum(weights * np.exp((2 * errors - 1) * step))

    for _ in range(n_rounds):
        weights, errors = np.exp(-signs * scores), np.zeros(labels.shape)
        for label in range(labels.shape[1]):
            targets = [weights[i, label] * signs[i, label] / len(bags[i]) for i in owners]
            votes = np.sign(design @ np.linalg.solve(gram, design.T @ targets))
            for i in range(len(bags)):
                errors[i, label] = np.mean(votes[owners == i] != signs[i, label])
        scores += minimize_scalar(loss, args=(weights, errors)).x * signs * (1 - 2 * errors)
    return scores
