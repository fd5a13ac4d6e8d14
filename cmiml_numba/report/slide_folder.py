"""A folder of results for slides: each one's scores beside its coordinates, its heat maps, and a page."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.metrics.matching import SCORE_PREFIX
from cmiml_numba.report.file_names import file_names
from cmiml_numba.report.geojson import feature_collection, grid_step
from cmiml_numba.report.heat_maps import heat_map
from cmiml_numba.report.page import write_page
from cmiml_numba.report.tables import write_result
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import replacing

SCORES, PICTURES, OUTLINES, PAGE = CONTENTS = "scores", "heat_maps", "outlines", "index.html"


class _Entry(NamedTuple):
    """One tag on one slide."""

    n_likely: int
    highest: float
    n_instances: int
    bag_id: str
    table: str
    picture: str | None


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
        The page, which shows the slides for each tag, those with most of it first.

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
    bags, root = getattr(data, "bags", None), Path(folder)
    if not isinstance(bags, FileBags):
        raise ValueError("heat maps need the Dataset that read_dataset gives for a folder of feature files")
    names = list(map(str, data.label_names if label_names is None else label_names))
    values = _checked(probabilities, (int(bags.offsets[-1]), len(names)))
    entries: dict[str, list[_Entry]] = {name: [] for name in names}
    tag_folders, unplaced = file_names(names), []
    outlines = set()
    slides = list(
        zip(data.bag_ids, file_names(data.bag_ids), np.split(values, bags.offsets[1:-1]), strict=True)
    )
    for position, (bag_id, stem, own) in enumerate(progress(slides, "Heat maps", unit="slide")):
        coordinates, table = bags.coordinates(position), f"{SCORES}/{stem}.csv"
        write_result(_score_table(coordinates, own, names), root / table)
        if coordinates is not None and (side := bags.files[position].patch_size() or grid_step(coordinates)):
            outlines.add(root / OUTLINES / f"{stem}.geojson")
            with replacing(root / OUTLINES / f"{stem}.geojson") as draft:
                draft.write_text(json.dumps(feature_collection(coordinates, side, own, names)))
        unplaced += [bag_id] * (coordinates is None)
        for name, tag_folder, column in zip(names, tag_folders, own.T, strict=True):
            picture = None
            if coordinates is not None:
                picture = f"{PICTURES}/{tag_folder}/{stem}.png"
                with replacing(root / picture) as draft:
                    draft.write_bytes(heat_map(coordinates, column, f"{name[:60]}\n{bag_id[:70]}"))
            entries[name].append(
                _Entry(int((column > 0.5).sum()), column.max(), len(own), bag_id, table, picture)
            )
    ranked = {
        name: sorted(found, key=lambda entry: entry[:2], reverse=True) for name, found in entries.items()
    }
    write_page("heat_maps.html", root / PAGE, title=f"Heat maps of {data.name}", ranked=ranked)
    warn_of(root, "slides with no coordinates have scores, but no heat maps", unplaced)
    ours = {root / path for found in entries.values() for entry in found for path in entry[-2:] if path}
    others = {*root.glob(f"{SCORES}/*.csv"), *root.glob(f"{PICTURES}/*/*.png")} - ours
    others |= set(root.glob(f"{OUTLINES}/*.geojson")) - outlines
    warn_of(root, "files that are not from this run", sorted(str(path.relative_to(root)) for path in others))
    return root / PAGE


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
