"""Saved models: a zip file of ``model.json`` and ``.npy`` arrays. Loading one runs no code from it.

It holds estimators by their class's name, and plain values as JSON beside the arrays. Formats 2 to 4 hold
each estimator's arguments and declared fields. The later ones have more classes and fields, and may leave out
the rows of the training items.
"""

import inspect
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.registry import COMPONENTS, METHODS, Can
from cmiml_numba.runtime import version
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.state.fields import restored_fields, stored_fields
from cmiml_numba.state.migration import current_parameters, migrated

FORMAT, VERSION = "cmiml_numba model", 4
# These were estimators then. The migration of their owner reads their attributes.
_NOW_RECORDS = ("GraphKernels", "LandmarkFeatures")
_SCIKIT_LEARN = {kind.__name__: kind for kind in (KFold, Pipeline, ShuffleSplit)}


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
    header, arrays = _contents(model, bag_column, keep_audit)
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
                    read = _read_format_1 if header["version"] == 1 else _read
                    model, bag_column = read(header, archive)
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


def _contents(
    model: Any, bag_column: str | None, keep_items: bool
) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header's entries, and the arrays that they number."""
    arrays: list[np.ndarray] = []

    def encode_object(value: Any) -> Any:
        name, fields = type(value).__name__, stored_fields(value, keep_items)
        if type(value) is not stored_class(name) or (fields and not can_hold_a_fit(name)):
            raise ValueError(f"save_model cannot store a {name}: use joblib.dump")
        if fields:
            # Refuse now what loading would refuse.
            restored_fields(type(value), fields, check=True)
        parameters = {key: getattr(value, key) for key in inspect.signature(type(value)).parameters}
        contents = encode({"parameters": parameters, "fields": fields}, arrays, encode_object)["items"]
        return {"type": "object", "class": name, **contents}

    return {"written_by": version.VERSION, "bag_column": bag_column, "model": encode_object(model)}, arrays


def _read(header: dict[str, Any], archive: zipfile.ZipFile) -> tuple[Any, str | None]:
    """The model, and the name of its bag column if it has one."""

    def decode_object(tree: dict[str, Any]) -> Any:
        return rebuilt(tree["class"], *decode([tree["parameters"], tree["fields"]], archive, decode_object))

    return decode_object(header["model"]), header["bag_column"]


def _read_format_1(header: dict[str, Any], archive: zipfile.ZipFile) -> tuple[Any, str | None]:
    """As :func:`_read`, for release 0.1.0, whose files held each object's attributes as they were."""

    def decode_object(tree: dict[str, Any]) -> Any:
        parameters, state = (
            decode({"type": "dict", "items": tree[part]}, archive, decode_object)
            for part in ("parameters", "state")
        )
        if tree["class"] in _NOW_RECORDS:
            return SimpleNamespace(**parameters, **state)
        state.pop("bag_column_", None)
        return rebuilt(tree["class"], parameters, migrated(tree["class"], parameters, state))

    return decode_object(header["model"]), header["model"]["state"].get("bag_column_")


def stored_class(name: str) -> Any:
    """The class of that name, or None. A method that cannot be saved may still be an unfitted argument."""
    entry = METHODS.get(name) or COMPONENTS.get(name)
    return entry.load() if entry else _SCIKIT_LEARN.get(name)


def can_hold_a_fit(name: str) -> bool:
    """Whether the class of that name can be stored once it is fitted."""
    return name not in METHODS or METHODS[name].can(Can.BE_SAVED)


def rebuilt(name: str, parameters: Mapping[str, Any], fields: Mapping[str, Any]) -> Any:
    """An object from its arguments and, if it was fitted, its stored fields, which are checked."""
    kind = stored_class(name)
    if kind is None:
        raise ValueError(f"it holds a {name}, which this release does not know")
    model = kind(**current_parameters(name, parameters))
    for attribute, value in restored_fields(kind, fields, check=True).items() if fields else ():
        setattr(model, attribute, value)
    return model


def encode(value: Any, arrays: list[np.ndarray], encode_object: Callable[[Any], Any]) -> Any:
    """A JSON tree whose objects are tagged with their type. Arrays go into ``arrays``, by number."""

    def inner(item: Any) -> Any:
        return encode(item, arrays, encode_object)

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list):
        return [inner(item) for item in value]
    if isinstance(value, tuple | range):
        return {"type": "tuple", "items": inner(list(value))}
    if isinstance(value, dict):
        return {"type": "dict", "items": {key: inner(item) for key, item in value.items()}}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"type": "array", "number": len(arrays) - 1}
    if isinstance(value, Bags):
        return {"type": "bags", "items": inner([value.instances, value.offsets])}
    if isinstance(value, pd.DataFrame):
        return inner(value.to_dict("list")) | {"type": "frame"}
    if isinstance(value, np.random.RandomState):
        return {"type": "random_state", "items": inner(list(value.get_state()))}
    return encode_object(value)


def decode(tree: Any, archive: zipfile.ZipFile, decode_object: Callable[[dict[str, Any]], Any]) -> Any:
    """The inverse of :func:`encode`, with the arrays read from ``archive``."""

    def inner(item: Any) -> Any:
        return decode(item, archive, decode_object)

    if isinstance(tree, list):
        return [inner(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    match tree["type"]:
        case "tuple":
            return tuple(inner(tree["items"]))
        case "dict":
            return {key: inner(item) for key, item in tree["items"].items()}
        case "array":
            with archive.open(f"{tree['number']}.npy") as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                # Reading to the end is what makes zipfile compare the checksum.
                member.read()
                return array
        case "bags":
            return Bags.from_instances(*inner(tree["items"]))
        case "frame":
            return pd.DataFrame(inner(tree | {"type": "dict"}))
        case "random_state":
            rng = np.random.RandomState()
            rng.set_state(tuple(inner(tree["items"])))
            return rng
        case "object":
            return decode_object(tree)
    raise ValueError(f"it holds a {tree['type']}, which this release does not know")
