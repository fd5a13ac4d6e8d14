"""The report: one HTML file that needs nothing beside it."""

from __future__ import annotations

import io
import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from cmiml_numba.runtime.storage import replacing


@dataclass(frozen=True)
class Picture:
    caption: str
    jpeg: bytes

    @classmethod
    def of(cls, caption: str, image: Image.Image) -> Picture:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=88, subsampling=0)
        return cls(caption, buffer.getvalue())


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    table: pd.DataFrame | None = None
    plot: bytes | None = None  # PNG
    gallery: list[list[Picture]] = field(default_factory=list)
    definitions: dict[str, str] = field(default_factory=dict)  # of the table's columns
    plot_leads: bool = False  # whether the plot comes before the table
    link: str = ""  # to the gallery

    def as_text(self) -> str:
        table = [] if self.table is None else ["", self.table.to_string(index=False)]
        return "\n".join([f"== {self.title}", *self.notes, *table, ""])


def write_report(title: str, sections: Sequence[Section], path: str | Path) -> None:
    write_page("report.html", path, title=title, sections=sections)


def page_text(template: str, **values: Any) -> bytes:
    """Fill one of the templates in ``pages``, in which all text is escaped."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    # A title may be a folder's name, which need not be valid text.
    return environment.get_template(template).render(**values).encode(errors="backslashreplace")


def write_page(template: str, path: str | Path, **values: Any) -> None:
    with replacing(path) as draft:
        draft.write_bytes(page_text(template, **values))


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
