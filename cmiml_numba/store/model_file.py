"""Saved models: a zip file of ``model.json`` and ``.npy`` arrays. Loading one runs no code from it."""

import json
import os
import zipfile
from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.runtime.storage import replacing
from cmiml_numba.store import formats

FORMAT, VERSION = "cmiml_numba model", 4
_READERS = {1: formats.read_format_1, 2: formats.read, 3: formats.read, 4: formats.read}


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    feature_names: Iterable[str] | None = None,
    bag_column: str | None = None,
    keep_audit: bool = False,
) -> None:
    """Save a fitted model, whole or not at all.

    Parameters
    ----------
    model : estimator
        One of this package's, or a ``Pipeline`` of them; but not ``OneTag`` or ``PooledFeatures``.
    path : path
        The file to write; ``.cmiml`` is the usual suffix.
    feature_names : (n_features,) names, optional
        They come back as ``feature_names_in_``, and ``cmiml predict`` finds its columns by them.
    bag_column : str, optional
        The column of bag ids in the tables to be predicted. It comes back as ``bag_column_``.
    keep_audit : bool
        Also store each training item's id, tags and results, which ``audit`` needs.
    """
    if feature_names is not None:
        check_is_fitted(model)
        model = _with_feature_names(model, [str(name) for name in feature_names])
    if bag_column is None:
        bag_column = getattr(model, "bag_column_", None)
    header, arrays = formats.write(model, bag_column, keep_audit)
    check_is_fitted(model)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": FORMAT, "version": VERSION, **header}))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Open a model that :func:`save_model` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    estimator
        It gives the same answers as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or needs a newer release.
    """
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # Nothing is compressed on saving, so nothing may claim more bytes than the file has.
                if sum(member.file_size for member in archive.infolist()) > Path(path).stat().st_size:
                    raise ValueError("it unpacks to more than its own size")
                header = json.loads(archive.read("model.json"))
                if header["format"] != FORMAT:
                    raise ValueError("it holds something else")
                if header["version"] <= VERSION:
                    model, bag_column = _READERS[header["version"]](header, archive)
                    check_is_fitted(model)
                    if bag_column is not None:
                        model.bag_column_ = bag_column
                    return model
        except Exception as error:  # Damage shows as any of a dozen errors from zipfile, json and NumPy.
            raise ValueError(f"{path} is damaged or is not a saved model: {error}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this release's {VERSION}: "
        f"upgrade cmiml_numba to {header.get('written_by', 'the release that wrote it')}"
    )


def _with_feature_names(model: Any, names: list[str]) -> Any:
    """A shallow copy whose first step has these ``feature_names_in_``."""
    model = copy(model)
    if hasattr(model, "model_"):
        model.model_ = _with_feature_names(model.model_, names)
    elif isinstance(model, Pipeline):
        (step, first), *rest = model.steps
        model.steps = [(step, _with_feature_names(first, names)), *rest]
    elif len(names) == getattr(model, "n_features_in_", None):
        model.feature_names_in_ = names
    else:
        raise ValueError(f"{len(names)} feature names do not match the model's input")
    return model
