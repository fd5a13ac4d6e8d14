"""A whole TagAligner fit: decide each tag's account, and share out the bags among the tags that it fits."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks, Source
from cmiml_numba.models.aligner import accounts as rules
from cmiml_numba.models.aligner.accounts import EVERYWHERE, OVERLAPPING, OWN, SHARED
from cmiml_numba.models.aligner.locator import Locator
from cmiml_numba.models.aligner.memory import held_bytes, within_budget
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.aligner.solver import Alignment, Regression, align, prepare_regression
from cmiml_numba.models.aligner.streaming import draw_sample, extended
from cmiml_numba.models.finder.solver import Finding, find_tags
from cmiml_numba.models.tag_problems import NEARLY_ALL, are_everywhere
from cmiml_numba.runtime.threads import blas_threads

_SMALL_SHARE = 0.02  # of the memory budget


class Location(NamedTuple):
    """The predictor, and what was found on the training bags."""

    locator: Locator
    ridge: float
    evidence: np.ndarray  # (n_bags, n_labels, 3) the aligner's, held out
    logits: np.ndarray  # (n_bags, n_labels) of each tag by its account, held out
    suspicion: np.ndarray  # (n_bags, n_labels)
    shares: np.ndarray  # (n_labels,)
    probabilities: np.ndarray  # (n_instances, n_labels); no rows for bags on a cluster
    instance_labels: np.ndarray  # (n_instances,) likewise


class Examined(NamedTuple):
    """The finder's results on some tags, widened to all: the others keep the aligner's logits."""

    finding: Finding
    columns: np.ndarray  # (n_labels,) each tag's column in ``finding.probabilities``


def locate(
    source: Source, labels: np.ndarray, settings: AlignerSettings, groups: np.ndarray | None = None
) -> Location:
    """Fit on bags and their 0/1 ``labels`` (n_bags, n_labels). A held-out bag takes its group along."""
    settings = within_budget(source, labels.shape[1], settings)
    with blas_threads(settings.n_jobs):
        sharer = _Sharer(source, labels, settings, groups)
        everywhere = sharer.everywhere()
        accounts = np.where(everywhere, EVERYWHERE, SHARED).astype(object)
        examined = _examine(sharer, everywhere)
        if examined is not None:
            found, is_examined = examined.finding, ~np.isnan(examined.finding.shares)
            # A common tag is located after all only if it is found to be sparse.
            is_sparse = rules.coverage(found.shares, labels) < settings.rules.sparse_coverage
            accounts[everywhere & is_examined & is_sparse & ~are_everywhere(found.logits, labels)] = OWN
            located = labels * (accounts == SHARED)
            if settings.may_overlap:
                accounts[rules.overlapping_tags(found, located, settings.rules)] = OVERLAPPING
            accounts[rules.sparse_tags(found, located, settings.rules) & located.any(axis=0)] = OWN
            eligible = (accounts == SHARED) & labels.any(axis=0)
            accounts[_leaving(sharer, found, eligible, located)] = OWN
        return _joined(sharer, accounts, examined)


def located_by(finding: Finding, source: Source, labels: np.ndarray, settings: AlignerSettings) -> Location:
    """As :func:`locate`, but no tag shares out its bags: each has been found on its own."""
    settings = within_budget(source, labels.shape[1], settings)
    accounts = np.where(are_everywhere(finding.logits, labels), EVERYWHERE, OWN).astype(object)
    with blas_threads(settings.n_jobs):
        sharer = _Sharer(source, labels, settings, None)
        return _joined(sharer, accounts, Examined(finding, np.arange(labels.shape[1])))


class _Sharer:
    """Shares out the bags among any choice of their tags, and remembers its last result."""

    def __init__(
        self, source: Source, labels: np.ndarray, settings: AlignerSettings, groups: np.ndarray | None
    ) -> None:
        self.groups = groups
        self.source, self.labels, self.settings = source, labels, settings
        self.blocks = Blocks(source)
        self.chosen, largest = draw_sample(self.blocks.sizes, settings)
        self.sample, self.streams = self.blocks.bags_at(self.chosen, largest), largest is not None
        if not self.streams:
            self.blocks = Blocks(self.sample)
        self._prepared: Regression | None = None
        self._last: dict[tuple[bytes, bool], Alignment] = {}

    def prepared(self) -> Regression:
        if self._prepared is None:
            groups = None if self.groups is None else self.groups[self.chosen]
            self._prepared = prepare_regression(self.sample, self.labels[self.chosen], self.settings, groups)
        return self._prepared

    def free_memory(self) -> None:
        """Drop the regression, unless it is too small to matter: it may be needed again."""
        if self._prepared and self._prepared.nbytes > _SMALL_SHARE * self.settings.memory_budget:
            self._prepared = None

    def everywhere(self) -> np.ndarray:
        """(n_labels,) judged by a left-out regression of the bags' tags on their instances."""
        labels, bags = self.labels[self.chosen], self.sample
        if labels.mean(axis=0).max() < NEARLY_ALL:
            return np.zeros(labels.shape[1], dtype=bool)
        centred = (labels - labels.mean(axis=0))[bags.bag_index]
        scores = self.prepared().left_out.scores(centred, self.settings.first_ridge * bags.sizes.mean())
        return are_everywhere(np.add.reduceat(scores, bags.offsets[:-1]) / bags.sizes[:, None], labels)

    def of_sample(self, shared: np.ndarray) -> Alignment:
        """``shared`` is a mask (n_labels,)."""
        labels, settings = self.labels[self.chosen] * shared, self.settings
        key = labels.any(axis=0).tobytes(), False
        if key not in self._last:
            self._last = {}
            if labels.any():
                self._last[key] = align(self.prepared(), labels, settings)
            else:
                # There is nothing to share out, so the smallest aligner will do.
                idle = replace(settings, n_landmarks=1, n_rounds=1, n_none_rounds=0)
                self._last[key] = align(prepare_regression(self.sample, labels, idle), labels, idle)
        return self._last[key]

    def of_all(self, shared: np.ndarray) -> Alignment:
        first, key = self.of_sample(shared), (shared.tobytes(), True)
        if self.streams and key not in self._last:
            self.free_memory()
            # The ridge grows with the instances of a tag in a bag, and the sample's bags were thinned.
            growth = self.blocks.sizes[self.chosen].sum() / len(self.sample.instances)
            ridge = self.settings.ridge or first.ridge * growth
            self._last[key] = extended(
                first._replace(ridge=ridge), self.blocks, self.labels * shared, self.settings, self.groups
            )
        return self._last.get(key, first)


def _examine(sharer: _Sharer, everywhere: np.ndarray) -> Examined | None:
    """Run the finder on the tags whose account is in doubt, if there are any."""
    labels, settings = sharer.labels, sharer.settings
    if settings.finder is None:
        return None
    located, first = labels * ~everywhere, sharer.of_sample(~everywhere)
    doubted = rules.doubted_tags(first.won, located[sharer.chosen], settings.rules) | (
        located.any(axis=0) & ~located[sharer.chosen].any(axis=0)
    )
    # A sparse tag on most bags can pass for one that is everywhere.
    wanted = everywhere & ~labels.all(axis=0)
    wanted |= doubted & rules.may_be_sparse(sharer.blocks.sizes, located, settings.rules)
    if settings.may_overlap:
        nested = rules.nested_tags(located, settings.rules)
        wanted |= nested.any(axis=0) | nested.any(axis=1)
    # The other doubted tags leave only if most tags do.
    if (doubted & ~wanted).any() and doubted.sum() > located.any(axis=0).sum() / 2:
        probed = doubted & (
            np.argsort(np.argsort(-located.sum(axis=0) * doubted, kind="stable")) < settings.rules.most_probed
        )
        if (probed == doubted).all() or _leaving(
            sharer, _found(sharer, probed, everywhere).finding, ~everywhere, located, probed
        ).any():
            wanted |= doubted
    return _found(sharer, wanted, everywhere) if wanted.any() else None


def _found(sharer: _Sharer, tags: np.ndarray, everywhere: np.ndarray) -> Examined:
    labels, settings = sharer.labels, sharer.settings
    assert settings.finder is not None
    logits = np.zeros(labels.shape) if tags.all() else _logits(sharer.of_all(~everywhere))
    sharer.free_memory()
    held = held_bytes(sharer.source, labels.shape[1], settings.memory_budget)
    sample = sharer.sample.instances.nbytes * sharer.streams
    kept = max(settings.finder.kept_bytes - sample, 0)
    own = replace(settings.finder, memory_budget=settings.memory_budget, kept_bytes=kept)
    found = find_tags(sharer.source, labels[:, tags], own, held + sample, sharer.groups)
    columns = np.maximum(np.cumsum(tags) - 1, 0)
    widened = found._replace(
        predictor=found.predictor.columns(columns),
        logits=np.where(tags, found.logits[:, columns], logits),
        suspicion=found.suspicion[:, columns],
        shares=np.where(tags, found.shares[columns], np.nan),
        correlations=found.correlations[np.ix_(columns, columns)] * np.outer(tags, tags),
    )
    return Examined(widened, columns)


def _leaving(
    sharer: _Sharer, found: Finding, shared: np.ndarray, located: np.ndarray, among: np.ndarray | None = None
) -> np.ndarray:
    """(n_labels,) the tags that do better on their own than when the ``shared`` ones share out the bags."""
    eligible, is_examined = shared if among is None else among, ~np.isnan(found.shares)
    if not (eligible & is_examined).any():
        return np.zeros_like(shared)
    settings, logits = sharer.settings, _logits(sharer.of_all(shared))
    found = found._replace(logits=np.where(is_examined, found.logits, logits))
    return rules.better_on_their_own(found, logits, located, eligible, settings.rules) & is_examined


def _logits(alignment: Alignment) -> np.ndarray:
    return alignment.predictor.judge.logits(alignment.evidence)


def _joined(sharer: _Sharer, accounts: np.ndarray, examined: Examined | None) -> Location:
    labels, is_own, is_shared = sharer.labels, np.isin(accounts, (OWN, OVERLAPPING)), accounts == SHARED
    alignment = sharer.of_all(is_shared)
    sharer.free_memory()
    aligner, found = alignment.predictor, examined.finding if examined and is_own.any() else None
    base_logits = logit((labels.sum(axis=0) + 0.5) / (len(labels) + 1))
    locator = Locator(
        aligner, found and found.predictor, accounts.tolist(), base_logits, sharer.settings.may_overlap
    )
    support = expit(_logits(alignment))
    suspicion = aligner.judge.suspicion(support, labels * is_shared)
    n_kept, scores = sharer.blocks.offsets[-1] * isinstance(sharer.source, Bags), alignment.scores
    probabilities, instance_labels = np.empty((n_kept, labels.shape[1])), np.empty(n_kept, dtype=np.int64)

    def task(block: Block, tags: np.ndarray, support: np.ndarray) -> np.ndarray:
        scaled = aligner.scaling.apply(block.bags)
        shared = aligner.shared_out(scaled, scores(block, scaled), tags * is_shared, support)
        if n_kept:
            own = (
                None
                if found is None or examined is None
                else found.probabilities[block.rows][:, examined.columns]
            )
            probabilities[block.rows] = locator.joined_probabilities(shared, own, scaled, tags)
            instance_labels[block.rows] = locator.likeliest(probabilities[block.rows], scaled, tags)
        return np.add.reduceat(shared, block.offsets[:-1]) / block.sizes[:, None]

    covered = sharer.blocks.stack(task, labels, support)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.minimum((covered * labels).sum(axis=0) / (labels - suspicion).sum(axis=0), 1)
    shares[accounts == EVERYWHERE] = np.nan
    if found is not None:
        shares, suspicion = (
            np.where(is_own, found.shares, shares),
            np.where(is_own, found.suspicion, suspicion),
        )
    logits = locator.joined_logits(_logits(alignment), found and found.logits)
    return Location(
        locator,
        alignment.ridge,
        alignment.evidence,
        logits,
        suspicion,
        shares,
        probabilities,
        instance_labels,
    )
