"""The alignment paper's estimator."""

from typing import Annotated, Any, Self

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.labels import check_labels
from cmiml_numba.data.validation import check_choice, check_count, check_fraction, check_positive, is_auto
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, either, greatest_leads
from cmiml_numba.models.defaults import positive_or_auto
from cmiml_numba.models.training import Training
from cmiml_numba.models.vsc.cccp import LOSSES
from cmiml_numba.models.vsc.predictor import VSCPredictor
from cmiml_numba.models.vsc.solver import VSCSettings, fit_vsc
from cmiml_numba.runtime.progress import announce
from cmiml_numba.state.fields import OF_TRAINING_ITEMS, Alias


class VSCAligner(InstanceClassifier):
    """Noisy tag alignment by visual and semantic consistency (Liu, Liu, Li and Lu).

    A factorisation (eq. 11) gives each region a confidence in each of its bag's tags, and its T best
    become its candidates. A large-margin model (eq. 7) then learns to put some candidate labelling of
    each bag above every other labelling. A labelling y scores (eq. 1)

        Σ w[y_m] · φ(x_m) + α Σ V(x_m, x_n) [y_m = y_n]   over the bag's regions and their pairs.

    A bag's score for a label is that label's greatest lead over the others at any region.

    Parameters
    ----------
    n_candidates : int
        T. The paper has 4.
    pairwise : float
        α. The paper has 1, which gives most photos a single label.
    loss : {"zero-one", "soft"}
        Eq. 3, or eq. 10, which charges less for a tag that often occurs with a candidate.
    cooccurrence_weight : float
        From 0 to 1, the weight of U's entries for two different tags in eq. 11. The paper has 1, which
        takes tags that occur together to look alike.
    share : float
        From 0 to 1. R is scaled until each tag has this much of an even split of its bag. The paper has 0.
    n_neighbors : int or "auto"
        k of the similarity graph. The paper has 100, which reaches far beyond a rare tag's own regions.
        ``"auto"`` is half of the regions per tag, from 5 to 100.
    n_landmarks : int
        φ approximates a Gaussian kernel on this many training regions. With 0 it is linear.
    ridge : float or "auto"
        λ. ``"auto"`` is the paper's 1 / N.
    n_rounds, n_epochs : int
        Rounds of the concave-convex procedure, and passes over the bags in each.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds the landmarks and the order of the bags.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    instance_labels_ : (n_instances,) the training regions' labels, each among its candidates (eq. 6)
    confidence_ : (n_instances, n_labels) R; zero for a bag with no tags
    confidence_history_ : eq. 11's objective at the start and after each update
    candidates_ : (n_instances, n_labels) mask
    cooccurrence_ : (n_labels, n_labels) U
    weights_ : (n_labels, n_features of φ) w
    objective_history_ : (n_rounds,) eq. 7

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.VSCAligner(n_candidates=1).fit(bags, tags)
    >>> model.predict_instances([[[5.1], [0.1]]]).tolist()
    [1, 0]
    """

    predictor_: VSCPredictor
    confidence_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    confidence_history_: np.ndarray
    candidates_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    cooccurrence_: np.ndarray
    objective_history_: np.ndarray
    weights_ = Alias("predictor_.weights")

    def __init__(
        self,
        n_candidates: int = 2,
        pairwise: float = 0.0,
        *,
        loss: str = "zero-one",
        cooccurrence_weight: float = 0.1,
        share: float = 0.8,
        n_neighbors: int | str = "auto",
        n_landmarks: int = 500,
        ridge: float | str = "auto",
        n_rounds: int = 5,
        n_epochs: int = 10,
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_candidates = n_candidates
        self.pairwise = pairwise
        self.loss = loss
        self.cooccurrence_weight = cooccurrence_weight
        self.share = share
        self.n_neighbors = n_neighbors
        self.n_landmarks = n_landmarks
        self.ridge = ridge
        self.n_rounds = n_rounds
        self.n_epochs = n_epochs
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, bags: Any, Y: Any = None, candidates: Any = None, *, y: Any = None, groups: Any = None
    ) -> Self:
        """Learn from bags and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            The training bags.
        Y : (n_bags, n_labels) array or DataFrame
            Their tags. Bags with no tags take no part, and are labelled freely.
        candidates : (n_instances, n_labels) mask, optional
            Replaces the factorisation's candidate sets.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_bags,) array, optional
            Not used, since this model has no folds.

        Returns
        -------
        self
        """
        return self._fit(Training.checked(bags, either(Y, y)), candidates=candidates)

    def _learn(self, training: Training, candidates: Any = None) -> dict[str, Any]:
        settings = self._settings()
        if candidates is not None:
            candidates = _checked_candidates(
                candidates, (len(training.bags.instances), len(training.label_names))
            )
        fit = fit_vsc(training.bags, training.labels, candidates, settings)
        announce(f"VSCAligner: objective by round {fit.objective_history.round(4)}", self.verbose)
        return {
            "predictor_": fit.predictor,
            "instance_labels_": fit.predictor.best_labels(training.bags, fit.candidates, self.n_jobs),
            "confidence_": fit.confidence,
            "confidence_history_": fit.confidence_history,
            "candidates_": fit.candidates,
            "cooccurrence_": fit.cooccurrence,
            "objective_history_": fit.objective_history,
        }

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)

    def _label_instances(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self.predictor_.best_labels(bags, allowed_labels(bags, tags), self.n_jobs)

    def _settings(self) -> VSCSettings:
        return VSCSettings(
            n_candidates=check_count("n_candidates", self.n_candidates),
            pairwise=check_positive("pairwise", self.pairwise, or_zero=True),
            loss=check_choice("loss", self.loss, LOSSES),
            cooccurrence_weight=check_fraction("cooccurrence_weight", self.cooccurrence_weight),
            share=check_fraction("share", self.share),
            n_neighbors=None if is_auto(self.n_neighbors) else check_count("n_neighbors", self.n_neighbors),
            n_landmarks=check_count("n_landmarks", self.n_landmarks, least=0),
            ridge=positive_or_auto("ridge", self.ridge),
            n_rounds=check_count("n_rounds", self.n_rounds),
            n_epochs=check_count("n_epochs", self.n_epochs),
            scaling=self.scaling,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )


def _checked_candidates(given: Any, shape: tuple[int, int]) -> np.ndarray:
    if np.shape(given) != shape:
        raise ValueError(f"candidates must have shape {shape}, not {np.shape(given)}")
    candidates = check_labels(given) > 0
    if not candidates.any(axis=1).all():
        raise ValueError(f"instance {candidates.any(axis=1).argmin()} has no candidates")
    return candidates
