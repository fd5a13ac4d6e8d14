"""A summary table as Markdown or LaTeX, to paste into a paper."""

from __future__ import annotations

import re

import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}"} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [[str(name).replace("_", " ") for name in table.columns], *table.astype(str).to_numpy().tolist()]


def as_markdown(table: pd.DataFrame) -> str:
    header, *body = ([re.sub(r"[\\|<*_`\[]", r"\\\g<0>", cell) for cell in row] for row in _rows(table))
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def as_latex(table: pd.DataFrame) -> str:
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in _rows(table))
    lines = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
