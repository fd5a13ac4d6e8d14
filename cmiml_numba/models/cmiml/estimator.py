"""The CMIML estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from cmiml_numba.data.blocks import bag_digests
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.kernels.graphs import check_epsilons
from cmiml_numba.linear.folds import Fold
from cmiml_numba.models.base import BagClassifier, either
from cmiml_numba.models.cmiml.fitting import (
    MEMORY_BUDGET,
    CMIMLFit,
    CMIMLSettings,
    fit_cmiml,
    fit_cmiml_on_cluster,
)
from cmiml_numba.models.cmiml.kernel import CMIMLPredictor
from cmiml_numba.models.defaults import positive_or_auto
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import Alias


class CMIML(BagClassifier):
    """Context-aware multi-instance multi-label learning (Ding et al., 2016).

    With Y coded ±1, N bags, E labels and the kernel K = Σ δθ Kθ, it minimises eq. 16,

        |Kᵀ P S - Y|² / (E N) + μ |S|₁ / E + λ |P|² + ζ |δ|²,   δ on the simplex,

    and scores a bag by its kernels with the training bags times P S (eq. 26). So the model *is* its
    training bags, and a saved one holds their features.

    Parameters
    ----------
    n_concepts : int, optional
        c. By default as many as there are labels. The SVD start gives no more than min(E, N): a larger
        number is reduced to that, with a warning. 0 fits the model without concepts (eq. 14).
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled; the paper uses ``"unit"``. ``"auto"`` compares the others by
        leave-one-out error on a sample of the training bags. It tries ``"whiten"`` on up to 256 features,
        if there are ten instances for each.
    gamma : float or "auto"
        γ of the instance kernel. ``"auto"`` is 3 over the mean squared distance of scaled instances.
    epsilons : sequence of float, "mean" or "auto"
        One graph for each ε; give one for a single-graph model. ``"mean"`` is each bag's own mean
        distance, and ``"auto"`` three quarters of the average of those.
    normalize : bool
        Divide each kernel by √(K(i, i) K(j, j)). The paper does not.
    penalty : float
        Multiplies the automatic λ, and with it the automatic μ. It is the one to search.
    sparsity, ridge : float or "auto"
        μ and λ themselves. With concepts, only μ²λ matters. ``"auto"`` follows the kernel's spectrum.
    graph_penalty : float
        ζ, which holds the graph weights near equal.
    tol, max_iter : float, int
        Stop when a round lowers the objective by less than this share, or after this many rounds.
    n_landmarks : int, "auto" or None
        Use the kernels against this many random training bags, so that memory does not grow with the
        data. None demands the exact fit. ``"auto"`` is exact if that is within the budget, and otherwise
        takes up to 2000 landmarks and warns.
    memory_budget : float
        Bytes for the fit's matrices. A fit that would need more is refused before it allocates them.
    random_state : int, optional
        Draws the landmarks. An exact fit is deterministic.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        Report the chosen settings and the rounds on stderr.

    Attributes
    ----------
    concepts_ : (n_training_bags or n_landmarks, n_concepts) P
    label_weights_ : (n_concepts, n_labels) S; the identity without concepts
    graph_weights_ : (n_graphs,) δ
    objective_history_ : (n_iter_ + 1,) eq. 16 at the start and after each round
    scaling_, gamma_, epsilons_, sparsity_, ridge_, n_concepts_, n_landmarks_ : the settings that were used
    converged_ : bool

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.CMIML().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]
    """

    predictor_: CMIMLPredictor
    objective_history_: np.ndarray
    n_iter_: int
    converged_: bool
    n_concepts_: int
    n_landmarks_: int | None
    ridge_: float
    sparsity_: float
    concepts_ = Alias("predictor_.concepts")
    label_weights_ = Alias("predictor_.label_weights")
    graph_weights_ = Alias("predictor_.graph_weights")
    scaling_ = Alias("predictor_.kernels.scaling.kind")
    gamma_ = Alias("predictor_.kernels.gamma")
    epsilons_ = Alias("predictor_.kernels.epsilons")

    def __init__(
        self,
        n_concepts: int | None = None,
        *,
        scaling: str = "auto",
        gamma: float | str = "auto",
        epsilons: Any = (0, "mean", "auto"),
        normalize: bool = True,
        penalty: float = 1.0,
        sparsity: float | str = "auto",
        ridge: float | str = "auto",
        graph_penalty: float = 0.1,
        tol: float = 1e-5,
        max_iter: int = 2000,
        n_landmarks: int | str | None = "auto",
        memory_budget: float = MEMORY_BUDGET,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_concepts = n_concepts
        self.scaling = scaling
        self.gamma = gamma
        self.epsilons = epsilons
        self.normalize = normalize
        self.penalty = penalty
        self.sparsity = sparsity
        self.ridge = ridge
        self.graph_penalty = graph_penalty
        self.tol = tol
        self.max_iter = max_iter
        self.n_landmarks = n_landmarks
        self.memory_budget = memory_budget
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, bags: Any, Y: Any = None, *, y: Any = None, groups: Any = None) -> Self:
        """Learn from bags and their labels. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            The training bags.
        Y : (n_bags, n_labels) array, sparse matrix or DataFrame
            Their labels, as 0/1, -1/+1 or booleans. Partitions carry their own, and take none.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_bags,) array, optional
            Not used, since this model has no folds.

        Returns
        -------
        self
        """
        Y = either(Y, y)
        if not isinstance(bags, Partitions):
            return super().fit(bags, Y)
        if Y is not None or not bags.label_names:
            raise ValueError("partitions must carry their own labels, and take no Y")
        bags = Training.of(bags, *bags._tags()).complete().bags
        fit, sample = fit_cmiml_on_cluster(bags, self._settings())
        self._keep(Training(sample.bags, sample.labels, sample.label_names, None), self._fields(fit))
        self.seen_ = np.unique(bag_digests(bags))
        return self

    def fit_held_out(self, bags: Any, Y: Any, folds: Sequence[Fold]) -> np.ndarray:
        """Fit, and also score each bag from a fit on its fold's training bags.

        Those fits reuse the kernels, keep the graph weights equal, and take λ and μ from ``penalty``.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            The training bags.
        Y : (n_bags, n_labels) array or DataFrame
            Their labels.
        folds : list of pairs of index arrays
            Each fold's training bags and held-out bags.

        Returns
        -------
        (n_bags, n_labels) array
            The held-out scores; NaN for a bag that no fold holds out.
        """
        training = Training.checked(bags, Y)
        fit = fit_cmiml(training.bags, training.labels, self._settings(), folds)
        assert fit.held_out is not None
        self._keep(training, self._fields(fit))
        return fit.held_out

    def decision_function(self, bags: Any) -> np.ndarray:
        """Score each label for each bag, by eq. 26.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.

        Returns
        -------
        (n_bags, n_labels) array
            Positive means present.
        """
        return self._as_asked(self.concept_scores(bags) @ self.label_weights_)

    def concept_scores(self, bags: Any) -> np.ndarray:
        """Say how strongly each bag shows each latent concept.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.

        Returns
        -------
        (n_bags, n_concepts) array
            Kᵀ P.
        """
        if isinstance(bags, Partitions):
            return bags.stack(self.concept_scores)
        bags = self._new_bags(bags)
        return self.predictor_.concept_scores(bags, self.n_jobs)

    def _learn(self, training: Training) -> dict[str, Any]:
        return self._fields(fit_cmiml(training.bags, training.labels, self._settings()))

    def _settings(self) -> CMIMLSettings:
        return CMIMLSettings(
            n_concepts=None
            if self.n_concepts is None
            else check_count("n_concepts", self.n_concepts, least=0),
            scaling=self.scaling,
            gamma=positive_or_auto("gamma", self.gamma),
            epsilons=check_epsilons(self.epsilons, ("mean", "auto")),
            normalize=bool(self.normalize),
            penalty=check_positive("penalty", self.penalty),
            sparsity=positive_or_auto("sparsity", self.sparsity),
            ridge=positive_or_auto("ridge", self.ridge),
            graph_penalty=check_positive("graph_penalty", self.graph_penalty, or_zero=True),
            tol=check_positive("tol", self.tol, or_zero=True),
            max_iter=check_count("max_iter", self.max_iter),
            n_landmarks=self.n_landmarks,
            memory_budget=self.memory_budget,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    @staticmethod
    def _fields(fit: CMIMLFit) -> dict[str, Any]:
        return {
            "predictor_": fit.predictor,
            "objective_history_": fit.history,
            "n_iter_": len(fit.history) - 1,
            "converged_": fit.converged,
            "n_concepts_": fit.n_concepts,
            "n_landmarks_": fit.n_landmarks,
            "ridge_": fit.penalties.ridge,
            "sparsity_": fit.penalties.sparsity,
        }
