"""Keeping to a memory budget, and to the memory that a file may ask for."""

import gc
import os
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cmiml_numba.runtime.messages import OptionError, OptionWarning, option

_FEWEST_LANDMARKS = 30
# A need this small is below the noise of a process's memory, and is never refused.
_NEGLIGIBLE_BYTES = 2.5e7
# 4 GB as float64. A small sparse or compressed file can claim any size.
MOST_DENSE_VALUES = 500_000_000


def affordable_landmarks(
    wanted: int, budget: float, need: Callable[[int], float], count: int, items: str = "instances"
) -> int:
    """The most landmarks, up to those ``wanted``, for which a fit's ``need`` in bytes is within the budget.

    Fewer than wanted get a warning. If too few are left, the fit is refused with the amount that it needs.
    """
    useful = min(wanted, count)
    most, fewest = bisect_right(range(1, useful + 1), budget, key=need), min(useful, _FEWEST_LANDMARKS)
    if most == useful:
        return wanted
    excess = f"{count} {items} exceed " + option("memory_budget") + f" of {budget:.3g} bytes"
    if most < fewest and need(fewest) > _NEGLIGIBLE_BYTES:
        least, all_of_it = 1.01 * need(fewest), 1.01 * need(useful)
        raise OptionError(
            excess + f": raise it to at least {least:.3g}, or to {all_of_it:.3g} to lose nothing"
        )
    most = max(most, fewest)
    warnings.warn(
        OptionWarning(
            excess
            + f": using {most} landmark {items}, in {need(most):.3g}; all would take {need(useful):.3g}"
        ),
        stacklevel=5,
    )
    return most


def result_bytes(n_bags: int, n_instances: int, n_labels: int, budget: float, is_local: bool) -> float:
    """What a fit finds of each bag and each instance, with the work on the tag table.

    A cluster's fit keeps nothing for each instance. Up to half the budget it sets that room aside all the
    same, so that it takes the same settings as one process.
    """
    of_instances = 8.0 * n_instances * (n_labels + 1)
    return 250.0 * n_bags * n_labels + (of_instances if is_local else min(of_instances, budget / 2))


def check_dense_size(path: str | os.PathLike[str], what: str, n_values: int) -> None:
    """Refuse sparse or compressed content that would unpack to too many values. Call before allocating."""
    if n_values > MOST_DENSE_VALUES:
        raise ValueError(
            f"{path}: {what} would unpack to {n_values:,} values; the limit is {MOST_DENSE_VALUES:,}"
        )


@contextmanager
def collector_paused() -> Iterator[None]:
    """A table's rows hold no cycles, yet the collector would walk them all again and again as they grow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
