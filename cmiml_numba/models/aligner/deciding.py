"""Deciding each tag's *account*: the way in which it is located.

    SHARED        it takes its part of each bag, against the bag's other tags (method.py)
    OWN           it lies on too few instances for that, so TagFinder finds it alone
    OVERLAPPING   it lies on another tag's instances, as "tiger" on "cat"; TagFinder finds it too
    EVERYWHERE    it is on nearly all bags, and is not located

A tag's *coverage* is its share of a bag, over that of an even split. All tags are first shared. One is
*doubted* if that does not show it to have a high coverage. TagFinder is dear, so it is run only where it
could change an account. The rules themselves are in accounts.py.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cmiml_numba.models.aligner import accounts
from cmiml_numba.models.aligner.accounts import EVERYWHERE, OVERLAPPING, OWN, SHARED
from cmiml_numba.models.aligner.alignments import Alignments
from cmiml_numba.models.aligner.settings import held_bytes
from cmiml_numba.models.finder.fitting import Finding, find_tags
from cmiml_numba.models.tag_problems import NEARLY_ALL, are_everywhere


class Examined(NamedTuple):
    """TagFinder's results on some tags, widened to all. The others have only the aligner's logits."""

    finding: Finding
    columns: np.ndarray  # (n_labels,) each tag's column in ``finding.probabilities``

    @property
    def tags(self) -> np.ndarray:
        """(n_labels,) mask of the tags that TagFinder was run on."""
        return ~np.isnan(self.finding.shares)


def decide_accounts(alignments: Alignments, examined: Examined | None) -> tuple[np.ndarray, Examined | None]:
    """(n_labels,) each tag's account; and TagFinder's results, if they are given or it had to be run."""
    labels = alignments.labels
    rules = alignments.settings.rules
    is_everywhere = _tags_everywhere(alignments)
    decided = np.where(is_everywhere, EVERYWHERE, SHARED).astype(object)
    if alignments.settings.finder is None:
        return decided, None
    if examined is None:
        doubtful = _tags_to_examine(alignments, is_everywhere)
        if not doubtful.any():
            return decided, None
        examined = _examine(alignments, doubtful, is_everywhere)
    finding = examined.finding
    # A tag on nearly all bags is located after all if it is sparse, and TagFinder can tell which bags.
    is_sparse = accounts.coverage(finding.shares, labels) < rules.sparse_coverage
    decided[is_everywhere & examined.tags & is_sparse & ~are_everywhere(finding.logits, labels)] = OWN

    shared_labels = labels * (decided == SHARED)
    if alignments.settings.may_overlap:
        decided[accounts.overlapping_tags(finding, shared_labels, rules)] = OVERLAPPING
    decided[accounts.sparse_tags(finding, shared_labels, rules) & shared_labels.any(axis=0)] = OWN
    still_shared = (decided == SHARED) & labels.any(axis=0)
    decided[_better_alone(alignments, examined, shared_labels, still_shared, among=still_shared)] = OWN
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
    """(n_labels,) the tags whose account TagFinder's results could change."""
    rules = alignments.settings.rules
    labels = alignments.labels * ~is_everywhere
    sampled_labels = labels[alignments.sampled]
    is_doubted = accounts.doubted_tags(alignments.of_sample(~is_everywhere).won, sampled_labels, rules)
    is_doubted |= labels.any(axis=0) & ~sampled_labels.any(axis=0)

    # A sparse tag on most bags can pass for one that is everywhere.
    wanted = is_everywhere & ~alignments.labels.all(axis=0)
    wanted |= is_doubted & accounts.may_be_sparse(alignments.blocks.sizes, labels, rules)
    if alignments.settings.may_overlap:
        nested = accounts.nested_tags(labels, rules)
        wanted |= nested.any(axis=0) | nested.any(axis=1)

    # The other doubted tags leave the sharing only if most tags do.
    are_most = is_doubted.sum() > labels.any(axis=0).sum() / 2
    if (is_doubted & ~wanted).any() and are_most and _may_leave(alignments, is_doubted, is_everywhere):
        wanted |= is_doubted
    return wanted


def _may_leave(alignments: Alignments, is_doubted: np.ndarray, is_everywhere: np.ndarray) -> bool:
    """Whether the doubted tags are worth examining. Of many, the commonest are tried for the rest."""
    labels = alignments.labels * ~is_everywhere
    rank = np.argsort(np.argsort(-labels.sum(axis=0) * is_doubted, kind="stable"))
    probed = is_doubted & (rank < alignments.settings.rules.most_probed)
    if np.array_equal(probed, is_doubted):
        return True
    examined = _examine(alignments, probed, is_everywhere)
    return bool(_better_alone(alignments, examined, labels, ~is_everywhere, among=probed).any())


def _examine(alignments: Alignments, tags: np.ndarray, is_everywhere: np.ndarray) -> Examined:
    """Run TagFinder on the mask ``tags``, in the memory that the aligner leaves."""
    labels = alignments.labels
    settings = alignments.settings
    assert settings.finder is not None
    aligner_logits = np.zeros(labels.shape) if tags.all() else alignments.of_all(~is_everywhere).logits
    alignments.free_memory()
    sample_bytes = alignments.sample.instances.nbytes * alignments.is_streamed
    held = held_bytes(alignments.source, labels.shape[1], settings.memory_budget) + sample_bytes
    kept_bytes = max(settings.finder.kept_bytes - sample_bytes, 0)
    finder = replace(settings.finder, memory_budget=settings.memory_budget, kept_bytes=kept_bytes)
    finding = find_tags(alignments.source, labels[:, tags], finder, held, alignments.groups)

    columns = np.maximum(np.cumsum(tags) - 1, 0)
    widened = finding._replace(
        predictor=finding.predictor.columns(columns),
        logits=np.where(tags, finding.logits[:, columns], aligner_logits),
        suspicion=finding.suspicion[:, columns],
        shares=np.where(tags, finding.shares[columns], np.nan),
        correlations=finding.correlations[np.ix_(columns, columns)] * np.outer(tags, tags),
    )
    return Examined(widened, columns)


def _better_alone(
    alignments: Alignments, examined: Examined, labels: np.ndarray, is_shared: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """(n_labels,) the tags ``among`` some that TagFinder predicts better than the shared tags' aligner."""
    if not (among & examined.tags).any():
        return np.zeros_like(is_shared)
    aligner_logits = alignments.of_all(is_shared).logits
    finding = examined.finding._replace(
        logits=np.where(examined.tags, examined.finding.logits, aligner_logits)
    )
    rules = alignments.settings.rules
    return accounts.better_on_their_own(finding, aligner_logits, labels, among, rules) & examined.tags
