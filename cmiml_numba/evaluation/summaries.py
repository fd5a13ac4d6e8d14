"""Summaries of repeated runs, as tables of text and as plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from cmiml_numba.evaluation.published import QUOTED
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS
from cmiml_numba.pages.page import png_of

_MOST_NAMED_TAGS = 40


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


def failure_notes(results: pd.DataFrame) -> list[str]:
    failed = results[results["error"] != ""].groupby(["method", "error"], sort=False)["repeat"]
    return [f"{method} FAILED on splits {splits.tolist()}: {cause}" for (method, cause), splits in failed]


def tag_plot(ranking: pd.DataFrame) -> bytes:
    """Each tag's AP with its interval, beside chance. Too many tags to name make a curve."""
    places = np.arange(len(ranking)) + 1

    def draw(axes: Any) -> None:
        are_named = len(ranking) <= _MOST_NAMED_TAGS
        style = {"markersize": 5 if are_named else 2, "clip_on": False}
        axes.hlines(places, ranking["low"], ranking["high"], alpha=0.4, label="95% interval")
        axes.plot(ranking["value"], places, "o", label="the model", **style)
        axes.plot(ranking["chance"], places, "x", color="grey", label="by chance", **style)
        axes.set(xlim=(0, 1), ylim=(len(ranking) + 0.7, 0.3), xlabel="AP by tag")
        if are_named:
            axes.set_yticks(places, [name[:40] for name in ranking.index])
            axes.figure.set_figheight(1.1 + 0.22 * len(ranking))
        else:
            axes.set(ylabel="tags, from the best to the worst")
        axes.figure.legend(loc="outside upper center", ncols=3, frameon=False)
        plain_axes(axes)

    return png_of(draw)


def curve_plot(names: list[str], truth: np.ndarray, scores: np.ndarray, probabilities: np.ndarray) -> bytes:
    """Each tag's ROC curve, and beside it its calibration in five bins, if there are probabilities."""

    def draw(unused: Any) -> None:
        figure = unused.figure
        unused.remove()
        roc, calibration = figure.subplots(1, 2)
        lines = []
        for tag, known in enumerate(~np.isnan(truth.T)):
            lines += roc.plot(*roc_curve(truth[known, tag], scores[known, tag])[:2], clip_on=False)
            if not np.isnan(probabilities).any():
                seen, said = calibration_curve(truth[known, tag], probabilities[known, tag])
                calibration.plot(said, seen, "o-", markersize=4, clip_on=False)
        roc.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
        calibration.set(title="Calibration", xlabel="the model's probability", ylabel="fraction with the tag")
        calibration.set_visible(bool(calibration.lines))
        for axes in (roc, calibration):
            axes.plot([0, 1], [0, 1], ":", color="grey")
            axes.set(xlim=(0, 1), ylim=(0, 1))
            plain_axes(axes)
        figure.legend(
            lines, [name[:24] for name in names], loc="outside lower center", ncols=4, frameon=False
        )
        figure.set_figheight(3.8)

    return png_of(draw)


def plain_axes(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def result_plot(
    results: pd.DataFrame, metric: str, varied: Sequence[str], quoted: pd.DataFrame | None
) -> bytes:
    """One point for each method and each value of the ``varied`` columns."""

    def draw(axes: Any) -> None:
        for rows, colour in ((results, "C0"), (quoted, "grey")):
            if rows is not None and metric in rows and rows[metric].notna().any():
                rows = rows.dropna(subset=metric)
                names = rows[["method", *varied]].astype(str).agg(", ".join, axis=1)
                scores = rows.groupby(names, sort=False)[metric]
                means, deviations = scores.mean(), scores.std().fillna(0)
                axes.errorbar(means, list(means.index), xerr=deviations, fmt="o", capsize=2, color=colour)
        axes.figure.set_figheight(0.9 + 0.27 * len(axes.get_yticks()))
        axes.margins(y=0.15)
        axes.invert_yaxis()
        axes.set(xlabel=metric.replace("_", " "))
        plain_axes(axes)

    return png_of(draw)
