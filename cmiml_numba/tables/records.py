"""The cells of files of records: Parquet and JSON."""

import io
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from cmiml_numba.data.frames.convert import whole_grid_of
from cmiml_numba.data.frames.grid import Grid
from cmiml_numba.data.frames.list_cells import Listed
from cmiml_numba.runtime.extras import needing
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.tables.text_files import as_damage, read_text

_KIND, _ROWS_AT_ONCE = "Parquet file", 65_536
MOST_BYTES = 2_000_000_000
_SHAPES = ("segmentation", "bbox", "keypoints")
SUFFIXES = (".jsonl", ".ndjson", ".json")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def column_names_of(path: Path) -> list[str]:
    with needing("formats", f"{path}: Parquet files"):
        import pyarrow.parquet as pq
    with path.open("rb") as file, as_damage(path, _KIND):
        return pq.read_schema(file).names


def parquet_grid(path: Path) -> Grid:
    with needing("formats", f"{path}: Parquet files"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    with path.open("rb") as file:
        with as_damage(path, _KIND):
            about = pq.read_metadata(file)
            # Asking about a damaged column chunk would abort the process, so lists are counted as they come.
            n_bytes = sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
            # One long text that many rows repeat is then held once.
            texts = [c.path for c in about.schema if c.physical_type == "BYTE_ARRAY" and c.path == c.name]
            source = pq.ParquetFile(file, read_dictionary=texts)
            unread = source.iter_batches(_ROWS_AT_ONCE, use_threads=False)
        check_dense_size(path, "the table", max(n_bytes // 8, about.num_rows * about.num_columns))
        batches, n_bytes = [], 0
        while True:
            with as_damage(path, _KIND):
                if (batch := next(unread, None)) is None:
                    break
                batch.validate(full=True)
                batches.append(batch)
                n_bytes += batch.nbytes
            check_dense_size(path, "the table", n_bytes // 8)
        with as_damage(path, _KIND):
            table = pa.Table.from_batches(batches, source.schema_arrow)
            # With gaps, whole numbers would become floats, which cannot hold long ids.
            frame = table.to_pandas(integer_object_nulls=True, use_threads=False)
    if frame.empty:
        raise ValueError(f"{path}: there are no rows of data")
    if frame.index.names == [None] and frame.index.inferred_type == "string":
        frame = frame.reset_index(names="", allow_duplicates=True)  # as pandas writes it to a CSV file
    return replace(whole_grid_of(frame), source=str(path), lines=range(1, len(frame) + 1))


def is_json(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def json_grid(path: Path, encoding: str) -> Grid:
    """From a list of objects, or one object a line."""
    text = read_text(path, encoding)
    if text.lstrip().startswith("["):
        objects = records(path, "this", read_json(path, encoding))
        return records_grid(path, dict(enumerate(objects, 1)), "record")
    rows: dict[int, dict[str, Any]] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                rows[number] = json.loads(line.rstrip("\n"))
            except (ValueError, RecursionError) as error:
                if path.suffix.lower() == ".json":
                    raise ValueError(
                        f"{path}: no reader fits, as it is no list of objects; give a CSV table"
                    ) from error
                raise ValueError(f"{path}, line {number}: this is damaged, or no JSON ({error})") from error
            if not isinstance(rows[number], dict):
                raise ValueError(f"{path}, line {number}: each line of JSON must be an object")
    return records_grid(path, rows, "line")


def records_grid(path: Path, rows: dict[int, dict[str, Any]], unit: str) -> Grid:
    """From JSON's objects, by their numbers."""
    header = list(dict.fromkeys(name for row in rows.values() for name in row))
    if not header:
        raise ValueError(f"{path}: there are no rows of data")
    check_dense_size(path, "the table", len(header) * len(rows))
    columns = [_cells([row.get(name) for row in rows.values()]) for name in header]
    return Grid(str(path), header, columns, list(rows), unit)


def _cells(values: list[Any]) -> list[str]:
    """Beside lists, a null says that nobody has made one."""
    nothing = "?" if any(isinstance(value, list) for value in values) else ""
    return [nothing if value is None else _cell(value) for value in values]


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str | int) for item in value):
        return Listed(json.dumps(value), list(map(str, value)))
    return value if isinstance(value, str) else json.dumps(value)


def read_json(path: Path, encoding: str) -> Any:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path}: this is larger than the limit of {MOST_BYTES:,} bytes; split it")
    text = read_text(path, encoding)
    try:
        return json.loads(text, object_pairs_hook=_without_shapes)
    except json.JSONDecodeError as error:
        cause = "one JSON value must fill the file" if error.msg == "Extra data" else error.msg
        raise ValueError(f"{path}, line {error.lineno}: this is damaged, or no JSON ({cause})") from error
    except RecursionError as error:
        raise ValueError(f"{path}: this is nested more deeply than Python's limit") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def records(path: Path, what: str, value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{path}: {what} must be a list of objects")
    return value


def _without_shapes(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {twice[:60]!r} twice")
    if "image_id" in found:
        for key in _SHAPES:
            found.pop(key, None)
    return found
