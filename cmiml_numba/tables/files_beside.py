"""One text file of tags for each photo: a.txt or a.jpg.txt, with "fox, snow" or a tag on each line."""

import re
from collections.abc import Sequence
from pathlib import Path

from cmiml_numba.data.frames.list_cells import found_separator, separator_pattern
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.tag_lists import whole_tags
from cmiml_numba.tables.text_files import read_text

_MOST_BYTES = 1_000_000
# A sentence, or numbers such as a detector's boxes.
_NO_TAG = re.compile(r"(\S+\s+){4}\S.*|(\S+\s+){2,}\S+[.!?]|[-+\d.e]+(\s+[-+\d.e]+)+")


def text_file_tags(
    folder: Path, ids: Sequence[str], encoding: str, separator: str | None = None
) -> TagColumns | None:
    """None if there are no such files in ``folder``, or they hold captions or boxes, or no tag is
    used twice.
    """
    texts = {}
    for name in ids:
        for path in (folder / f"{name}.txt", (folder / name).with_suffix(".txt")):
            if name not in texts and path.is_file() and path.stat().st_size <= _MOST_BYTES:
                texts[name] = read_text(path, encoding).strip()
    if not texts:
        return None
    pattern = (
        separator_pattern(separator)
        if separator
        else found_separator(str(folder), set(texts.values()), False)
    )
    tags = [list(filter(None, map(str.strip, pattern.split(text)))) for text in texts.values()]
    entries = [tag for own in tags for tag in own]
    is_prose = 10 * sum(bool(_NO_TAG.fullmatch(tag)) for tag in entries) > len(entries)
    if is_prose or len(set(entries)) == len(entries):
        return None
    return whole_tags(folder, list(texts), tags)
