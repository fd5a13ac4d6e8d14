"""CMIML with its settings chosen by cross-validation."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import SCALINGS, Scaling
from cmiml_numba.data.validation import check_choice, check_count, check_positive, is_auto
from cmiml_numba.kernels.graphs import check_epsilons
from cmiml_numba.linear.folds import Fold, make_folds, mean_over_folds
from cmiml_numba.metrics.annotation import average_precision
from cmiml_numba.models.base import SearchedClassifier
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.cmiml.kernel import GraphKernels
from cmiml_numba.models.cmiml.problems import landmark_count, most_exact_bags
from cmiml_numba.models.cmiml.solver import FactorisedFold
from cmiml_numba.models.defaults import (
    EPSILON_FRACTION,
    MEMORY_BUDGET,
    WIDTH,
    candidate_scalings,
    default_epsilon,
    default_gamma,
)
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads

_SEARCH_SAMPLE = 3000


class CMIMLCV(SearchedClassifier):
    """Choose this to tune :class:`CMIML` by cross-validated average precision, as its paper does.

    The search has four stages, each keeping the winners so far: scaling, width, ε, and last the number
    of concepts with the penalty. The first three score the model without concepts, which has a closed
    form. A setting's kernels serve every fold, and a fold's eigendecomposition every penalty. Graph
    weights stay equal during the search and are learned in the final fit. Ties go to the earlier
    candidate. Every list of candidates may also be one value.

    Parameters
    ----------
    n_concepts : sequence of int, or "auto"
        ``"auto"`` is all, three quarters and half of the labels. 0 is the model without concepts.
    scaling : sequence of str, or "auto"
        ``"auto"`` is all that :class:`CMIML` tries; ``"unit"`` holds the model to the paper's.
    widths : sequence of float
        γ times the mean squared distance between scaled instances.
    epsilons : sequence of float, "mean" or "auto"
        The graphs, as in :class:`CMIML`. The ε of ``"auto"`` is searched.
    epsilon_shares : sequence of float
        Candidates for that ε, as fractions of the typical distance within a bag.
    penalties : sequence of float
        Candidates for :class:`CMIML`'s ``penalty``.
    normalize, n_landmarks, n_jobs : as in :class:`CMIML`
        They are not searched.
    memory_budget : float
        Bytes, as in :class:`CMIML`. Past it, the search runs on a sample of the bags, and the final fit on
        all of them.
    cv : int or splitter
        The number of shuffled folds, or a scikit-learn splitter.
    random_state : int, optional
        Seeds the folds.
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    best_estimator_ : CMIML, fitted on all the bags
    best_params_ : dict, its arguments
    best_score_ : float
    cv_results_ : DataFrame, one row a candidate

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.CMIMLCV(scaling="none").fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    CMIML : One fit, with settings that follow from the data.

    References
    ----------
    Ding, Li, Xiong, Guo, Hu and Wang, "Multi-Instance Multi-Label Learning Combining Hierarchical Context and
    its Application to Image Annotation", IEEE Transactions on Multimedia, 2016.
    """

    def __init__(
        self,
        n_concepts: Any = "auto",
        *,
        scaling: Any = "auto",
        widths: Any = (WIDTH, 0.75, 1.5, 6.0),
        epsilons: Any = (0, "mean", "auto"),
        epsilon_shares: Any = (EPSILON_FRACTION, 0.5, 1.0, 1.25),
        penalties: Any = (1.0, 0.3, 3.0, 0.1, 10.0),
        normalize: bool = True,
        n_landmarks: int | str | None = "auto",
        memory_budget: float = MEMORY_BUDGET,
        cv: Any = 3,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_concepts = n_concepts
        self.scaling = scaling
        self.widths = widths
        self.epsilons = epsilons
        self.epsilon_shares = epsilon_shares
        self.penalties = penalties
        self.normalize = normalize
        self.n_landmarks = n_landmarks
        self.memory_budget = memory_budget
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        graphs = check_epsilons(self.epsilons, ("mean", "auto"))
        grid = self._grid(bags, min(labels.shape), search_epsilon="auto" in graphs)
        folds = make_folds(self.cv, labels, self.random_state, training.groups)
        if not is_auto(self.n_landmarks):
            # Refuse now, and not after the search, a final fit that cannot be made.
            landmark_count(self.n_landmarks, len(bags), len(graphs), self.memory_budget, exact_possible=True)
        sample = self._search_sample(len(bags), len(graphs), len(folds))
        folds = [
            (np.flatnonzero(np.isin(sample, fit)), np.flatnonzero(np.isin(sample, out))) for fit, out in folds
        ]
        search = _Search(
            bags[sample], labels[sample], folds, graphs, grid["penalty"], bool(self.normalize), self.n_jobs
        )

        best = search.factorise(_KernelSetting(*(grid[name][0] for name in _KernelSetting._fields)))
        best_score = search.score("scaling", best, 0)["mean_test_score"]
        others = [(name, value) for name in _KernelSetting._fields for value in grid[name][1:]]
        for name, value in progress(others, "CMIMLCV", self.verbose):
            candidate = search.factorise(best.setting._replace(**{name: value}))
            score = search.score(name, candidate, 0)["mean_test_score"]
            if score > best_score:
                best, best_score = candidate, score
        winner = _first_best([search.score("concepts", best, count) for count in grid["n_concepts"]])

        chosen = {
            "n_concepts": winner["n_concepts"],
            "scaling": best.setting.scaling,
            "gamma": best.gamma,
            "epsilons": best.epsilons,
            "normalize": bool(self.normalize),
            "penalty": winner["penalty"],
        }
        passed_on = {
            name: getattr(self, name) for name in ("n_landmarks", "memory_budget", "random_state", "n_jobs")
        }
        return {
            "best_estimator_": CMIML(**chosen, **passed_on).fit(bags, training.tags()),
            "best_params_": chosen,
            "best_score_": winner["mean_test_score"],
            "cv_results_": pd.DataFrame(search.rows),
        }

    def _search_sample(self, n_bags: int, n_graphs: int, n_folds: int) -> np.ndarray:
        # The best setting's folds are held beside the current one's.
        most = most_exact_bags(n_graphs + n_folds - 2, self.memory_budget)
        if n_bags <= most:
            return np.arange(n_bags)
        most = min(most, _SEARCH_SAMPLE)
        warnings.warn(f"{n_bags} bags exceed memory_budget: the search runs on {most} of them", stacklevel=3)
        return np.sort(check_random_state(self.random_state).permutation(n_bags)[:most])

    def _grid(self, bags: Bags, most_concepts: int, search_epsilon: bool) -> dict[str, list[Any]]:
        def listed(name: str, automatic: Iterable[Any] = ()) -> list[Any]:
            given = automatic if is_auto(getattr(self, name)) else getattr(self, name)
            values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            if not values:
                raise ValueError(f"{name} needs at least one candidate")
            return values

        counts = listed("n_concepts", [int(np.ceil(part * most_concepts)) for part in (1, 0.75, 0.5)])
        counts = [most_concepts if count is None else check_count("n_concepts", count, 0) for count in counts]
        fractions = [check_positive("epsilon_shares", value) for value in listed("epsilon_shares")]
        scalings = listed("scaling", candidate_scalings(bags))
        return {
            "scaling": [check_choice("scaling", name, SCALINGS) for name in scalings],
            "width": [check_positive("widths", width) for width in listed("widths")],
            "epsilon_share": fractions if search_epsilon else fractions[:1],
            "n_concepts": list(dict.fromkeys(min(count, most_concepts) for count in counts)),
            "penalty": [check_positive("penalties", penalty) for penalty in listed("penalties")],
        }


class _KernelSetting(NamedTuple):
    scaling: str
    width: float
    epsilon_share: float


class _Factorised(NamedTuple):
    setting: _KernelSetting
    gamma: float
    epsilons: tuple[Any, ...]
    folds: list[FactorisedFold]


@dataclass
class _Search:
    """Scores candidates on fixed folds, and keeps a row for each."""

    bags: Bags
    labels: np.ndarray
    folds: list[Fold]
    graphs: tuple[Any, ...]
    penalties: list[float]
    normalize: bool
    n_jobs: int | None
    rows: list[dict[str, Any]] = field(default_factory=list)

    def factorise(self, setting: _KernelSetting) -> _Factorised:
        scaling = Scaling.of(setting.scaling, self.bags)
        scaled = scaling.apply(self.bags)
        gamma = default_gamma(scaled, setting.width)
        chosen = default_epsilon(scaled, setting.epsilon_share, self.n_jobs)
        epsilons = tuple(chosen if is_auto(epsilon) else epsilon for epsilon in self.graphs)
        kernels = GraphKernels.of(self.bags, scaling, gamma, epsilons, self.normalize, self.n_jobs)
        kernel = kernels.square(self.n_jobs).mean(axis=0)
        with blas_threads(self.n_jobs):
            factors = [FactorisedFold.of(kernel, self.labels, fold) for fold in self.folds]
        return _Factorised(setting, gamma, epsilons, factors)

    def score(self, stage: str, candidate: _Factorised, n_concepts: int) -> dict[str, Any]:
        """Record a row for each penalty, and return the best one."""
        for penalty in self.penalties:
            scores = [
                average_precision(self.labels[held_out], fold.scores(n_concepts, penalty))
                for fold, (_, held_out) in zip(candidate.folds, self.folds, strict=True)
            ]
            self.rows.append(
                {
                    "stage": stage,
                    **candidate.setting._asdict(),
                    "gamma": candidate.gamma,
                    "n_concepts": n_concepts,
                    "penalty": penalty,
                    **{f"split{fold}_test_score": score for fold, score in enumerate(scores)},
                    "mean_test_score": mean_over_folds(scores),
                    "std_test_score": pd.Series(scores).std(ddof=0),
                }
            )
        return _first_best(self.rows[-len(self.penalties) :])


def _first_best(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return max(rows, key=lambda row: np.nan_to_num(row["mean_test_score"], nan=-1.0))
