"""Tables of results."""

from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.words import guarded
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.tables.text_files import spreadsheet_encoding


def region_table(data: Dataset, predicted: np.ndarray) -> pd.DataFrame:
    """One row an instance: its bag, its position there, and its label, which is empty for -1."""
    bag = data.bags.bag_index
    return pd.DataFrame(
        {
            "bag_id": np.array(data.bag_ids, dtype=object)[bag],
            "region": np.arange(len(bag)) - data.bags.offsets[bag],
            "label": np.array([*data.label_names, ""], dtype=object)[predicted],
        }
    )


def probability_columns(
    data: Dataset, predicted: np.ndarray, probabilities: np.ndarray, overlap: bool
) -> pd.DataFrame:
    """The ``probability`` of each answer and, if tags may ``overlap``, all the likely ``labels``."""
    best = probabilities.max(axis=1)
    if not overlap:
        return pd.DataFrame({"probability": np.maximum(best, 1 - probabilities.sum(axis=1))})
    # A row may sum to more than 1, so "none" gets the probability that the likeliest tag is absent.
    chosen = np.where(predicted >= 0, probabilities[np.arange(len(predicted)), predicted], 1 - best)
    labels = [";".join(compress(data.label_names, row)) for row in probabilities > 0.5]
    return pd.DataFrame({"probability": chosen, "labels": labels})


def write_result(table: pd.DataFrame, path: str | Path) -> None:
    """Write a result as CSV, whole or not at all. Text that a spreadsheet would run gets a leading ``'``."""
    safe = table.rename(columns=_as_text)
    texts = set(map(str, safe.columns))
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].map(_as_text))
            texts.update(map(str, safe.iloc[:, position]))
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, encoding=spreadsheet_encoding(texts))


def _as_text(cell: object) -> object:
    return guarded(cell) if isinstance(cell, str) else cell
