"""Bags that live in partitions on the workers of a Dask cluster."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.tag_table import TagTable, joined
from cmiml_numba.data.validation import check_count
from cmiml_numba.runtime.extras import needing


def _delayed() -> Any:
    with needing("dask", "partitions"):
        from dask import delayed
    return delayed


class Partitions:
    """One data set, in parts that stay on the workers of your own ``distributed.Client``.

    ``Tagger``, ``TagFinder``, ``TagAligner`` and ``CMIML`` accept it in place of bags, to fit and to predict.
    Any other fitted model predicts through ``partitions.stack(model.decision_function)``.

    Parameters
    ----------
    client : distributed.Client
        The connection to the cluster.
    parts : ``dask.delayed`` objects or futures, each giving a :class:`Dataset`
        For example ``delayed(read_dataset)(path)`` for each file. Dask makes a part again if its worker
        dies, which it cannot do for data that were scattered.

    Examples
    --------
    >>> from distributed import Client
    >>> import cmiml_numba as cm
    >>> data = cm.Dataset([[[0.0], [1.0]], [[2.0]], [[3.0]]], [[1, 0], [0, 1], [1, 1]])
    >>> local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    >>> with Client(n_workers=1, **local) as client:
    ...     parts = cm.Partitions.split(client, data, 2)
    ...     parts.stack(lambda bags: bags.sizes).tolist()
    ...     parts.total(lambda bags, labels: labels.sum(axis=0)).tolist()
    [2, 1, 1]
    [2, 2]
    """

    def __init__(self, client: Any, parts: Iterable[Any]) -> None:
        self.client, self.parts = (
            client,
            client.compute([_delayed()(_checked)(part, number) for number, part in enumerate(parts)]),
        )
        if not self.parts:
            raise ValueError("there are no parts")
        sizes, layouts = zip(*client.gather(client.map(_layout, self.parts)), strict=True)
        for number, layout in enumerate(layouts):
            if layout != layouts[0]:
                raise ValueError(f"part {number} has other features or labels than part 0, or another order")
        self.offsets, self.sizes = offsets_of(list(map(len, sizes))), np.concatenate(sizes)
        self.feature_names, self.label_names = layouts[0]
        self.n_features = len(self.feature_names)

    @classmethod
    def split(cls, client: Any, data: Dataset, n_parts: int) -> Partitions:
        """Send a data set that is in memory. The scheduler keeps a copy, to replace lost parts.

        Parameters
        ----------
        client : distributed.Client
            The connection to the cluster.
        data : Dataset
            The bags and their labels.
        n_parts : int
            The number of parts, which is reduced if there are fewer bags.

        Returns
        -------
        Partitions
            Parts of nearly equal size, with the bags in their order.
        """
        chosen = np.array_split(np.arange(len(data)), min(check_count("n_parts", n_parts), len(data)))
        return cls(client, [_delayed()(data.subset(bags), traverse=False) for bags in chosen])

    @classmethod
    def _spread(cls, client: Any, data: Dataset) -> Partitions:
        """In several parts for each thread, which evens out the work. Bags in files travel as their paths."""
        return cls.split(client, data, 4 * sum(client.nthreads().values()))

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __getitem__(self, chosen: np.ndarray) -> Partitions:
        """The bags at increasing positions, left on the workers."""
        cuts = np.searchsorted(chosen, self.offsets)
        wanted = zip(self.parts, self.offsets, pairwise(cuts), strict=False)
        take = _delayed()(Dataset.subset)
        return Partitions(
            self.client, [take(part, chosen[a:b] - first) for part, first, (a, b) in wanted if b > a]
        )

    def subset(self, chosen: np.ndarray) -> Dataset:
        """Fetch some bags from the workers.

        Parameters
        ----------
        chosen : ndarray of int, of shape (n_chosen,)
            Positions in the whole data set, in increasing order.

        Returns
        -------
        Dataset
            Those bags, with their labels and the label names.
        """
        cuts = np.searchsorted(chosen, self.offsets)
        wanted = zip(self.parts, self.offsets, pairwise(cuts), strict=False)
        pieces = self.client.gather(
            [self.client.submit(_take, part, chosen[a:b] - first) for part, first, (a, b) in wanted if b > a]
        )
        bags = Bags([bag for piece, _ in pieces for bag in piece])
        bags.feature_names = pieces[0][0].feature_names
        return Dataset(bags, np.concatenate([labels for _, labels in pieces]), self.label_names)

    def total(self, function: Callable[[Bags, np.ndarray], Any]) -> Any:
        """Sum a function over the parts. The workers add the terms in a fixed order.

        Parameters
        ----------
        function : callable
            Takes a part's ``Bags`` and its labels, of shape (n_part_bags, n_labels). Its results must
            support ``+``.

        Returns
        -------
        object
            The sum, of the type and shape that ``function`` returns.
        """
        delayed = _delayed()
        shared = delayed(_Task(function), traverse=False)
        terms = [shared.on_labelled(part) for part in self.parts]
        return self._folded(terms, operator.add)

    def stack(self, function: Callable[[Bags], np.ndarray]) -> np.ndarray:
        """Apply a function to the bags of every part, and join the results.

        Parameters
        ----------
        function : callable
            Takes a part's ``Bags``, and returns an array with one row for each bag or instance.

        Returns
        -------
        ndarray of shape (n_bags, ...) or (n_instances, ...)
            The parts' results, one below the other.
        """
        shared = _delayed()(_Task(function), traverse=False)
        return np.concatenate(
            self.client.gather(self.client.compute([shared.on_bags(part) for part in self.parts]))
        )

    def _tags(self) -> tuple[TagTable, list[str] | None]:
        """The tags; and the groups, if every part has them."""
        tables, groups = zip(*self.client.gather(self.client.map(_tags, self.parts)), strict=True)
        is_grouped = all(of_part is not None for of_part in groups)
        return joined(tables), [group for of_part in groups for group in of_part] if is_grouped else None

    def _reduce(
        self,
        function: Callable[[list[Bags], Any], Any],
        jobs: Iterable[tuple[slice, Any]],
        merge: Callable[[Any, Any], Any],
    ) -> Any:
        """Merge ``function(pieces, job)`` over spans of bags. A span may reach into later parts."""
        delayed = _delayed()
        shared, terms = delayed(_Task(function), traverse=False), []
        for span, job in jobs:
            first, last = np.searchsorted(self.offsets, [span.start, span.stop - 1], side="right") - 1
            heads = [
                delayed(_head)(self.parts[k], span.stop - self.offsets[k]) for k in range(first + 1, last + 1)
            ]
            within = slice(span.start - self.offsets[first], span.stop - self.offsets[first])
            terms.append(
                shared.on_span(self.parts[first], within, heads, delayed(_Held(job), traverse=False))
            )
        return self._folded(terms, merge)

    def _folded(self, terms: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Merge neighbours in pairs, on the workers, until one is left."""
        while len(terms) > 1:
            terms = [*map(_delayed()(merge), terms[::2], terms[1::2]), *terms[len(terms) // 2 * 2 :]]
        return self.client.compute(terms[0]).result()


class _Held:
    """Keeps Dask from looking into a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Task:
    """Makes a function one value in Dask's graph, so that the model in it is sent once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_labelled(self, part: Dataset) -> Any:
        return self.function(part.bags, part.labels)

    def on_bags(self, part: Dataset) -> Any:
        return self.function(part.bags)

    def on_span(self, part: Dataset, within: slice, heads: list[Bags], job: _Held) -> Any:
        return self.function([part.bags[within], *heads], job.value)


def _checked(part: Any, number: int) -> Dataset:
    if not isinstance(part, Dataset):
        raise ValueError(f"each part must be a Dataset, but part {number} is a {type(part).__name__}")
    if len(part) == 0:
        raise ValueError(f"part {number} has no bags")
    # Dask spills a part to disk only if it knows its size.
    from dask.sizeof import sizeof

    sizeof.register(Dataset, _size_in_memory)
    return part


def _size_in_memory(part: Dataset) -> int:
    # Bags that lie in files hold no features.
    return part.labels.nbytes + (part.bags.instances.nbytes if type(part.bags) is Bags else 0)


def _layout(part: Dataset) -> tuple[np.ndarray, tuple[list[str], list[str]]]:
    return part.bags.sizes, (part.feature_names, part.label_names)


def _tags(part: Dataset) -> tuple[TagTable, list[str] | None]:
    return part.tags, part.groups


def _head(part: Dataset, n_bags: int) -> Bags:
    return part.bags[:n_bags]


def _take(part: Dataset, chosen: np.ndarray) -> tuple[Bags, np.ndarray]:
    return part.bags[chosen], part.labels[chosen]
