"""Model formats 2 and 3: each estimator's class name, its arguments, and the fields that its class declares.

Format 3 has more classes and fields, and may leave out the rows of the training items.
"""

from __future__ import annotations

import inspect
import zipfile
from typing import Any

import numpy as np

from cmiml_numba.persistence.classes import can_hold_a_fit, rebuilt, stored_class
from cmiml_numba.persistence.values import decode, encode
from cmiml_numba.runtime.version import VERSION
from cmiml_numba.state.fields import restored_fields, stored_fields


def write(model: Any, bag_column: str | None, keep_items: bool) -> tuple[dict[str, Any], list[np.ndarray]]:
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

    return {"written_by": VERSION, "bag_column": bag_column, "model": encode_object(model)}, arrays


def read(header: dict[str, Any], archive: zipfile.ZipFile) -> tuple[Any, str | None]:
    """The model, and the name of its bag column if it has one."""

    def decode_object(tree: dict[str, Any]) -> Any:
        return rebuilt(tree["class"], *decode([tree["parameters"], tree["fields"]], archive, decode_object))

    return decode_object(header["model"]), header["bag_column"]
