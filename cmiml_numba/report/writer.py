"""A report in the making: each part is printed and written as soon as it is known."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from cmiml_numba.report.markup import as_latex, as_markdown
from cmiml_numba.report.page import Section, write_report
from cmiml_numba.report.tables import write_result
from cmiml_numba.runtime.storage import replacing, when_published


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
