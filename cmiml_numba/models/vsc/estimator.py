"""The alignment paper's estimator."""

from typing import Annotated, Any, Self

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.labels import check_labels
from cmiml_numba.data.validation import check_choice, check_count, check_fraction, check_positive, is_auto
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, either, greatest_leads
from cmiml_numba.models.defaults import default_gamma, fit_scaling, positive_or_auto
from cmiml_numba.models.training import Training
from cmiml_numba.models.vsc.confidence import (
    factorise_confidence,
    median_distance,
    tag_cooccurrence,
    visual_similarity,
    with_least_regions,
)
from cmiml_numba.models.vsc.margin import (
    LOSSES,
    MarginProblem,
    VSCPredictor,
    candidate_loss,
    check_pairwise_size,
    concave_convex,
    label_loss,
    linear_features,
    top_candidates,
)
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.threads import blas_threads
from cmiml_numba.state.fields import OF_TRAINING_ITEMS, Alias

_WIDTH = 2.0  # the kernel's γ times the mean squared distance
# The automatic number of neighbours is the regions per tag divided by the first, within these bounds.
_REGIONS_A_NEIGHBOUR, _NEIGHBOUR_BOUNDS = 2, (5, 100)


class VSCAligner(InstanceClassifier):
    """Choose this to reproduce or compare with noisy tag alignment by visual and semantic consistency.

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

    See Also
    --------
    TagAligner : This package's method for the same task, which also says which tags are false.

    References
    ----------
    Liu, Liu, Li and Lu, "Noisy Tag Alignment with Image Regions", ICME, 2012. The equations are theirs.
    Yuille and Rangarajan, "The Concave-Convex Procedure", Neural Computation, 2003.
    Shalev-Shwartz, Singer and Srebro, "Pegasos: Primal Estimated sub-GrAdient SOlver for SVM", ICML, 2007.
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
        self._check_parameters()
        bags, labels = training.bags, training.labels
        shape = len(bags.instances), labels.shape[1]
        if candidates is not None:
            candidates = _checked_candidates(candidates, shape)
        pairwise = float(self.pairwise)
        check_pairwise_size(bags, pairwise)
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        rng = check_random_state(self.random_state)
        tagged = np.flatnonzero(labels.any(axis=1) | (not labels.any()))
        scaled, rows = scaling.apply(bags)[tagged], bags.rows_of(tagged)
        sigma, cooccurrence = median_distance(scaled.instances), tag_cooccurrence(labels)
        confidence, confidence_history = np.zeros(shape), np.empty(0)
        with blas_threads(self.n_jobs):
            if candidates is None:
                candidates = allowed_labels(bags, labels)
                allowed = candidates[rows]
                confidence[rows], confidence_history = self._confidence(scaled, allowed, sigma, cooccurrence)
                candidates[rows] = top_candidates(confidence[rows], allowed, self.n_candidates)
            landmarks, centre = None, None
            if self.n_landmarks:
                gamma, seed = default_gamma(scaled, _WIDTH), int(rng.randint(2**31 - 1))
                landmarks = LandmarkFeatures.of(
                    scaled.instances, gamma, self.n_landmarks, seed, n_jobs=self.n_jobs
                )
                features = landmarks.transform(scaled.instances, n_jobs=self.n_jobs)
            else:
                centre = scaled.instances.mean(axis=0, dtype=np.float64)
                features = linear_features(scaled.instances, centre, sigma)

        losses = candidate_loss(candidates[rows], label_loss(self.loss, cooccurrence))
        ridge = 1 / len(scaled) if is_auto(self.ridge) else float(self.ridge)
        problem = MarginProblem(scaled, features, candidates[rows], losses, sigma, pairwise, ridge)
        # The tiny constant spreads a region evenly over its candidates where it has no confidence.
        anchors = (confidence[rows] + 1e-300) * problem.candidates
        anchors /= anchors.sum(axis=1, keepdims=True)
        weights, history = concave_convex(problem, anchors, self.n_rounds, self.n_epochs, rng)
        announce(f"VSCAligner: objective by round {history.round(4)}", self.verbose)
        predictor = VSCPredictor(scaling, landmarks, centre, sigma, pairwise, weights)
        return {
            "predictor_": predictor,
            "instance_labels_": predictor.best_labels(bags, candidates, self.n_jobs),
            "confidence_": confidence,
            "confidence_history_": confidence_history,
            "candidates_": candidates,
            "cooccurrence_": cooccurrence,
            "objective_history_": history,
        }

    def _confidence(
        self, bags: Bags, allowed: np.ndarray, sigma: float, cooccurrence: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """R (K, L), which is zero outside ``allowed`` (K, L), and eq. 11's objective at each update."""
        n_neighbors: Any = self.n_neighbors
        if is_auto(n_neighbors):
            regions_a_tag = len(allowed) // np.count_nonzero(allowed.any(axis=0))
            n_neighbors = np.clip(regions_a_tag // _REGIONS_A_NEIGHBOUR, *_NEIGHBOUR_BOUNDS)
        similarity = visual_similarity(bags, sigma, int(n_neighbors), self.n_jobs)
        weight = self.cooccurrence_weight
        related = weight * cooccurrence + (1 - weight) * np.eye(len(cooccurrence))
        confidence, history = factorise_confidence(similarity, related, allowed)
        if self.share:
            tags = allowed[bags.offsets[:-1]].astype(np.float64)
            confidence = with_least_regions(confidence, bags, tags, self.share)
        return confidence, history

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)

    def _label_instances(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self.predictor_.best_labels(bags, allowed_labels(bags, tags), self.n_jobs)

    def _check_parameters(self) -> None:
        for name in ("n_candidates", "n_rounds", "n_epochs"):
            check_count(name, getattr(self, name))
        check_count("n_landmarks", self.n_landmarks, least=0)
        if not is_auto(self.n_neighbors):
            check_count("n_neighbors", self.n_neighbors)
        check_positive("pairwise", self.pairwise, or_zero=True)
        check_choice("loss", self.loss, LOSSES)
        check_fraction("cooccurrence_weight", self.cooccurrence_weight)
        check_fraction("share", self.share)
        positive_or_auto("ridge", self.ridge)


def _checked_candidates(given: Any, shape: tuple[int, int]) -> np.ndarray:
    if np.shape(given) != shape:
        raise ValueError(f"candidates must have shape {shape}, not {np.shape(given)}")
    candidates = check_labels(given) > 0
    if not candidates.any(axis=1).all():
        raise ValueError(f"instance {candidates.any(axis=1).argmin()} has no candidates")
    return candidates
