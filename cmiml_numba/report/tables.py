"""Summary tables of tidy results."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd


def summary_table(
    results: pd.DataFrame,
    metrics: Sequence[str],
    quoted: pd.DataFrame | None = None,
    by: Sequence[str] = ("method",),
) -> pd.DataFrame:
    """Text cells of mean ± standard deviation over the repeats, with any quoted rows below."""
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
