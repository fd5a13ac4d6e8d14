"""DBA, a rival that is a topic model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import digamma, expit, softmax
from sklearn.utils import check_random_state

from cmiml_numba.baselines.kisar import find_prototypes
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.kernels.distances import nearest_neighbours
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.defaults import fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

# Of instances times labels, and of instances times features: 400 MB as float64.
MOST_VALUES = 50_000_000
_INFERENCE_STEPS, _BERNOULLI_RIDGE = 10, 0.01


@dataclass(frozen=True, eq=False)
class Codebook:
    scaling: Scaling
    words: np.ndarray  # (n_words, n_features) scaled
    n_nearest: int


def word_counts(bags: Bags, codebook: Codebook | None, n_jobs: int | None) -> sparse.csr_array:
    """(n_instances, n_words) one count for each of an instance's nearest words; or its own features."""
    if codebook is None:
        if bags.instances.min() < 0:
            raise ValueError("n_words=0 takes the features as counts, but some are negative")
        return sparse.csr_array(bags.instances, dtype=np.float64)
    instances = codebook.scaling.apply(bags).instances
    nearest, _ = nearest_neighbours(codebook.words, codebook.n_nearest, instances, n_jobs)
    starts, shape = np.arange(len(nearest) + 1) * nearest.shape[1], (len(nearest), len(codebook.words))
    return sparse.csr_array((np.ones(nearest.size), nearest.ravel(), starts), shape=shape)


def infer_classes(evidence: np.ndarray, bags: Bags, concentration: float) -> np.ndarray:
    """(n_instances, n_classes) the mean-field posterior, from each instance's log-likelihoods."""
    classes, bag_index = softmax(evidence, axis=1), bags.bag_index
    for _ in range(_INFERENCE_STEPS):
        mixtures = concentration + np.add.reduceat(classes, bags.offsets[:-1])
        classes = softmax(evidence + digamma(mixtures)[bag_index], axis=1)
    return classes


def class_fractions(evidence: np.ndarray, bags: Bags, concentration: float) -> np.ndarray:
    """(n_bags, n_labels) z̄, inferred without tags, less the column of the class of untagged bags."""
    classes = infer_classes(evidence, bags, concentration)
    return np.add.reduceat(classes[:, :-1], bags.offsets[:-1]) / bags.sizes[:, None]


def fit_words(
    counts: sparse.csr_array,
    bags: Bags,
    labels: np.ndarray,
    concentration: float,
    smoothing: float,
    n_rounds: int,
) -> np.ndarray:
    """(n_words, n_labels + 1) log β, by variational EM. The last class is that of untagged bags."""
    allowed = np.c_[labels > 0, ~labels.any(axis=1)][bags.bag_index]

    def log_words(classes: np.ndarray) -> np.ndarray:
        totals = counts.T @ classes + smoothing
        return np.log(totals / totals.sum(axis=0))

    found = log_words(allowed / allowed.sum(axis=1, keepdims=True))
    for _ in range(n_rounds):
        evidence = np.where(allowed, counts @ found, -np.inf)
        found = log_words(infer_classes(evidence, bags, concentration))
    return found


def fit_bernoulli(fractions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(2, n_labels) each label's w and b, by logistic regression on its own fraction."""

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = flat.reshape(2, -1)
        scores = weights * fractions + biases
        errors = expit(scores) - labels
        value = (np.logaddexp(0, scores) - labels * scores).sum() + _BERNOULLI_RIDGE / 2 * flat @ flat
        return value, np.r_[(errors * fractions).sum(axis=0), errors.sum(axis=0)] + _BERNOULLI_RIDGE * flat

    return minimize(loss, np.zeros(2 * labels.shape[1]), jac=True, method="L-BFGS-B").x.reshape(2, -1)


@dataclass(frozen=True, eq=False)
class DBAPredictor:
    codebook: Codebook | None
    log_words: np.ndarray  # (n_words, n_labels + 1)
    concentration: float
    weights: np.ndarray  # (n_labels,)
    biases: np.ndarray  # (n_labels,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) log-odds."""
        evidence = word_counts(bags, self.codebook, n_jobs) @ self.log_words
        return self.weights * class_fractions(evidence, bags, self.concentration) + self.biases


class DBA(BagClassifier):
    """Dirichlet-Bernoulli alignment: a topic model whose topics are the labels, with one topic an instance.

    A bag draws a mixture θ ~ Dirichlet(α). Each instance draws a class z ~ θ, and then its words from the
    multinomial β_z. With z̄_c the fraction of the bag's instances in class c, it has label c with probability
    σ(w_c z̄_c + b_c). β maximises the mean-field lower bound on the likelihood of the words, given the tags.

    The model was established from the paper's abstract and from slides that present it. Their equations
    were not at hand, so **the form of the Bernoulli link and the fitting are a reconstruction.**

    Departures from the original:

    - While β is fitted, an instance can only take one of its bag's tags, as under a very steep link. w and b
      are fitted afterwards, on the z̄ that is inferred without the tags.
    - α is symmetric and tuned, not estimated. β is smoothed. Untagged bags have a class of their own.
    - Features that are not counts are quantised: an instance's words are its nearest k-means centres.

    It takes at most 50 million of instances × labels, and of instances × features.

    Parameters
    ----------
    n_words : int
        The codebook's size, at most. 0 takes the features themselves as counts, unscaled.
    n_nearest : int
        The words of each instance; at most a quarter of the codebook.
    concentration : float
        α.
    smoothing : float
        Added to each word's count in each class.
    n_rounds : int
        Rounds of variational EM.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled for the codebook, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds k-means.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[9, 1], [7, 0]], [[0, 8], [1, 6]], [[8, 1], [1, 9]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.DBA(n_words=0).fit(bags, tags)
    >>> model.predict([[[5, 0]], [[1, 7]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    KISAR : Also describes a bag by k-means centres, but with a linear model on them.

    References
    ----------
    Yang, Zha and Hu, "Dirichlet-Bernoulli Alignment: A Generative Model for Multi-Class Multi-Label
    Multi-Instance Corpora", NIPS 2009.
    """

    predictor_: DBAPredictor

    search_grid: ClassVar[dict[str, tuple]] = {
        "n_words": (100, 300, 1000),
        "n_nearest": (2, 5, 12),
        "concentration": (1.0, 10.0),
        "smoothing": (0.1, 1.0),
    }

    def __init__(
        self,
        n_words: int = 1000,
        *,
        n_nearest: int = 5,
        concentration: float = 10.0,
        smoothing: float = 1.0,
        n_rounds: int = 10,
        random_state: Any = 0,
        scaling: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_words = n_words
        self.n_nearest = n_nearest
        self.concentration = concentration
        self.smoothing = smoothing
        self.n_rounds = n_rounds
        self.random_state = random_state
        self.scaling = scaling
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        concentration = check_positive("concentration", self.concentration)
        smoothing = check_positive("smoothing", self.smoothing)
        n_rounds = check_count("n_rounds", self.n_rounds)
        n_words = check_count("n_words", self.n_words, least=0)
        n_nearest = check_count("n_nearest", self.n_nearest)
        n_values = int(bags.offsets[-1]) * max(labels.shape[1], bags.n_features)
        if n_values > MOST_VALUES:
            raise ValueError(
                f"DBA would hold {n_values:,} values, one for each instance and label or feature, and the "
                f"limit is {MOST_VALUES:,}: use fewer bags"
            )
        with blas_threads(1):
            codebook = self._codebook(training, n_words, n_nearest) if n_words else None
            counts = word_counts(bags, codebook, self.n_jobs)
            log_words = fit_words(counts, bags, labels, concentration, smoothing, n_rounds)
            weights, biases = fit_bernoulli(class_fractions(counts @ log_words, bags, concentration), labels)
        return {"predictor_": DBAPredictor(codebook, log_words, concentration, weights, biases)}

    def _codebook(self, training: Training, n_words: int, n_nearest: int) -> Codebook:
        scaling = fit_scaling(self.scaling, training.bags, training.labels, self.n_jobs)
        instances = np.asarray(scaling.apply(training.bags).instances, dtype=np.float64)
        centre = instances.mean(axis=0)
        words = find_prototypes(instances - centre, n_words, check_random_state(self.random_state)) + centre
        return Codebook(scaling, words, min(n_nearest, max(len(words) // 4, 1)))
