"""Plots of tidy results, as PNG bytes."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

_MOST_NAMED_TAGS = 40


def result_plot(
    results: pd.DataFrame, metric: str, varied: Sequence[str], quoted: pd.DataFrame | None
) -> bytes:
    """Curves over the last varied column if it holds numbers; otherwise one point a method."""

    def draw(axes: Any) -> None:
        if varied and pd.api.types.is_numeric_dtype(results[varied[-1]]):
            _curves(axes, results, metric, varied)
        else:
            _points(axes, results, metric, ["method", *varied], quoted)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)

    return png_of(draw)


def tag_plot(verdicts: pd.DataFrame) -> bytes:
    """Each tag's average precision beside guessing's, in the table's order. Too many to name make a curve."""
    names = list(dict.fromkeys(verdicts["label"]))
    are_named = len(names) <= _MOST_NAMED_TAGS

    def draw(axes: Any) -> None:
        series = [
            (method, rows, "average_precision") for method, rows in verdicts.groupby("method", sort=False)
        ]
        for k, (title, rows, column) in enumerate([*series, ("Guessing", series[0][1], "guessing")]):
            places = pd.Index(names).get_indexer(rows["label"]) + 1
            colour = "grey" if column == "guessing" else f"C{k}"
            points = (rows[column], places) if are_named else (places, rows[column])
            axes.plot(
                *points, "o", markersize=5 if are_named else 2, color=colour, label=title, clip_on=False
            )
        if are_named:
            axes.set_yticks(np.arange(len(names)) + 1, [name[:40] for name in names])
            axes.set(xlim=(0, 1), ylim=(len(names) + 0.7, 0.3), xlabel="average precision")
            axes.figure.set_figheight(1.1 + 0.22 * len(names))
        else:
            axes.set(ylim=(0, 1), xlabel="tags, from the best to the worst", ylabel="average precision")
        axes.figure.legend(loc="outside upper center", ncols=4, frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)

    return png_of(draw)


def concept_plot(label_weights: np.ndarray, label_names: Sequence[str]) -> bytes:
    """S (c, E), each concept scaled to its largest weight, and the labels grouped by their main concept."""
    shown = label_weights / np.maximum(np.abs(label_weights).max(axis=1, keepdims=True), 1e-300)
    order = np.argsort(np.abs(shown).argmax(axis=0), kind="stable")

    def draw(axes: Any) -> None:
        axes.imshow(shown[:, order].T, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
        axes.set_yticks(range(len(order)), [label_names[label] for label in order])
        axes.set(xticks=range(0, len(shown), len(shown) // 20 + 1), xlabel="concept")
        axes.figure.set_figheight(1 + 0.17 * len(order))

    return png_of(draw)


def png_of(draw: Callable[[Any], None]) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    # Users' names must not be read as mathematics. The table beside a plot shows what its font cannot.
    settings = {"text.parse_math": False, "font.size": 9}
    # The default style first, since the user's own settings may call for LaTeX, or for white on white.
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, buffer = Figure(figsize=(7, 3.2), layout="constrained"), io.BytesIO()
        draw(figure.subplots())
        figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def _curves(axes: Any, results: pd.DataFrame, metric: str, varied: Sequence[str]) -> None:
    *grouping, x = varied
    steps = sorted(results[x].unique())
    for (method, *values), rows in results.groupby(["method", *grouping], sort=False):
        scores = rows.groupby(x)[metric]
        name = ", ".join(
            [method, *(f"{key.replace('_', ' ')} {v}" for key, v in zip(grouping, values, strict=True))]
        )
        positions = [steps.index(step) for step in scores.mean().index]
        axes.errorbar(positions, scores.mean(), scores.std().fillna(0), marker="o", capsize=2, label=name)
    axes.set_xticks(range(len(steps)), [f"{step:g}" for step in steps])
    axes.set(xlabel=x.replace("_", " "), ylabel=metric.replace("_", " "))
    axes.figure.legend(loc="outside right center", frameon=False)


def _points(
    axes: Any, results: pd.DataFrame, metric: str, keys: list[str], quoted: pd.DataFrame | None
) -> None:
    for rows, colour in ((results, "C0"), (quoted, "grey")):
        if rows is not None and metric in rows and rows[metric].notna().any():
            rows = rows.dropna(subset=metric)
            scores = rows.groupby(rows[keys].astype(str).agg(", ".join, axis=1), sort=False)[metric]
            means = scores.mean()
            axes.errorbar(
                means, list(means.index), xerr=scores.std().fillna(0), fmt="o", capsize=2, color=colour
            )
    axes.figure.set_figheight(0.9 + 0.27 * len(axes.get_yticks()))
    axes.margins(y=0.15)
    axes.invert_yaxis()
    axes.set(xlabel=metric.replace("_", " "))
