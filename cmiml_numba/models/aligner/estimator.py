"""The TagAligner estimator."""

from typing import Annotated, Any, Self

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_count, check_fraction, check_positive
from cmiml_numba.models.aligner.accounts import EVERYWHERE
from cmiml_numba.models.aligner.fitting import Location, locate
from cmiml_numba.models.aligner.locator import Locator
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.assignment import Sharing
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.defaults import positive_or_auto
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.models.locating import TagLocator
from cmiml_numba.models.tag_problems import warn_of_tags
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tag_table.rules import TagRules
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import MAY_BE_ABSENT, OF_TRAINING_ITEMS, Alias


class TagAligner(TagLocator):
    """Label every instance from its bag's tags, some of which may be false.

    Each instance holds a distribution over its bag's tags. A round scores every instance by kernel ridge
    regression on the distributions *of the other bags*, so that no bag can confirm itself; judges from
    those scores which tags are false; and shares each bag out anew among its trusted tags. Time and memory
    are linear in the number of instances.

    The instances of a bag with no tags are labelled freely. A bag's scores are log odds.

    Parameters
    ----------
    allow_none : bool
        Let an instance have none of the tags, with the label -1. For tags that cover only part of a bag.
        Those that cover very little are then found as :class:`TagFinder` finds them.
    share : float
        The part of an even split of its bag that each trusted tag should keep, from 0 to 1.
    cohesion : float
        How much similar instances of one bag pull towards one label.
    doubt_tags : bool
        Estimate which tags are false, and let those go unused.
    ridge : float or "auto"
        ``"auto"`` is the one with the least left-out error, times the instances per given tag.
    n_landmarks : int
        The kernel is approximated on this many training instances.
    n_rounds : int
        Rounds of scoring, judging and sharing out.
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
    accounts_ = Alias("predictor_.accounts")
    sharpness_ = Alias("predictor_.aligner.sharpness")
    careless_ = Alias("predictor_.aligner.judge.careless")
    false_rate_ = Alias("predictor_.aligner.judge.false_rate")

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
        memory_budget: float = 4e9,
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

        def probabilities(block: Bags, tags: np.ndarray, support: np.ndarray | None) -> np.ndarray:
            first = self.predictor_.instance_probabilities(block, tags, support, self.n_jobs)
            return self._revised(first, block, tags)

        return self._by_instance(probabilities, bags, Y, support)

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

        def likeliest(block: Bags, tags: np.ndarray, support: np.ndarray | None) -> np.ndarray:
            return self._likeliest(self.predict_instance_proba(block, tags, support), block, tags)

        return self._by_instance(likeliest, bags, Y, support)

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
        self._add_fit({"tags_": audit.tags, "support_": audit.support})
        self._add_fit({"suspicion_": audit.suspicion * audit.tags})
        return super()._with_table(given, rows, rules, audit)

    def _settings(self) -> AlignerSettings:
        share = check_fraction("share", self.share)
        n_landmarks = check_count("n_landmarks", self.n_landmarks)
        finder = FinderSettings(
            n_landmarks=min(n_landmarks, FinderSettings.n_landmarks),
            scaling=self.scaling,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            shareable=bool(self.shareable),
        )
        return AlignerSettings(
            Sharing(share, check_positive("cohesion", self.cohesion, or_zero=True), bool(self.doubt_tags)),
            allow_none=bool(self.allow_none),
            ridge=positive_or_auto("ridge", self.ridge),
            n_landmarks=n_landmarks,
            n_rounds=check_count("n_rounds", self.n_rounds),
            scaling=self.scaling,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            shareable=bool(self.shareable),
            finder=finder if self.allow_none else None,
            memory_budget=check_positive("memory_budget", self.memory_budget),
        )

    def _fitted_as(self, training: Training, location: Location) -> Self:
        """A copy that holds this fit. Tagger's own fit gives one too."""
        warn_of_tags(training.labels, location.locator.having(EVERYWHERE), training.label_names)
        fields = {
            "predictor_": location.locator,
            "ridge_": location.ridge,
            "instance_labels_": location.instance_labels,
            "instance_probabilities_": location.probabilities,
            "shares_": location.shares,
            "support_": expit(location.logits),
            "suspicion_": location.suspicion,
            "tags_": training.labels > 0,
            "bag_ids_": training.bag_ids,
        }
        return self._copy_with(self._input_fields(training) | fields)
