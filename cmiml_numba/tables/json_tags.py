"""A JSON file of annotations, and COCO's, in which an image has the categories of its annotations."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.frames.grid import number_in
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.marks import counts_as_present
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.tag_lists import whole_tags
from cmiml_numba.data.names import match_names, tidy_name
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import listed, warn_of
from cmiml_numba.tables.text_files import PLAIN_TABLE, read_text

MOST_BYTES = 2_000_000_000
_SHAPES = ("segmentation", "bbox", "keypoints")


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
    counts = Counter(tidy_name(name).casefold() for name in categories.values())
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
