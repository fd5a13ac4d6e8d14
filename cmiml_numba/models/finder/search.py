"""What TagFinder chooses once for all tags, on a sample: the scaling, and for large data the ridge."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from cmiml_numba.data.blocks import Blocks
from cmiml_numba.data.scaling import SCALINGS
from cmiml_numba.data.validation import check_choice, is_auto
from cmiml_numba.models.finder.cross_validation import cross_validate
from cmiml_numba.models.finder.problem import Problem
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.runtime.progress import announce


class _Sample(NamedTuple):
    blocks: Blocks
    labels: np.ndarray
    groups: np.ndarray | None


def search(
    blocks: Blocks, labels: np.ndarray, groups: np.ndarray | None, settings: FinderSettings, seed: int
) -> tuple[str, tuple[float, ...]]:
    """The scaling, and the ridges that each tag may still choose from."""
    sample = _draw_sample(blocks, labels, groups, settings, seed)
    is_whole = sample.labels.shape == labels.shape and not settings.is_quick
    if settings.is_quick:
        n_landmarks = min(settings.scaling_landmarks, settings.n_landmarks)
        settings = replace(settings, n_landmarks=n_landmarks, landmark_pool=settings.quick_pool)
    scaling = _best_scaling(sample, settings, seed)
    if is_whole or len(settings.ridges) == 1:
        return scaling, settings.ridges

    announce(f"TagFinder: choosing the ridge on {len(sample.labels)} bags", settings.verbose)
    candidates = list(product(settings.focuses, settings.ridges))
    losses = cross_validate(Problem(*sample, scaling, settings, seed), candidates).losses
    _, ridge = candidates[losses.sum(axis=1).argmin()]
    return scaling, (ridge,)


def _draw_sample(
    blocks: Blocks, labels: np.ndarray, groups: np.ndarray | None, settings: FinderSettings, seed: int
) -> _Sample:
    """As many tags, the most even first, and then as many bags as ``search_cells`` allows.

    Bags that are too large for that are thinned.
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
    bags = np.sort(np.random.default_rng(seed).permutation(len(labels))[:n_bags])
    is_large = blocks.sizes[bags].sum() > 1.2 * budget
    largest = max(budget // len(bags), 1) if is_large else None
    return _Sample(
        Blocks(blocks.bags_at(bags, largest)),
        labels[np.ix_(bags, tags)],
        None if groups is None else groups[bags],
    )


def _best_scaling(sample: _Sample, settings: FinderSettings, seed: int) -> str:
    """The scaling under which a smaller model has the least held-out loss."""
    if not is_auto(check_choice("scaling", settings.scaling, ("auto", *SCALINGS))):
        return settings.scaling
    ridge = float(np.median(settings.ridges))
    n_landmarks = min(settings.scaling_landmarks, settings.n_landmarks)
    small = replace(settings, ridges=(ridge,), n_landmarks=n_landmarks, n_rounds=(settings.n_rounds + 1) // 2)
    candidates = [(focus, ridge) for focus in settings.focuses[: settings.scaling_focuses]]

    def loss(scaling: str) -> float:
        losses = cross_validate(Problem(*sample, scaling, small, seed), candidates).losses
        return round(losses.min(axis=0).sum() + settings.scaling_margin * (scaling != "none"), 4)

    # Scaling to unit norm changes nothing if the instances have it already, as embeddings often do.
    first = sample.blocks.instances_at(np.arange(min(settings.reference_size, sample.blocks.offsets[-1])))
    has_unit_norm = np.allclose(np.linalg.norm(first, axis=1), 1, atol=1e-3)
    # Whitening serves kernels between whole bags, and here each candidate costs a fit.
    left_out = {"whiten", "unit"} if has_unit_norm else {"whiten"}
    return min((name for name in SCALINGS if name not in left_out), key=loss)
