"""A whole TagAligner fit: decide each tag's strategy, then put the joint tags' results with the others'."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Source
from cmiml_numba.models.aligner.alignments import Alignments
from cmiml_numba.models.aligner.locator import Locator
from cmiml_numba.models.aligner.method import Alignment
from cmiml_numba.models.aligner.settings import AlignerSettings, within_budget
from cmiml_numba.models.aligner.strategies import (
    ALONE,
    EVERYWHERE,
    JOINT,
    OVERLAPPING,
    Examined,
    decide_strategies,
    held_out_gains,
)
from cmiml_numba.models.finder.fitting import Finding
from cmiml_numba.models.tag_problems import are_everywhere
from cmiml_numba.runtime.threads import blas_threads


class Location(NamedTuple):
    """The predictor, and what was found on the training bags."""

    locator: Locator
    ridge: float
    evidence: np.ndarray  # (n_bags, n_labels, 3) the aligner's, held out
    logits: np.ndarray  # (n_bags, n_labels) of each tag by its strategy, held out
    suspicion: np.ndarray  # (n_bags, n_labels)
    fractions: np.ndarray  # (n_labels,)
    probabilities: np.ndarray  # (n_instances, n_labels); no rows for bags on a cluster
    instance_labels: np.ndarray  # (n_instances,) likewise


def locate(
    source: Source,
    labels: np.ndarray,
    settings: AlignerSettings,
    groups: np.ndarray | None = None,
    finding: Finding | None = None,
) -> Location:
    """Fit on bags and their 0/1 ``labels`` (n_bags, n_labels). A held-out bag takes its group along.

    With TagFinder's ``finding`` on these bags, the joint tags' instances get a mixture of both models. Each
    weighs as much as the geometric mean of the likelihoods that it gives the held-out bags.
    """
    settings = within_budget(source, labels.shape[1], settings)
    examined = finding and Examined(finding, np.arange(labels.shape[1]))
    with blas_threads(settings.n_jobs):
        alignments = Alignments(source, labels, settings, groups)
        return _combined(alignments, *decide_strategies(alignments, examined), is_mixed=finding is not None)


def located_by(finding: Finding, source: Source, labels: np.ndarray, settings: AlignerSettings) -> Location:
    """As :func:`locate`, but every tag has been located on its own."""
    settings = within_budget(source, labels.shape[1], settings)
    strategies = np.where(are_everywhere(finding.logits, labels), EVERYWHERE, ALONE).astype(object)
    with blas_threads(settings.n_jobs):
        alignments = Alignments(source, labels, settings, None)
        return _combined(alignments, strategies, Examined(finding, np.arange(labels.shape[1])))


def _combined(
    alignments: Alignments, strategies: np.ndarray, examined: Examined | None, is_mixed: bool = False
) -> Location:
    labels = alignments.labels
    is_joint = strategies == JOINT
    is_alone = np.isin(strategies, (ALONE, OVERLAPPING))
    if not (is_alone.any() or is_mixed):
        examined = None
    alignment = alignments.of_all(is_joint)
    alignments.free_memory()
    finder_weight = 0.0
    if is_mixed and examined is not None:
        gains = held_out_gains(examined.finding.logits, alignment.logits, labels)
        finder_weight = float(expit(gains[is_joint].sum() / len(labels)))
    locator = Locator(
        aligner=alignment.predictor,
        finder=examined and examined.finding.predictor,
        strategies=strategies.tolist(),
        base_logits=logit((labels.sum(axis=0) + 0.5) / (len(labels) + 1)),
        may_overlap=alignments.settings.may_overlap,
        finder_weight=finder_weight,
    )

    probabilities, instance_labels, covered = _label_instances(alignments, alignment, locator, examined)
    suspicion = alignment.predictor.noise.suspicion(expit(alignment.logits), labels * is_joint)
    with np.errstate(invalid="ignore", divide="ignore"):
        fractions = np.minimum((covered * labels).sum(axis=0) / (labels - suspicion).sum(axis=0), 1)
    fractions[strategies == EVERYWHERE] = np.nan
    if examined is not None:
        fractions = np.where(is_alone, examined.finding.fractions, fractions)
        suspicion = np.where(is_alone, examined.finding.suspicion, suspicion)
    return Location(
        locator,
        alignment.ridge,
        alignment.evidence,
        locator.combined_logits(alignment.logits, examined and examined.finding.logits),
        suspicion,
        fractions,
        probabilities,
        instance_labels,
    )


def _label_instances(
    alignments: Alignments, alignment: Alignment, locator: Locator, examined: Examined | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The instances' probabilities and labels; and (n_bags, n_labels) how much each joint tag covers."""
    aligner = alignment.predictor
    left_out_scores = alignment.scores
    is_joint = locator.having(JOINT)
    # The instances of bags on a cluster stay there.
    n_kept = alignments.blocks.offsets[-1] * isinstance(alignments.source, Bags)
    probabilities = np.empty((n_kept, len(is_joint)))
    instance_labels = np.empty(n_kept, dtype=np.int64)

    def task(block: Block, tags: np.ndarray, support: np.ndarray) -> np.ndarray:
        scaled = aligner.scaling.apply(block.bags)
        joint = aligner.responsibilities(scaled, left_out_scores(block, scaled), tags * is_joint, support)
        if n_kept:
            alone = examined and examined.finding.probabilities[block.rows][:, examined.columns]
            probabilities[block.rows] = locator.combined_probabilities(joint, alone, scaled, tags)
            instance_labels[block.rows] = locator.likeliest(probabilities[block.rows], scaled, tags)
        return np.add.reduceat(joint, block.offsets[:-1]) / block.sizes[:, None]

    covered = alignments.blocks.stack(task, alignments.labels, expit(alignment.logits))
    return probabilities, instance_labels, covered
