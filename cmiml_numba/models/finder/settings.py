"""TagFinder's checked parameters, its constants, and the settings that keep it within a memory budget."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.runtime.memory import affordable_landmarks, result_bytes

_FEWEST_COLUMNS = 20
_FLOAT = 8  # bytes; the large arrays may be float32, so this is an upper bound
_HISTOGRAM_BYTES = 6000  # of one model's held-out scores, with its copies
_MOST_FOLDS = 5


class Focus(NamedTuple):
    """One way to divide a bag's weight among its instances: in proportion to σ(slope · (score - level)).

    Scores are in deviations from the mean of the bags without the tag. Far below the level this is a softmax,
    which picks out a lone instance. Above it all instances count alike, so a large tag is learned whole.
    """

    name: str
    slope: float
    level: float
    contrast: float  # the untagged bags' weight against the tag, as a fraction of the tagged bags'


FOCUSES = (
    Focus("sharp", 2.0, 4.0, 0.5),
    Focus("broad", 0.5, 9.0, 1.0),
    Focus("contrasting", 3.0, 3.0, 1.0),
)


@dataclass(frozen=True)
class FinderSettings:
    ridges: tuple[float, ...] = (0.4, 2.0, 10.0)  # the candidates, for features of total variance 1
    n_landmarks: int = 1000
    n_rounds: int = 8
    scaling: str = "auto"
    memory_budget: float = 2e9
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0
    shareable: bool = False  # whether each landmark is pooled over several bags

    focuses: tuple[Focus, ...] = FOCUSES
    width: float = 1.5  # the kernel's γ times the mean squared distance
    landmark_pool: int = 20_000  # instances from which the landmarks are drawn and the scaling is fitted
    n_landmark_batches: int = 10
    least_eigenvalue: float = 1e-4  # of the landmarks' kernel, over the largest; float32 resolves no less
    most_float64_values: int = 1_000_000  # more features than this are held in float32
    # These follow the budget, and change no result:
    kept_bytes: float = 1e9  # of features; the others are computed again in each round
    columns_at_once: int = 2000

    damping: float = 0.3  # the fraction of the last round's targets that a round keeps, against oscillation
    reference_size: int = 4096  # instances on which scores are standardised
    # An instance's own target is taken out of its score up to this many instances a landmark. Past that it
    # weighs too little to matter, and keeping the targets would take much memory.
    most_corrected: int = 100
    n_final_rounds: int = 2  # on all the bags, from the mean of the folds' models

    n_folds_for_few: int = 5
    n_folds_for_many: int = 3
    many_bags: int = 500
    most_scored_bags: int = 20_000  # on which the candidates are compared and calibrated
    search_cells: int = 200_000  # instances times tags on which every candidate is tried
    fewest_search_bags: int = 80
    is_quick: bool = False  # whether the search takes fewer instances, and fewer landmarks
    quick_instances: int = 20_000
    quick_pool: int = 4000
    scaling_landmarks: int = 250
    scaling_focuses: int = 2
    scaling_margin: float = 3.0  # nats by which a scaling must beat none at all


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
    # A quick fit is of large bags, whose features are slow to read and to compute again in each round.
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
