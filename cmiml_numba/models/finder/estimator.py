"""The TagFinder estimator."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.defaults import positive_or_auto
from cmiml_numba.models.finder.fitting import Finding, find_tags
from cmiml_numba.models.finder.predictor import FinderPredictor
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.models.locating import TagLocator
from cmiml_numba.models.tag_problems import are_everywhere, warn_of_tags
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import OF_TRAINING_ITEMS, Alias, StoredAs


class TagFinder(TagLocator):
    """Choose this when a tag may lie on only a few instances of its bag, as a tumour does on a slide.

    It finds the instances that carry each tag, be they one in hundreds or all of a bag. Each tag has its own
    score, so an instance may have no tag, one or several. A round regresses the score, by kernel ridge
    regression, on the tag's examples, and then picks those anew: the instances that stand out in each tagged
    bag count for the tag, and those that stand out in the other bags count against it. Each tag's settings,
    the fraction of a bag that it covers and its rates of false and missing tags come from held-out bags. Time
    and memory are linear in the instances.

    A bag's scores are log odds.

    Parameters
    ----------
    ridge : float or "auto"
        The regression's penalty, for features of total variance 1. ``"auto"`` tries 0.4, 2 and 10.
    n_landmarks : int
        The kernel is approximated on this many training instances.
    n_rounds : int
        Rounds of regressing and picking examples.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`. ``"auto"`` compares them on held-out bags.
    memory_budget : float
        Bytes that a fit may take beside the data. Kernel features that do not fit are computed again in each
        round. Failing that, it takes fewer landmarks and warns.
    shareable : bool
        Make each landmark the mean of instances from three bags, so that no training instance is kept. False
        keeps training instances, which is quicker on small data.
    random_state : int, RandomState or None
        Seeds the landmarks and the folds.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    instance_labels_ : (n_instances,) each training instance's likeliest tag, or -1
    instance_probabilities_ : (n_instances, n_labels), from models that had not seen the instance's bag
    shares_ : (n_labels,) how much of its bag each tag covers
    support_ : (n_bags, n_labels) the probability of each tag, whether it was given or not
    suspicion_ : (n_bags, n_labels) the probability that a cell of the training tags is wrong
    ridges_ : (n_labels,) each tag's penalty

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> bags = np.random.default_rng(0).normal(size=(60, 20, 3))
    >>> bags[:30, 7] += 6  # one instance in twenty carries the tag
    >>> model = cm.TagFinder().fit(bags[1:], np.arange(1, 60) < 30)
    >>> np.flatnonzero(model.predict_instance_proba(bags[:1]) > 0.5).tolist()
    [7]

    See Also
    --------
    TagAligner : For tags that cover their bags between them.
    Tagger : Also judges each bag as a whole.

    References
    ----------
    Andrews, Tsochantaridis and Hofmann, "Support Vector Machines for Multiple-Instance Learning", NIPS, 2002.
    Williams and Seeger, "Using the Nyström Method to Speed Up Kernel Machines", NIPS, 2000.
    """

    predictor_: FinderPredictor
    instance_probabilities_: Annotated[np.ndarray, OF_TRAINING_ITEMS]
    strategies_: Annotated[list[str], StoredAs("accounts_")]  # see aligner/strategies.py
    shares_: np.ndarray
    ridges_: np.ndarray
    audit_: Audit
    bag_ids_: Annotated[list[str | int] | None, OF_TRAINING_ITEMS]
    tags_ = Alias("audit_.tags")
    support_ = Alias("audit_.support")
    suspicion_ = Alias("audit_.suspicion")

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        n_landmarks: int = 1000,
        n_rounds: int = 8,
        scaling: str = "auto",
        memory_budget: float = 2e9,
        shareable: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ridge = ridge
        self.n_landmarks = n_landmarks
        self.n_rounds = n_rounds
        self.scaling = scaling
        self.memory_budget = memory_budget
        self.shareable = shareable
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn_once(self, training: Training) -> Learned:
        return self._learned(training, self._find(training))

    def _find(self, training: Training, is_quick: bool = False) -> Finding:
        settings = replace(self._settings(), is_quick=is_quick)
        return find_tags(training.bags, training.marks, settings, groups=training.groups)

    def _settings(self) -> FinderSettings:
        ridge = positive_or_auto("ridge", self.ridge)
        return FinderSettings(
            ridges=FinderSettings.ridges if ridge is None else (ridge,),
            n_landmarks=check_count("n_landmarks", self.n_landmarks),
            n_rounds=check_count("n_rounds", self.n_rounds),
            scaling=self.scaling,
            memory_budget=check_positive("memory_budget", self.memory_budget),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            shareable=bool(self.shareable),
        )

    def _learned(self, training: Training, finding: Finding) -> Learned:
        everywhere = are_everywhere(finding.logits, training.labels)
        warn_of_tags(training.labels, everywhere, training.label_names)
        fields = {
            "predictor_": finding.predictor,
            "instance_labels_": finding.predictor.likeliest(finding.probabilities),
            "instance_probabilities_": finding.probabilities,
            "strategies_": np.where(everywhere, "everywhere", "own").tolist(),
            "shares_": np.where(everywhere, np.nan, finding.fractions),
            "ridges_": np.array([ridge for _, ridge in finding.chosen]),
        }
        model = self._copy_with(self._input_fields(training) | fields)
        return Learned(model, finding.logits, finding.logits[..., None], finding.logits, masks_unknown=True)

    def _scaling(self) -> str:
        return self.predictor_.similarities.scaling.kind

    def _audit(self) -> Audit:
        return self.audit_
