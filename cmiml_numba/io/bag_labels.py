"""The labels of bags that come from elsewhere than a table, from a table with their ids."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from cmiml_numba.data.frames.grid import listed
from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.io.tables.tags import read_tags


def read_bag_labels(
    path: Path,
    bag_ids: list[str],
    noun: str = "bag",
    *,
    ignored: re.Pattern[str] | None = None,
    encoding: str = "utf-8-sig",
    tag_separator: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """0/1 labels by id and name, for the bags that have a row. A key may have ``ignored`` around its id."""
    position = {_composed(bag_id): index for index, bag_id in enumerate(bag_ids)}
    counts = Counter(bag_id.lstrip("0") for bag_id in position)
    # A spreadsheet saves 007 as 7.
    unpadded = {
        short: index
        for bag_id, index in position.items()
        if bag_id.isdecimal() and counts[short := bag_id.lstrip("0")] == 1 and short not in ("", bag_id)
    }

    def bag_of(key: str) -> int | None:
        key = _composed(key)
        if key not in position and ignored:
            key = ignored.sub("", key)
        return position.get(key, unpadded.get(key))

    table = read_tags(
        path, lambda key: bag_of(key) is not None, separator=tag_separator, encoding=encoding, **options
    )
    bag_of_row = [bag_of(key) for key in table.keys]
    tagged = sorted({bag for bag in bag_of_row if bag is not None})
    if not tagged:
        raise ValueError(f"{path} has no row for any of the {noun}s {listed(bag_ids, 5)}")
    keys = dict(zip(table.keys, bag_of_row, strict=True))
    warn_of(path, f"rows with no {noun}", [key for key, bag in keys.items() if bag is None])
    warn_of(
        path,
        "ids that are matched as if they had lost leading zeros",
        [key for key in keys if key in unpadded],
    )
    labels = table.labels_of(bag_of_row, len(bag_ids))
    return pd.DataFrame(labels, index=bag_ids, columns=table.names).iloc[tagged]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
