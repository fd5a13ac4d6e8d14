"""The text of a file, and one message for whatever a library raises on a damaged one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cmiml_numba.runtime.messages import OptionError, option

PLAIN_TABLE = "give a CSV table with a column that names the items and a column 'tags'"
ENCODING_ADVICE = (
    "give the file's encoding, such as "
    + option("encoding", "cp1252")
    + " or "
    + option("encoding", "utf-16")
)


def spreadsheet_encoding(texts: Iterable[str]) -> str:
    """For a CSV file with these texts. Excel needs a byte order mark to read more than ASCII as UTF-8."""
    return "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"


def read_text(path: Path, encoding: str) -> str:
    """Without a byte order mark. Line ends stay as they are, since a quoted cell may hold any of them."""
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise OptionError(
            f"{path}: " + option("encoding") + f" names no known text encoding: {encoding!r}"
        ) from error
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise OptionError(
            f"{path}, line {line}: this is not {error.encoding} text; "
            + ENCODING_ADVICE
            + ", or if it is a workbook, save it as .xlsx"
        ) from error


@contextmanager
def as_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, zlib, the XML parser, openpyxl and pyarrow share no base class.
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise ValueError(f"{path}: this is damaged, or no {kind} ({cause})") from error
