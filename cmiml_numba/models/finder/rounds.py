"""The alternation: regress on the examples of each tag, then pick the examples anew from the scores.

Every tag, candidate setting and fold is one column of the same matrix products. A column leaves its fold's
bags out by giving them no examples, so that all the columns share one decomposition.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.compiled import witnesses as compiled
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import run_shares
from cmiml_numba.data.blocks import Block
from cmiml_numba.models.finder.features import Centred, Features
from cmiml_numba.models.finder.settings import FinderSettings, Focus

# A score whose deviation is below this is rounding noise.
_LEAST_DEVIATION = 1e-12
# No instance is taken to explain more of its own score than this.
_MOST_LEVERAGE = 0.9
_EXP_WORK = 100  # multiply-adds that one exponential is worth


class Chain(NamedTuple):
    """One alternation."""

    tag: int
    focus: Focus
    ridge: float
    fold: int  # the bags that it must not learn from; -1 for none


class Scorer(NamedTuple):
    """Scores with mean 0 and variance 1 in the bags without the tag: K · weights + biases."""

    weights: np.ndarray  # (n_landmarks, n_chains)
    biases: np.ndarray  # (n_chains,)


class LeftOut(NamedTuple):
    """Takes each instance's own example out of its scores. Only small data have ``leverages``."""

    leverages: np.ndarray | None  # (n_instances, n_ridges)
    columns: np.ndarray  # for each score, its ridge's column of those

    def corrected(self, scores: np.ndarray, rows: Any, examples: np.ndarray | None = None) -> np.ndarray:
        """Change ``scores`` (n_rows, n_scores) in place."""
        if self.leverages is not None:
            leverages = self.leverages[rows][:, self.columns]
            if examples is not None:
                scores -= leverages * examples[rows]
            scores /= 1 - leverages
        return scores


class FoldModels(NamedTuple):
    """For each of some models, its fit without each fold."""

    centred: Centred
    weights: np.ndarray  # (n_folds, n_landmarks, n_models)
    biases: np.ndarray  # (n_folds, n_models)
    left_out: LeftOut

    def columns(self, chosen: Any) -> FoldModels:
        left_out = self.left_out._replace(columns=self.left_out.columns[chosen])
        return FoldModels(
            self.centred, np.ascontiguousarray(self.weights[..., chosen]), self.biases[:, chosen], left_out
        )

    def scores(self, block: Block, folds: np.ndarray) -> np.ndarray:
        """(n_rows, n_models) each bag's scores from the models that did not see its fold."""
        features, fold_of_row = self.centred.of(block), np.repeat(folds, block.sizes)
        scores = np.empty((len(features), self.biases.shape[1]), features.dtype)
        for fold in np.unique(folds):
            own = np.flatnonzero(fold_of_row == fold)
            found = self.left_out.corrected(features[own] @ self.weights[fold], block.rows.start + own)
            scores[own] = found + self.biases[fold]
        return scores


class Alternation:
    """Runs chains on given features, ``labels`` (n_bags, n_labels) of 1, 0 or NaN, and each bag's fold."""

    def __init__(
        self, features: Features, labels: np.ndarray, folds: np.ndarray, settings: FinderSettings
    ) -> None:
        self.features = features
        self.labels = labels
        self.folds = folds
        self.settings = settings
        self.ridges = np.array(settings.ridges)
        self.leverages = None
        if features.blocks.offsets[-1] <= settings.most_corrected * len(features.centre):
            self.leverages = np.minimum(features.leverages(self.ridges), _MOST_LEVERAGE)

    def run(self, chains: Sequence[Chain], n_rounds: int, start: np.ndarray | None = None) -> Scorer:
        """Each chain's last model. ``start`` (n_landmarks, n_chains) replaces the usual first weights."""
        scorer = Scorer(np.empty((len(self.features.centre), len(chains))), np.empty(len(chains)))
        for turn in np.array_split(np.arange(len(chains)), -(-len(chains) // self.settings.chains_at_once)):
            state = _State(self, [chains[index] for index in turn], None if start is None else start[:, turn])
            for step in range(n_rounds):
                state.advance(self.settings.memory if step else 0.0)
            mean, deviation = state.moments()
            scorer.weights[:, turn], scorer.biases[turn] = state.weights / deviation, -mean / deviation
            del state
        return scorer

    def fold_models(self, scorer: Scorer, ridges: np.ndarray) -> FoldModels:
        """From chains in the order (model, fold), and each model's ridge."""
        weights = scorer.weights.reshape(len(scorer.weights), len(ridges), -1).transpose(2, 0, 1)
        weights, biases = (
            np.ascontiguousarray(weights, self.features.dtype),
            scorer.biases.reshape(len(ridges), -1).T,
        )
        return FoldModels(self.features.centred, weights, biases, self.left_out(ridges))

    def left_out(self, ridges: np.ndarray) -> LeftOut:
        return LeftOut(self.leverages, (ridges[:, None] == self.ridges).argmax(axis=1))


class _State:
    """Some chains between two rounds."""

    def __init__(self, shared: Alternation, chains: Sequence[Chain], start: np.ndarray | None) -> None:
        self.shared = shared
        features = shared.features
        self.ridges = np.array([chain.ridge for chain in chains])
        self.slopes = np.array([chain.focus.slope for chain in chains])
        self.levels = np.array([chain.focus.level for chain in chains])
        learns = shared.folds[:, None] != [chain.fold for chain in chains]
        tags = [chain.tag for chain in chains]
        present = learns & (shared.labels == 1)[:, tags]
        absent = learns & (shared.labels == 0)[:, tags]
        # The untagged bags together weigh ``contrast`` times as much as the tagged ones.
        against = present.sum(axis=0) / np.maximum(absent.sum(axis=0), 1)
        contrast = np.array([chain.focus.contrast for chain in chains])
        self.bag_weights = (present - contrast * against * absent).astype(features.dtype)
        self.counted = absent[
            np.searchsorted(features.blocks.offsets, features.reference_rows, side="right") - 1
        ]
        # A tag on every bag has only its own bags to be measured against.
        self.counted |= self.counted.sum(axis=0) < 2
        self.left_out, shape = shared.left_out(self.ridges), (features.blocks.offsets[-1], len(chains))
        self.examples = None if shared.leverages is None else np.zeros(shape, features.dtype)
        self.sums = np.zeros((len(features.centre), len(chains)))
        if start is None:
            from_exemplars = np.array([chain.focus.starts_at_exemplars for chain in chains])
            start = self._first_weights(present - against * absent, from_exemplars)
        self.weights = start

    def advance(self, memory: float) -> None:
        """One round, which keeps ``memory`` of the earlier examples."""
        features, n_jobs = self.shared.features, self.shared.settings.n_jobs
        mean, deviation = self.moments()
        threshold = mean + self.levels * deviation
        weights, threshold, slopes = (
            values.astype(features.dtype) for values in (self.weights, threshold, self.slopes / deviation)
        )
        # The pass may be sent to a cluster, so it names only what it needs.
        centred, left_out, examples = features.centred, self.left_out, self.examples

        def task(block: Block, bag_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = centred.of(block)
            logits = left_out.corrected(own @ weights, block.rows, examples)
            logits -= threshold
            logits *= slopes
            arguments = logits, frozen(block.offsets, np.int64), frozen(bag_weights, own.dtype)
            run_shares(compiled.witness_weights, *arguments, work=_EXP_WORK * logits.size, n_jobs=n_jobs)
            return _example_sums(own, logits, block, examples, memory)

        products, totals = features.blocks.total(task, self.bag_weights)
        self.sums = memory * self.sums + products - np.outer(features.mean, totals)
        self.weights = features.solve(self.sums, self.ridges)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each chain's mean score and deviation on a sample of the instances in the bags without its tag."""
        features = self.shared.features
        scores = features.reference @ self.weights.astype(features.dtype)
        scores = self.left_out.corrected(scores, features.reference_rows, self.examples)
        mean = scores.mean(axis=0, where=self.counted, dtype=np.float64)
        deviation = scores.std(axis=0, where=self.counted, dtype=np.float64)
        return mean, np.where(deviation > _LEAST_DEVIATION, deviation, 1.0)

    def _first_weights(self, signs: np.ndarray, from_exemplars: np.ndarray) -> np.ndarray:
        """``signs`` (n_bags, n_chains) is positive for the tagged bags, and sums to 0 if there are others.

        An exemplar is a landmark to which the tagged bags have a closer instance than the others.
        """
        features = self.shared.features
        signs, n_bags = signs.astype(features.dtype), len(signs)
        centred, examples = features.centred, self.examples

        def task(block: Block, signs: np.ndarray) -> tuple[np.ndarray, ...]:
            own, sizes = centred.of(block), block.sizes
            # A mean over each bag, so that a large bag does not outweigh the others.
            dealt = np.repeat(signs * ~from_exemplars / sizes[:, None].astype(own.dtype), sizes, axis=0)
            sums = _example_sums(own, dealt, block, examples, 0.0)
            if not from_exemplars.any():
                return sums
            nearest = _bag_maxima(own, block.offsets).astype(np.float64)
            return *sums, nearest.sum(axis=0), (nearest**2).sum(axis=0), nearest.T @ signs[:, from_exemplars]

        products, totals, *of_nearest = features.blocks.total(task, signs)
        self.sums = products - np.outer(features.mean, totals)
        weights = features.solve(self.sums, self.ridges)
        if from_exemplars.any():
            total, squares, lead = of_nearest
            deviation = np.sqrt(np.maximum(squares / n_bags - np.square(total / n_bags), 1e-12))[:, None]
            z = lead / deviation / np.maximum(np.linalg.norm(signs[:, from_exemplars], axis=0), 1)
            chosen = np.exp(self.shared.settings.exemplar_sharpness * np.maximum(z - z.max(axis=0), -15))
            weights[:, from_exemplars] = chosen / deviation
        return weights


def _example_sums(
    features: np.ndarray, dealt: np.ndarray, block: Block, examples: np.ndarray | None, memory: float
) -> tuple[np.ndarray, np.ndarray]:
    """Kᵀ ``dealt`` and its sums. The ``examples`` take it in, where they are kept."""
    if examples is not None:
        examples[block.rows] *= memory
        examples[block.rows] += dealt
    return (dealt.T @ features).T.astype(np.float64), dealt.sum(axis=0, dtype=np.float64)


def _bag_maxima(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    # For wide rows this is several times faster than ``np.maximum.reduceat``.
    return np.array([bag.max(axis=0) for bag in np.split(values, offsets[1:-1])])
