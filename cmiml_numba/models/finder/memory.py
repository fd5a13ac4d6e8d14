"""What a TagFinder fit holds in memory, and so the settings that keep to its budget."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.runtime.memory import affordable_landmarks, result_bytes

_FEWEST_COLUMNS = 20
_FLOAT = 8  # bytes; the large arrays may be float32, so this is an upper bound
_HISTOGRAM_BYTES = 6000  # of one model's held-out scores, with its copies
_MOST_FOLDS = 5


def within_budget(source: Source, n_labels: int, settings: FinderSettings, held: float = 0) -> FinderSettings:
    """The settings with as many landmarks, columns at once and kept features as fit beside ``held`` bytes."""
    budget = settings.memory_budget
    n_bags = len(source.sizes)
    n_instances = int(source.sizes.sum())
    an_instance = _FLOAT * source.n_features
    # The landmarks' pool takes at most a 25th of the budget, and the search's sample a fifth.
    pool_size = int(np.clip(budget / (25 * an_instance), settings.n_landmarks, settings.landmark_pool))
    search_cells = int(np.clip(budget / (5 * an_instance), settings.n_landmarks, settings.search_cells))
    n_rows = min(ROWS_AT_ONCE + source.sizes.max(), n_instances)  # of a block
    n_reference = min(settings.reference_size, n_instances)
    n_models = n_labels * len(settings.focuses) * len(settings.ridges)

    results = result_bytes(n_bags, n_instances, n_labels, budget, isinstance(source, Bags))
    evidence = 3 * _FLOAT * min(n_bags, settings.most_scored_bags) * n_labels * len(settings.focuses)
    pool = 4 * an_instance * max(min(pool_size, n_instances), n_rows)  # with its scaled copies
    search_sample = an_instance * min(search_cells, n_instances)
    block_scores = 8 * _FLOAT * n_rows * n_labels
    fixed = held + results + evidence + _HISTOGRAM_BYTES * n_models + pool + search_sample + block_scores

    def a_column(n_landmarks: int) -> float:
        kept_targets = n_instances if n_instances <= settings.most_corrected * n_landmarks else 0
        return _FLOAT * (3 * n_rows + 2.5 * n_reference + 6 * n_landmarks + 3 * n_bags + kept_targets)

    def need(n_landmarks: int) -> float:
        decompositions = 7 * _FLOAT * n_landmarks**2
        features = _FLOAT * n_landmarks * (2 * n_rows + n_reference)
        fold_weights = _FLOAT * n_landmarks * n_models * _MOST_FOLDS
        return fixed + decompositions + features + fold_weights + _FEWEST_COLUMNS * a_column(n_landmarks)

    n_landmarks = affordable_landmarks(settings.n_landmarks, budget, need, n_instances)
    n_drawn = min(n_landmarks, n_instances)
    spare = max(budget - need(n_drawn), 0)
    # Half of what is spare may go to more columns at once, and the rest keeps features between rounds.
    n_columns = _FEWEST_COLUMNS + spare / 2 / a_column(n_drawn)
    n_columns = int(np.clip(n_columns, _FEWEST_COLUMNS, settings.columns_at_once))
    kept_bytes = spare - min(n_columns - _FEWEST_COLUMNS, _MOST_FOLDS * n_models) * a_column(n_drawn)
    # A quick fit is of large bags, whose features are dear to read and compute again in each round.
    if not settings.is_quick:
        kept_bytes = min(kept_bytes, settings.kept_bytes)
    return replace(
        settings,
        landmark_pool=pool_size,
        search_cells=search_cells,
        n_landmarks=n_landmarks,
        columns_at_once=n_columns,
        kept_bytes=kept_bytes,
    )
