"""The PhotoTagger estimator."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.collection import groups_of, tags_of
from cmiml_numba.data.frames.grid import listed
from cmiml_numba.data.label_rows import check_photo_rows
from cmiml_numba.data.names import match_names
from cmiml_numba.data.near_duplicates import merged_groups
from cmiml_numba.images.backbone import Backbone
from cmiml_numba.images.bursts import photo_bursts
from cmiml_numba.images.files import is_path
from cmiml_numba.images.maps import PhotoMaps
from cmiml_numba.images.patch_stream import PatchStream
from cmiml_numba.images.photo_lists import listed_photos
from cmiml_numba.linear.logistic import calibrated_logits
from cmiml_numba.metrics.annotation import average_precision
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import Training, either
from cmiml_numba.models.photo_tagger.kinds import BACKDROP, THING
from cmiml_numba.models.photo_tagger.predictor import PhotoPredictor
from cmiml_numba.models.photo_tagger.settings import PhotoSettings
from cmiml_numba.models.photo_tagger.solver import fit_photo_tagger
from cmiml_numba.models.review import Review
from cmiml_numba.models.tag_problems import warn_of_tags
from cmiml_numba.models.tag_table.estimator import TableLearner
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tag_table.rules import TagRules
from cmiml_numba.runtime.messages import calling_items
from cmiml_numba.runtime.model_source import is_folder_version
from cmiml_numba.state.fields import OF_TRAINING_ITEMS, Alias


class PhotoTagger(TableLearner):
    """Tag photos, and draw each tag's map, mask and boxes, learned from the photos' tags alone.

    A pretrained DINOv2 network describes about 600 patches of each photo, and is not trained. Each tag's map
    is a ridge regression on those. It starts from the photos' tags, and is then fitted again on the patches
    that the tag claims. A *thing* claims only patches that look like things do in the photos without it, so
    that "boat" does not take the water. A *backdrop* claims only what no thing does. Masks follow the photo's
    edges, and those of two tags of one kind may overlap.

    A fit keeps sums and not patches, and reads the features from the cache. It needs the ``deep`` extra.

    Parameters
    ----------
    things, backdrops : names of tags
        These tags get that kind. The others' is decided from the data: see :meth:`describe_tags`.
    backbone : str or path
        A DINOv2 model: its name on the Hugging Face Hub, or a folder with its configuration and safetensors.
    backbone_dtype : "float32" or "bfloat16"
        The numbers that the backbone computes in. "bfloat16" changes the features slightly. It is faster on a
        device that has it, and on others several times slower, with a warning.
    device : str
        Where torch runs the backbone, such as "cpu" or "cuda".
    batch_size : int
        Photos that go through the backbone at once.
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
        backbone_dtype: str = "float32",
        device: str = "cpu",
        batch_size: int = 4,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.things = things
        self.backdrops = backdrops
        self.backbone = backbone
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
    ) -> Self:
        """Learn from photos and their tags. A fit that is interrupted resumes from the cached features.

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

        Returns
        -------
        self
        """
        entries = listed_photos(photos)
        Y = tags_of(photos, either(Y, y))
        training = Training.of(entries, Y, groups_of(photos, groups))
        check_photo_rows(entries, Y)
        review = Review.of(verified, original, training.labels.shape, training.label_names, training.bag_ids)
        self._overruled_kinds(training.label_names)
        if not (is_path(self.backbone) and self.backbone):
            raise ValueError(f"backbone must be a model's name or a folder, not {self.backbone!r}")
        is_used = np.asarray(training.known_cells.any(axis=1))
        groups = merged_groups(training.groups, photo_bursts(entries, is_used, self.n_jobs))
        with calling_items("photo"):
            return self._fit_table(training._replace(review=review, groups=groups))

    def _learn_once(self, training: Training) -> Learned:
        if len(training.bags) < 2:
            raise ValueError("a tag is learned by comparing photos, so at least 2 are needed")
        settings = PhotoSettings()
        backbone = os.fspath(self.backbone)
        network = Backbone.checked(backbone, None, self.backbone_dtype, self.device, self.batch_size)
        stream = PatchStream(training.bags, network, settings.reading.max_side, self.n_jobs, self.verbose)
        overruled = self._overruled_kinds(training.label_names)
        rng = check_random_state(self.random_state)
        with stream.cache.holding():
            fit = fit_photo_tagger(stream, backbone, training, overruled, settings, rng)
        warn_of_tags(training.labels, fit.everywhere, training.label_names)
        predictor = replace(
            fit.predictor, backbone_version=network.source.version, backbone_dtype=network.dtype
        )
        fields = {"predictor_": predictor, "thingness_": fit.thingness, "shares_": fit.shares}
        model = self._copy_with(fields | self._label_fields(training.label_names, training.is_signed))
        held_out = calibrated_logits(fit.evidence, predictor.mix, predictor.biases)
        evidence = np.dstack([fit.evidence, fit.of_neighbours])
        return Learned(model, held_out, evidence, held_out, second_opinion=fit.of_neighbours)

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
        stream = self._new_photos(photos)
        return self._scores(np.array(list(stream.map("photos", self.predictor_.logits))))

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
        return self._present(self.decision_function(photos))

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
        return self._probabilities(self.decision_function(photos))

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
        entries, Y = listed_photos(photos), tags_of(photos, either(Y, y))
        check_photo_rows(entries, Y)
        scores = self.decision_function(entries)
        return average_precision(self._new_labels(Y, len(scores)), scores, sample_weight)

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
            One for each photo, in order. They are worked out a few at a time, as they are asked for.
        """
        entries = listed_photos(photos)
        check_photo_rows(entries, Y)
        stream = self._new_photos(entries)
        tags, predictor, names = self._given_tags(Y, len(stream)), self.predictor_, self.label_names_
        batch_size = max(stream.backbone.batch_size, stream.n_threads)
        return stream.map(
            "maps",
            lambda photo: predictor.locate(photo, tags[photo.position], names, self._scores),
            batch_size,
        )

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

    def _new_photos(self, photos: Iterable[Any]) -> PatchStream:
        check_is_fitted(self)
        entries, max_side = listed_photos(photos), self.predictor_.reading.max_side
        return PatchStream(entries, self._fitted_backbone(), max_side, self.n_jobs, self.verbose)

    def _checked_backbone(self) -> Backbone:
        """The fitted one if there is one. The network itself loads only when the cache lacks a photo."""
        if "predictor_" in vars(self):
            return self._fitted_backbone()
        return Backbone.checked(
            os.fspath(self.backbone), None, self.backbone_dtype, self.device, self.batch_size
        )

    def _fitted_backbone(self) -> Backbone:
        fitted, source = self.predictor_, self.predictor_.backbone
        # ``backbone`` may say where a folder has moved to. The version proves that it is the same.
        if (
            is_folder_version(fitted.backbone_version)
            and is_path(self.backbone)
            and not Path(source).expanduser().is_dir()
        ):
            source = os.fspath(self.backbone)
        return Backbone.checked(
            source, fitted.backbone_version, fitted.backbone_dtype, self.device, self.batch_size
        )
