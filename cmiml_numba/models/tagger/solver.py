"""Fitting Tagger's parts, and mixing their held-out scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.linear.folds import Fold
from cmiml_numba.models.aligner.accounts import SHARED
from cmiml_numba.models.aligner.fitting import Location, locate, located_by
from cmiml_numba.models.aligner.memory import held_bytes
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.base import Training
from cmiml_numba.models.cmiml.equal_graphs import fit_equal_graphs
from cmiml_numba.models.cmiml.fitting import CMIMLFit, CMIMLSettings
from cmiml_numba.models.finder.solver import Finding
from cmiml_numba.models.tagger.pooled_ridge import PooledFit, fit_pooled
from cmiml_numba.models.tagger.predictor import Mix, Mixing, instance_evidence
from cmiml_numba.runtime.memory import affordable_landmarks
from cmiml_numba.runtime.messages import item_noun


@dataclass(frozen=True)
class TaggerSettings:
    """:class:`Tagger`'s checked parameters, and those of its parts."""

    parts: list[str]
    label_context: bool
    aligner: AlignerSettings
    graphs: CMIMLSettings
    n_landmarks: int = 1500  # bags, for the graphs and the pooled features
    # The label context has only one feature for each label, and needs fewer: so many, and so many a label.
    context_landmarks: tuple[int, int] = (400, 4)
    most_exact_bags: int = 2500  # for the graphs
    # The graphs compare every pair of instances. Where that would take more multiply-adds than this, they see
    # the bags thinned, but to no fewer instances than the next number.
    most_pair_work: float = 2e11
    least_thinned: int = 32
    most_kept_bytes: float = 5e8  # of the pooled features' kernel


class TaggerFit(NamedTuple):
    location: Location
    graphs: CMIMLFit | None
    pooled: PooledFit | None
    context: PooledFit | None
    context_bags: Bags | None  # what the context was fitted on
    mixing: Mixing
    evidence: np.ndarray  # (n_bags, n_labels, n_sources) held out, for the audit
    plain_logits: np.ndarray | None  # (n_bags, n_labels) held out, before the label context if there is one


def fit_tagger(
    training: Training, folds: Sequence[Fold], settings: TaggerSettings, finding: Finding | None = None
) -> TaggerFit:
    """The ``folds`` give CMIML's held-out scores. The parts learn from guesses in unknown cells too."""
    source, labels, groups = training.bags, training.labels, training.groups
    if "graphs" in settings.parts and len(np.unique(np.concatenate([own for _, own in folds]))) < len(labels):
        raise ValueError("cv must hold every bag out at least once")
    n_landmarks, is_exact, largest_bag, spare = _plan(source, labels.shape[1], settings)
    if finding is None:
        location = locate(source, labels, settings.aligner, groups)
    else:
        location = located_by(finding, source, labels, settings.aligner)
    is_shared, scaling = location.locator.having(SHARED), location.locator.aligner.scaling
    held_out: dict[str, Any] = {"instances": instance_evidence(location.evidence, location.logits, is_shared)}
    graphs = pooled = context = context_bags = first = plain_logits = None
    aligner = settings.aligner
    common = (
        min(spare, settings.most_kept_bytes),
        aligner.random_state,
        aligner.n_jobs,
        groups,
        aligner.shareable,
    )
    if "graphs" in settings.parts:
        own = replace(settings.graphs, scaling=scaling.kind)
        graphs = fit_equal_graphs(source, labels, folds, None if is_exact else n_landmarks, largest_bag, own)
        held_out["graphs"] = graphs.held_out
    if "pooled" in settings.parts:
        pooled = fit_pooled(source, labels, n_landmarks, scaling, *common)
        held_out["pooled"] = pooled.left_out
    evidence = np.dstack([held_out[part] for part in settings.parts])
    if settings.label_context:
        first = Mix.of(evidence, training.marks, is_shared)
        plain_logits = first.logits(evidence, is_shared)
        context_bags = first.as_bags(evidence, is_shared)
        fewer = min(
            n_landmarks, settings.context_landmarks[0] + settings.context_landmarks[1] * labels.shape[1]
        )
        context = fit_pooled(context_bags, labels, fewer, Scaling("none"), *common)
        evidence = np.dstack([evidence, context.left_out])
    mixing = Mixing(settings.parts, first, Mix.of(evidence, training.marks, is_shared), largest_bag)
    logits = np.dstack([mixing.final.logits(evidence, is_shared), location.logits])
    return TaggerFit(location, graphs, pooled, context, context_bags, mixing, logits, plain_logits)


def _plan(source: Source, n_labels: int, settings: TaggerSettings) -> tuple[int, bool, int | None, float]:
    """The landmark bags; whether the graphs are exact; the size that they thin to; and the bytes to spare."""
    sizes, width, budget = source.sizes, source.n_features, settings.aligner.memory_budget
    n_pairs = len(sizes) * min(len(sizes), settings.n_landmarks)
    largest = max(int((settings.most_pair_work / (n_pairs * (width + 20))) ** 0.5), settings.least_thinned)
    a_bag = 48 * width * np.minimum(sizes, largest).mean()  # as the kernel holds it, with its copies
    held = held_bytes(source, n_labels, budget) + 48 * width * (len(sizes) + sizes.max() + ROWS_AT_ONCE)

    def need(m: int) -> float:
        return held + 110 * m**2 + (a_bag + 40_000 + 250 * width) * m

    n_landmarks = affordable_landmarks(settings.n_landmarks, budget, need, len(sizes), f"{item_noun()}s")
    is_exact = (
        len(sizes) <= settings.most_exact_bags and held + (64 * len(sizes) + a_bag) * len(sizes) <= budget
    )
    return (
        n_landmarks,
        is_exact,
        largest if sizes.max() > largest else None,
        max(budget - need(min(n_landmarks, len(sizes))), 0),
    )
