"""What a TagFinder fit holds in memory, and so the settings that keep to its budget."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.runtime.memory import affordable_landmarks, result_bytes

_FEWEST_CHAINS = 20


def within_budget(source: Source, n_labels: int, settings: FinderSettings, held: float = 0) -> FinderSettings:
    """The settings with as many landmarks, chains at once and kept features as fit beside ``held`` bytes."""
    sizes, width = source.sizes, source.n_features
    n_instances, budget = int(sizes.sum()), settings.memory_budget
    settings = replace(
        settings,
        landmark_pool=int(np.clip(budget / (200 * width), settings.n_landmarks, settings.landmark_pool)),
        search_cells=int(np.clip(budget / (40 * width), settings.n_landmarks, settings.search_cells)),
    )
    n_rows, n_models = (
        min(ROWS_AT_ONCE + sizes.max(), n_instances),
        n_labels * len(settings.focuses) * len(settings.ridges),
    )
    results = result_bytes(len(sizes), n_instances, n_labels, budget, isinstance(source, Bags))
    contest = (
        24 * min(len(sizes), settings.most_judged_bags) * n_labels * len(settings.focuses) + 6000 * n_models
    )
    # The landmarks' pool, or the bags on which the settings are searched, with their scaled copies.
    pool = 32 * width * max(min(settings.landmark_pool, n_instances), n_rows)
    sample = 8 * width * min(settings.search_cells, n_instances)

    def a_chain(m: int) -> float:
        n_corrected = n_instances if n_instances <= settings.most_corrected * m else 0
        return (
            24 * n_rows
            + 20 * min(settings.reference_size, n_instances)
            + 48 * m
            + 24 * len(sizes)
            + 8 * n_corrected
        )

    def need(m: int) -> float:
        matrices = (
            56 * m**2 + 8 * m * (2 * n_rows + min(settings.reference_size, n_instances)) + 40 * m * n_models
        )
        return (
            held
            + results
            + contest
            + pool
            + sample
            + 64 * n_rows * n_labels
            + matrices
            + _FEWEST_CHAINS * a_chain(m)
        )

    n_landmarks = affordable_landmarks(settings.n_landmarks, settings.memory_budget, need, n_instances)
    m = min(n_landmarks, n_instances)
    spare = max(budget - need(m), 0)
    n_chains = int(np.clip(_FEWEST_CHAINS + spare / 2 / a_chain(m), _FEWEST_CHAINS, settings.chains_at_once))
    kept = spare - min(n_chains - _FEWEST_CHAINS, 5 * n_models) * a_chain(m)
    # A quick fit is of large bags, whose features are dear to read and compute again in each round.
    kept = kept if settings.is_quick else min(kept, settings.kept_bytes)
    return replace(settings, n_landmarks=n_landmarks, chains_at_once=n_chains, kept_bytes=kept)
