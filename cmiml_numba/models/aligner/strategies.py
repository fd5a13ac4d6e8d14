"""Deciding each tag's *strategy*: the way in which it is located.

    JOINT         it competes with the bag's other tags for the instances (method.py)
    ALONE         it lies on too few instances for that, so TagFinder locates it on its own
    OVERLAPPING   it lies on another tag's instances, as "tiger" on "cat"; TagFinder locates it too
    EVERYWHERE    it is on nearly all bags, and is not located

A tag's *coverage* is the fraction of a bag that it covers, over that of an even split. All tags are first
joint. One is *doubted* if that does not show it to have a high coverage. TagFinder is slow, so it is run only
where it could change a strategy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cmiml_numba.models.aligner.alignments import Alignments
from cmiml_numba.models.aligner.settings import held_bytes
from cmiml_numba.models.finder.fitting import Finding, find_tags
from cmiml_numba.models.tag_problems import NEARLY_ALL, are_everywhere, are_predicted

# Model files and ``describe_tags`` hold these words.
JOINT, ALONE, OVERLAPPING, EVERYWHERE = "shared", "own", "overlapping", "everywhere"
# A tag is located on its own below the first coverage; and below the second, if held-out bags favour that
# by so many nats.
_SPARSE_COVERAGE, PARTIAL_COVERAGE, _LEAST_GAIN = 0.15, 0.6, 6.0
_LEAST_LIKELIHOOD = 0.01
_MOST_PROBED = 16  # Of more doubted tags than this, the commonest stand for the rest.
# A tag overlaps another that is on this fraction of its bags, if their scores are so correlated within those.
_NESTED_FRACTION, _LEAST_CORRELATION = 0.9, 0.8


class Examined(NamedTuple):
    """TagFinder's results on some tags, widened to all. The others have only the aligner's logits."""

    finding: Finding
    columns: np.ndarray  # (n_labels,) each tag's column in ``finding.probabilities``

    @property
    def tags(self) -> np.ndarray:
        """(n_labels,) mask of the tags that TagFinder was run on."""
        return ~np.isnan(self.finding.fractions)


def decide_strategies(
    alignments: Alignments, examined: Examined | None
) -> tuple[np.ndarray, Examined | None]:
    """(n_labels,) each tag's strategy; and TagFinder's results, if they are given or it had to be run."""
    labels = alignments.labels
    is_everywhere = _tags_everywhere(alignments)
    decided = np.where(is_everywhere, EVERYWHERE, JOINT).astype(object)
    if not (alignments.settings.allow_none or alignments.settings.may_overlap):
        return decided, None
    if examined is None:
        doubtful = _tags_to_examine(alignments, is_everywhere)
        if not doubtful.any():
            return decided, None
        examined = _examine(alignments, doubtful, is_everywhere)
    finding = examined.finding
    # A tag on nearly all bags is located after all if it is sparse, and TagFinder can tell which bags.
    is_sparse = coverage(finding.fractions, labels) < _SPARSE_COVERAGE
    decided[is_everywhere & examined.tags & is_sparse & ~are_everywhere(finding.logits, labels)] = ALONE

    joint_labels = labels * (decided == JOINT)
    if alignments.settings.may_overlap:
        decided[overlapping_tags(finding, joint_labels)] = OVERLAPPING
    decided[sparse_tags(finding, joint_labels) & joint_labels.any(axis=0)] = ALONE
    still_joint = (decided == JOINT) & labels.any(axis=0)
    decided[_better_alone(alignments, examined, joint_labels, still_joint, among=still_joint)] = ALONE
    return decided, examined


def _tags_everywhere(alignments: Alignments) -> np.ndarray:
    """(n_labels,) the tags on nearly all bags, whose other bags a left-out regression cannot tell."""
    labels = alignments.labels[alignments.sampled]
    bags = alignments.sample
    if labels.mean(axis=0).max() < NEARLY_ALL:
        return np.zeros(labels.shape[1], dtype=bool)
    targets = (labels - labels.mean(axis=0))[bags.bag_index]
    ridge = alignments.settings.first_ridge * bags.sizes.mean()
    scores = alignments.regression().left_out.scores(targets, ridge)
    return are_everywhere(np.add.reduceat(scores, bags.offsets[:-1]) / bags.sizes[:, None], labels)


def _tags_to_examine(alignments: Alignments, is_everywhere: np.ndarray) -> np.ndarray:
    """(n_labels,) the tags whose strategy TagFinder's results could change."""
    labels = alignments.labels * ~is_everywhere
    sampled_labels = labels[alignments.sampled]
    is_doubted = doubted_tags(alignments.of_sample(~is_everywhere).won, sampled_labels)
    is_doubted |= labels.any(axis=0) & ~sampled_labels.any(axis=0)

    # A sparse tag on most bags can pass for one that is everywhere.
    wanted = is_everywhere & ~alignments.labels.all(axis=0)
    wanted |= is_doubted & may_be_sparse(alignments.blocks.sizes, labels)
    if alignments.settings.may_overlap:
        nested = nested_tags(labels)
        wanted |= nested.any(axis=0) | nested.any(axis=1)

    # The other doubted tags leave the joint alignment only if most tags do.
    are_most = is_doubted.sum() > labels.any(axis=0).sum() / 2
    if (is_doubted & ~wanted).any() and are_most and _may_leave(alignments, is_doubted, is_everywhere):
        wanted |= is_doubted
    return wanted


def _may_leave(alignments: Alignments, is_doubted: np.ndarray, is_everywhere: np.ndarray) -> bool:
    """Whether the doubted tags are worth examining. Of many, the commonest are tried for the rest."""
    labels = alignments.labels * ~is_everywhere
    rank = np.argsort(np.argsort(-labels.sum(axis=0) * is_doubted, kind="stable"))
    probed = is_doubted & (rank < _MOST_PROBED)
    if np.array_equal(probed, is_doubted):
        return True
    examined = _examine(alignments, probed, is_everywhere)
    return bool(_better_alone(alignments, examined, labels, ~is_everywhere, among=probed).any())


def _examine(alignments: Alignments, tags: np.ndarray, is_everywhere: np.ndarray) -> Examined:
    """Run TagFinder on the mask ``tags``, in the memory that the aligner leaves."""
    labels = alignments.labels
    settings = alignments.settings
    aligner_logits = np.zeros(labels.shape) if tags.all() else alignments.of_all(~is_everywhere).logits
    alignments.free_memory()
    sample_bytes = alignments.sample.instances.nbytes * alignments.is_streamed
    held = held_bytes(alignments.source, labels.shape[1], settings.memory_budget) + sample_bytes
    kept_bytes = max(settings.finder.kept_bytes - sample_bytes, 0)
    finder = replace(settings.finder, kept_bytes=kept_bytes)
    finding = find_tags(alignments.source, labels[:, tags], finder, held, alignments.groups)

    columns = np.maximum(np.cumsum(tags) - 1, 0)
    widened = finding._replace(
        predictor=finding.predictor.columns(columns),
        logits=np.where(tags, finding.logits[:, columns], aligner_logits),
        suspicion=finding.suspicion[:, columns],
        fractions=np.where(tags, finding.fractions[columns], np.nan),
        correlations=finding.correlations[np.ix_(columns, columns)] * np.outer(tags, tags),
    )
    return Examined(widened, columns)


def _better_alone(
    alignments: Alignments, examined: Examined, labels: np.ndarray, is_joint: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """(n_labels,) the tags ``among`` some that cover only part of a bag, and that TagFinder predicts better.

    Each tag's gain in held-out log-likelihood counts together with the mean gain of them all. It takes most
    of them to overturn the joint alignment.
    """
    nothing = np.zeros_like(among)
    if not (among & examined.tags).any():
        return nothing
    aligner_logits = alignments.of_all(is_joint).logits
    finder_logits = np.where(examined.tags, examined.finding.logits, aligner_logits)
    gains = held_out_gains(finder_logits, aligner_logits, labels)
    gains += gains[among].sum() / among.sum()
    is_partial = coverage(examined.finding.fractions, labels) < PARTIAL_COVERAGE
    leaving = among & is_partial & (gains > _LEAST_GAIN)
    if leaving.sum() <= among.sum() / 2:
        return nothing
    # The bags are mostly untagged instances, which the remaining tags must not be handed.
    return among & (is_partial | (gains > 0)) & examined.tags


def coverage(fractions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) the fraction of its bags that each tag covers, over that of an even split."""
    even = (labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    return np.nan_to_num(fractions, nan=1.0) * np.maximum(labels.sum(axis=0), 1) / np.maximum(even, 1e-9)


def doubted_tags(won: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) whether the alignment has failed to show that a tag covers most of its part of the bags.

    It shows that by winning so many more of the held-out instances in the tag's bags than in the others.
    """
    inside, outside = (
        (won * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1) for side in (labels, 1 - labels)
    )
    return labels.any(axis=0) & (coverage(inside - outside, labels) < PARTIAL_COVERAGE)


def may_be_sparse(sizes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) whether one instance of each of its bags would be few enough for :func:`sparse_tags`."""
    return coverage(1 / sizes @ labels / np.maximum(labels.sum(axis=0), 1), labels) < _SPARSE_COVERAGE


def sparse_tags(finding: Finding, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) whether a tag is on so few of its bags' instances that a joint alignment would swamp it."""
    is_small = coverage(finding.fractions, labels) < _SPARSE_COVERAGE
    is_known = are_predicted(finding.logits, labels)
    # A tag that was not learned always looks small. It follows the tags that were.
    by_default = is_small[is_known].mean() > 0.5 if is_known.any() else True
    return is_small & (is_known | by_default)


def nested_tags(labels: np.ndarray) -> np.ndarray:
    """(n_labels, n_labels) whether a tag of several bags nearly always comes with another, commoner one."""
    both = labels.T.astype(np.float64) @ labels
    counts = both.diagonal()[:, None]
    # Of two tags with as many bags, the first stays joint.
    rank = np.argsort(np.argsort(-counts[:, 0], kind="stable"))
    return (both >= _NESTED_FRACTION * counts) & (counts > 2) & (rank[:, None] > rank)


def overlapping_tags(finding: Finding, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) whether a tag comes with a commoner one, and both favour the same instances."""
    is_known = are_predicted(finding.logits, labels)
    alike = (finding.correlations >= _LEAST_CORRELATION) & np.outer(is_known, is_known)
    return (nested_tags(labels) & alike).any(axis=1)


def held_out_gains(new_logits: np.ndarray, old_logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) the log-likelihood of the held-out bags' tags under one model, less that under another."""

    def likelihood(logits: np.ndarray) -> np.ndarray:
        # Bounded, so that a few wrong tags do not decide.
        right = expit(np.where(labels > 0, logits, -logits))
        return np.log(np.clip(right, _LEAST_LIKELIHOOD, 1 - _LEAST_LIKELIHOOD)).sum(axis=0)

    return likelihood(new_logits) - likelihood(old_logits)
