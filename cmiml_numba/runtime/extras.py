"""Imports that only an optional extra provides."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

# This package is on no index, so a message names what an extra brings.
_PACKAGES = {
    "dask": '"dask[distributed]"',
    "deep": "torch transformers",
    "formats": "h5py openpyxl pyarrow",
    "heic": "pi-heif",
    "raw": "rawpy",
    "window": "starlette uvicorn",
}


def install_command(extra: str) -> str:
    return f"pip install {_PACKAGES[extra]}"


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import in the block into one line that says what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{purpose} need the {extra} extra: {install_command(extra)}") from error


def check_deep(purpose: str) -> None:
    """Say what to install before any long work starts. This imports nothing, so it takes no time."""
    with needing("deep", purpose):
        for package in ("torch", "transformers"):
            if find_spec(package) is None:
                raise ImportError(f"there is no module {package}")
