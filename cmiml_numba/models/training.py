"""Checked training data, with the tags by position, as the solvers take them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.collection import check_file_rows, groups_of, tags_of
from cmiml_numba.data.keyword_tree import only_paths
from cmiml_numba.data.labels import bag_ids_of_frame, decoded_marks
from cmiml_numba.data.tag_table import Evidence, Source, TagTable
from cmiml_numba.data.validation import check_bags
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.runtime.messages import item_noun


class Review(NamedTuple):
    """What a person has settled, as two masks (n_bags, n_labels)."""

    verified: np.ndarray  # the cells that were checked
    original: np.ndarray | None  # the tags before that, if they are known

    def rows(self, chosen: np.ndarray) -> Review:
        return Review(self.verified[chosen], None if self.original is None else self.original[chosen])


class Training(NamedTuple):
    """Checked training data."""

    bags: Any  # ``Bags``; or ``Partitions`` or a list of photos, for the estimators that take them
    labels: np.ndarray  # (n_bags, n_labels) 0/1; an unknown cell has 0, or a guess
    label_names: list[str]
    bag_ids: list[str | int] | None
    review: Review | None = None
    groups: np.ndarray | None = None  # (n_bags,) codes; give them to ``make_folds``
    is_signed: bool = False  # whether the labels were given as -1/+1
    class_values: np.ndarray | None = None  # (n_labels,) if they were given as one column of these
    known: np.ndarray | None = None  # (n_bags, n_labels) mask; None if every cell is
    classes: Sequence[list[int]] = ()  # the tags of each class column
    withheld: Mapping[int, str] = MappingProxyType({})  # the tags that are not to be predicted, and why
    paths: Sequence[str] = ()  # each keyword's, such as "Animals|bear"
    # By new tag, the rows that are guessed to have it, surest first.
    seeds: Mapping[int, list[int]] = MappingProxyType({})
    evidence: Sequence[Evidence] = ()  # each bag's answers about its instances

    @classmethod
    def checked(cls, items: Any, Y: Any, groups: Any = None) -> Training:
        """From what a user gave to the ``fit`` of an estimator of bags."""
        bags = check_bags(items)
        tags = tags_of(items, Y)
        check_file_rows(bags, tags)
        return cls.of(bags, tags, groups_of(items, groups))

    @classmethod
    def of_partitions(
        cls, bags: Any, Y: Any, groups: Any = None, verified: Any = None, original: Any = None
    ) -> Training:
        """As :meth:`checked`, for bags on a cluster."""
        if Y is not None or not bags.label_names:
            raise ValueError("partitions must carry their own labels, and take no Y")
        labels, their_groups = bags._tags()
        tags = tags_of(bags, labels, verified, original)
        return cls.of(bags, tags, their_groups if groups is None else groups)

    @classmethod
    def of(cls, bags: Any, tags: TagTable, groups: Any, dtype: type = np.int64) -> Training:
        """From items that are already checked. The tags' names become positions."""
        present, is_unknown = decoded_marks(tags, len(bags))
        if is_unknown.all() and not tags.seeds:
            raise ValueError(f"no {item_noun()} has a known tag")
        position = {name: tag for tag, name in enumerate(tags.label_names)}
        seeds = {
            position[name]: np.argsort(ranks)[np.count_nonzero(ranks == 0) :].tolist()
            for name, ranks in tags.seeds.items()
        }
        return cls(
            bags,
            present.astype(dtype),
            tags.label_names,
            bag_ids_of_frame(tags),
            review=None if tags.sources is None else Review(tags.having(Source.CONFIRMED), tags.original),
            groups=check_groups(groups, len(bags)),
            is_signed=tags.is_signed,
            class_values=tags.class_values,
            known=~is_unknown if is_unknown.any() else None,
            paths=only_paths(tags.label_names, tags.branches),
            classes=[[position[name] for name in names] for names in tags.classes],
            seeds=seeds,
            evidence=tags.evidence if any(tags.evidence) else (),
            withheld={position[name]: why for name, why in tags.withheld.items() if name in position},
        )

    @property
    def known_cells(self) -> np.ndarray:
        return np.ones(self.labels.shape, dtype=bool) if self.known is None else self.known

    @property
    def marks(self) -> np.ndarray:
        """The labels, with NaN in the unknown cells."""
        return self.labels if self.known_cells.all() else np.where(self.known_cells, self.labels, np.nan)

    @property
    def group_codes(self) -> np.ndarray:
        """The groups; without any, each bag is one."""
        return np.arange(len(self.labels)) if self.groups is None else self.groups

    def rows(self, chosen: np.ndarray) -> Training:
        """The bags at these increasing positions."""
        if len(chosen) == len(self.labels):
            return self
        bags = [self.bags[row] for row in chosen] if isinstance(self.bags, list) else self.bags[chosen]
        return self._replace(
            bags=bags,
            labels=self.labels[chosen],
            bag_ids=self.bag_ids and [self.bag_ids[row] for row in chosen],
            review=self.review and self.review.rows(chosen),
            groups=None if self.groups is None else check_groups(self.groups[chosen], len(chosen)),
            known=self.known_cells[chosen],
            evidence=self.evidence and [self.evidence[row] for row in chosen],
            seeds={
                tag: np.searchsorted(chosen, np.extract(np.isin(rows, chosen), rows)).tolist()
                for tag, rows in self.seeds.items()
            },
        )

    def complete(self) -> Training:
        """For a method that cannot ignore one cell: the bags whose tags are all known."""
        chosen = np.flatnonzero(self.known_cells.all(axis=1))
        if not len(chosen):
            raise ValueError(
                f"every {item_noun()} has an unknown tag; AutoTagger can learn from such a table"
            )
        return self.rows(chosen)

    def tags(self) -> TagTable:
        """The labels with their names and ids, to fit another estimator on."""
        return TagTable(self.labels, self.label_names, self.bag_ids)
