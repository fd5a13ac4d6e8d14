"""The CMIML estimator."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import bag_digests
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.validation import check_count, check_positive, is_auto
from cmiml_numba.kernels.graphs import Epsilon, check_epsilons
from cmiml_numba.linear.folds import Fold
from cmiml_numba.models.base import BagClassifier, either
from cmiml_numba.models.cmiml.kernel import CMIMLPredictor, GraphKernels
from cmiml_numba.models.cmiml.objective import Penalties, default_ridge, default_sparsity
from cmiml_numba.models.cmiml.problems import ExactProblem, LandmarkProblem, landmark_count
from cmiml_numba.models.cmiml.solver import FactorisedFold, fold_coefficients, solve
from cmiml_numba.models.defaults import (
    MEMORY_BUDGET,
    default_epsilon,
    default_gamma,
    fit_scaling,
    positive_or_auto,
)
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.threads import blas_threads
from cmiml_numba.state.fields import Alias

_LEAST_SAMPLE = 1000  # With landmarks, the scaling, γ and ε come from at least this many bags.


class CMIML(BagClassifier):
    """Choose this to reproduce context-aware multi-instance multi-label learning, which tags whole bags only.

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
        Stop when a round lowers the objective by less than this fraction, or after this many rounds.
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

    See Also
    --------
    CMIMLCV : Chooses its settings by cross-validation.
    Tagger : Also says where each tag lies.

    References
    ----------
    Ding, Li, Xiong, Guo, Hu and Wang, "Multi-Instance Multi-Label Learning Combining Hierarchical Context and
    its Application to Image Annotation", IEEE Transactions on Multimedia, 2016. The equations are theirs.
    Zhou, Sun and Li, "Multi-Instance Learning by Treating Instances as Non-I.I.D. Samples", ICML, 2009.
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
        bags = Training.of_partitions(bags, Y).complete().bags
        n_landmarks, chosen, kept = self._choose_bags(len(bags), exact_possible=False)
        sample = bags.subset(chosen)
        with blas_threads(self.n_jobs):
            kernels = self._fit_kernels(sample.bags, sample.labels, kept)
            problem = LandmarkProblem(bags.total(partial(kernels.sums, n_jobs=self.n_jobs)))
            fields = self._solved(problem, kernels, n_landmarks)
        self._keep(Training(sample.bags, sample.labels, sample.label_names, None), fields)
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
        bags, labels = training.bags, training.labels
        scores = np.full(labels.shape, np.nan)
        with blas_threads(self.n_jobs):
            problem, kernels, n_landmarks = self._problem(bags, labels)
            fields = self._solved(problem, kernels, n_landmarks)
            setting = fields["n_concepts_"], self.penalty
            if isinstance(problem, ExactProblem):
                kernel = problem.kernels.mean(axis=0)
                del problem  # The folds need the memory of its kernels.
                for fold in folds:
                    scores[fold[1]] = FactorisedFold.of(kernel, labels, fold).scores(*setting)
            else:
                equal = np.full(problem.n_graphs, 1 / problem.n_graphs)
                for train, held_out in folds:
                    others = np.setdiff1d(np.arange(len(bags)), train)
                    spectrum = (problem.sums - kernels.sums(bags, labels, others, self.n_jobs)).spectrum()
                    coefficients = spectrum.vectors @ fold_coefficients(spectrum, *setting)
                    scores[held_out] = kernels.times(bags[held_out], equal, coefficients, self.n_jobs)
        self._keep(training, fields)
        return scores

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

    def _decisions(self, bags: Any) -> np.ndarray:
        return self.concept_scores(bags) @ self.label_weights_

    def _learn(self, training: Training) -> dict[str, Any]:
        with blas_threads(self.n_jobs):
            return self._solved(*self._problem(training.bags, training.labels))

    def _check_parameters(self) -> None:
        if self.n_concepts is not None:
            check_count("n_concepts", self.n_concepts, least=0)
        for name in ("gamma", "sparsity", "ridge"):
            positive_or_auto(name, getattr(self, name))
        check_positive("penalty", self.penalty)
        check_positive("graph_penalty", self.graph_penalty, or_zero=True)
        check_positive("tol", self.tol, or_zero=True)
        check_count("max_iter", self.max_iter)

    def _graphs(self) -> tuple[Epsilon, ...]:
        return check_epsilons(self.epsilons, ("mean", "auto"))

    def _problem(
        self, bags: Bags, labels: np.ndarray
    ) -> tuple[ExactProblem | LandmarkProblem, GraphKernels, int | None]:
        """Eq. 16's least-squares term, its kernels, and the number of landmarks if it has any."""
        n_landmarks, sample, kept = self._choose_bags(len(bags), exact_possible=True)
        kernels = self._fit_kernels(bags[sample], labels[sample], kept)
        if n_landmarks is None:
            return ExactProblem(kernels.square(self.n_jobs), 2.0 * labels - 1), kernels, None
        return LandmarkProblem(kernels.sums(bags, labels, n_jobs=self.n_jobs)), kernels, n_landmarks

    def _choose_bags(self, n_bags: int, exact_possible: bool) -> tuple[int | None, np.ndarray, np.ndarray]:
        """The number of landmarks; the bags that settle the scaling, γ and ε; and which of those are kept."""
        self._check_parameters()  # Every fit starts here.
        n_graphs = len(self._graphs())
        n_landmarks = landmark_count(self.n_landmarks, n_bags, n_graphs, self.memory_budget, exact_possible)
        if n_landmarks is None:
            return None, np.arange(n_bags), np.arange(n_bags)
        drawn = check_random_state(self.random_state).permutation(n_bags)[: max(n_landmarks, _LEAST_SAMPLE)]
        return n_landmarks, np.sort(drawn), np.flatnonzero(np.argsort(drawn) < n_landmarks)

    def _fit_kernels(self, bags: Bags, labels: np.ndarray, kept: np.ndarray) -> GraphKernels:
        """The scaling, γ and ε from these bags, and the kernels against the ``kept`` ones."""
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        scaled = scaling.apply(bags)
        epsilons = tuple(
            default_epsilon(scaled, n_jobs=self.n_jobs) if is_auto(epsilon) else epsilon
            for epsilon in self._graphs()
        )
        gamma = default_gamma(scaled) if is_auto(self.gamma) else float(self.gamma)
        return GraphKernels.of(bags[kept], scaling, gamma, epsilons, bool(self.normalize), self.n_jobs)

    def _solved(
        self, problem: ExactProblem | LandmarkProblem, kernels: GraphKernels, n_landmarks: int | None
    ) -> dict[str, Any]:
        """The fitted fields, by Algorithm 1."""
        spectrum = problem.spectrum
        most = min(spectrum.targets.shape)
        n_concepts = most if self.n_concepts is None else min(int(self.n_concepts), most)
        if self.n_concepts is not None and self.n_concepts > most:
            warnings.warn(
                f"n_concepts={self.n_concepts} is reduced to {most}: the SVD start gives no more concepts "
                "than there are labels or bags",
                stacklevel=4,
            )
        ridge = float(self.penalty) * default_ridge(spectrum) if is_auto(self.ridge) else float(self.ridge)
        sparsity = default_sparsity(spectrum, ridge) if is_auto(self.sparsity) else float(self.sparsity)
        penalties = Penalties(ridge, sparsity, float(self.graph_penalty))
        solution = solve(problem, n_concepts, penalties, self.tol, self.max_iter)
        n_iter = len(solution.history) - 1
        announce(
            f"CMIML: {kernels.scaling.kind} scaling, gamma {kernels.gamma:.3g}, {n_concepts} concepts; "
            f"objective {solution.history[-1]:.5g} after {n_iter} rounds",
            self.verbose,
        )
        if not solution.converged:
            message = f"CMIML has not converged in {self.max_iter} rounds: raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        predictor = CMIMLPredictor(kernels, solution.graph_weights, solution.concepts, solution.label_weights)
        return {
            "predictor_": predictor,
            "objective_history_": np.array(solution.history),
            "n_iter_": n_iter,
            "converged_": bool(solution.converged),
            "n_concepts_": n_concepts,
            "n_landmarks_": n_landmarks,
            "ridge_": ridge,
            "sparsity_": sparsity,
        }
