"""Where each tag lies in one photo."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from cmiml_numba.data.names import match_names
from cmiml_numba.photos.pixels.masks import resized
from cmiml_numba.photos.pixels.reading import scaled_shape

Box = tuple[int, float, float, float, float, float]  # label index, x, y, width, height, score

# A piece of a mask gets no box if it weighs less than this fraction of the mask's largest piece.
LEAST_PIECE = 0.05


class PhotoMaps:
    """The probability maps, masks and boxes of some tags in one photo, at the upright photo's size.

    The maps are kept at a working resolution, and enlarged one tag at a time when they are asked for.

    Parameters
    ----------
    shape : (h, w)
        The size of the upright photo.
    label_names : n_labels str
        All the tags that the model knows.
    tag_indices : n_located int
        The positions in ``label_names`` of the tags that were located.
    probabilities : (n_located, h', w') array
        Each located tag's probability, spread evenly over the whole photo.
    labels : (h', w') array of int, optional
        One label index a pixel, or -1. By default the likeliest located tag, where it is above ½.
    boxes : list of (label index, x, y, width, height, score), optional
        In working pixels. By default each connected piece of a mask that is not tiny gets a box, whose score
        is the piece's summed probability over that of the mask's largest piece.
    outlines : (n_outlined, h', w') array, optional
        The probabilities of the object in each of the first ``boxes``.

    Attributes
    ----------
    shape : (h, w)
        The size of the upright photo.
    label_names : list of n_labels str
        All the tags that the model knows. ``labels`` indexes them.
    tags : list of n_located str
        The names of the tags that were located.

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> cat = np.zeros((4, 6))
    >>> cat[1:3, 2:5] = 1
    >>> found = cm.PhotoMaps((40, 60), ["dog", "cat"], [1], [cat])
    >>> found.tags, found.mask("cat").shape, bool(found.mask("dog").any())
    (['cat'], (40, 60), False)
    >>> found.boxes
      label     x     y  width  height  score
    0   cat  20.0  10.0   30.0    20.0    1.0
    """

    def __init__(
        self,
        shape: Sequence[int],
        label_names: Sequence[str],
        tag_indices: Iterable[int],
        probabilities: Any,
        labels: Any = None,
        boxes: Iterable[Box] | None = None,
        outlines: Any = (),
    ) -> None:
        self.shape = int(shape[0]), int(shape[1])
        self.label_names = list(label_names)
        self._indices = [int(index) for index in tag_indices]
        if not all(0 <= index < len(self.label_names) for index in self._indices):
            raise ValueError(f"tag_indices {self._indices} must index the {len(self.label_names)} labels")
        self.tags = [self.label_names[index] for index in self._indices]
        self._probabilities = np.asarray(probabilities, dtype=np.float32)
        if self._probabilities.ndim != 3 or len(self._probabilities) != len(self.tags):
            raise ValueError(
                f"probabilities must have shape ({len(self.tags)}, h, w), not {self._probabilities.shape}"
            )
        self._labels = None if labels is None else np.asarray(labels, dtype=np.int32)
        self._boxes = None if boxes is None else list(boxes)
        self._outlines = outlines
        self._working_shape = self._probabilities.shape[1:]

    def probability(self, name: str) -> np.ndarray:
        """Give each pixel the probability that it shows a tag.

        Parameters
        ----------
        name : str
            One of ``label_names``, in any letter case.

        Returns
        -------
        (h, w) array of float32
            Zeros for a tag that was not located.
        """
        [index] = match_names([str(name)], self.label_names)
        if index is None:
            shown = ", ".join(map(repr, self.label_names[:8])) + ", ..." * (len(self.label_names) > 8)
            raise ValueError(f"the model has no tag {name!r}; it has {shown}")
        if index not in self._indices:
            return np.zeros(self.shape, dtype=np.float32)
        return self._enlarged(self._probabilities[self._indices.index(index)])

    def mask(self, name: str) -> np.ndarray:
        """Say which pixels show a tag. The masks of two tags may overlap.

        Parameters
        ----------
        name : str
            One of ``label_names``, in any letter case.

        Returns
        -------
        (h, w) array of bool
            Where the probability is above ½. Empty for a tag that was not located.
        """
        return self.probability(name) > 0.5

    def outline(self, box: int) -> np.ndarray:
        """Say which pixels show the object in one box.

        Parameters
        ----------
        box : int
            A row of ``boxes``.

        Returns
        -------
        (h, w) array of bool
            The segmenter's outline, or else the piece of the tag's mask that the box stands for.
        """
        given = np.argsort([-row[5] for row in self._boxes or ()], kind="stable")
        if len(given) and given[box] < len(self._outlines):
            return self._enlarged(self._outlines[given[box]]) > 0.5
        label = self.boxes["label"].iloc[box]
        of_tag = self.boxes[self.boxes["label"] == label]
        whole = np.rint(of_tag[["x", "y", "width", "height"]].to_numpy()).astype(int)
        return _box_of_each_pixel(self.mask(label), whole) == of_tag.index.get_loc(box)

    @property
    def not_found(self) -> list[str]:
        """Those of the ``tags`` that lie nowhere in the photo, and so have no box and an empty mask."""
        return [tag for tag in self.tags if tag not in set(self.boxes["label"])]

    @cached_property
    def labels(self) -> np.ndarray:
        """(h, w) one index into ``label_names`` a pixel, or -1.

        It divides the photo among its tags. So it can reach beyond an object's outline, where the tag's
        learned map does.
        """
        if self._labels is not None:
            return resized(self._labels, self.shape)
        labels, best = np.full(self.shape, -1, dtype=np.int32), np.full(self.shape, 0.5, dtype=np.float32)
        for index, small in zip(self._indices, self._probabilities, strict=True):
            probability = self._enlarged(small)
            labels[probability > best] = index
            np.maximum(best, probability, out=best)
        return labels

    @cached_property
    def boxes(self) -> pd.DataFrame:
        """One row a box, the best first: ``label``, ``x``, ``y``, ``width``, ``height`` and ``score``.

        ``label`` is a name. ``x`` and ``y`` are the top left corner, in pixels from the photo's own.
        """
        boxes = self._boxes
        if boxes is None:
            located = zip(self._indices, self._probabilities, strict=True)
            boxes = [box for index, small in located for box in piece_boxes(index, small)]
        values = np.array(boxes, dtype=np.float64).reshape(-1, 6)
        values = values[np.argsort(-values[:, 5], kind="stable")]
        full, working = np.tile(self.shape[::-1], 2), np.tile(self._working_shape[::-1], 2)
        values[:, 1:5] = values[:, 1:5] * full / working
        frame = pd.DataFrame(values[:, 1:], columns=["x", "y", "width", "height", "score"])
        frame.insert(0, "label", pd.Series([self.label_names[int(i)] for i in values[:, 0]], dtype=object))
        return frame

    def to_frame(self) -> pd.DataFrame:
        """Lay the result out as a table.

        Returns
        -------
        DataFrame
            A copy of ``boxes``.
        """
        return self.boxes.copy()

    def _scaled(self, max_side: int) -> PhotoMaps:
        """The same maps on a smaller copy of the photo."""
        shape = scaled_shape(self.shape, max_side)
        return PhotoMaps(
            shape,
            self.label_names,
            self._indices,
            self._probabilities,
            self._labels,
            self._boxes,
            self._outlines,
        )

    def _enlarged(self, small: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(small).resize(self.shape[::-1], Image.Resampling.BILINEAR))

    def __repr__(self) -> str:
        return f"PhotoMaps(shape={self.shape}, tags={self.tags})"


class MapsOnDemand(PhotoMaps):
    """Its boxes are there, and the rest is worked out if it is ever asked for.

    ``draw`` gives the probabilities and the outlines, and ``divide`` the labels from those outlines.
    """

    def __init__(
        self,
        boxed: PhotoMaps,
        draw: Callable[[], tuple[np.ndarray, np.ndarray]],
        divide: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        vars(self).update(vars(boxed))
        del self._probabilities, self._outlines
        self._draw, self._divide = draw, divide

    def __getattr__(self, name: str) -> Any:
        if name not in ("_probabilities", "_outlines"):
            raise AttributeError(name)
        self._probabilities, self._outlines = self._draw()
        return vars(self)[name]

    @cached_property
    def labels(self) -> np.ndarray:
        return resized(self._divide(self._outlines), self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self._probabilities, self._divide(self._outlines), self._boxes, self._outlines
        return PhotoMaps, (self.shape, self.label_names, self._indices, *parts)


def piece_boxes(index: int, probability: np.ndarray) -> list[Box]:
    """A box for each connected piece of ``probability`` (h, w) above ½, unless the piece is tiny."""
    pieces, count = ndimage.label(probability > 0.5)
    if not count:
        return []
    weights = np.bincount(pieces.ravel(), probability.ravel())[1:]
    fractions = weights / weights.max()
    # How sure the model is lets boxes of different photos be ranked together.
    scores = fractions * weights / np.bincount(pieces.ravel())[1:]
    return [
        (index, across.start, down.start, across.stop - across.start, down.stop - down.start, float(score))
        for (down, across), fraction, score in zip(
            ndimage.find_objects(pieces), fractions, scores, strict=True
        )
        if fraction >= LEAST_PIECE
    ]


def _box_of_each_pixel(mask: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(h, w) the row of ``boxes`` (n_boxes, 4) that each pixel of ``mask`` (h, w) belongs to, or -1.

    A pixel within several boxes goes to the one that best fits its connected piece of the mask.
    """
    pieces, _ = ndimage.label(mask)
    spans = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(pieces)]
    starts, stops = np.hsplit(np.reshape(spans, (-1, 4)), 2)
    owners, best = np.full(mask.shape, -1, dtype=np.int32), np.zeros(mask.shape, dtype=np.float32)
    for row, (x, y, width, height) in enumerate(boxes):
        sides = np.minimum(stops, (x + width, y + height)) - np.maximum(starts, (x, y))
        shared = sides.clip(0).prod(axis=1)
        overlaps = shared / ((stops - starts).prod(axis=1) + width * height - shared)
        window = np.s_[y : y + height, x : x + width]
        fit = np.append(0, overlaps).astype(np.float32)[pieces[window]]
        owners[window][fit > best[window]] = row
        np.maximum(best[window], fit, out=best[window])
    return owners
