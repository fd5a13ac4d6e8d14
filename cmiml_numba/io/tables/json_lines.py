"""The cells of a JSON Lines file, in which each line is one row as an object."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from cmiml_numba.data.frames.grid import Grid
from cmiml_numba.data.frames.list_cells import Listed
from cmiml_numba.io.text import read_text
from cmiml_numba.runtime.limits import check_dense_size

SUFFIXES = (".jsonl", ".ndjson")


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def json_lines_grid(path: Path, encoding: str) -> Grid:
    rows: dict[int, dict[str, Any]] = {}
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip():
            try:
                rows[number] = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{path}, line {number}: this is damaged, or no JSON ({error})") from error
            if not isinstance(rows[number], dict):
                raise ValueError(f"{path}, line {number}: each line of JSON must be an object")
    header = list(dict.fromkeys(name for row in rows.values() for name in row))
    if not header:
        raise ValueError(f"{path}: there are no rows of data")
    check_dense_size(path, "the table", len(header) * len(rows))
    return Grid(
        str(path), header, [_cells([row.get(name) for row in rows.values()]) for name in header], list(rows)
    )


def _cells(values: list[Any]) -> list[str]:
    """Beside lists, a null says that nobody has made one."""
    nothing = "?" if any(isinstance(value, list) for value in values) else ""
    return [nothing if value is None else _cell(value) for value in values]


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str | int) for item in value):
        return Listed(json.dumps(value), list(map(str, value)))
    return value if isinstance(value, str) else json.dumps(value)
