"""Which account fits each tag: does it share out its bags with the others, or must it be found on its own?"""

import numpy as np
from scipy.special import expit

from cmiml_numba.models.aligner.settings import AccountRules
from cmiml_numba.models.finder.fitting import Finding
from cmiml_numba.models.tag_problems import are_predicted

SHARED, OWN, OVERLAPPING, EVERYWHERE = "shared", "own", "overlapping", "everywhere"


def coverage(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) each tag's share of its bags, over what an even split among their tags would give it."""
    even = (labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    return np.nan_to_num(shares, nan=1.0) * np.maximum(labels.sum(axis=0), 1) / np.maximum(even, 1e-9)


def doubted_tags(won: np.ndarray, labels: np.ndarray, rules: AccountRules) -> np.ndarray:
    """(n_labels,) whether sharing out has failed to show that a tag covers most of its part of the bags.

    It shows that by winning so many more of the held-out instances in the tag's bags than in the others.
    """
    inside, outside = (
        (won * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1) for side in (labels, 1 - labels)
    )
    return labels.any(axis=0) & (coverage(inside - outside, labels) < rules.partial_coverage)


def may_be_sparse(sizes: np.ndarray, labels: np.ndarray, rules: AccountRules) -> np.ndarray:
    """(n_labels,) whether one instance of each of its bags would be few enough for :func:`sparse_tags`."""
    return coverage(1 / sizes @ labels / np.maximum(labels.sum(axis=0), 1), labels) < rules.sparse_coverage


def sparse_tags(finding: Finding, labels: np.ndarray, rules: AccountRules) -> np.ndarray:
    """(n_labels,) whether a tag is on so few of its bags' instances that sharing them out would swamp it."""
    is_small = coverage(finding.shares, labels) < rules.sparse_coverage
    is_known = are_predicted(finding.logits, labels)
    # A tag that was not learned always looks small. It follows the tags that were.
    by_default = is_small[is_known].mean() > 0.5 if is_known.any() else True
    return is_small & (is_known | by_default)


def nested_tags(labels: np.ndarray, rules: AccountRules) -> np.ndarray:
    """(n_labels, n_labels) whether a tag of several bags nearly always comes with another, commoner one."""
    both = labels.T.astype(np.float64) @ labels
    counts = both.diagonal()[:, None]
    # Of two tags with as many bags, the first stays shared.
    rank = np.argsort(np.argsort(-counts[:, 0], kind="stable"))
    return (both >= rules.nested_share * counts) & (counts > 2) & (rank[:, None] > rank)


def overlapping_tags(finding: Finding, labels: np.ndarray, rules: AccountRules) -> np.ndarray:
    """(n_labels,) whether a tag comes with a commoner one, and both favour the same instances."""
    is_known = are_predicted(finding.logits, labels)
    alike = (finding.correlations >= rules.least_correlation) & np.outer(is_known, is_known)
    return (nested_tags(labels, rules) & alike).any(axis=1)


def better_on_their_own(
    finding: Finding,
    shared_logits: np.ndarray,
    labels: np.ndarray,
    eligible: np.ndarray,
    rules: AccountRules,
) -> np.ndarray:
    """(n_labels,) whether an ``eligible`` tag covers only part of its bag, and does better on its own.

    Each tag's gain in held-out log-likelihood counts together with the eligible tags' mean gain. It takes
    most of the tags to overturn the sharing.
    """
    gains = held_out_gains(finding.logits, shared_logits, labels, rules)
    gains += gains[eligible].sum() / max(eligible.sum(), 1)
    is_partial = coverage(finding.shares, labels) < rules.partial_coverage
    leaving = eligible & is_partial & (gains > rules.least_gain)
    if leaving.sum() <= eligible.sum() / 2:
        return np.zeros_like(eligible)
    # The bags are mostly untagged instances, which the remaining tags must not be handed.
    return eligible & (is_partial | (gains > 0))


def held_out_gains(
    new_logits: np.ndarray, old_logits: np.ndarray, labels: np.ndarray, rules: AccountRules
) -> np.ndarray:
    """(n_labels,) the log-likelihood of the held-out bags' tags under one model, less that under another."""

    def likelihood(logits: np.ndarray) -> np.ndarray:
        # Bounded, so that a few wrong tags do not decide.
        right = expit(np.where(labels > 0, logits, -logits))
        return np.log(np.clip(right, rules.least_likelihood, 1 - rules.least_likelihood)).sum(axis=0)

    return likelihood(new_logits) - likelihood(old_logits)
