"""The protocol for maps of photos: learn from tags alone, then locate the tags in unseen photos."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

from cmiml_numba.metrics import localization
from cmiml_numba.metrics.instances import mean_average_precision
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.encoding.detector import DEFAULT_DETECTOR, Detector, Proposals
from cmiml_numba.photos.encoding.locating import locate_tags
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.encoding.signatures import checked_signatures
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.photos.pixels.reading import read_photo
from cmiml_numba.photos.tagger.objects import FOUND, separate_objects
from cmiml_numba.registry import METHODS
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.progress import announce, progress

REGION_MODEL = "Tagger-regions"
CODES, DETECTOR_ALONE = "PhotoTagger-codes", "Detector-alone"
LOCALIZATION_METHODS = ("PhotoTagger", CODES, DETECTOR_ALONE, REGION_MODEL)
LOCALIZATION_METRICS = (
    *("corloc", "box_ap", "in_box", "pixel_accuracy", "mean_iou", "edge_accuracy"),
    *("tagging_ap", "model_megabytes", "fit_seconds"),
)
N_EXAMPLES = 6  # of each of the good, the typical and the worst photos
EDGE_REACH = 5  # pixels
_WORTH_LOCATING = 0.05  # the least probability of a tag whose boxes are ranked


class Examples(NamedTuple):
    """A few test photos with one method's maps."""

    method: str
    kind: str  # "good", "typical" or "worst"
    photos: MarkedPhotos
    maps: list[PhotoMaps]
    scores: np.ndarray  # (n_photos,) what they were ranked by


class Located(NamedTuple):
    """How one method did."""

    overall: dict[str, float]
    by_label: pd.DataFrame
    examples: list[Examples]


def methods_for(data: Any) -> list[str]:
    """Only boxes can score the detector."""
    has_boxes = getattr(data, "boxes", None) is not None
    return [name for name in LOCALIZATION_METHODS if has_boxes or name not in (CODES, DETECTOR_ALONE)]


def localizer(method: str, data: MarkedPhotos, seed: int, n_jobs: int) -> Any:
    """One of ``LOCALIZATION_METHODS``, unfitted."""
    if method == DETECTOR_ALONE:
        return DetectorAlone()
    if method != REGION_MODEL:
        return METHODS[method.removesuffix("-codes")].load()(random_state=seed, n_jobs=n_jobs, verbose=1)
    # Boxes leave most of a photo without a tag, but pixel labels leave none.
    tagger = METHODS["Tagger"].load()(allow_none=data.boxes is not None, random_state=seed, n_jobs=n_jobs)
    return make_pipeline(PhotoRegions("dinov2", n_jobs=n_jobs, verbose=1), tagger)


def run_localization(
    method: str, estimator: Any, data: MarkedPhotos, file_size: Callable[[Any], int] | None = None
) -> Located:
    """Fit on the training photos, and score on the test photos. ``file_size`` gives a model's bytes."""
    real_names = data.label_names
    if method == CODES:
        codes = {name: f"K{number:02}" for number, name in enumerate(real_names)}
        boxes = data.boxes and {path: table.replace({"label": codes}) for path, table in data.boxes.items()}
        data = replace(data, label_frame=data.label_frame.rename(columns=codes), boxes=boxes)
    train, test = data.subset(~data.is_test), data.subset(data.is_test)
    announce(f"Fitting {method} on {len(train)} photos")
    start = time.perf_counter()
    model = clone(estimator).fit(train.paths, train.label_frame)
    seconds = time.perf_counter() - start
    logits = model.decision_function(test.paths)
    tagging = score_tagging(logits, test)
    maps = progress(_maps(model, test), "maps", total=len(test), unit="photo")
    scores = (score_pixels if data.boxes is None else score_boxes)(maps, test)
    overall = dict(scores.overall)
    if data.boxes is not None:
        scores.by_label["box_ap"] = box_precisions(model, test, expit(logits) > _WORTH_LOCATING)
        overall["box_ap"] = scores.by_label["box_ap"].mean()
    if data.outlines:
        overall["edge_accuracy"] = edge_accuracy(estimator, data)
    overall["tagging_ap"] = float(tagging.mean())
    overall["model_megabytes"] = file_size(model) / 1e6 if file_size and method != DETECTOR_ALONE else np.nan
    examples = []
    for kind, chosen in good_typical_worst(scores.by_photo).items():
        shown = test.subset(chosen)
        examples.append(Examples(method, kind, shown, list(_maps(model, shown)), scores.by_photo[chosen]))
    by_label = scores.by_label.join(tagging.rename("tagging_ap"))
    by_label = by_label.rename(dict(zip(data.label_names, real_names, strict=True)))
    return Located(overall | {"fit_seconds": seconds}, by_label, examples)


def box_precisions(model: Any, photos: MarkedPhotos, is_likely: np.ndarray) -> pd.Series:
    """By label, with no tag given: the model locates those that it finds likely (n_photos, n_labels)."""
    assert photos.boxes is not None
    maps = locate_tags(model, photos.paths, pd.DataFrame(is_likely, columns=photos.label_names))
    found = [of_photo.boxes for of_photo in progress(maps, "boxes", total=len(photos), unit="photo")]
    precisions = {}
    for label, is_scored in zip(photos.label_names, photos.is_scored.T, strict=True):
        pairs = [(found[row], photos.boxes[photos.paths[row]]) for row in np.flatnonzero(is_scored)]
        sides = ([boxes[boxes["label"] == label] for boxes in side] for side in zip(*pairs, strict=True))
        precisions[label] = localization.box_precision(*sides)
    return pd.Series(precisions)


class DetectorAlone(BaseEstimator):
    """The rival that learns nothing: the detector, asked by the tags' names. A mask is its boxes."""

    def fit(self, photos: Any, Y: pd.DataFrame) -> Self:
        self.label_names_ = list(Y.columns)
        self.detector_ = Detector.named(DEFAULT_DETECTOR, None, "auto", "cpu")
        self.names_ = self.detector_.words(self.label_names_)
        return self

    def decision_function(self, photos: list[Any]) -> np.ndarray:
        return logit([found.scores(self.names_).max(axis=0) for found in self._proposals(photos)])

    def locate(self, photos: list[Any], Y: pd.DataFrame | None) -> Iterator[PhotoMaps]:
        for row, proposals in enumerate(self._proposals(photos)):
            scores, shape = proposals.scores(self.names_), read_photo(photos[row]).shape[:2]
            tags = np.flatnonzero(scores.max(axis=0) > FOUND if Y is None else Y.iloc[row])
            maps, boxes = np.zeros((len(tags), *shape), np.float32), []
            for mask, tag in zip(maps, tags, strict=True):
                for box in separate_objects(proposals.corners, scores[:, tag]):
                    left, top, right, bottom = np.rint(
                        proposals.corners[box] * np.tile(shape[::-1], 2)
                    ).astype(int)
                    mask[top:bottom, left:right] = 1
                    boxes.append((int(tag), left, top, right - left, bottom - top, scores[box, tag]))
            yield PhotoMaps(shape, self.label_names_, tags, maps, boxes=boxes)

    def _proposals(self, photos: list[Any]) -> Iterator[Proposals]:
        return map(
            self.detector_.proposals,
            photos,
            (signature.key for signature in checked_signatures(photos, None)),
        )


def edge_accuracy(estimator: Any, data: MarkedPhotos) -> float:
    """The pixel accuracy near exact outlines, after a fit on the training photos that have none."""
    train, outlined = outline_split(data)
    model = clone(estimator).fit(train.paths, train.label_frame)
    return score_edges(_maps(model, outlined), outlined).overall["pixel_accuracy"]


def outline_split(data: MarkedPhotos) -> tuple[MarkedPhotos, MarkedPhotos]:
    """The training photos without exact outlines, less any copy of one with them; and all those with them."""
    outlined, train = data.subset([path in data.outlines for path in data.paths]), data.subset(~data.is_test)
    seen = {digest(read_photo(path)) for path in outlined.paths}
    return train.subset([digest(read_photo(path)) not in seen for path in train.paths]), outlined


def good_typical_worst(scores: np.ndarray) -> dict[str, np.ndarray]:
    """The positions of the photos around the top tenth, around the median, and at the bottom."""
    ranked = np.argsort(-scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    count = min(N_EXAMPLES, len(ranked) // 3)
    spare = len(ranked) - count
    starts = {"good": spare // 10, "typical": spare // 2, "worst": spare}
    return {kind: ranked[start : start + count] for kind, start in starts.items() if count}


def _maps(model: Any, photos: MarkedPhotos) -> Iterator[PhotoMaps]:
    """Boxes are scored with the photos' tags given, and pixel labels with none."""
    if hasattr(model, "verbose"):
        model.set_params(verbose=0)  # The caller counts the photos.
    return locate_tags(model, photos.paths, None if photos.boxes is None else photos.label_frame)


class MapScores(NamedTuple):
    overall: dict[str, float]
    by_label: pd.DataFrame  # indexed by name
    by_photo: np.ndarray  # (n_photos,) higher is better; NaN where there is nothing to score


def score_boxes(maps: Iterable[PhotoMaps], photos: MarkedPhotos) -> MapScores:
    """``corloc`` and ``in_box``. A photo's own score is the mean overlap of its tags' best boxes."""
    assert photos.boxes is not None
    pairs = zip(maps, photos.paths, strict=True)
    matches = [localization.box_matches(found, photos.boxes[path]) for found, path in pairs]
    table = localization.box_table([match for of_photo in matches for match in of_photo])
    by_photo = [np.mean([match.overlap for match in some]) if some else np.nan for some in matches]
    return MapScores(table[["corloc", "in_box"]].mean().to_dict(), table, np.array(by_photo))


def score_pixels(maps: Iterable[PhotoMaps], photos: MarkedPhotos) -> MapScores:
    """``pixel_accuracy``, which is also a photo's own score, and ``mean_iou``."""
    assert photos.true_map is not None
    return _pixel_scores(maps, map(photos.true_map, photos.paths), photos)


def score_edges(maps: Iterable[PhotoMaps], photos: MarkedPhotos) -> MapScores:
    """As :func:`score_pixels`, but only near the edges. Each of the photos must have exact outlines."""
    bands = (localization.edge_band(photos.outlines[path], EDGE_REACH) for path in photos.paths)
    return _pixel_scores(maps, bands, photos)


def score_tagging(scores: np.ndarray, photos: MarkedPhotos) -> pd.Series:
    """By label, the average precision of ``scores`` (n_photos, n_labels) over the photos that are scored."""
    labels = photos.label_frame.to_numpy()
    values = [
        mean_average_precision(labels[rows][:, [label]], scores[rows][:, [label]])
        for label, rows in enumerate(photos.is_scored.T)
    ]
    return pd.Series(values, pd.Index(photos.label_names, name="label"))


def _pixel_scores(maps: Iterable[PhotoMaps], truths: Iterable[np.ndarray], photos: MarkedPhotos) -> MapScores:
    counts = np.array([localization.pixel_counts(*pair) for pair in zip(maps, truths, strict=True)])
    total = counts.sum(axis=0)
    table = localization.pixel_table(total)
    table.insert(0, "n_photos", np.count_nonzero(counts[:, 1], axis=0)[table.index])
    table.index = pd.Index(photos.label_names, name="label")[table.index]
    overall = {"pixel_accuracy": localization.counted_accuracy(total), "mean_iou": float(table["iou"].mean())}
    return MapScores(overall, table, np.array(list(map(localization.counted_accuracy, counts))))
