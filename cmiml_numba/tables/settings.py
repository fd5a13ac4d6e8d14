"""What the user said about a table, in one value that readers and corrections share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from cmiml_numba.data.frames.grid import Column, Columns
from cmiml_numba.data.frames.marks import check_uncertain


@dataclass(frozen=True)
class TableSettings:
    """The public readers' arguments of these names."""

    labelled: bool = True
    keep_unlisted: bool = False
    bag_column: Column | None = None
    key_column: Column | None = None
    group_column: Column | None = None
    label_columns: Columns | None = None
    feature_columns: Columns | None = None
    instance_label_column: Column | None = None
    text_column: Column | None = None
    exclude: Sequence[str] | str | None = None
    split: str = "auto"
    header: bool = True
    decimal: str | None = None
    tag_separator: str | None = None
    uncertain: str | None = None
    sheet: str | int | None = None
    labels_sheet: str | int | None = None
    encoding: str = "utf-8-sig"

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> TableSettings:
        check_uncertain(arguments.get("uncertain"))
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})
