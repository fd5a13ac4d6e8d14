"""How a tag table goes wrong: tags that are missing, false, or swapped for one another.

A bag truly has a tag with probability p, its *support*. Tag l is then left out with probability
``missing[l]``, or given as tag k in its place with probability ``swaps[l, k]``. A tag that the bag lacks is
given all the same with probability ``false[l]``. At most one swap a bag is reckoned with.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# Before any evidence, this share of the tags has each kind of fault.
_FIRST_SHARE = 0.03
# The strengths of the priors, in faults. A tag's own rate of false tags needs the most evidence, because its
# hard cases look like false tags.
_TABLE_FAULTS, _MISSING_FAULTS, _FALSE_FAULTS, _PAIR_FAULTS = 1.0, 10.0, 30.0, 0.5
_HIGHEST_RATE = 0.8
# A table of few tags can hardly tell faults from a flat support, and would settle on too few faults.
_MARGIN, _FEW_TAGS = 0.6, 200


class Noise(NamedTuple):
    missing: np.ndarray  # (n_labels,)
    false: np.ndarray  # (n_labels,)
    swaps: np.ndarray  # (n_labels, n_labels) from the true tag to the given one


class Beliefs(NamedTuple):
    """What follows for each cell (n_bags, n_labels) once the given tags are seen."""

    present: np.ndarray  # the probability that the bag truly has the tag
    swapped: np.ndarray  # that the cell is either end of a swap
    # In a bag, tag l was given as k with probability lost[l] · swaps[l, k] · gained[k].
    lost: np.ndarray
    gained: np.ndarray


def beliefs(support: np.ndarray, tags: np.ndarray, verified: np.ndarray, noise: Noise) -> Beliefs:
    """Bayes' rule for each bag. ``tags`` and ``verified`` are masks; a verified cell is right as given."""
    kept, spared = support * (1 - noise.missing), (1 - support) * (1 - noise.false)
    true_part = np.where(tags, kept, support - kept)
    likelihood = true_part + np.where(tags, 1 - support - spared, spared)
    present = np.where(verified, tags, true_part / likelihood)
    lost, gained = kept / likelihood * (~tags & ~verified), spared / likelihood * (tags & ~verified)
    as_gained = gained * (lost @ noise.swaps)
    odds = 1 + as_gained.sum(axis=1, keepdims=True)
    lost /= odds
    swapped = as_gained / odds + lost * (gained @ noise.swaps.T)
    return Beliefs(present + swapped * (~tags - present), swapped, lost, gained)


class Counts(NamedTuple):
    """Expected numbers of unverified cells: each kind of fault, and where it could have happened."""

    missing: np.ndarray  # (n_labels,)
    present: np.ndarray
    false: np.ndarray
    absent: np.ndarray
    swaps: np.ndarray  # (n_labels, n_labels)
    swappable: np.ndarray

    def plus(self, other: Counts) -> Counts:
        return Counts(*map(np.add, self, other))

    @classmethod
    def of(cls, posterior: Beliefs, tags: np.ndarray, verified: np.ndarray, noise: Noise) -> Counts:
        swaps = noise.swaps * (posterior.lost.T @ posterior.gained)
        present, absent = posterior.present * ~verified, (1 - posterior.present) * ~verified
        n_lost, n_gained = swaps.sum(axis=1), swaps.sum(axis=0)
        return cls(
            (present * ~tags).sum(axis=0) - n_lost,
            present.sum(axis=0) - n_lost,
            (absent * tags).sum(axis=0) - n_gained,
            absent.sum(axis=0) - n_gained,
            swaps,
            present.T @ absent,
        )


class NoiseRates:
    """Estimates of :class:`Noise`. Each tag's or pair's rate is pulled towards what the whole table suggests.

    For swaps that is a mix of two patterns: to any tag, and to one that often occurs with the true tag.
    """

    def __init__(self, tags: np.ndarray) -> None:
        marks, others = tags.astype(np.float32), 1 - np.eye(tags.shape[1])
        patterns = np.array([others, (marks.T @ marks + 0.1) * others])
        self.patterns = patterns / np.maximum(patterns.sum(axis=2, keepdims=True), 1e-9)
        self.swap_mix = np.full(2, _FIRST_SHARE / 2)
        # Turns a share of the given tags into a rate among the absent cells.
        self.tags_per_absent = min((tags.sum() + 1) / (tags.size - tags.sum() + 1), 1)
        self.first_false = _FIRST_SHARE * self.tags_per_absent
        self.margin = 1 + _MARGIN * _FEW_TAGS / (_FEW_TAGS + tags.sum())
        ones = np.ones(tags.shape[1])
        self.noise = Noise(
            _FIRST_SHARE * ones, self.first_false * ones, np.tensordot(self.swap_mix, self.patterns, 1)
        )

    def cautious(self, false_share: float) -> Noise:
        """The estimates, with at least this share of the tags false, and higher in a small table."""
        missing, false = (np.minimum(self.margin * rate, _HIGHEST_RATE) for rate in self.noise[:2])
        return Noise(missing, np.maximum(false, false_share * self.tags_per_absent), self.noise.swaps)

    def update(self, counts: Counts) -> None:
        missing = _pulled(counts.missing.sum(), counts.present.sum(), _FIRST_SHARE, _TABLE_FAULTS)
        false = _pulled(counts.false.sum(), counts.absent.sum(), self.first_false, _TABLE_FAULTS)
        parts = self.swap_mix[:, None, None] * self.patterns
        by_pattern = (parts / (parts.sum(axis=0) + 1e-30) * counts.swaps).sum(axis=(1, 2))
        exposed = (self.patterns * counts.swappable).sum(axis=(1, 2))
        self.swap_mix = _pulled(by_pattern, exposed, _FIRST_SHARE / 2, _TABLE_FAULTS / 2)
        swaps = np.tensordot(self.swap_mix, self.patterns, 1) + 1e-30
        self.noise = Noise(
            _pulled(counts.missing, counts.present, missing, _MISSING_FAULTS),
            _pulled(counts.false, counts.absent, false, _FALSE_FAULTS),
            _pulled(counts.swaps, counts.swappable, swaps, _PAIR_FAULTS),
        )


def _pulled(faults: Any, cells: Any, expected_rate: Any, strength: float) -> Any:
    """The rate, had ``strength`` more faults been seen at the expected rate."""
    return np.minimum((faults + strength) / (cells + strength / expected_rate), _HIGHEST_RATE)
