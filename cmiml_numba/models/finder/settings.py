"""TagFinder's checked parameters and its constants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple


class Focus(NamedTuple):
    """One way to share a bag's weight among its instances: in proportion to σ(slope · (score - level)).

    Scores are in deviations from the mean of the bags without the tag. Far below the level this is a softmax,
    which picks out a lone instance. Above it all instances count alike, so a large tag is learned whole.
    """

    name: str
    slope: float
    level: float
    contrast: float  # the untagged bags' weight against the tag, as a share of the tagged bags'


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

    damping: float = 0.3  # the share of the last round's targets that a round keeps, against oscillation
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
