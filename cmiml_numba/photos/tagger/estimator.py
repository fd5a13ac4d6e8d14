"""The PhotoTagger estimator."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.collection import groups_of
from cmiml_numba.data.names import match_names
from cmiml_numba.data.near_duplicates import merged_groups
from cmiml_numba.data.tag_table import phrases_of
from cmiml_numba.kernels.distances import unit
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import either, score_table
from cmiml_numba.models.tag_problems import warn_of_tags
from cmiml_numba.models.tag_table.fitting import TableLearner, rows_to_learn_from
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tag_table.new_tags import new_tags_of, with_seeds
from cmiml_numba.models.tag_table.rules import TagRules, rules_of
from cmiml_numba.models.training import Training
from cmiml_numba.photos.collection import Photos, check_photo_rows, listed_photos, photo_digests
from cmiml_numba.photos.encoding.detector import DEFAULT_DETECTOR, Detector
from cmiml_numba.photos.encoding.index import JointModel, Networks, PhotoIndex
from cmiml_numba.photos.encoding.joint_network import DEFAULT_JOINT_MODEL
from cmiml_numba.photos.encoding.network import Backbone
from cmiml_numba.photos.encoding.segmenter import DEFAULT_SEGMENTER
from cmiml_numba.photos.encoding.signatures import N_DETAILS, bursts_of, pixels_of, unreadable_photos
from cmiml_numba.photos.keywords.reading import tags_of_photos
from cmiml_numba.photos.pixels.files import is_path
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.photos.tagger.fitting import fit_photo_tagger
from cmiml_numba.photos.tagger.kinds import BACKDROP, THING
from cmiml_numba.photos.tagger.locating import ObjectLocator
from cmiml_numba.photos.tagger.names import PhotoSearchSpace
from cmiml_numba.photos.tagger.objects import N_EXAMPLES, TRUSTED, ObjectModel, Scene
from cmiml_numba.photos.tagger.predictor import FinePhoto, PhotoPredictor
from cmiml_numba.photos.tagger.teaching import taught
from cmiml_numba.runtime.messages import calling_items, listed
from cmiml_numba.runtime.pretrained import is_folder_version, one_thread_a_call
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads, map_on_threads
from cmiml_numba.state.fields import OF_TRAINING_ITEMS, Alias

_LOCATED_AT_ONCE = 16
_SAME_MAP = 0.9  # the cosine between two maps' weights


class PhotoTagger(TableLearner):
    """Tag photos, and draw each tag's map, mask and boxes, learned from the photos' tags alone.

    Two pretrained networks describe each photo, and are not trained. A tag is judged by three kinds of
    evidence: the whole photo, the regions where the tag's map is highest, and how well the tag's name fits.
    Each map is a ridge regression on the regions that the tag claims in its photos. A *thing* claims only
    regions that look like objects, so that "boat" does not take the water. A *backdrop* claims only what no
    thing does. Masks follow the photo's edges, and those of two tags of one kind may overlap.

    Each object of a thing gets its box from a pretrained detector, and its outline from a segmenter. These
    run only where tags are located, and on a sample of the photos if a tag has nothing but its name. The
    other networks run once for each picture, and an index keeps the result. It needs the ``deep`` extra.

    Parameters
    ----------
    things, backdrops : names of tags
        These tags get that kind. The others' is decided from the data: see :meth:`describe_tags`.
    backbone : str or path
        A DINOv2 model: its name on the Hugging Face Hub, or a folder with its configuration and safetensors.
    joint_model : str or path
        A SigLIP model, which puts photos and words in one space; given in the same way.
    detector, segmenter : str or path
        An OWL-ViT model and a SAM 2 model; given in the same way.
    quick : bool
        Use the backbone alone. A new photo takes a quarter of the time, but rare tags are found less well,
        and the boxes are those of the maps' pieces.
    backbone_dtype : "auto", "float32" or "bfloat16"
        The numbers that the networks compute in. "auto" is bfloat16 on a device that has it.
    device : str
        Where torch runs the networks, such as "cpu" or "cuda".
    batch_size : int
        Photos that go through a network at once.
    random_state : int, RandomState or None
        Seeds the folds on which the tags' probabilities are calibrated.
    n_jobs : int or None
        Photos worked on at once; None means one a core. The result does not depend on it.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    kinds_ : list of n_labels str
        "thing", "backdrop", or "unlocated" for a tag on no photo or on nearly all.
    shares_ : (n_labels,) how much of its photos' area each tag covers
    support_ : (n_photos, n_labels) the probability of each tag, whether it was given or not
    suspicion_ : (n_photos, n_labels) the probability that a cell of the training tags is wrong

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> model = cm.PhotoTagger(backdrops=["sky"])
    >>> model
    PhotoTagger(backdrops=['sky'])
    >>> photos = cm.read_photos("photos", "tags.csv")  # doctest: +SKIP
    >>> model.fit(photos.paths, photos.label_frame)  # doctest: +SKIP
    >>> [found.boxes for found in model.locate(["new.jpg"])]  # doctest: +SKIP

    See Also
    --------
    AutoTagger : Picks this model for photos.
    PhotoRegions : Turns photos into bags of features, for the other estimators.

    References
    ----------
    Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", TMLR, 2024.
    Zhai, Mustafa, Kolesnikov and Beyer, "Sigmoid Loss for Language Image Pre-Training", ICCV, 2023.
    Minderer et al., "Simple Open-Vocabulary Object Detection with Vision Transformers", ECCV, 2022.
    Ravi et al., "SAM 2: Segment Anything in Images and Videos", ICLR, 2025.
    Cinbis, Verbeek and Schmid, "Weakly Supervised Object Localization with Multi-Fold Multiple Instance
    Learning", IEEE TPAMI, 2017.
    """

    predictor_: PhotoPredictor
    thingness_: np.ndarray
    shares_: np.ndarray
    audit_: Audit
    bag_ids_: Annotated[list[str | int] | None, OF_TRAINING_ITEMS]
    tags_ = Alias("audit_.tags")
    support_ = Alias("audit_.support")
    suspicion_ = Alias("audit_.suspicion")
    kinds_ = Alias("predictor_.kinds")

    def __init__(
        self,
        *,
        things: Sequence[str] = (),
        backdrops: Sequence[str] = (),
        backbone: str | os.PathLike[str] = "facebook/dinov2-small",
        joint_model: str | os.PathLike[str] = DEFAULT_JOINT_MODEL,
        detector: str | os.PathLike[str] = DEFAULT_DETECTOR,
        segmenter: str | os.PathLike[str] = DEFAULT_SEGMENTER,
        quick: bool = False,
        backbone_dtype: str = "auto",
        device: str = "cpu",
        batch_size: int = 4,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.things = things
        self.backdrops = backdrops
        self.backbone = backbone
        self.joint_model = joint_model
        self.detector = detector
        self.segmenter = segmenter
        self.quick = quick
        self.backbone_dtype = backbone_dtype
        self.device = device
        self.batch_size = batch_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        photos: Iterable[Any],
        Y: Any = None,
        verified: Any = None,
        *,
        original: Any = None,
        y: Any = None,
        groups: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn from photos and their tags. A fit that is interrupted resumes from the index.

        Parameters
        ----------
        photos : Photos or list
            Paths, or arrays (h, w) or (h, w, channels).
        Y : (n_photos, n_labels) array or DataFrame
            Their tags, as 0/1, -1/+1 or booleans. A frame's columns name them. NaN is unknown.
        verified : (n_photos, n_labels) mask, optional
            The cells of ``Y`` that a person has checked. They are taken as true, and leave the audit.
        original : as ``Y``, optional
            The tags before they were checked. The faults that were found then tell the audit how many remain.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_photos,) array, optional
            Each photo's event or the like. A group is always held out whole. Near-identical photos form one.
        client : distributed.Client, optional
            A Dask cluster whose workers run the networks. They need the photos at the same paths.

        Returns
        -------
        self
        """
        entries = listed_photos(photos)
        tags = tags_of_photos(
            photos if isinstance(photos, Photos) else entries, either(Y, y), verified, original
        )
        check_photo_rows(entries, tags)
        n_given = (tags.cells == 1).sum(axis=0)
        networks = self._networks_to_fit()
        with calling_items("photo"):
            if networks.joint is not None and len(new := new_tags_of(tags)):
                whole = PhotoIndex(entries, networks, self.n_jobs, self.verbose, client)
                tags = taught(tags, new, whole, self._detector, partial(self._best_scores, entries, whole))
            tags = with_seeds(tags, lambda: self._search_space(entries, client))
            training = Training.of(entries, tags, groups_of(photos, groups), np.int8)
            overruled = self._overruled_kinds(training.label_names)
            # The networks need not see a photo of which nothing is known.
            used = rows_to_learn_from(training)
            index = PhotoIndex([entries[row] for row in used], networks, self.n_jobs, self.verbose, client)
            details = np.zeros((len(entries), N_DETAILS), np.int8)
            details[used] = [signature.details for signature in index.signatures]
            groups = merged_groups(training.groups, bursts_of(details))
            # From here on, a photo is its row in the index.
            training = training._replace(bags=np.searchsorted(used, range(len(entries))), groups=groups)
            self._fit_table(training, partial(self._learn_from, index, phrases_of(tags), overruled))
        self.rules_ = replace(self.rules_, n_tagged=n_given)  # The networks' marks are nobody's tags.
        self._in_memory = _Memory.of(self, entries, used, index)
        return self._having_seen(photo_digests([entries[row] for row in used]), training.known_cells[used])

    def _learn_from(
        self, index: PhotoIndex, phrases: list[str], overruled: dict[int, str], training: Training
    ) -> Learned:
        if len(training.bags) < 2:
            raise ValueError("a tag is learned by comparing photos, so at least 2 are needed")
        fit = fit_photo_tagger(index, training, phrases, overruled, check_random_state(self.random_state))
        warn_of_tags(training.labels, fit.everywhere, training.label_names)
        backbone, joint = index.networks
        assert backbone is not None
        places = os.fspath(self.detector), os.fspath(self.segmenter)
        name_weights = np.where(fit.trust >= TRUSTED, 1, fit.trust)
        predictor = replace(
            fit.predictor,
            objects=None if joint is None else ObjectModel(*places, phrases, fit.is_object, name_weights),
            backbone=os.fspath(self.backbone),
            backbone_version=backbone.source.version,
            backbone_dtype=backbone.dtype,
            joint_model=None if joint is None else os.fspath(self.joint_model),
            joint_version=None if joint is None else joint.source.version,
        )
        fields = {"predictor_": predictor, "thingness_": fit.maps.thingness, "shares_": fit.maps.shares}
        model = self._copy_with(
            fields | self._label_fields(training.label_names, training.is_signed, training.class_values)
        )
        return Learned(
            model,
            fit.held_out,
            fit.evidence,
            fit.held_out,
            logits_of=partial(_indexed_logits, predictor, index),
        )

    def _with_table(self, given: Training, rows: np.ndarray, rules: TagRules, audit: Audit) -> Self:
        self.bag_ids_ = given.bag_ids
        return super()._with_table(given, rows, rules, audit)

    def decision_function(self, photos: Iterable[Any]) -> np.ndarray:
        """Score each tag for each photo.

        Parameters
        ----------
        photos : Photos or list
            Paths, or arrays (h, w) or (h, w, channels).

        Returns
        -------
        (n_photos, n_labels) array
            Log odds; positive means present.
        """
        check_is_fitted(self)
        return self._as_asked(self._scores(self._logits(listed_photos(photos))))

    def predict(self, photos: Iterable[Any]) -> np.ndarray:
        """Say which tags each photo has.

        Parameters
        ----------
        photos : Photos or list
            Paths, or arrays (h, w) or (h, w, channels).

        Returns
        -------
        (n_photos, n_labels) array
            1 where :meth:`decision_function` is positive, else 0.
        """
        return self._present(score_table(self, photos))

    def predict_proba(self, photos: Iterable[Any]) -> np.ndarray:
        """Give each photo a probability for each tag.

        Parameters
        ----------
        photos : Photos or list
            Paths, or arrays (h, w) or (h, w, channels).

        Returns
        -------
        (n_photos, n_labels) array
            Calibrated on the training photos' held-out scores.
        """
        return self._probabilities(score_table(self, photos))

    def score(
        self, photos: Iterable[Any], Y: Any = None, *, y: Any = None, sample_weight: Any = None
    ) -> float:
        """Measure how well the photos' tags are ranked.

        Parameters
        ----------
        photos : Photos or list
            Paths, or arrays (h, w) or (h, w, channels).
        Y : (n_photos, n_labels) array or DataFrame
            Their true tags. A frame's columns are matched by name.
        y : as ``Y``, optional
            scikit-learn's name for it.
        sample_weight : (n_photos,) array, optional
            How much each counts.

        Returns
        -------
        float
            Average precision, as in :func:`annotation_scores`.
        """
        entries, Y = listed_photos(photos), self._true_tags(photos, either(Y, y))
        check_photo_rows(entries, Y)
        return self._average_precision(entries, Y, sample_weight)

    def locate(self, photos: Iterable[Any], Y: Any = None) -> Iterator[PhotoMaps]:
        """Find where each tag lies.

        Parameters
        ----------
        photos : Photos or list
            Paths, or arrays (h, w) or (h, w, channels).
        Y : (n_photos, n_labels) array or DataFrame, optional
            The tags to locate. A photo with none gets its predicted tags.

        Returns
        -------
        iterator of PhotoMaps
            One for each photo, in order. They are worked out a few at a time, as they are asked for. A tag
            that was given but is not there is among a photo's ``not_found``.
        """
        entries = listed_photos(photos)
        check_photo_rows(entries, Y)
        check_is_fitted(self)
        return self._maps(entries, self._given_tags(Y, len(entries)))

    def describe_tags(self) -> pd.DataFrame:
        """Say how each tag was understood.

        Returns
        -------
        DataFrame
            One row a tag, indexed by its name. ``n_photos`` have it, and it covers an estimated ``share`` of
            their area. Unless it was overruled, its ``kind`` is "thing" if its ``thingness`` is above 0.05:
            if it lies on the salient parts of its photos, and away from their borders. A ``note`` names the
            classes, and says why a tag is not predicted.
        """
        check_is_fitted(self)
        columns = {"kind": self.kinds_, "thingness": self.thingness_, "share": self.shares_}
        return self._described("n_photos", columns)

    def _audit(self) -> Audit:
        return self.audit_

    def _lie_together(self) -> np.ndarray:
        maps = unit(self.predictor_.maps.weights[:, :-1].T)
        return maps @ maps.T > _SAME_MAP

    def _bag_ids(self) -> list[str | int] | None:
        return self.bag_ids_

    def _overruled_kinds(self, label_names: list[str]) -> dict[int, str]:
        kinds: dict[int, str] = {}
        for kind, given in ((THING, self.things), (BACKDROP, self.backdrops)):
            names = (
                [given]
                if isinstance(given, str)
                else [str(name) for name in (() if given is None else given)]
            )
            for name, tag in zip(names, match_names(names, label_names), strict=True):
                if tag is None:
                    raise ValueError(f"the {kind} {name!r} is none of the tags {listed(label_names)}")
                if kinds.setdefault(tag, kind) != kind:
                    raise ValueError(f"{name!r} is named both as a thing and as a backdrop")
        return kinds

    def _logits(self, photos: list[Any]) -> np.ndarray:
        predictor = self.predictor_
        if predictor.space is None:
            rows = progress(
                self._on_fine_photos(predictor.unindexed_logits, photos),
                "photos",
                self.verbose,
                total=len(photos),
                unit="photo",
            )
            return np.array(list(rows))
        return _indexed_logits(predictor, self._index(photos), range(len(photos)))

    def _maps(self, photos: list[Any], given: np.ndarray) -> Iterator[PhotoMaps]:
        for start in range(0, len(photos), _LOCATED_AT_ONCE):
            chunk = photos[start : start + _LOCATED_AT_ONCE]
            probabilities = given[start : start + _LOCATED_AT_ONCE].astype(float)
            if len(untagged := np.flatnonzero(~probabilities.any(axis=1))):
                silent = copy(self).set_params(verbose=0)
                probabilities[untagged] = expit(score_table(silent, [chunk[row] for row in untagged]))
            yield from self._maps_of(chunk, probabilities > 0.5, probabilities)

    def _maps_of(
        self, photos: list[Any], is_given: np.ndarray, probabilities: np.ndarray
    ) -> Iterator[PhotoMaps]:
        def from_maps(photo: FinePhoto) -> PhotoMaps:
            tags = np.flatnonzero(is_given[photo.position])
            return self.predictor_.locate(photo, tags, probabilities[photo.position], self.label_names_)

        if self.predictor_.objects is None:
            return self._on_fine_photos(from_maps, photos)
        self._complete_fit()
        locator = self._locator()
        index = PhotoIndex(photos, self._networks(), self.n_jobs, 0)
        chances = expit(rules_of(self).scores(_indexed_logits(self.predictor_, index, range(len(photos)))))
        memory = vars(self).get("_in_memory")
        for row, signature in enumerate(index.signatures):
            if memory and signature.key in memory.rows:
                # The model has seen this photo with its tags, right or wrong.
                chances[row] = np.minimum(chances[row], self.support_[memory.rows[signature.key]] + 0.01)

        def with_objects(photo: FinePhoto) -> PhotoMaps:
            tags = np.flatnonzero(is_given[photo.position])
            return locator.locate(photo, index, tags, chances[photo.position], self.label_names_)

        return self._on_fine_photos(with_objects, photos)

    def _on_fine_photos(self, task: Callable[[FinePhoto], Any], photos: list[Any]) -> Iterator[Any]:
        """``task`` of each photo in order, with only a few of them in memory."""
        backbone, fitted = self._networks().backbone, self.predictor_
        assert backbone is not None

        def run(position: int) -> Any:
            return task(
                FinePhoto(
                    photos[position], position, backbone, fitted.reading.max_side, fitted.space is not None
                )
            )

        for start in range(0, len(photos), _LOCATED_AT_ONCE):
            yield from self._side_by_side(run, range(start, min(start + _LOCATED_AT_ONCE, len(photos))))

    def _side_by_side(self, task: Callable[[int], Any], rows: Sequence[int], title: str = "") -> list[Any]:
        """One thread a photo is faster than all the threads on each."""
        with (
            one_thread_a_call() if len(rows) > 1 and self.device == "cpu" else nullcontext(),
            blas_threads(1),
        ):
            results = map_on_threads(task, rows, self.n_jobs)
            return list(progress(results, title, self.verbose * bool(title), total=len(rows), unit="photo"))

    def _detector(self) -> Detector:
        return Detector.named(self.detector, None, self.backbone_dtype, self.device)

    def _best_scores(
        self, photos: list[Any], index: PhotoIndex, detector: Detector, rows: np.ndarray, names: np.ndarray
    ) -> np.ndarray:
        def best(row: int) -> np.ndarray:
            return detector.proposals(photos[row], index.signatures[row].key).scores(names).max(axis=0)

        return np.array(self._side_by_side(best, rows.tolist(), "detecting"))

    def _locator(self) -> ObjectLocator:
        objects = self.predictor_.objects
        assert objects is not None
        detector = _place_now(objects.detector, objects.detector_version, self.detector)
        return ObjectLocator(self.predictor_, rules_of(self).parents, detector, self.device)

    def _complete_fit(self) -> None:
        """Learn the objects of the tags whose names are not trusted. That waits until it is needed."""
        memory = vars(self).get("_in_memory")
        if not (memory and memory.examples):
            return
        readable = {}
        for tag, photos in memory.examples.items():
            unreadable = unreadable_photos(photos)  # They may have been moved since the fit.
            if len(photos) - len(unreadable) > 1:
                readable[tag] = [photo for row, photo in enumerate(photos) if row not in unreadable]
        if readable:
            locator = self._locator()
            photos = list(chain.from_iterable(readable.values()))
            index = PhotoIndex(photos, self._networks(), self.n_jobs, 0)

            def scene(row: int) -> Scene:
                return locator.scene(photos[row], pixels_of(photos[row], row), index, row)

            scenes = iter(self._side_by_side(scene, range(len(photos)), "detecting"))
            examples = {tag: list(islice(scenes, len(of_tag))) for tag, of_tag in readable.items()}
            self.predictor_ = replace(self.predictor_, objects=locator.taught(examples))
        self._in_memory = memory._replace(examples={})

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_in_memory"}

    def _index(self, photos: Sequence[Any], client: Any = None) -> PhotoIndex:
        return PhotoIndex(photos, self._networks(), self.n_jobs, self.verbose, client)

    def _search_space(self, photos: Sequence[Any], client: Any) -> PhotoSearchSpace:
        index_of = partial(PhotoIndex, n_jobs=self.n_jobs, verbose=self.verbose, client=client)
        return PhotoSearchSpace(photos, self._networks_to_fit(), index_of)

    def _networks_to_fit(self) -> Networks:
        if not (is_path(self.backbone) and self.backbone):
            raise ValueError(f"backbone must be a model's name or a folder, not {self.backbone!r}")
        running = self.backbone_dtype, self.device, self.batch_size
        backbone = Backbone.checked(os.fspath(self.backbone), None, *running)
        return Networks(
            backbone, None if self.quick else JointModel.checked(self.joint_model, None, *running)
        )

    def _networks(self) -> Networks:
        """Those that it was fitted with, if it was. They load only when the index lacks a photo."""
        if "predictor_" not in vars(self):
            return self._networks_to_fit()
        fitted = self.predictor_
        running = fitted.backbone_dtype, self.device, self.batch_size
        place = _place_now(fitted.backbone, fitted.backbone_version, self.backbone)
        backbone = Backbone.checked(place, fitted.backbone_version, *running)
        if fitted.joint_model is None:
            return Networks(backbone, None)
        place = _place_now(fitted.joint_model, fitted.joint_version, self.joint_model)
        return Networks(backbone, JointModel.checked(place, fitted.joint_version, *running))


class _Memory(NamedTuple):
    """What a model knows of its training photos while it lives. No file or pickle holds this."""

    rows: dict[str, int]  # by each picture's digest
    examples: dict[int, list[Any]]  # by tag, the photos that its objects are still to be learned from

    @classmethod
    def of(cls, model: PhotoTagger, photos: list[Any], used: np.ndarray, index: PhotoIndex) -> Self:
        objects, examples = model.predictor_.objects, {}
        for tag in np.flatnonzero(objects.is_object & (objects.name_weights < 1)) if objects else ():
            rows = np.flatnonzero(model.tags_[:, tag])
            surest = rows[np.argsort(-model.support_[rows, tag], kind="stable")]
            examples[int(tag)] = [photos[row] for row in surest[:N_EXAMPLES]]
        return cls(
            {signature.key: row for signature, row in zip(index.signatures, used.tolist(), strict=True)},
            examples,
        )


def _indexed_logits(predictor: PhotoPredictor, index: PhotoIndex, rows: Sequence[int]) -> np.ndarray:
    blocks = index.map_blocks(lambda block: predictor.logits(index, rows[block]), len(rows))
    return np.concatenate(list(blocks))


def _place_now(fitted: str, version: str | None, parameter: Any) -> str:
    """The ``parameter`` may say where a network's folder has moved to.

    The version proves that it is the same.
    """
    has_moved = is_folder_version(version) and is_path(parameter) and not Path(fitted).expanduser().is_dir()
    return os.fspath(parameter) if has_moved else fitted
