"""Everything that is known about the tags of some items, as one value."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.keyword_tree import follow_the_tree
from cmiml_numba.data.labels import (
    bag_ids_of_frame,
    check_marks,
    compact,
    decoded_marks,
    is_one_column,
    is_signed,
    label_names_of,
    row_ids,
)
from cmiml_numba.data.names import label_order, match_names, row_order
from cmiml_numba.runtime.messages import listed

_NOTES = ("classes", "branches", "withheld", "new", "ignored", "descriptions")
# One item's answers about its instances: by tag and then by position, yes or no.
Evidence = Mapping[str, Mapping[int, bool]]


class Source(IntEnum):
    """Where a cell's value comes from."""

    GIVEN = 0  # it stood in the user's data
    CONFIRMED = 1  # a person has checked it
    GUESSED = 2  # a model has put the tag on the item, and nobody has checked that


@dataclass(frozen=True, eq=False, repr=False)
class TagTable:
    """Which items have which tags, who said so, and how the tags relate to each other.

    Every collection has one as ``tags``, and every ``fit`` and ``score`` takes one as ``Y``. Its cells hold
    only what people have said: a model's unchecked guess is NaN there, so no copy of them can teach a model
    its own guesses.

    Parameters
    ----------
    cells : (n_items, n_labels) array
        1 where an item has a tag, 0 where it lacks it, and NaN where that is unknown.
    label_names : list of n_labels str
        The tags.
    bag_ids : list of n_items ids, optional
        The items.
    sources : (n_items, n_labels) array, optional
        0 for a cell as it was given, 1 if a person has checked it, and 2 if a model has guessed its tag.
    original : (n_items, n_labels) mask, optional
        The tags before they were checked.
    classes : list of lists of str
        The tags of each class column, of which an item has exactly one.
    branches : dict of lists of str, by tag
        Where a keyword lies in a hierarchy, such as "Animals|bear".
    withheld : dict of str, by tag
        Why a tag is not to be predicted.
    new : list of str
        The tags that are to be found from their names and their few examples.
    seeds : dict of (n_items,) arrays, by new tag
        A first guess at the items that have it: 1 for the surest, 2 for the next, and 0 for the others.
    ignored : list of str
        The tags that were read and then left out.
    is_signed : bool
        Whether the cells were given as -1/+1.
    class_values : (n_labels,) array, optional
        If the tags were given as one column of classes, the value that stands for each.
    descriptions : dict of str, by tag
        Plain words that a network reads in place of a private name.
    evidence : list of n_items dicts, optional
        For each item, by tag and then by position, whether a person said that the instance has the tag.

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> tags = cm.TagTable(np.array([[1, 0], [0, 1]]), ["cat", "dog"], ["a", "b"], classes=[["cat", "dog"]])
    >>> tags.corrected([[np.nan, 1], [np.nan, np.nan]]).to_frame()
       cat  dog
    a    0    1
    b    0    1
    """

    cells: np.ndarray
    label_names: list[str]
    bag_ids: list[Any] | None = None
    sources: np.ndarray | None = None
    original: np.ndarray | None = None
    classes: Sequence[list[str]] = ()
    branches: Mapping[str, list[str]] = field(default_factory=dict)
    withheld: Mapping[str, str] = field(default_factory=dict)
    new: Sequence[str] = ()
    seeds: Mapping[str, np.ndarray] = field(default_factory=dict)
    ignored: Sequence[str] = ()
    is_signed: bool = False
    class_values: np.ndarray | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    evidence: Sequence[Evidence] = ()

    def to_frame(self) -> pd.DataFrame:
        """Lay the cells out by id and name.

        Returns
        -------
        (n_items, n_labels) DataFrame
            A copy. It says nothing of sources, classes or branches.
        """
        return pd.DataFrame(self.cells, index=self.bag_ids, columns=self.label_names, copy=True)

    def subset(self, key: Any) -> TagTable:
        """Take some of the items.

        Parameters
        ----------
        key : slice, mask of shape (n_items,), or list of int
            The items, in the order wanted.

        Returns
        -------
        TagTable
            All that is known of those items.
        """
        rows = np.arange(len(self))[key]
        return replace(
            self,
            cells=compact(self.cells[rows]),
            bag_ids=self.bag_ids and [self.bag_ids[row] for row in rows],
            sources=None if self.sources is None else self.sources[rows],
            original=None if self.original is None else self.original[rows],
            seeds={name: ranks[rows] for name, ranks in self.seeds.items()},
            evidence=self.evidence and [self.evidence[row] for row in rows],
        )

    def corrected(self, answers: Any) -> TagTable:
        """Apply a person's answers, and what follows from them for classes and for parent keywords.

        Parameters
        ----------
        answers : (n_items, n_labels) array
            1 for yes, 0 for no, and NaN where there is no answer.

        Returns
        -------
        TagTable
            The answered cells count as checked, and ``original`` has the tags as they were.
        """
        answers = check_marks(answers, *self.cells.shape)
        is_answered = ~np.isnan(answers)
        cells = np.where(is_answered, answers, self.cells).astype(float)
        follow_the_tree(cells, is_answered, self.label_names, self.branches)
        classes = []
        for names in self.classes:
            tags = list(map(self.label_names.index, names))
            # A person who says yes to two of them shows that they do not exclude each other.
            if (answers[:, tags] == 1).sum(axis=1).max(initial=0) < 2:
                _settle_class(cells, is_answered, tags)
                classes.append(names)
        # An answer about an unknown cell has found no fault.
        before = np.where(np.isnan(self.cells), cells, self.cells) == 1
        original = before if self.original is None else self.original
        return replace(self, cells=compact(cells), classes=classes).with_checked(is_answered, original)

    def having(self, source: Source) -> np.ndarray:
        """Find the cells that have one source.

        Parameters
        ----------
        source : int
            As in ``sources``.

        Returns
        -------
        (n_items, n_labels) mask
        """
        return _sources(self) == source

    def with_checked(self, verified: Any, original: Any = None) -> TagTable:
        """Mark cells as checked by a person.

        Parameters
        ----------
        verified : (n_items, n_labels) mask
            The cells. A frame is matched by its names.
        original : (n_items, n_labels) array or DataFrame, optional
            The tags before they were checked.

        Returns
        -------
        TagTable
        """
        sources = _sources(self).copy()
        sources[self._mask("verified", verified)] = Source.CONFIRMED
        before = self.original if original is None else self._mask("original", original)
        return replace(self, sources=sources, original=before)

    def with_labels(self, names: Sequence[str]) -> TagTable:
        """Choose the tags. What is left of a class column is so many tags.

        Parameters
        ----------
        names : list of str
            The tags, in the order wanted. One that the table lacks is unknown for every item.

        Returns
        -------
        TagTable
            The other tags are among its ``ignored``.
        """
        position = {name: tag for tag, name in enumerate(self.label_names)}
        columns = np.array([position.get(name, -1) for name in names], dtype=np.int64)

        def chosen(values: np.ndarray, filler: Any) -> np.ndarray:
            return np.c_[values, np.full(len(values), filler)][:, columns]

        return replace(
            self,
            cells=compact(chosen(self.cells, np.nan)),
            label_names=list(names),
            sources=None if self.sources is None else chosen(self.sources, np.int8(Source.GIVEN)),
            original=None if self.original is None else chosen(self.original, False),
            classes=[column for column in self.classes if set(column) <= set(names)],
            ignored=sorted({*self.ignored, *self.label_names} - set(names)),
        )

    def _mask(self, name: str, table: Any) -> np.ndarray:
        try:
            mask = as_tag_table(table, *self.cells.shape)
            cells = mask.cells[:, label_order(mask.label_names, self.label_names)] == 1
        except ValueError as error:
            raise ValueError(f"{name} must be a mask like the labels: {error}") from error
        return cells[row_order(bag_ids_of_frame(self), row_ids(table), f"{name} cells")]

    def __len__(self) -> int:
        return len(self.cells)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.cells, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"TagTable({len(self)} items, {len(self.label_names)} labels)"


def phrases_of(table: TagTable) -> list[str]:
    """Each tag's description, or else its name."""
    return [table.descriptions.get(name) or name for name in table.label_names]


def untagged(bag_ids: Sequence[Any]) -> TagTable:
    """The table of items that have no tags at all."""
    return TagTable(np.zeros((len(bag_ids), 0), np.int64), [], list(bag_ids))


def as_tag_table(Y: Any, n_items: int | None = None, n_labels: int | None = None) -> TagTable:
    """Checked, from any form in which a user may give labels.

    The tags are classes if ``Y`` is one column of them, or if every item has exactly one.
    """
    values = _class_values(Y)
    if values is not None:
        Y = one_column_a_class(Y, values)
    present, is_unknown = decoded_marks(Y, n_items, n_labels)
    # Narrow types, since a table may have 10⁸ cells.
    cells = np.where(is_unknown, np.float32(np.nan), present) if is_unknown.any() else present.view(np.int8)
    if isinstance(Y, TagTable):
        table = Y if isinstance(Y.cells, np.ndarray) and not is_signed(Y) else replace(Y, cells=cells)
        is_guess = present & table.having(Source.GUESSED)
        return replace(table, cells=np.where(is_guess, np.nan, table.cells)) if is_guess.any() else table
    names = label_names_of(Y, cells.shape[1])
    # A row that is partly unknown may hide a second tag.
    rows = ~is_unknown.all(axis=1)
    is_one_each = rows.any() and not is_unknown[rows].any() and (present[rows].sum(axis=1) == 1).all()
    are_classes = values is not None or (len(names) > 1 and is_one_each)
    classes = [names] if are_classes else []
    return TagTable(cells, names, row_ids(Y), classes=classes, is_signed=is_signed(Y), class_values=values)


def show_answers(probabilities: np.ndarray, evidence: Evidence, label_names: Sequence[str]) -> None:
    """Put 1 or 0 into one item's (n_instances, n_labels) ``probabilities`` wherever there is an answer."""
    for name in evidence.keys() & set(label_names):
        probabilities[list(evidence[name]), label_names.index(name)] = list(evidence[name].values())


def one_column_a_class(y: Any, values: np.ndarray) -> pd.DataFrame:
    """(n_items, n_values) 0/1 from each item's class, which must be among ``values``. Without one, NaN."""
    column = y if isinstance(y, pd.Series) else pd.Series(list(y), dtype=object)
    names = list(map(str, values))
    given = list(column.dropna().unique())
    matches = dict(zip(given, match_names(list(map(str, given)), names), strict=True))
    if strays := [value for value, match in matches.items() if match is None]:
        raise ValueError(f"{listed(strays)} is none of the classes {listed(names)}")
    positions = column.astype(object).map(matches).to_numpy(float)[:, None]
    return pd.DataFrame(
        np.where(np.isnan(positions), np.nan, positions == range(len(names))), column.index, names
    )


def joined(tables: Sequence[TagTable]) -> TagTable:
    """One below the other. They must have the same tags, which stay classes if they are so in all."""
    first = tables[0]
    originals = [table.cells == 1 if table.original is None else table.original for table in tables]
    return replace(
        first,
        cells=np.vstack([table.cells for table in tables]),
        bag_ids=[bag_id for table in tables for bag_id in table.bag_ids or ()],
        sources=np.vstack([_sources(table) for table in tables]),
        original=np.vstack(originals) if any(table.original is not None for table in tables) else None,
        classes=[names for names in first.classes if all(names in table.classes for table in tables)],
        branches={name: paths for table in tables for name, paths in table.branches.items()},
        withheld={name: why for table in tables for name, why in table.withheld.items()},
        new=sorted({name for table in tables for name in table.new}),
        seeds={name: np.concatenate([table.seeds[name] for table in tables]) for name in first.seeds},
        evidence=[answers for table in tables for answers in table.evidence or [{}] * len(table)],
    )


def renamed(table: TagTable, names: list[str]) -> TagTable:
    """The same columns under other names."""
    if names == table.label_names:
        return table
    return described_by(TagTable(table.cells, names, table.bag_ids, table.sources, table.original), table)


def described_by(plain: TagTable, known: TagTable) -> TagTable:
    """``plain``, with what ``known`` says of the same tags, which a frame or an array cannot hold.

    A column is a known tag if it has that name. A renamed one is known by its place and its cells.
    """
    if plain.class_values is not None or not known.label_names:
        return plain
    now = {name: name for name in known.label_names if name in plain.label_names}
    if plain.cells.shape == known.cells.shape:
        is_same = ((plain.cells == 1) == (known.cells == 1)).all(axis=0)
        pairs = list(compress(zip(known.label_names, plain.label_names, strict=True), is_same))
        now |= {old: new for old, new in pairs if old not in now and new not in now}
    classes = [[now[name] for name in names] for names in known.classes if now.keys() >= set(names)]
    return replace(
        plain,
        classes=[names for names in classes if _exclude_each_other(plain, names)],
        branches={name: paths for name, paths in known.branches.items() if now.get(name) == name},
        withheld={now[name]: why for name, why in known.withheld.items() if name in now},
        new=[now[name] for name in known.new if name in now],
        descriptions={now[name]: text for name, text in known.descriptions.items() if name in now},
    )


def notes_of(table: TagTable) -> dict[str, Any]:
    """What is known of the tags themselves, as an NPZ file stores it."""
    return {name: note for name in _NOTES if (note := getattr(table, name))}


def with_stored_notes(table: TagTable, notes: Mapping[str, Any]) -> TagTable:
    """The inverse of :func:`notes_of`. Release 0.3.0 stored a guess as 1, and named it under "unchecked"."""
    table = replace(table, **{name: notes[name] for name in _NOTES if name in notes})
    table = replace(table, classes=[names for names in table.classes if set(names) <= set(table.label_names)])
    unchecked = [notes.get("unchecked", {}).get(bag_id, {}) for bag_id in table.bag_ids or ()]
    guessed = [item.get("suggested", ()) for item in unchecked]
    return with_guesses(table, guessed, [item.get("absent") for item in unchecked])


def with_guesses(
    table: TagTable, guessed: Sequence[Collection[str]], absent: Sequence[Collection[str] | None]
) -> TagTable:
    """Each item's ``guessed`` tags become unknown. So do the tags that it lacks, unless they are ``absent``.

    An item whose ``absent`` is None was tagged by a person, and so truly lacks its other tags.
    """
    rows = [row for row, lacked in enumerate(absent) if lacked is not None or guessed[row]]
    if not rows:
        return table
    cells = table.cells.astype(float)
    sources = _sources(table).copy()
    names = pd.Index(table.label_names)
    for row in rows:
        if (rejected := absent[row]) is not None:
            cells[row, (cells[row] == 0) & ~names.isin(rejected)] = np.nan
        is_guess = (cells[row] == 1) & names.isin(guessed[row])
        cells[row, is_guess] = np.nan
        sources[row, is_guess] = Source.GUESSED
    return replace(table, cells=compact(cells), sources=sources)


def _sources(table: TagTable) -> np.ndarray:
    return np.zeros(table.cells.shape, np.int8) if table.sources is None else table.sources


def _class_values(Y: Any) -> np.ndarray | None:
    """The sorted values of a 1-D ``Y``, if they are several names, or whole numbers other than marks."""
    if not is_one_column(Y):
        return None
    values = set(pd.Series(list(Y), dtype=object).dropna())
    are_names = all(isinstance(value, str) for value in values)
    are_numbers = all(isinstance(value, Integral) for value in values) and not values <= {-1, 0, 1}
    return np.array(sorted(values)) if len(values) > 1 and (are_names or are_numbers) else None


def _exclude_each_other(table: TagTable, names: Sequence[str]) -> bool:
    tags = list(map(table.label_names.index, names))
    return bool((table.cells[:, tags] == 1).sum(axis=1).max() < 2)


def _settle_class(cells: np.ndarray, is_answered: np.ndarray, tags: list[int]) -> None:
    """A yes rules out the other classes. A no to an item's class leaves the others open, if several."""
    for row in np.flatnonzero(is_answered[:, tags].any(axis=1)):
        marks = cells[row, tags]
        is_decided = is_answered[row, tags]
        if (chosen := is_decided & (marks == 1)).any():
            cells[row, tags] = chosen
        elif not (marks == 1).any():
            cells[row, tags] = np.where(is_decided, 0, 1 if (~is_decided).sum() == 1 else np.nan)
