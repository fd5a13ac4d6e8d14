"""A report in the making: each part is printed and written as soon as it is known."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from cmiml_numba.pages.page import Section, write_report
from cmiml_numba.pages.tables import write_result
from cmiml_numba.runtime.storage import replacing, when_published

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


@dataclass
class Report:
    """Collects sections for ``folder``. With no folder, it only prints them."""

    title: str
    folder: Path | None
    parts: list[Section] = field(default_factory=list)

    def path(self, name: str = "") -> Path:
        """A place in the folder, for what is written beside the report."""
        assert self.folder is not None
        return self.folder / name

    def add(self, section: Section, **tables: pd.DataFrame) -> None:
        """Print a section, and write each table as ``<its keyword>.csv``."""
        self.parts.append(section)
        if self.folder is not None:
            for name, table in tables.items():
                write_result(table, self.folder / f"{name}.csv")
        if section.table is not None or not (section.gallery or section.plot):
            print(section.as_text(), flush=True)

    def export(self, section: Section, name: str) -> None:
        """Write a section's table as ``<name>.md`` and ``<name>.tex``, to paste into a paper."""
        if self.folder is not None:
            for suffix, markup in (("md", as_markdown), ("tex", as_latex)):
                with replacing(self.folder / f"{name}.{suffix}") as draft:
                    draft.write_text(markup(section.table), "utf-8")

    def close(self) -> None:
        """Write ``report.html`` from all the sections."""
        if self.folder is not None:
            page = self.folder / "report.html"
            write_report(self.title, self.parts, page)
            say_written(page)


def say_written(what: object) -> None:
    """Say that an output is there, once it is."""
    when_published(lambda: print(f"Wrote {what}"))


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
