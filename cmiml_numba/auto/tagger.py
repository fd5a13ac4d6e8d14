"""The AutoTagger estimator."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.auto.choice import choose_and_fit
from cmiml_numba.data.collection import Collection, groups_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.labels import is_frame
from cmiml_numba.data.near_duplicates import merged_groups
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.validation import check_positive
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.media.chain import Chain, can, takes
from cmiml_numba.media.medium import Medium, Parts
from cmiml_numba.media.reading import medium_of
from cmiml_numba.models.answers import with_evidence
from cmiml_numba.models.audit.audited import Audited
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import either, score_table
from cmiml_numba.models.locating import TagLocator, checked_training
from cmiml_numba.registry import Can
from cmiml_numba.runtime.messages import calling_items
from cmiml_numba.runtime.progress import announce
from cmiml_numba.state.estimator import set_live

# Only photos may be given by their paths.
_FILE_TO_READ = re.compile(r"(\S*|[^.\n]*[/\\][^.\n]*)\.(txt|md|h5|hdf5|npy|pt)", re.IGNORECASE)


class AutoTagger(Audited):
    """Choose this unless you need one particular method: it takes photos, documents, slides or bags.

    It tags them, locates each tag and finds the wrong ones, with nothing to set. It picks the encoder for the
    kind of data, and the model from how well the training tags are predicted when they are held out. For
    documents, the model that it picks also learns from their words. One line on stderr says what it picked.

    Parameters
    ----------
    encoder : PhotoRegions or TextPassages, optional
        Turns the items into bags, in place of the encoder that it would pick.
    model : estimator, optional
        One of this package's, in place of the model that it would pick.
    memory_budget : float
        Bytes that a model of bags may take beside the data, if it is picked here.
    device : str
        Where torch runs a network that is picked here, such as "cpu" or "cuda".
    random_state : int, RandomState or None
        Seeds the parts that are picked here.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        1 shows a network's progress and says what was learned. 2 says instead what was picked, and why.

    Attributes
    ----------
    model_ : estimator or Pipeline
        The fitted model, after its encoder if it has one.
    choice_ : str
        What was picked, and why.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> items = cm.Dataset(bags, [[1, 0], [0, 1], [1, 1]] * 8, ["low", "high"])
    >>> model = cm.AutoTagger().fit(items)
    >>> list(model.locate([[[5.1], [5.0]]]))
    [FoundInstances(0, 2 instances, tags=['high'])]

    See Also
    --------
    PhotoTagger : What it picks for photos.
    TagFinder : What it picks when a tag lies on a small part of an item.
    Tagger : What it picks when the tags cover most of each item.

    References
    ----------
    Zhou, Zhang, Huang and Li, "Multi-Instance Multi-Label Learning", Artificial Intelligence, 2012.
    Weinberger et al., "Feature Hashing for Large Scale Multitask Learning", ICML, 2009.
    Elkan and Noto, "Learning Classifiers from Only Positive and Unlabeled Data", KDD, 2008.
    """

    model_: Any
    choice_: str

    def __init__(
        self,
        *,
        encoder: Any = None,
        model: Any = None,
        memory_budget: float = 4e9,
        device: str = "cpu",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 1,
    ) -> None:
        self.encoder = encoder
        self.model = model
        self.memory_budget = memory_budget
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        items: Any,
        Y: Any = None,
        verified: Any = None,
        *,
        original: Any = None,
        y: Any = None,
        groups: Any = None,
        evidence: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn from items and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        items : collection or list
            What :func:`read` returns; or photos' paths or arrays, texts, bags or ``Partitions``.
        Y : (n_items, n_labels) array or DataFrame, optional
            Their tags, with NaN for unknown; or one class's name for each. By default the collection's own.
        verified : (n_items, n_labels) mask, optional
            The cells of ``Y`` that a person has checked. They are taken as true, and leave the audit.
        original : as ``Y``, optional
            The tags before they were checked. The faults that were found then tell the audit how many remain.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_items,) array, optional
            Each item's patient, site or the like, which is always held out whole. By default the
            collection's own. Near-identical photos or documents form a group too.
        evidence : DataFrame, optional
            Answers about single passages or patches: ``bag_id``, ``position`` from 0, ``label``, and
            ``present`` as yes or no. A yes gives its item the tag, and a no takes none away. A yes to
            a class such as "normal" says only that the instance has no other class.
        client : distributed.Client, optional
            A Dask cluster on which photos are indexed, or a model of bags is fitted.

        Returns
        -------
        self
        """
        items = _listed(items)
        medium = medium_of(items, self._given_takes())
        encoder, model, advice = self._parts(medium)
        if verified is not None and model is not None and not can(model, Can.VERIFY):
            raise ValueError(f"{type(model).__name__} makes no use of verified: leave it out")
        if evidence is not None and (
            isinstance(items, Partitions) or not isinstance(model, TagLocator | None)
        ):
            raise ValueError("evidence needs Tagger, TagFinder or TagAligner, and the items on this machine")
        Y = either(Y, y)
        groups = groups_of(items, groups)
        fit_params: dict[str, Any] = {}
        class_values = None
        if not isinstance(items, Partitions):
            tags = medium.reading.tags(items, Y, verified, original)
            tags = with_evidence(tags, evidence, getattr(items, "bag_ids", None))
            # The model within answers with a column for each tag, and this one turns that into classes.
            Y, class_values = replace(tags, class_values=None), tags.class_values
        elif verified is not None:
            fit_params = {"verified": verified, "original": original}
        if encoder is not None:
            groups = merged_groups(
                check_groups(groups, len(items)), medium.encoding.near_duplicates(items, self.n_jobs)
            )
        with calling_items(medium.noun):
            bags = items if encoder is None else encoder.fit_transform(items, Y)
            Y = medium.encoding.with_seeds(encoder, bags, Y)
            if client is not None and takes(model) != "bags":
                fit_params["client"] = client
            elif client is not None and _needs_second_stage(bags, Y, model):
                announce("Words and answers about instances are learned on this machine.", self.verbose)
            elif client is not None:
                bags, Y = Partitions._spread(client, Dataset(getattr(bags, "bags", bags), Y)), None
            if model is None:
                training = checked_training(bags, Y, groups, **fit_params)
                budget = check_positive("memory_budget", self.memory_budget)
                model, reason = choose_and_fit(training, budget, self.random_state, self.n_jobs)
            else:
                reason = ""
                model.fit(bags, Y, **fit_params, **({} if groups is None else {"groups": groups}))
        if encoder is not None:
            # Another machine may encode the same item to other bits.
            model._having_seen(medium.encoding.digests(items), ~np.isnan(tags.cells))
        choice = _described(encoder, model, f"{len(items)} {medium.plural}", reason, advice)
        learned = f"Learned from {len(items)} {medium.plural}. {advice}".strip()
        announce(choice if self.verbose > 1 else learned, self.verbose)
        return self._keep(model if encoder is None else make_pipeline(encoder, model), choice, class_values)

    def decision_function(self, items: Any) -> np.ndarray:
        """Score each tag for each item.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.

        Returns
        -------
        (n_items, n_labels) array
            Log odds, unless the given ``model`` has other scores; positive means present.
        """
        return self._as_asked(score_table(self._estimator(), self._encoded(items)))

    def predict(self, items: Any) -> np.ndarray:
        """Say which tags each item has.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.

        Returns
        -------
        (n_items, n_labels) array
            1 where :meth:`decision_function` is positive, else 0. The columns are ``label_names_``.
            If ``fit`` was given one column of classes, (n_items,) each item's class.
        """
        if "answers_classes_" in vars(self):
            return self._present(score_table(self, items))
        return self._estimator().predict(self._encoded(items))

    def predict_proba(self, items: Any) -> np.ndarray:
        """Give each item a probability for each tag.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.

        Returns
        -------
        (n_items, n_labels) array
            Calibrated on the training items' held-out scores.
        """
        return self._offered("predict_proba")(self._encoded(items))

    def predict_instance_proba(self, items: Any, Y: Any = None) -> np.ndarray:
        """Give each passage, patch or instance a probability for each tag. For photos, use :meth:`locate`.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.
        Y : (n_items, n_labels) array or DataFrame, optional
            Their tags. A tagged item's instances get only its tags; the others follow the predicted ones.

        Returns
        -------
        (n_instances, n_labels) array
            The rows are the instances, item after item.
        """
        return self._offered("predict_instance_proba")(self._encoded(items, Y), self._by_column(Y))

    def predict_instances(self, items: Any, Y: Any = None) -> np.ndarray:
        """Give each passage, patch or instance its likeliest tag. For photos, use :meth:`locate`.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.
        Y : (n_items, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged item get one of its tags; the others may get any.

        Returns
        -------
        (n_instances,) array
            A position in ``label_names_`` for each instance, or -1 for none.
        """
        return self._offered("predict_instances")(self._encoded(items, Y), self._by_column(Y))

    def score(self, items: Any, Y: Any = None, *, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the items' tags are ranked.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.
        Y : (n_items, n_labels) array or DataFrame, optional
            Their true tags; by default the collection's own. A frame's columns are matched by name.
        y : as ``Y``, optional
            scikit-learn's name for it.
        sample_weight : (n_items,) array, optional
            How much each counts.

        Returns
        -------
        float
            Average precision, as in :func:`annotation_scores`.
        """
        Y = self._true_tags(items, either(Y, y))
        return self._average_precision(items, Y, sample_weight)

    def locate(self, items: Any, Y: Any = None) -> Iterator[Any]:
        """Find where each tag lies in each item.

        Parameters
        ----------
        items : collection or list
            Of the training items' kind.
        Y : (n_items, n_labels) array or DataFrame, optional
            The tags to locate. By default, and for an item that has none, the predicted ones.

        Returns
        -------
        iterator of PhotoMaps or FoundInstances
            One for each item, in order, worked out as they are asked for. Each has ``tags`` and ``to_frame``.
        """
        items = _listed(items)
        return self._medium(items).showing.locate(
            self._chain(), items, None if Y is None else self._true_tags(items, Y)
        )

    def describe_tags(self) -> pd.DataFrame:
        """Say how each tag was understood.

        Returns
        -------
        DataFrame
            One row a tag, indexed by its name: see :meth:`PhotoTagger.describe_tags` for photos, and
            :meth:`Tagger.describe_tags` for all else.
        """
        return self._offered("describe_tags")()

    @classmethod
    def _around(cls, model: Any) -> AutoTagger:
        """Any fitted model of tags, behind this interface."""
        return model if isinstance(model, AutoTagger) else cls()._keep(model, "")

    def _keep(self, model: Any, choice: str, class_values: np.ndarray | None = None) -> Self:
        labels = self._label_fields(Chain.of(model).estimator.label_names_, class_values=class_values)
        return self._replace_fit({"model_": model, "choice_": choice, **labels})

    def _given_takes(self) -> str | None:
        """What the given parts say of the items, which spares guessing it from a plain list."""
        given = [takes(part) for part in (self.encoder, self.model) if part is not None]
        return next((kind for kind in given if kind != "bags"), None)

    def _parts(self, medium: Medium) -> Parts:
        encoder, model = (None if part is None else clone(part) for part in (self.encoder, self.model))
        running = {"random_state": self.random_state, "n_jobs": self.n_jobs, "verbose": self.verbose}
        parts = medium.encoding.pick(encoder, model, running)
        for given, part in ((encoder, parts.encoder), (model, parts.model)):
            if given is None:
                set_live(part, device=self.device)
        return parts

    def _chain(self) -> Chain:
        check_is_fitted(self)
        return Chain.of(self.model_)

    def _estimator(self) -> Any:
        return self._chain().estimator

    def _medium(self, items: Any) -> Medium:
        return medium_of(items, takes(self._chain().first))

    def _encoded(self, items: Any, Y: Any = None) -> Any:
        items = _listed(items)
        self._medium(items)  # It refuses a collection of another kind.
        if Y is not None:
            self._true_tags(items, Y)  # And this refuses rows in another order.
        return self._chain().encoded(items)

    def _offered(self, method: str) -> Any:
        if not hasattr(self._estimator(), method):
            advice = "; locate gives its maps" * hasattr(self._estimator(), "locate")
            raise AttributeError(f"this model is a {self._chain().method}, which has no {method}{advice}")
        return getattr(self._estimator(), method)

    def _audit(self) -> Audit:
        self._offered("audit")
        return self._estimator()._audit()

    def _lie_together(self) -> Any:
        return self._estimator()._lie_together()

    def _bag_ids(self) -> list[str | int] | None:
        return self._estimator()._bag_ids()

    def _fitted_parts(self) -> list[Any]:
        return [self.__dict__.get("model_")]


def _needs_second_stage(bags: Any, Y: Any, model: Any) -> bool:
    has_words = model is None and getattr(getattr(bags, "bags", bags), "passages", None)
    return bool(has_words) or any(getattr(Y, "evidence", ()))


def _listed(items: Any) -> Any:
    """The items in a form that can be looked at more than once."""
    if isinstance(items, str | os.PathLike):
        raise ValueError(f"give a collection or a list, not one path or text: try read({str(items)[:60]!r})")
    first = items[0] if isinstance(items, list | tuple) and items else None
    if isinstance(first, str | os.PathLike) and _FILE_TO_READ.fullmatch(str(first)):
        raise ValueError(f"give the files' contents, not their names: try read() on the folder of {first}")
    if isinstance(items, Collection | Partitions | Sequence | np.ndarray) or hasattr(items, "offsets"):
        return items
    if is_frame(items) or isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise ValueError(f"give a collection, or a list of photos, texts or bags, not {type(items).__name__}")
    return list(items)


def _described(encoder: Any, model: Any, items: str, reason: str, advice: str) -> str:
    features = f" with {encoder._summary()}" if hasattr(encoder, "_summary") else ""
    return (
        f"Fitted {type(model).__name__} on {items}{features}{reason and ', as ' + reason}. {advice}".strip()
    )
