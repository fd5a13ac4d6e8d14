"""The inner loops of the rivals KISAR, RankLossSIM and MIMLfast.

In MIMLfast's, ``shared`` (n_features, m) is W₀ᵀ, and ``heads`` (L + 1, K, m) has the dummy label last.
"""

import numpy as np

from cmiml_numba.compiled.launch import jit


@jit(fastmath={"reassoc", "contract"})
def hinge_epoch(
    features: np.ndarray,
    signs: np.ndarray,
    freedom: np.ndarray,
    curvatures: np.ndarray,
    cost: float,
    order: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Visit the rows in ``order``, for ½ Σₖ wₖ² / freedomₖ + cost Σᵢ max(0, 1 - signᵢ w·xᵢ).

    ``curvatures`` is Σₖ freedomₖ xᵢₖ² for each row. ``duals`` (n_rows,) and ``weights`` (n_features,)
    change in place, and keep w = freedom ∘ Σᵢ dualᵢ signᵢ xᵢ.
    """
    for row in order:
        score = 0.0
        for feature in range(len(weights)):
            score += weights[feature] * features[row, feature]
        dual = min(max(duals[row] + (1 - signs[row] * score) / curvatures[row], 0.0), cost)
        change = (dual - duals[row]) * signs[row]
        if change != 0:
            duals[row] = dual
            for feature in range(len(weights)):
                weights[feature] += change * freedom[feature] * features[row, feature]


@jit(fastmath={"reassoc", "contract"})
def rank_loss_steps(
    features: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    mixing: np.ndarray,
    order: np.ndarray,
    steps: np.ndarray,
    ridge: float,
    weights: np.ndarray,
) -> None:
    """One subgradient step for each bag in ``order``. ``weights`` (L, n_features) changes in place.

    Column l of ``mixing`` (n_instances, L) mixes a bag's instances into its support instance for label l.
    """
    n_labels, n_features = weights.shape
    support, scores, pulls = np.empty((n_labels, n_features)), np.empty(n_labels), np.empty(n_labels)
    for visit in range(len(order)):
        bag, n_pairs = order[visit], 0
        first, last = offsets[bag], offsets[bag + 1]
        np.dot(mixing[first:last].T, features[first:last], support)
        for label in range(n_labels):
            score = 0.0
            for feature in range(n_features):
                score += weights[label, feature] * support[label, feature]
            scores[label], pulls[label] = score, 0.0
        for present in range(n_labels):
            if labels[bag, present]:
                for absent in range(n_labels):
                    if not labels[bag, absent]:
                        n_pairs += 1
                        if scores[present] - scores[absent] < 1:
                            pulls[present] += 1
                            pulls[absent] -= 1
        kept = 1 - steps[visit] * ridge
        for label in range(n_labels):
            pull = steps[visit] * pulls[label] / max(n_pairs, 1)
            for feature in range(n_features):
                weights[label, feature] = kept * weights[label, feature] + pull * support[label, feature]


@jit(fastmath={"reassoc", "contract"})
def _key_instance(embedded: np.ndarray, head: np.ndarray) -> tuple[float, int, int]:
    """A label's score on a bag, and the instance and sub-concept that give it."""
    best, best_instance, best_concept = -np.inf, 0, 0
    for instance in range(len(embedded)):
        for concept in range(len(head)):
            score = 0.0
            for axis in range(head.shape[1]):
                score += embedded[instance, axis] * head[concept, axis]
            if score > best:
                best, best_instance, best_concept = score, instance, concept
    return best, best_instance, best_concept


@jit(fastmath={"reassoc", "contract"})
def _limit_norm(vector: np.ndarray, max_norm: float) -> None:
    squared = 0.0
    for axis in range(len(vector)):
        squared += vector[axis] * vector[axis]
    if squared > max_norm * max_norm:
        factor = max_norm / np.sqrt(squared)
        for axis in range(len(vector)):
            vector[axis] *= factor


@jit(fastmath={"contract"})
def sampled_ranking_epoch(
    features: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    visits: np.ndarray,
    seeds: np.ndarray,
    steps: np.ndarray,
    max_norm: float,
    shared: np.ndarray,
    heads: np.ndarray,
) -> None:
    """For each (bag, label) of ``visits``, draw rivals until one is within the margin, and step on that pair.

    A true label's rivals are the absent labels and the dummy; the dummy's are the absent labels. Each
    visit's draws follow from its seed, in [1, 2³¹ - 1). ``shared`` and ``heads`` change in place.
    """
    dummy, rivals = labels.shape[1], np.empty(len(heads), np.int64)
    for visit in range(len(visits)):
        bag, label, n_rivals = visits[visit, 0], visits[visit, 1], 0
        for other in range(dummy + 1):
            if other != label and (other == dummy or labels[bag, other] == 0):
                rivals[n_rivals] = other
                n_rivals += 1
        instances = features[offsets[bag] : offsets[bag + 1]]
        embedded = np.dot(instances, shared)
        score, key, concept = _key_instance(embedded, heads[label])
        state = seeds[visit]
        for n_draws in range(1, n_rivals + 1):
            # A Lehmer generator, since drawing from Numba's own would disturb the user's random numbers.
            state = state * 48271 % 2147483647
            rival = rivals[state % n_rivals]
            rival_score, rival_key, rival_concept = _key_instance(embedded, heads[rival])
            if rival_score > score - 1:
                step = 0.0
                for rank in range(1, n_rivals // n_draws + 1):
                    step += steps[visit] / rank
                raised, lowered = heads[label, concept], heads[rival, rival_concept]
                for feature in range(len(shared)):
                    up, down = step * instances[key, feature], step * instances[rival_key, feature]
                    row = shared[feature]
                    for axis in range(len(row)):
                        row[axis] += up * raised[axis] - down * lowered[axis]
                    _limit_norm(row, max_norm)
                for axis in range(len(raised)):
                    raised[axis] += step * embedded[key, axis]
                    lowered[axis] -= step * embedded[rival_key, axis]
                _limit_norm(raised, max_norm)
                _limit_norm(lowered, max_norm)
                break
