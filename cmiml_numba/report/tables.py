"""Tables of results."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.formulas import guarded
from cmiml_numba.evaluation.published import QUOTED
from cmiml_numba.io.text import spreadsheet_encoding
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS
from cmiml_numba.runtime.storage import replacing


def summary_table(
    results: pd.DataFrame,
    metrics: Sequence[str],
    quoted: pd.DataFrame | None = None,
    by: Sequence[str] = ("method",),
) -> pd.DataFrame:
    """Text cells of mean ± standard deviation over the repeats, with any quoted rows below."""
    metrics = [name for name in metrics if name in results and results[name].notna().any()]
    table = results.groupby(list(by), sort=False)[list(metrics)].agg(_mean_and_deviation).reset_index()
    if quoted is not None and len(quoted):
        cells = {
            name: [_mean_and_deviation(pd.Series([v])) for v in quoted[name]]
            for name in metrics
            if name in quoted
        }
        table = pd.concat([table, quoted.assign(**cells)], ignore_index=True)[table.columns].fillna("")
    return table


def comparison_table(results: pd.DataFrame, quoted: pd.DataFrame) -> pd.DataFrame:
    """The summary of :func:`compare`'s frame, with the number of splits, the time and the differences."""
    by_method = results.groupby("method", sort=False)
    gaps = by_method[["difference", "difference_low", "difference_high"]].mean().to_numpy()
    extra = {
        "from_best": [
            "" if np.isnan(gap) else f"{gap:+.3f}" + (f" ({low:+.3f} to {high:+.3f})" if high > low else "")
            for gap, low, high in gaps
        ],
        "splits": by_method["hamming_loss"].count().astype(str).tolist(),
        "fit_seconds": [f"{value:.1f}".replace("nan", "") for value in by_method["fit_seconds"].mean()],
    }
    table = summary_table(results, ANNOTATION_METRICS, quoted).join(pd.DataFrame(extra)).fillna("")
    # A quoted row goes right below the same method's measured one.
    order = pd.factorize(table["method"].str.removesuffix(QUOTED))[0]
    return table.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)


def _mean_and_deviation(values: pd.Series) -> str:
    known = values.dropna()
    if len(known) < 2:
        return "".join(f"{value:.3f}" for value in known)
    return f"{known.mean():.3f} ± {known.std():.3f}"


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
