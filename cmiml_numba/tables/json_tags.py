"""Files of annotations: COCO's, and Label Studio's exports, which become one row an annotation."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.frames.grid import Grid, number_in
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.list_cells import Listed, label_keys, tags_of_value
from cmiml_numba.data.frames.marks import counts_as_present
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.tag_lists import whole_tags
from cmiml_numba.data.names import folded_name, match_names
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import listed, warn_of
from cmiml_numba.tables.records import records, records_grid
from cmiml_numba.tables.text_files import PLAIN_TABLE

ANNOTATION = "annotation_id"
_SKIPPED = ("wascancelled", "skipped")
BOOKKEEPING = (
    *("id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"),
    *_SKIPPED,
)


def coco_tags(path: Path, content: dict[str, Any], uncertain: str | None) -> TagColumns:
    parts = ("images", "annotations", "categories")
    if len(content.keys() & set(parts)) < 2:
        raise ValueError(
            f"{path}: no reader fits JSON with the keys {listed(list(content), 5)}; {PLAIN_TABLE}"
        )
    for part in parts:
        if part not in content:
            raise ValueError(f"{path}: this has no {part!r}, so it is no COCO file of labelled images")
    files = _names(path, content, "images", ("file_name", "coco_url"))
    categories = _names(path, content, "categories", ("name",))
    tags: dict[str, set[str]] = {image: set() for image in files}
    strays, predicted = {}, []
    for number, annotation in enumerate(records(path, "'annotations'", content["annotations"]), 1):
        image = _id(path, annotation, "image_id", f"annotation {number}")
        for segment in records(path, "'segments_info'", annotation.get("segments_info", [annotation])):
            category = _id(path, segment, "category_id", f"annotation {number}")
            if category not in categories:
                raise ValueError(
                    f"{path}: annotation {number} has category {category!r}, which is not listed"
                )
            if image not in tags:
                strays[image] = True
            elif segment.get("score", 1) in (1, None):
                tags[image].add(categories[category])
            else:
                predicted.append((number, image, categories[category], number_in(str(segment["score"]))))
    places = [f"annotation {number}" for number, *_ in predicted]
    for _, image, name, score in predicted:
        if (
            score >= 0.5
            if uncertain is None
            else counts_as_present(path, "annotations have a model's score", places, uncertain)
        ):
            tags[image].add(name)
    warn_of(path, "image ids whose annotations are ignored, as 'images' does not list them", list(strays))
    counts = Counter(map(folded_name, categories.values()))
    warn_of(path, "categories joined, as they have one name", [name for name in counts if counts[name] > 1])
    table = whole_tags(
        path, list(files.values()), list(map(sorted, tags.values())), list(categories.values())
    )
    if uncertain != "absent" and any("neg_category_ids" in image for image in content["images"]):
        table.unknown = _unchecked(path, content["images"], table, categories)
    return table


def _unchecked(
    path: Path, images: list[dict[str, Any]], table: TagColumns, categories: dict[str, str]
) -> np.ndarray:
    """(n_images, n_tags) LVIS lists the categories that were sought and not found.

    Nobody looked for the rest.
    """
    check_dense_size(path, "the label matrix", len(table.keys) * len(table.names))
    tag_of = dict(zip(categories, match_names(list(categories.values()), table.names), strict=True))
    row_of = {
        name: row
        for row, name in enumerate(dict.fromkeys(_id(path, image, "id", "an image") for image in images))
    }
    unknown = np.ones((len(table.keys), len(table.names)), dtype=bool)
    for image in images:
        row = row_of[_id(path, image, "id", "an image")]
        absent = [tag_of.get(str(category)) for category in image.get("neg_category_ids") or []]
        unknown[row, [*table.tags[row], *(tag for tag in absent if tag is not None)]] = False
    return unknown


def _names(path: Path, content: dict[str, Any], part: str, keys: tuple[str, ...]) -> dict[str, str]:
    names: dict[str, str] = {}
    for number, entry in enumerate(records(path, repr(part), content[part]), 1):
        place = f"entry {number} of {part!r}"
        name = next((entry[key] for key in keys if key in entry), None)
        if type(name) not in (str, int) or not (name := str(name).strip()):
            raise ValueError(f"{path}: {place} has no {keys[0]!r}")
        if (other := names.setdefault(_id(path, entry, "id", place), name)) != name:
            raise ValueError(f"{path}: {other[:80]!r} and {name[:80]!r} have the same id in {part!r}")
    return names


def _id(path: Path, entry: dict[str, Any], key: str, place: str) -> str:
    value = entry.get(key)
    if type(value) not in (int, float, str):
        raise ValueError(f"{path}: {place} has no {key!r}")
    return str(value) if isinstance(value, int) else id_key(str(value))


def is_export(grid: Grid) -> bool:
    return {"annotationid", "annotator"} <= set(grid.plain_names)


def export_grid(path: Path, tasks: list[Any]) -> tuple[Grid, list[str] | None]:
    """The table, and the names of its columns of tags if the file tells them from the data."""
    tasks = records(path, "a Label Studio export", tasks)
    controls: dict[str, bool] | None = None
    if any("annotations" in task or "completions" in task for task in tasks):
        controls = {}
        rows = [(k, row) for k, task in enumerate(tasks, 1) for row in _rows(path, k, task, controls)]
        if not controls:
            raise ValueError(f"{path}: no annotation has choices, labels or a taxonomy")
        for _, row in rows:
            # A task's data may have a column with a control's name, which is no answer.
            row.update({name: None for name in controls if not isinstance(row.get(name), Listed)})
    elif any(ANNOTATION in task for task in tasks):
        rows = list(enumerate(tasks, 1))
    else:
        if not tasks or {"image_id", "category_id"} <= tasks[0].keys():
            raise ValueError(f"{path}: this is empty, or COCO's results, which name no files; {PLAIN_TABLE}")
        return records_grid(path, dict(enumerate(tasks, 1)), "record"), None
    header = list(dict.fromkeys([*(name for _, row in rows for name in row), "annotator"]))
    check_dense_size(path, "the table", len(header) * len(rows))
    columns = [[_cell(row.get(name)) for _, row in rows] for name in header]
    grid = Grid(str(path), header, columns, [number for number, _ in rows], unit="task")
    return grid, None if controls is None else list(controls)


def annotated_rows(grid: Grid) -> Grid:
    """Nobody has looked at the other tasks, so their tags are unknown."""
    is_done = np.array([bool(cell.strip()) for cell in grid.text(grid.plain_names.index("annotationid"))])
    for column in (k for k, name in enumerate(grid.plain_names) if name in _SKIPPED):
        is_done &= grid.flags(column) != 1
    if not is_done.any():
        raise grid.error("no task has an annotation")
    waiting = list(map(grid.place, np.flatnonzero(~is_done).tolist()))
    warn_of(grid.source, "tasks left out, as they were skipped or have no annotation", waiting)
    return grid.with_rows(np.flatnonzero(is_done).tolist())


def with_whole_choices(grid: Grid, columns: list[int]) -> Grid:
    """Several choices are exported as JSON, so other text is one choice, whatever commas it has."""
    grid.refuse_unsaved(columns)
    cells = list(grid.columns)
    for column in columns:
        cells[column] = [
            cell if cell.lstrip().startswith(("{", "[")) else Listed(cell, [cell])
            for cell in grid.text(column)
        ]
    return replace(grid, columns=cells)


def settled(table: TagColumns, uncertain: str | None) -> TagColumns:
    """Where an item was annotated more than once, a tag that only some annotations give is uncertain."""
    if table.parts:
        return replace(table, parts=[settled(part, uncertain) for part in table.parts], can_be_edited=False)
    n_rows = Counter(table.keys)
    votes = Counter((key, tag) for key, tags in zip(table.keys, table.tags, strict=True) for tag in set(tags))
    disputed = [(key, tag) for (key, tag), count in votes.items() if count < n_rows[key]]
    places = [f"{key}, {table.names[tag]}" for key, tag in disputed]
    what = "tags that only some annotations give"
    if uncertain is None:
        warn_of(table.grid.source, f"{what} are unknown", places)
    dropped = set() if counts_as_present(table.grid.source, what, places, uncertain) else set(disputed)
    agreed: dict[str, set[int]] = {key: set() for key in n_rows}
    for key, tag in votes.keys() - dropped:
        agreed[key].add(tag)
    row_of = {key: row for row, key in enumerate(table.keys)}
    doubted = [(row_of[key], tag) for key, tag in disputed if uncertain is None]
    tags = [sorted(agreed[key]) for key in table.keys]
    return replace(table, tags=tags, doubted=doubted, can_be_edited=False)


def _rows(path: Path, number: int, task: dict[str, Any], controls: dict[str, bool]) -> list[dict[str, Any]]:
    """One for each annotation. A model's predictions and a person's drafts are not read."""
    if not isinstance(task.get("data"), dict):
        raise ValueError(f"{path}, task {number}: it has no 'data'")
    about, rows = {"id": task.get("id"), **task["data"]}, []
    found = task.get("annotations", task.get("completions")) or []
    for annotation in records(path, f"the annotations of task {number}", found):
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        values: dict[str, list[Any]] = {}
        for result in records(path, f"the results of task {number}", annotation.get("result") or []):
            if isinstance(value := result.get("value"), dict) and label_keys(value):
                name = str(result.get("from_name", "label")).strip()
                values.setdefault(name, []).append({key: value[key] for key in label_keys(value)})
                controls[name] = True
        try:
            cells = {name: _choices(tags_of_value(value)) for name, value in values.items()}
        except ValueError as error:
            raise ValueError(f"{path}, task {number}: it has a result {error}") from error
        rows.append({**about, **cells, ANNOTATION: "yes"})
    return rows or [{**about, ANNOTATION: None}]


def _choices(tags: list[str]) -> Listed:
    return Listed(tags[0] if len(tags) == 1 else str(tags), tags)


def _cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
