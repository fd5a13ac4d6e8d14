"""A folder with each slide's scores, heat maps, and outlines in the GeoJSON that QuPath imports."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.data.prediction import SCORE_PREFIX
from cmiml_numba.pages.file_names import file_names
from cmiml_numba.pages.gallery import HEAT, PAGE, Gallery
from cmiml_numba.pages.rings import parts_of
from cmiml_numba.pages.tables import write_result
from cmiml_numba.runtime.messages import warn_of
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.slides.heat_maps import heat_map, patch_side, slide_view

SCORES, HEAT_MAPS, OUTLINES = "scores", "heat_maps", "outlines"
CONTENTS = SCORES, HEAT_MAPS, OUTLINES, HEAT, PAGE
_COLOURS = (200, 0, 0), (0, 110, 200), (0, 150, 60), (230, 140, 0), (140, 60, 180), (0, 160, 160)
# A smaller step counts patches and not pixels.
_SMALLEST_PATCH = 16
_REGULAR_SHARE = 0.9


def write_heat_maps(
    data: Dataset,
    probabilities: Any,
    folder: str | os.PathLike[str],
    label_names: Sequence[str] | None = None,
) -> Path:
    """Write each instance's probabilities beside its coordinates, and draw them for each slide and tag.

    Parameters
    ----------
    data : Dataset
        As :func:`read_dataset` gives it for a folder of feature files, or a subset. No features are read.
    probabilities : array-like of shape (n_instances, n_labels)
        From a model's ``predict_instance_proba(data.bags)``.
    folder : str or path
        It gets ``scores/SLIDE.csv``, ``heat_maps/TAG/SLIDE.png`` and ``index.html``. A slide without
        coordinates gets no picture, with a warning. One whose patch size is known also gets
        ``outlines/SLIDE.geojson``, for QuPath.
    label_names : n_labels strings, optional
        The model's ``label_names_``. By default the data's, which must then be in the model's order.

    Returns
    -------
    Path
        The gallery, in which a slide counts as its likeliest patch.

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> np.save("a.npy", np.ones((2, 4)))
    >>> np.save("a_coords.npy", [[0, 0], [256, 0]])
    >>> with cm.quiet():
    ...     page = cm.write_heat_maps(cm.read_dataset("a.npy"), [[0.1], [0.9]], "maps", ["tumor"])
    >>> print((page.parent / "scores" / "a.csv").read_text("utf-8-sig"))
    instance,x,y,score_tumor
    0,0,0,0.1
    1,256,0,0.9
    """
    bags = getattr(data, "bags", None)
    if not isinstance(bags, FileBags):
        raise ValueError("heat maps need the Dataset that read_dataset gives for a folder of feature files")
    names = list(map(str, data.label_names if label_names is None else label_names))
    values = _checked(probabilities, (int(bags.offsets[-1]), len(names)))
    highest = np.maximum.reduceat(values, bags.offsets[:-1])
    explanation = "Each tag is followed by the probability of the slide's likeliest patch."
    has_map = np.ones(len(names), dtype=bool)
    title = f"Heat maps of {data.name}"
    gallery = Gallery(title, explanation, "slide", data.bag_ids, names, highest > 0.5, highest, has_map)
    return write_slide_folder(gallery, bags, np.split(values, bags.offsets[1:-1]), Path(folder))


def write_slide_folder(
    gallery: Gallery, bags: FileBags, by_slide: Iterable[np.ndarray], folder: Path
) -> Path:
    """From each slide's (n_patches, n_labels) probabilities. A class such as "normal" gets no map."""
    names = list(compress(gallery.label_names, gallery.has_map))
    tag_folders = file_names(names)
    stems = file_names(gallery.ids)
    views, unplaced, unscaled, written = [], [], [], set()

    def write(path: str, content: bytes) -> None:
        written.add(path)
        with replacing(folder / path) as draft:
            draft.write_bytes(content)

    for row, probabilities in enumerate(progress(by_slide, "Heat maps", total=len(bags), unit="slide")):
        coordinates = bags.coordinates(row)
        mapped = probabilities[:, gallery.has_map]
        table = f"{SCORES}/{stems[row]}.csv"
        written.add(table)
        write_result(_score_table(coordinates, mapped, names), folder / table)
        views.append(
            slide_view(coordinates, probabilities, gallery.drawn(row), folder) | {"link": quote(table)}
        )
        if coordinates is None:
            unplaced.append(gallery.ids[row])
            continue
        if unit := bags.files[row].unit():
            unscaled.append(f"{gallery.ids[row]} in {unit}")
        elif side := bags.files[row].patch_size() or grid_step(coordinates):
            of_its_tags = mapped * gallery.has_tag[row, gallery.has_map]
            outlines = feature_collection(coordinates, side, of_its_tags, names)
            write(f"{OUTLINES}/{stems[row]}.geojson", json.dumps(outlines).encode())
        step = patch_side(coordinates)
        for name, tag_folder, column in zip(names, tag_folders, mapped.T, strict=True):
            picture = heat_map(coordinates, column, step, f"{name[:60]}\n{gallery.ids[row][:70]}")
            write(f"{HEAT_MAPS}/{tag_folder}/{stems[row]}.png", picture)
    warn_of(folder, "slides with no coordinates have scores, but no heat maps", unplaced)
    warn_of(folder, "slides with no outlines, as QuPath needs pixels and their size is not known", unscaled)
    patterns = f"{SCORES}/*.csv", f"{HEAT_MAPS}/*/*.png", f"{OUTLINES}/*.geojson"
    present = {path.relative_to(folder).as_posix() for pattern in patterns for path in folder.glob(pattern)}
    warn_of(folder, "files that are not from this run", sorted(present - written))
    return gallery.write(views, folder)


def _checked(probabilities: Any, shape: tuple[int, int]) -> np.ndarray:
    values = np.asarray(probabilities, dtype=float)
    if values.shape != shape or not shape[1]:
        raise ValueError(
            f"there are {shape[0]} instances and {shape[1]} label names, but probabilities of shape "
            f"{values.shape}; give the model's predict_instance_proba and its label_names_"
        )
    if not (values.min() >= 0 and values.max() <= 1 + 1e-6):
        raise ValueError("probabilities must lie between 0 and 1, as those of predict_instance_proba do")
    return values


def _score_table(coordinates: np.ndarray | None, values: np.ndarray, names: list[str]) -> pd.DataFrame:
    places = {} if coordinates is None else {"x": coordinates[:, 0], "y": coordinates[:, 1]}
    scores = {
        f"{SCORE_PREFIX}{name}": column
        for name, column in zip(names, values.T.astype(np.float32), strict=True)
    }
    return pd.DataFrame({"instance": np.arange(len(values)), **places, **scores})


def grid_step(coordinates: np.ndarray) -> float | None:
    """The patches' side in pixels, if they lie side by side on a grid."""
    points = np.unique(coordinates, axis=0).astype(float)
    if len(points) < 4:
        return None
    steps = KDTree(points).query(points[:: len(points) // 1000 + 1], [2], p=np.inf)[0]
    step = float(np.median(steps))
    return step if step >= _SMALLEST_PATCH and np.mean(steps == step) >= _REGULAR_SHARE else None


def feature_collection(
    coordinates: np.ndarray, side: float, probabilities: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """One polygon for each connected area of patches that likely have a tag.

    ``coordinates`` (n_patches, 2) are the top left corners, and ``probabilities`` is (n_patches, n_labels).
    """
    features = []
    for tag, name in enumerate(names):
        kind = {"name": name, "color": _COLOURS[tag % len(_COLOURS)]}
        features += [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": rings},
                "properties": {"objectType": "annotation", "classification": kind},
            }
            for rings in polygons(coordinates[probabilities[:, tag] > 0.5], side)
        ]
    return {"type": "FeatureCollection", "features": features}


def polygons(corners: np.ndarray, side: float) -> Iterator[list[list[list[float]]]]:
    """The union of squares: for each of its parts the outer ring, and then those of the holes."""
    if not len(corners):
        return
    # Only the lines on which some square begins or ends matter, so they make the grid.
    xs, ys = (np.unique([starts, starts + side]) for starts in corners.T)
    filled = np.zeros((len(ys), len(xs)), dtype=bool)
    lefts, rights = np.searchsorted(xs, [corners[:, 0], corners[:, 0] + side])
    tops, bottoms = np.searchsorted(ys, [corners[:, 1], corners[:, 1] + side])
    for top, bottom, left, right in zip(tops, bottoms, lefts, rights, strict=True):
        filled[top:bottom, left:right] = True
    for rings in parts_of(filled):
        yield [[[xs[x].item(), ys[y].item()] for x, y in ring] for ring in rings]
