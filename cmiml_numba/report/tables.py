"""Summary tables of tidy results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cmiml_numba.storage import replacing


def summary_table(
    results: pd.DataFrame,
    metrics: Sequence[str],
    quoted: pd.DataFrame | None = None,
    by: Sequence[str] = ("method",),
) -> pd.DataFrame:
    """Text cells of mean ± standard deviation over the repeats, with any quoted rows below."""
    metrics = [name for name in metrics if results[name].notna().any()]
    table = results.groupby(list(by), sort=False)[list(metrics)].agg(_mean_and_deviation).reset_index()
    if quoted is not None and len(quoted):
        cells = {
            name: [_mean_and_deviation(pd.Series([v])) for v in quoted[name]]
            for name in metrics
            if name in quoted
        }
        table = pd.concat([table, quoted.assign(**cells)], ignore_index=True)[table.columns].fillna("")
    return table


def _mean_and_deviation(values: pd.Series) -> str:
    known = values.dropna()
    if len(known) < 2:
        return "".join(f"{value:.3f}" for value in known)
    return f"{known.mean():.3f} ± {known.std():.3f}"


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a result as CSV, whole or not at all. Text that a spreadsheet would run gets a leading ``'``."""
    safe = table.rename(columns=_as_text)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].map(_as_text))
    with replacing(path) as draft:
        safe.to_csv(draft, index=False)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
