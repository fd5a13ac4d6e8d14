"""A thing's boxes. The detector's proposals are the instances of a photo's bag, and some carry the tag.

With a box's vector v, its score s for the tag's name, and its best score o for any general name,

    score = d^¼ · (w s + (1 - w) · (q · (v - μ))² · √o · c^0.1).

d is the mean of the tag's squared map within the box, and c the part of that map which the box holds. The
name weighs w = 1 if it is trusted. Otherwise w and the direction q are learned from a few of its photos:

1. In each, choose the box that best fits the map, by √o · d · √c.
2. q = Σ⁻¹ · the mean of the chosen v - μ, where μ and Σ describe all these photos' likely boxes.
3. Choose again by the q of the other photos, and repeat.
4. w is the fraction of those photos in which the detector finds the name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cmiml_numba.metrics.localization import box_overlaps
from cmiml_numba.photos.encoding.detector import Proposals
from cmiml_numba.photos.tagger.regression import Linear

N_EXAMPLES = 5  # photos for each tag whose name is not trusted
TRUSTED = 0.8
FOUND = 0.1  # a score from which the detector has seen a thing
_TYPICAL_SCORE = 0.4  # of a name on its object; learned scores are brought to it
_RIDGE, _N_ROUNDS, _LIKELY_BOXES = 3.0, 3, 100
# A further box needs this part of the best one's score. It must neither overlap a better one, nor lie in it.
_LEAST_PART, _MOST_OVERLAP, _MOST_INSIDE, _MOST_BOXES = 0.25, 0.4, 0.9, 20
_SAME_BOX = 0.7


class Scene(NamedTuple):
    """One photo."""

    proposals: Proposals
    objectness: np.ndarray  # (n_boxes,) o
    maps: np.ndarray  # (rows, columns, n_labels) the tags' scores
    area: np.ndarray  # (4,) the corners of the part of the photo that the maps cover

    def agreement(self, tag: int) -> tuple[np.ndarray, np.ndarray]:
        """(n_boxes,) d and c."""
        heights = (np.maximum(self.maps[..., tag], 0) / max(self.maps[..., tag].max(), 1e-6)) ** 2
        origin, size = self.area[:2], self.area[2:] - self.area[:2]
        corners = (self.proposals.corners - np.tile(origin, 2)) / np.tile(size, 2)
        down, across = (
            _covered(corners[:, 1 - axis], corners[:, 3 - axis], heights.shape[axis]) for axis in (0, 1)
        )
        mass = ((down @ heights) * across).sum(axis=1)
        return mass / (down.sum(axis=1) * across.sum(axis=1) + 1e-6), mass / (heights.sum() + 1e-9)


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """The arrays are (n_labels,)."""

    detector: str
    segmenter: str
    phrases: list[str]  # each tag's description, or else its name
    is_object: np.ndarray  # mask of the tags that get the detector's boxes
    name_weights: np.ndarray  # w
    learned: Linear | None = None  # q · (v - μ) for each tag; 0 for one that has learned nothing
    detector_version: str | None = None  # that it was learned with

    def scores(self, scene: Scene, tag: int, name: np.ndarray) -> np.ndarray:
        """(n_boxes,) as above. Until q is learned, the boxes that fit the map stand in."""
        density, coverage = scene.agreement(tag)
        if self.learned is not None and self.learned.weights[:, tag].any():
            likeness = np.maximum(self.learned.of(scene.proposals.vectors, tag), 0) ** 2
            unnamed = likeness * np.sqrt(scene.objectness) * coverage**0.1
        else:
            unnamed = scene.objectness * density**0.75 * np.sqrt(coverage)
        weight = self.name_weights[tag]
        named = scene.proposals.scores(name[None])[:, 0]
        on_map = density**0.25 if density.any() else 1  # A tag that is on every photo has no map.
        return on_map * (weight * named + (1 - weight) * np.minimum(unnamed, 1))

    def taught_by(self, examples: Mapping[int, Sequence[Scene]], names: np.ndarray) -> "ObjectModel":
        """``examples`` has at least two photos for each of some tags. ``names`` is (n_labels, d)."""
        likely = np.vstack(
            [
                scene.proposals.vectors[np.argsort(-scene.objectness)[:_LIKELY_BOXES]]
                for scenes in examples.values()
                for scene in scenes
            ]
        )
        centre, covariance = likely.mean(axis=0), np.cov(likely.T)
        ridge = _RIDGE * covariance.diagonal().mean() + 1e-9
        precision = np.linalg.inv(covariance + ridge * np.eye(len(centre)))
        weights = np.zeros((len(centre), len(self.phrases)), np.float32)
        name_weights = self.name_weights.copy()
        for tag, scenes in examples.items():
            weights[:, tag] = _direction(scenes, tag, centre, precision)
            name_weights[tag] = np.mean(
                [scene.proposals.scores(names[[tag]]).max() > 2 * FOUND for scene in scenes]
            )
        return replace(self, name_weights=name_weights, learned=Linear(weights, -centre @ weights))


def separate_objects(corners: np.ndarray, scores: np.ndarray) -> list[int]:
    """The boxes that stand for one object each, the best first."""
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    areas = boxes[:, 2:].prod(axis=1)
    is_left = (scores >= _LEAST_PART * scores.max()) & (areas > 0)
    chosen: list[int] = []
    while is_left.any() and len(chosen) < _MOST_BOXES:
        chosen.append(best := int(np.where(is_left, scores, -1).argmax()))
        overlaps = box_overlaps(boxes[best], boxes)
        shared = overlaps * (areas + areas[best]) / (1 + overlaps)
        is_left &= (overlaps <= _MOST_OVERLAP) & (shared <= _MOST_INSIDE * areas)
    return chosen


def are_another_s(corners: np.ndarray, scores: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """(n_boxes,) mask of those that are not their tag's best, and that another tag fits far better."""
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return np.array(
        [
            score < scores[tags == tag].max()
            and (box_overlaps(box, boxes[scores > 2 * score]) > _SAME_BOX).any()
            for box, score, tag in zip(boxes, scores, tags, strict=True)
        ],
        dtype=bool,
    )


def _direction(scenes: Sequence[Scene], tag: int, centre: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """(d,) q, scaled so that the chosen boxes get a typical score."""
    vectors = [scene.proposals.vectors - centre for scene in scenes]
    fits = []
    for scene in scenes:
        density, coverage = scene.agreement(tag)
        fits.append(np.sqrt(scene.objectness * coverage) * density)
    scores = fits
    for _ in range(_N_ROUNDS):
        best = [by_box.argmax() for by_box in scores]
        chosen = np.array([by_box[box] for by_box, box in zip(vectors, best, strict=True)])
        without_own = (chosen.sum(axis=0) - chosen) @ precision
        scores = [
            np.sqrt(fit) * np.maximum(by_box @ direction, 0) ** 2
            for fit, by_box, direction in zip(fits, vectors, without_own, strict=True)
        ]
    direction = precision @ chosen.mean(axis=0)
    objectness = np.array([scene.objectness[box] for scene, box in zip(scenes, best, strict=True)])
    mean_score = np.mean((chosen @ direction) ** 2 * np.sqrt(objectness))
    return direction * np.sqrt(_TYPICAL_SCORE / max(mean_score, 1e-12))


def _covered(starts: np.ndarray, stops: np.ndarray, n_cells: int) -> np.ndarray:
    """(n_boxes, n_cells) the part of each cell along one axis that each box covers."""
    edges = np.arange(n_cells)
    return (
        np.minimum(stops[:, None] * n_cells, edges + 1) - np.maximum(starts[:, None] * n_cells, edges)
    ).clip(0)
