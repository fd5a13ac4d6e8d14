"""Labelling one bag's regions under eq. 1 of the alignment paper, and its subgradient epochs.

For a bag of M regions, ``unary`` is (M, L), and ``pairs`` is (M, M): α V with a zero diagonal. Without the
pairwise term, ``pairs`` is (0, 0), and every search here is exact.
"""

import numpy as np

from cmiml_numba.compiled.distances import squared_distance
from cmiml_numba.compiled.launch import jit


@jit()
def pair_weights(instances: np.ndarray, sigma: float, weight: float) -> np.ndarray:
    size = len(instances) if weight > 0 else 0
    pairs = np.zeros((size, size))
    for a in range(size):
        for b in range(a):
            pairs[a, b] = pairs[b, a] = weight * np.exp(
                -squared_distance(instances, a, instances, b) / sigma**2
            )
    return pairs


@jit()
def _argmax(values: np.ndarray) -> int:
    best = 0
    for index in range(1, len(values)):
        if values[index] > values[best]:
            best = index
    return best


@jit()
def compatibility(unary: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> float:
    """Eq. 1."""
    total = 0.0
    for a in range(len(unary)):
        total += unary[a, labels[a]]
    for a in range(len(pairs)):
        for b in range(a):
            total += pairs[a, b] * (labels[a] == labels[b])
    return total


@jit()
def _local_scores(unary: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(M, L) what each label is worth to each region while the others keep theirs."""
    local = unary.copy()
    for a in range(len(pairs)):
        for b in range(len(pairs)):
            local[a, labels[b]] += pairs[a, b]
    return local


@jit()
def _climb(unary: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> None:
    """Change one region's label at a time for as long as that helps."""
    local = _local_scores(unary, pairs, labels)
    moved = True
    while moved:
        moved = False
        for a in range(len(pairs)):
            old, new = labels[a], _argmax(local[a])
            if local[a, new] > local[a, old] + 1e-9:
                labels[a], moved = new, True
                for b in range(len(pairs)):
                    local[b, old] -= pairs[a, b]
                    local[b, new] += pairs[a, b]


@jit()
def best_labelling(unary: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Eq. 6; a forbidden label has the score -∞.

    The search climbs from each region's own best label. Single moves cannot shift a tight group, so it
    also climbs from each promising label spread over the whole bag.
    """
    n_regions, n_labels = unary.shape
    alone, totals, promising = np.empty(n_regions, np.int64), np.zeros(n_labels), np.zeros(n_labels)
    for a in range(n_regions):
        alone[a] = _argmax(unary[a])
        promising[alone[a]] = 1
        for label in range(n_labels):
            totals[label] += unary[a, label]
    if len(pairs) == 0:
        return alone
    promising[_argmax(totals)] = 1
    best, best_value = alone, -np.inf
    for spread in range(-1, n_labels):
        if spread < 0 or promising[spread]:
            labels = alone.copy()
            for a in range(n_regions):
                if spread >= 0 and unary[a, spread] > -np.inf:
                    labels[a] = spread
            _climb(unary, pairs, labels)
            value = compatibility(unary, pairs, labels)
            if value > best_value:
                best, best_value = labels, value
    return best


@jit()
def most_violated(
    augmented: np.ndarray, pairs: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, float]:
    """The first maximum of eq. 5, given scores plus losses: the best labelling that is no candidate.

    If the best of all is a candidate, the cheapest single move leaves the set. The value is -∞ when
    every labelling is a candidate.
    """
    labels = best_labelling(augmented, pairs)
    local = _local_scores(augmented, pairs, labels)
    least, region, outside = np.inf, -1, -1
    for a in range(len(labels)):
        if not candidates[a, labels[a]]:
            return labels, compatibility(augmented, pairs, labels)
        for label in range(augmented.shape[1]):
            if not candidates[a, label] and local[a, labels[a]] - local[a, label] < least:
                least, region, outside = local[a, labels[a]] - local[a, label], a, label
    if region < 0:
        return labels, -np.inf
    labels[region] = outside
    if len(pairs):
        held = augmented.copy()
        for label in range(augmented.shape[1]):
            if candidates[region, label]:
                held[region, label] = -np.inf
        rival = best_labelling(held, pairs)
        _climb(held, pairs, labels)
        if compatibility(held, pairs, rival) > compatibility(held, pairs, labels):
            labels = rival
    return labels, compatibility(augmented, pairs, labels)


@jit()
def label_bags(
    scores: np.ndarray, offsets: np.ndarray, instances: np.ndarray, sigma: float, pairwise: float
) -> np.ndarray:
    """Eq. 6 for every bag."""
    labels = np.empty(len(scores), np.int64)
    for bag in range(len(offsets) - 1):
        first, last = offsets[bag], offsets[bag + 1]
        found = best_labelling(scores[first:last], pair_weights(instances[first:last], sigma, pairwise))
        for a in range(last - first):
            labels[first + a] = found[a]
    return labels


@jit(fastmath={"reassoc", "contract"})
def _inner(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@jit(fastmath={"contract"})
def subgradient_epoch(
    features: np.ndarray,
    offsets: np.ndarray,
    instances: np.ndarray,
    sigma: float,
    pairwise: float,
    candidates: np.ndarray,
    losses: np.ndarray,
    anchors: np.ndarray,
    order: np.ndarray,
    steps: np.ndarray,
    ridge: float,
    weights: np.ndarray,
) -> float:
    """One stochastic subgradient step on eq. 7 for each bag in ``order``. Returns the sum of their hinges.

    Eq. 8 replaces the best candidate by ``anchors`` (K, L), a distribution over each region's candidates.
    ``weights`` (L, n_features) changes in place; with steps of 0 this only measures.
    """
    n_labels, n_features = weights.shape
    total = 0.0
    for visit in range(len(order)):
        first, last, step = offsets[order[visit]], offsets[order[visit] + 1], steps[visit]
        pairs = pair_weights(instances[first:last], sigma, pairwise)
        augmented, anchored = np.dot(features[first:last], weights.T), 0.0
        for a in range(last - first):
            anchored += _inner(anchors[first + a], augmented[a])
            for label in range(n_labels):
                augmented[a, label] += losses[first + a, label]
        for a in range(len(pairs)):
            for b in range(a):
                anchored += pairs[a, b] * _inner(anchors[first + a], anchors[first + b])
        labels, value = most_violated(augmented, pairs, candidates[first:last])
        for label in range(n_labels):
            for feature in range(n_features):
                weights[label, feature] *= 1 - step * ridge
        if value > anchored:
            total += value - anchored
            for a in range(last - first):
                for label in range(n_labels):
                    change = step * (anchors[first + a, label] - (label == labels[a]))
                    if change != 0:
                        for feature in range(n_features):
                            weights[label, feature] += change * features[first + a, feature]
    return total
