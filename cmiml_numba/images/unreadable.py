"""Finding all the photos of a list that cannot be read, before any long work on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cmiml_numba.images.files import file_content, is_path
from cmiml_numba.images.reading import split_pair, unscaled
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import map_on_threads


def unreadable_photos(
    photos: Sequence[Any], max_side: int | None = 320, n_jobs: int | None = None, verbose: int = 0
) -> dict[int, str]:
    """By position, a line that names each unreadable photo and the cause. Masks are not looked at.

    Only decoding finds a cut file. So each photo is decoded as for ``max_side``, but not scaled or kept.
    """

    def problem(position: int) -> str | None:
        source = split_pair(photos[position])[0]
        name = str(source) if is_path(source) else f"photo {position}"
        try:
            unscaled(file_content(source) if is_path(source) else source, max_side, name)
        except OSError as error:
            return f"{name} cannot be read: {error.strerror or error}"
        except ValueError as error:
            return str(error)
        return None

    problems = map_on_threads(problem, range(len(photos)), n_jobs)
    shown = progress(problems, "checking", verbose, total=len(photos), unit="photo")
    return {position: line for position, line in enumerate(shown) if line}
