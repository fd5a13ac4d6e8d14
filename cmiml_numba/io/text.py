"""The text of a file."""

from __future__ import annotations

from pathlib import Path

ENCODING_ADVICE = "give the file's encoding, such as encoding='cp1252' or encoding='utf-16'"


def read_text(path: Path, encoding: str) -> str:
    """With its line ends as they are, since a quoted cell may hold any of them."""
    try:
        return path.read_bytes().decode(encoding)
    except LookupError as error:
        raise ValueError(f"{path}: encoding= names no known text encoding: {encoding!r}") from error
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise ValueError(
            f"{path}, line {line}: this is not {error.encoding} text; {ENCODING_ADVICE}, "
            "or if it is a workbook, save it as .xlsx"
        ) from error
