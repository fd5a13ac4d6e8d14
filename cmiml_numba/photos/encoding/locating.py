"""Maps of photos from any model that can say where its tags are."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.photos.collection import check_photo_rows, listed_photos
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.photos.pixels.masks import resized
from cmiml_numba.photos.pixels.reading import scaled_shape

# A region model labels this many photos at once, since each call has a fixed cost.
CHUNK = 32


def locate_tags(model: Any, photos: Iterable[Any], Y: Any = None) -> Iterator[PhotoMaps]:
    """Find where each tag lies in each photo, with a model of patches or of regions.

    A region model gives all the pixels of a region the same probabilities, which are 0 or 1 if it has none
    of its own. Its ``labels`` are those of ``predict_instances``, and may name a tag that was not predicted.

    Parameters
    ----------
    model : AutoTagger, PhotoTagger or Pipeline
        Fitted. A pipeline starts with :class:`PhotoRegions`, and ends with a model that labels instances.
    photos : list of n_photos paths or arrays
        As the model takes them.
    Y : (n_photos, n_labels) array or DataFrame, optional
        The tags to locate. A photo with none gets its predicted tags.

    Returns
    -------
    iterator of n_photos PhotoMaps
        They are computed as they are asked for.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> import cmiml_numba as cm
    >>> red, blue = np.full((2, 16, 16, 3), [[[[1.0, 0, 0]]], [[[0, 0, 1.0]]]])
    >>> regions = cm.PhotoRegions("histograms", segmentation="grid", n_regions=4)
    >>> model = make_pipeline(regions, cm.TagAligner()).fit([red, blue] * 6, [[1, 0], [0, 1]] * 6)
    >>> list(cm.locate_tags(model, [blue]))
    [PhotoMaps(shape=(16, 16), tags=['label_1'])]
    """
    if hasattr(model, "locate"):
        return model.locate(photos, Y)
    entries = listed_photos(photos)
    check_photo_rows(entries, Y)
    return locate_in_regions(model, entries, region_labeller(model)._given_tags(Y, len(entries)))


def region_labeller(model: Any) -> Any:
    """The estimator that labels a region model's instances. Any other model is refused."""
    if not (isinstance(model, Pipeline) and isinstance(model[0], PhotoRegions)):
        raise ValueError("maps need a PhotoTagger, or a Pipeline that starts with PhotoRegions")
    check_is_fitted(model[-1])
    last = getattr(model[-1], "best_estimator_", model[-1])
    if not hasattr(last, "predict_instances"):
        raise ValueError(
            f"{type(last).__name__} labels no regions, so it gives no maps: fit Tagger or PhotoTagger"
        )
    return last


def locate_in_regions(
    model: Pipeline, photos: list[Any], given: np.ndarray, shown: np.ndarray | None = None
) -> Iterator[PhotoMaps]:
    """The model is told the ``given`` tags. The maps have just the ``shown`` ones, if that mask is there."""
    labeller = region_labeller(model)
    cutter, names = copy(model[0]).set_params(verbose=0), labeller.label_names_
    for start in range(0, len(photos), CHUNK):
        run = slice(start, start + CHUNK)
        bags = cutter.transform(photos[run])
        if len(model) > 2:
            bags = model[1:-1].transform(bags)
        labels = labeller.predict_instances(bags, given[run])
        if hasattr(labeller, "predict_instance_proba"):
            chances = labeller.predict_instance_proba(bags, given[run])
        else:
            chances = labels[:, None] == np.arange(len(names))
        if shown is None:
            tags = labeller._given_or_predicted(bags, given[run])
        else:
            tags = shown[run]
            labels = np.where(tags[bags.bag_index, labels], labels, -1)
        for bag, photo in enumerate(photos[run]):
            rows = bags.rows_of([bag])
            yield region_maps(cutter, photo, names, np.flatnonzero(tags[bag]), chances[rows], labels[rows])


def region_maps(
    cutter: PhotoRegions,
    photo: Any,
    label_names: list[str],
    tags: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray | None = None,
) -> PhotoMaps:
    """One photo's maps of these ``tags``, from its regions' (n_regions, n_labels) probabilities and
    labels.
    """
    [full] = cutter.masks([photo])
    small = resized(full, scaled_shape(full.shape, cutter.recipe_.max_side))
    # A pixel in no region has -1, which picks the appended value.
    by_region = np.pad(probabilities[:, tags].T.astype(np.float32), [(0, 0), (0, 1)])
    by_pixel = None if labels is None else np.append(labels, -1)[small]
    return PhotoMaps(full.shape, label_names, tags, by_region[:, small], by_pixel)
