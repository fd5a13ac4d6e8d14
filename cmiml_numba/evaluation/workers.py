"""Running fits in worker processes: within one memory budget, and past a worker's death."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import LokyBackend, MultiprocessingBackend, ThreadingBackend, get_active_backend

# The most instances that a model takes as landmarks by default.
_LANDMARKS = 1500


def streaming(n_jobs: int, return_as: str = "generator") -> Parallel:
    """A ``Parallel`` that yields each result as it comes, on the user's backend if that can."""
    # The multiprocessing backend cannot, and waits for ever on a dead worker. loky's are processes too.
    backend = "loky" if isinstance(get_active_backend()[0], MultiprocessingBackend) else None
    return Parallel(n_jobs, backend=backend, return_as=return_as, batch_size=1)


def affordable_workers(estimators: Iterable[Any], n_bags: int, n_instances: int, n_jobs: int) -> int:
    """How many fits of this size can run at once, within the estimators' ``memory_budget`` in all.

    Giving each worker a part of the budget would make the scores depend on the number of workers.
    """
    n_workers = effective_n_jobs(n_jobs)
    if not isinstance(get_active_backend()[0], LokyBackend | MultiprocessingBackend | ThreadingBackend):
        return n_workers  # A cluster's workers have their own memory.
    # An exact fit's square matrices of bags, and the landmark features of instances with their squares.
    n_landmarks = min(_LANDMARKS, n_instances)
    need = 8 * (8 * n_bags**2 + n_instances * n_landmarks + 4 * n_landmarks**2)
    budgets = [budget for estimator in estimators for budget in _budgets(estimator)]
    return max(1, int(min([n_workers, *(budget / need for budget in budgets)])))


def _budgets(estimator: Any) -> list[float]:
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    values = [value for name, value in parameters.items() if name.rpartition("__")[2] == "memory_budget"]
    return [float(value) for value in values if isinstance(value, Real)]


def surviving(
    tasks: Sequence[Callable[[], Any]], n_jobs: int, n_at_once: int
) -> Iterator[tuple[int, Any | Exception]]:
    """Each task's position and result, as they come; or the error, if it kills its worker or cannot be sent.

    One death stops the whole pool, and does not say whose it was. So the tasks that may have been running
    are each run alone, which also saves one that only lacked memory.
    """
    waiting = dict(enumerate(tasks))
    while waiting:
        if n_at_once > 1:
            calls = [delayed(_numbered)(position, task) for position, task in waiting.items()]
            try:
                for position, result in streaming(n_at_once, "generator_unordered")(calls):
                    del waiting[position]
                    yield position, result
            except Exception:
                pass  # Whichever task is to blame fails again below.
        for position in list(waiting)[:n_at_once]:
            yield position, alone(waiting.pop(position), n_jobs)


def alone(task: Callable[[], Any], n_jobs: int) -> Any | Exception:
    """The result or the error of one task, from a worker unless ``n_jobs`` is 1."""
    try:
        [result] = streaming(min(effective_n_jobs(n_jobs), 2))([delayed(task)()])
    except Exception as error:
        return error
    return result


def _numbered(position: int, task: Callable[[], Any]) -> tuple[int, Any]:
    return position, task()
