"""Fitting TagFinder: try each focus and ridge on folds of the bags, and keep each tag's best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.blocks import Block, Blocks, Source, Terms
from cmiml_numba.data.scaling import SCALINGS
from cmiml_numba.data.validation import check_choice, is_auto
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.models.finder.calibration import Calibration, calibrate, summarised
from cmiml_numba.models.finder.features import Features, draw_similarities
from cmiml_numba.models.finder.memory import within_budget
from cmiml_numba.models.finder.predictor import FinderPredictor
from cmiml_numba.models.finder.rounds import Alternation, Chain, FoldModels
from cmiml_numba.models.finder.settings import FinderSettings, Focus
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.threads import blas_threads

Candidate = tuple[Focus, float]  # with a ridge


class Finding(NamedTuple):
    """The predictor, and what was found on the training bags. All but the probabilities is held out."""

    predictor: FinderPredictor
    chosen: list[Candidate]  # for each tag
    logits: np.ndarray  # (n_bags, n_labels) that a bag truly has a tag, whatever tags it was given
    suspicion: np.ndarray  # (n_bags, n_labels) the probability that a given tag is false
    shares: np.ndarray  # (n_labels,) how much of its bag each tag covers; NaN for a tag on no bag
    correlations: np.ndarray  # (n_labels, n_labels) of two tags' scores, within the bags that have both
    probabilities: np.ndarray  # (n_instances, n_labels); no rows for bags on a cluster


class Contest(NamedTuple):
    """Some candidates on the same folds. The models are in the order (candidate, tag)."""

    losses: np.ndarray  # (n_candidates, n_labels)
    models: FoldModels
    judged: np.ndarray  # (n_bags,) mask of the bags that the next two are of
    evidence: np.ndarray  # (n_judged, n_models, 2)
    counts: np.ndarray  # (n_models, n_bins, 2)


def find_tags(
    source: Source,
    labels: np.ndarray,
    settings: FinderSettings,
    held: float = 0,
    groups: np.ndarray | None = None,
) -> Finding:
    """Fit on bags and their ``labels`` (n_bags, n_labels) of 1, 0 or NaN. No fold cuts one of the ``groups``.

    ``held`` bytes of the budget are in use.
    """
    settings = within_budget(source, labels.shape[1], settings, held)
    seed, blocks = check_random_state(settings.random_state).randint(2**31 - 1), Blocks(source)
    if not isinstance(source, Bags) and blocks.offsets[-1] <= settings.most_corrected * settings.n_landmarks:
        blocks = Blocks(blocks.bags_at(np.arange(len(labels))))
    with blas_threads(settings.n_jobs):
        scaling, settings = _searched(blocks, labels, groups, settings, seed)
        candidates = list(product(settings.focuses, settings.ridges))
        announce(
            f"TagFinder: {scaling} scaling; trying {len(candidates)} settings for each tag", settings.verbose
        )
        alternation = _alternation(blocks, labels, groups, scaling, settings, seed)
        results = contest(alternation, candidates)
        winners = _winners(results.losses, settings)
        columns = winners * labels.shape[1] + np.arange(labels.shape[1])
        models, chosen = results.models.columns(columns), [candidates[winner] for winner in winners]
        calibration, _ = calibrate(
            results.evidence[:, columns], results.counts[columns], labels[results.judged]
        )
        del results
        chains = [Chain(tag, focus, ridge, fold=-1) for tag, (focus, ridge) in enumerate(chosen)]
        scorer = alternation.run(
            chains, settings.n_final_rounds, models.weights.mean(axis=0, dtype=np.float64)
        )
        biases = scorer.biases - alternation.features.centre @ scorer.weights
        predictor = FinderPredictor(alternation.features.similarities, scorer.weights, biases, calibration)
        found = _held_out(blocks, models, calibration, labels, alternation.folds, isinstance(source, Bags))
    return Finding(predictor, chosen, *found)


def contest(alternation: Alternation, candidates: Sequence[Candidate]) -> Contest:
    """Run every candidate for every tag and fold, and judge it on the bags that it left out."""
    labels, folds, settings = alternation.labels, alternation.folds, alternation.settings
    n_labels, n_folds = labels.shape[1], folds.max() + 1
    chains = [
        Chain(tag, focus, ridge, fold)
        for (focus, ridge), tag, fold in product(candidates, range(n_labels), range(n_folds))
    ]
    ridges = np.array([chain.ridge for chain in chains[::n_folds]])
    models = alternation.fold_models(alternation.run(chains, settings.n_rounds), ridges)
    by_candidate = [slice(first, first + n_labels) for first in range(0, len(ridges), n_labels)]
    groups = np.array_split(np.arange(len(ridges)), -(-3 * len(ridges) // settings.chains_at_once))
    judged = np.arange(len(labels)) % (len(labels) // settings.most_judged_bags + 1) == 0

    def task(block: Block, tagged: np.ndarray, folds: np.ndarray, judged: np.ndarray) -> Terms:
        scores, kept = own_models.scores(block, folds), np.repeat(judged, block.sizes)
        if not judged.any():
            return Terms([0], [np.empty((0, scores.shape[1], 2), scores.dtype)])
        evidence, counts = summarised(
            scores[kept], offsets_of(block.sizes[judged]), tagged[judged][:, group % n_labels]
        )
        return Terms([counts], [evidence])

    parts = []
    for group in groups:
        own_models = models.columns(group)
        parts.append(alternation.features.blocks.collect(task, labels.astype(np.float32), folds, judged))
    evidence, counts = (
        np.hstack([part.rows[0] for part in parts]),
        np.vstack([part.sums[0] for part in parts]),
    )
    losses = [calibrate(evidence[:, own], counts[own], labels[judged])[1] for own in by_candidate]
    return Contest(np.array(losses), models, judged, evidence, counts)


def _held_out(
    blocks: Blocks,
    models: FoldModels,
    calibration: Calibration,
    labels: np.ndarray,
    folds: np.ndarray,
    keeps_instances: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The last five fields of a :class:`Finding`."""
    probabilities = np.empty((blocks.offsets[-1] * keeps_instances, labels.shape[1]))

    def task(block: Block, tags: np.ndarray, folds: np.ndarray) -> Terms:
        scores, starts, sizes = (
            models.scores(block, folds).astype(np.float64),
            block.offsets[:-1],
            block.sizes,
        )
        logits, within = (
            calibration.bag_logits(scores, block.offsets),
            calibration.within_bags(scores, block.offsets),
        )
        if keeps_instances:
            probabilities[block.rows] = within * np.repeat(
                calibration.presence(expit(logits), tags), sizes, axis=0
            )
        # The bags' means only show that two tags go together.
        inside = np.repeat(tags == 1, sizes, axis=0).astype(np.float64)
        centred = inside * (
            scores - np.repeat(np.add.reduceat(scores, starts) / sizes[:, None], sizes, axis=0)
        )
        covered = np.add.reduceat(within, starts) / sizes[:, None]
        return Terms([centred.T @ centred, (centred**2).T @ inside], [logits, covered])

    (products, squares), (logits, covered) = blocks.collect(task, labels.astype(np.float32), folds)
    is_given = labels == 1
    trust = is_given * calibration.bags.posterior(expit(logits), True)
    with np.errstate(invalid="ignore"):
        shares = (covered * trust).sum(axis=0) / trust.sum(axis=0)
    return (
        logits,
        is_given - trust,
        shares,
        products / np.maximum(np.sqrt(squares * squares.T), 1e-12),
        probabilities,
    )


def _searched(
    blocks: Blocks, labels: np.ndarray, groups: np.ndarray | None, settings: FinderSettings, seed: int
) -> tuple[str, FinderSettings]:
    """The scaling; and for large data, the settings with the one ridge that is best on a sample."""
    sample, chosen, tags = _search_sample(blocks, labels, settings, seed)
    searching = settings
    if settings.is_quick:
        n_landmarks = min(settings.scaling_landmarks, settings.n_landmarks)
        searching = replace(settings, n_landmarks=n_landmarks, landmark_pool=settings.quick_pool)
    sample_labels = labels[np.ix_(chosen, tags)]
    sample_groups = None if groups is None else groups[chosen]
    scaling = _best_scaling(sample, sample_labels, sample_groups, searching, seed)
    is_whole = sample_labels.shape == labels.shape and not settings.is_quick
    if is_whole or len(settings.ridges) == 1:
        return scaling, settings
    announce(f"TagFinder: choosing the ridge on {len(sample_labels)} bags", settings.verbose)
    candidates = list(product(settings.focuses, settings.ridges))
    losses = contest(
        _alternation(sample, sample_labels, sample_groups, scaling, searching, seed), candidates
    ).losses
    return scaling, replace(settings, ridges=(candidates[losses.sum(axis=1).argmin()][1],))


def _winners(losses: np.ndarray, settings: FinderSettings) -> np.ndarray:
    """(n_labels,) each tag's candidate. A tag with little evidence follows the others."""
    # Rounded, so that a tie goes to the first on every machine.
    return np.round(losses + settings.borrowing * losses.mean(axis=1, keepdims=True), 4).argmin(axis=0)


def _alternation(
    blocks: Blocks,
    labels: np.ndarray,
    groups: np.ndarray | None,
    scaling: str,
    settings: FinderSettings,
    seed: int,
) -> Alternation:
    rng = np.random.default_rng(seed)
    n_folds = settings.n_folds_for_few if len(labels) < settings.many_bags else settings.n_folds_for_many
    # Dealt out in the order of their rarest tags, so that each fold gets its part of every tag.
    rank = (labels == 1).sum(axis=0).argsort(kind="stable").argsort()
    rarest = np.where(labels == 1, rank, labels.shape[1]).min(axis=1)
    folds = dealt_folds(np.lexsort((rng.random(len(labels)), rarest)), groups, n_folds)
    features = Features(blocks, draw_similarities(blocks, scaling, settings, rng, groups), settings, rng)
    return Alternation(features, labels, folds, settings)


def _search_sample(
    blocks: Blocks, labels: np.ndarray, settings: FinderSettings, seed: int
) -> tuple[Blocks, np.ndarray, np.ndarray]:
    """As many tags, the most even first, and then as many bags as ``search_cells`` allows.

    Bags that are too large for that are thinned. The bags' and the tags' positions follow them.
    """
    n_instances = int(blocks.offsets[-1])
    budget = settings.search_cells
    if settings.is_quick:
        budget = min(budget, settings.quick_instances)
        n_tags = max(settings.search_cells // (2 * budget), 1)
    else:
        n_tags = max(budget // n_instances, 1)
    tags = np.sort(np.argsort(-(labels == 1).var(axis=0), kind="stable")[:n_tags])
    n_bags = max(len(labels) * budget // n_instances, settings.fewest_search_bags)
    chosen = np.sort(np.random.default_rng(seed).permutation(len(labels))[:n_bags])
    is_large = blocks.sizes[chosen].sum() > 1.2 * budget
    largest = max(budget // len(chosen), 1) if is_large else None
    return Blocks(blocks.bags_at(chosen, largest)), chosen, tags


def _best_scaling(
    blocks: Blocks, labels: np.ndarray, groups: np.ndarray | None, settings: FinderSettings, seed: int
) -> str:
    """The scaling under which a smaller model has the least held-out loss."""
    if not is_auto(check_choice("scaling", settings.scaling, ("auto", *SCALINGS))):
        return settings.scaling
    ridge = float(np.median(settings.ridges))
    n_landmarks = min(settings.scaling_landmarks, settings.n_landmarks)
    small = replace(settings, ridges=(ridge,), n_landmarks=n_landmarks, n_rounds=(settings.n_rounds + 1) // 2)
    candidates = [(focus, ridge) for focus in settings.focuses[: settings.scaling_focuses]]

    def loss(scaling: str) -> float:
        losses = contest(_alternation(blocks, labels, groups, scaling, small, seed), candidates).losses
        return round(losses.min(axis=0).sum() + settings.scaling_margin * (scaling != "none"), 4)

    # Scaling to unit norm changes nothing if the instances have it already, as embeddings often do.
    first = blocks.instances_at(np.arange(min(settings.reference_size, blocks.offsets[-1])))
    has_unit_norm = np.allclose(np.linalg.norm(first, axis=1), 1, atol=1e-3)
    return min((name for name in SCALINGS if not (name == "unit" and has_unit_norm)), key=loss)
