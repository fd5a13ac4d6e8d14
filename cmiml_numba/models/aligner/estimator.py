"""The TagAligner estimator."""

from typing import Annotated, Any, Self

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_count, check_fraction, check_positive
from cmiml_numba.models.aligner.fitting import Location, locate
from cmiml_numba.models.aligner.locator import Locator
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.aligner.strategies import EVERYWHERE
from cmiml_numba.models.assignment import Assignment
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.defaults import MEMORY_BUDGET, positive_or_auto
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.models.locating import TagLocator
from cmiml_numba.models.tag_problems import warn_of_tags
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tag_table.rules import TagRules
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import MAY_BE_ABSENT, OF_TRAINING_ITEMS, Alias


class TagAligner(TagLocator):
    """Choose this to label the instances of bags whose tags cover them, and of which some may be false.

    Each instance holds a distribution over its bag's tags. A round scores every instance by kernel ridge
    regression on the distributions *of the other bags*, so that no bag can confirm itself; judges from
    those scores which tags are false; and assigns each bag's instances anew to its trusted tags. Time and
    memory are linear in the number of instances.

    The instances of a bag with no tags are labelled freely. A bag's scores are log odds.

    Parameters
    ----------
    allow_none : bool
        Let an instance have none of the tags, with the label -1. For tags that cover only part of a bag.
        Those that cover very little are then found as :class:`TagFinder` finds them.
    share : float
        The fraction of an even split of its bag that each trusted tag should keep, from 0 to 1.
    cohesion : float
        How much similar instances of one bag pull towards one label.
    doubt_tags : bool
        Estimate which tags are false, and let those go unused.
    ridge : float or "auto"
        ``"auto"`` is the one with the least left-out error, times the instances per given tag.
    n_landmarks : int
        The kernel is approximated on this many training instances.
    n_rounds : int
        Rounds of scoring, judging and assigning.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    memory_budget : float
        Bytes that a fit may take beside the data. It streams to keep to them, and failing that takes fewer
        landmarks and warns.
    shareable : bool
        Make each landmark the mean of instances from three bags, so that no training instance is kept. False
        keeps training instances, which is quicker on small data.
    random_state : int, RandomState or None
        Seeds the landmarks.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    instance_labels_ : (n_instances,) the training instances' labels
    instance_probabilities_ : (n_instances, n_labels); what a row lacks of 1 is the probability of none
    support_ : (n_bags, n_labels) the probability of each tag, judged without the bag's own tags
    suspicion_ : (n_bags, n_labels) the probability that a given tag is false
    shares_ : (n_labels,) how much of its bag each tag covers
    ridge_, sharpness_, careless_, false_rate_ : the fitted settings

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.TagAligner().fit(bags, tags)
    >>> model.predict_instances([[[5.1], [0.1]]]).tolist()
    [1, 0]

    See Also
    --------
    Tagger : Builds on this, and tags new bags better.
    TagFinder : For tags that lie on few of their bags' instances.
    VSCAligner : The alignment paper's method for the same task.

    References
    ----------
    Cour, Sapp and Taskar, "Learning from Partial Labels", JMLR, 2011.
    Cuturi, "Sinkhorn Distances: Lightspeed Computation of Optimal Transport", NIPS, 2013.
    Williams and Seeger, "Using the Nyström Method to Speed Up Kernel Machines", NIPS, 2000.
    """

    predictor_: Locator
    shares_: np.ndarray
    ridge_: float
    audit_: Annotated[Audit, MAY_BE_ABSENT]
    instance_probabilities_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    support_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    suspicion_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    tags_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    bag_ids_: Annotated[list[str | int] | None, OF_TRAINING_ITEMS]
    strategies_ = Alias("predictor_.strategies")
    sharpness_ = Alias("predictor_.aligner.sharpness")
    careless_ = Alias("predictor_.aligner.noise.careless")
    false_rate_ = Alias("predictor_.aligner.noise.false_rate")

    def __init__(
        self,
        allow_none: bool = False,
        *,
        share: float = 0.8,
        cohesion: float = 0.4,
        doubt_tags: bool = True,
        ridge: float | str = "auto",
        n_landmarks: int = 1500,
        n_rounds: int = 15,
        scaling: str = "auto",
        memory_budget: float = MEMORY_BUDGET,
        shareable: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.allow_none = allow_none
        self.share = share
        self.cohesion = cohesion
        self.doubt_tags = doubt_tags
        self.ridge = ridge
        self.n_landmarks = n_landmarks
        self.n_rounds = n_rounds
        self.scaling = scaling
        self.memory_budget = memory_budget
        self.shareable = shareable
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(  # type: ignore[override]
        self, bags: Any, Y: Any = None, *, y: Any = None, groups: Any = None, evidence: Any = None
    ) -> Self:
        """Learn from bags and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags, Y, y, groups, evidence : as in :meth:`TagFinder.fit`
            The training bags, their tags, and any answers about single instances.

        Returns
        -------
        self
        """
        return super().fit(bags, Y, y=y, groups=groups, evidence=evidence)

    def bag_evidence(self, bags: Any) -> np.ndarray:
        """Sum up what each bag's instances say of each tag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.

        Returns
        -------
        (n_bags, n_labels, 3) array
            The instances' maximum score, the log of their summed probability, and their maximum probability.
        """
        return self._by_bag(lambda block: self.predictor_.aligner.evidence(block, self.n_jobs), bags)

    def predict_instance_proba(self, bags: Any, Y: Any = None, support: Any = None) -> np.ndarray:
        """Give each instance of new bags a probability for each tag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.
        Y : (n_bags, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged bag get only its tags; the others follow the predicted ones.
        support : (n_bags, n_labels) array, optional
            Replaces this model's own probability that each bag has each tag.

        Returns
        -------
        (n_instances, n_labels) array
            What a row lacks of 1 is the probability of none of the tags.
        """
        return self._by_instance(self._instance_probabilities, bags, Y, support)

    def predict_instances(self, bags: Any, Y: Any = None, support: Any = None) -> np.ndarray:
        """Label each instance of new bags.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.
        Y : (n_bags, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged bag get only its tags; the others follow the predicted ones.
        support : (n_bags, n_labels) array, optional
            Replaces this model's own probability that each bag has each tag.

        Returns
        -------
        (n_instances,) array
            The likeliest label index by :meth:`predict_instance_proba`; -1 for none.
        """
        return self._by_instance(self._label_instances, bags, Y, support)

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return self.predictor_.bag_logits(bags, self.bag_evidence(bags), self.n_jobs)

    def _scaling(self) -> str:
        return self.predictor_.aligner.scaling.kind

    def _audit(self) -> Audit:
        return vars(self).get("audit_") or Audit.of_false_tags(self.tags_, self.support_, self.suspicion_)

    def _learn_once(self, training: Training) -> Learned:
        location = locate(training.bags, training.labels, self._settings(), training.groups)
        return Learned(self._fitted_as(training, location), location.logits, None, location.logits)

    def _with_table(self, given: Training, rows: np.ndarray, rules: TagRules, audit: Audit) -> Self:
        self.tags_ = audit.tags
        self.support_ = audit.support
        self.suspicion_ = audit.suspicion * audit.tags
        return super()._with_table(given, rows, rules, audit)

    def _settings(self) -> AlignerSettings:
        share = check_fraction("share", self.share)
        n_landmarks = check_count("n_landmarks", self.n_landmarks)
        common: dict[str, Any] = {
            "scaling": self.scaling,
            "memory_budget": check_positive("memory_budget", self.memory_budget),
            "shareable": bool(self.shareable),
            "random_state": self.random_state,
            "n_jobs": self.n_jobs,
            "verbose": self.verbose,
        }
        return AlignerSettings(
            Assignment(share, check_positive("cohesion", self.cohesion, or_zero=True), bool(self.doubt_tags)),
            allow_none=bool(self.allow_none),
            ridge=positive_or_auto("ridge", self.ridge),
            n_landmarks=n_landmarks,
            n_rounds=check_count("n_rounds", self.n_rounds),
            finder=FinderSettings(n_landmarks=min(n_landmarks, FinderSettings.n_landmarks), **common),
            **common,
        )

    def _fitted_as(self, training: Training, location: Location) -> Self:
        """A copy that holds this fit. Tagger's own fit gives one too."""
        warn_of_tags(training.labels, location.locator.having(EVERYWHERE), training.label_names)
        fields = {
            "predictor_": location.locator,
            "ridge_": location.ridge,
            "instance_labels_": location.instance_labels,
            "instance_probabilities_": location.probabilities,
            "shares_": location.fractions,
            "support_": expit(location.logits),
            "suspicion_": location.suspicion,
            "tags_": training.labels > 0,
            "bag_ids_": training.bag_ids,
        }
        return self._copy_with(self._input_fields(training) | fields)
