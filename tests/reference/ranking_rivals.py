"""The steps and objectives of MIMLfast, RankLossSIM and KISAR, as plain loops."""

import numpy as np


def _limited(vector, max_norm):
    return vector * min(1, max_norm / np.linalg.norm(vector))


def mimlfast_step(bag, tags, label, seed, step, max_norm, projection, heads):
    """The new W₀ (m, d) and heads (L + 1, K, m) after one visit."""
    projection, heads = projection.copy(), heads.copy()

    def key(of):
        return max((w @ projection @ x, i, k) for i, x in enumerate(bag) for k, w in enumerate(heads[of]))

    rivals = [other for other, on in enumerate([*tags, 0]) if not on and other != label]
    score, i, k = key(label)
    for n_draws in range(1, len(rivals) + 1):
        rival = rivals[seed * 48271**n_draws % (2**31 - 1) % len(rivals)]
        rival_score, j, q = key(rival)
        if 1 + rival_score - score > 0:
            size = step * sum(1 / rank for rank in range(1, len(rivals) // n_draws + 1))
            gradient = np.outer(heads[rival, q], bag[j]) - np.outer(heads[label, k], bag[i])
            heads[label, k] = _limited(heads[label, k] + size * projection @ bag[i], max_norm)
            heads[rival, q] = _limited(heads[rival, q] - size * projection @ bag[j], max_norm)
            columns = [_limited(column, max_norm) for column in (projection - size * gradient).T]
            return np.transpose(columns), heads
    return projection, heads


def support_instance(bag, weight, aggregation):
    if aggregation == "max":
        return max(bag, key=lambda x: weight @ x)
    return sum(np.exp(weight @ x) * x for x in bag) / sum(np.exp(weight @ x) for x in bag)


def rank_loss(weights, supports, tags, ridge):
    """One bag's objective, given its support instance for each label."""
    scores = [w @ x for w, x in zip(weights, supports, strict=True)]
    pairs = [(j, k) for j in range(len(tags)) for k in range(len(tags)) if tags[j] and not tags[k]]
    return ridge / 2 * np.sum(weights**2) + sum(
        max(0, 1 - scores[j] + scores[k]) / len(pairs) for j, k in pairs
    )


def likeness(bag, prototypes, gamma):
    return np.array([max(np.exp(-gamma * np.sum((x - c) ** 2)) for x in bag) for c in prototypes])


def kisar_penalty(weights, relations):
    """``weights`` has each label's bias last."""
    total = np.sum(weights[:, -1] ** 2) / 2
    for t, u in np.ndindex(relations.shape):
        norm = sum(np.hypot(a, b) for a, b in zip(weights[t, :-1], weights[u, :-1], strict=True))
        total += relations[t, u] * norm**2 / (4 * (weights.shape[1] - 1))
    return total


def margins(weights, features, labels):
    """(n_bags, L) y (w·φ + b)."""
    return (2 * labels - 1) * np.array([[w[:-1] @ x + w[-1] for w in weights] for x in features])
