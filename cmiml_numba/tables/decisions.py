"""A reviewer's decisions: for some bags and tags, whether the bag truly has the tag."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.collection import Collection, forms_of, with_fields
from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid, number_in
from cmiml_numba.data.frames.ids import ID_NAME
from cmiml_numba.data.frames.words import NO_VALUE, unguarded
from cmiml_numba.data.labels import check_marks
from cmiml_numba.data.names import folded_name, match_names
from cmiml_numba.data.tag_choice import with_new_tags
from cmiml_numba.data.tag_table import Source, TagTable
from cmiml_numba.runtime.messages import OptionError, listed, warn_of
from cmiml_numba.tables.cells import read_grid

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_COLUMNS = {"bag_id": rf"{ID_NAME.pattern}|document", "label": "label|tag|keyword", "present": "present"}


@dataclass(frozen=True)
class Decision:
    bag_id: str
    label: str
    given: bool | None  # what the tags said when the question was asked, if that is known
    present: bool | None  # None only in the catalogue, where it takes an earlier answer back
    place: str  # the file and the line; empty for one that only the catalogue has
    item: str = ""  # the item's fingerprint at that time, if that is known
    time: float = 0.0
    source: str = ""  # the file's whole path
    is_done: bool = False  # whether it has been written to the user's tags
    position: int | None = None  # of the passage or patch, if the answer is not about the whole item
    layout: str = ""  # with a position, the item's ``layout_fingerprint`` at that time, if that is known


def read_decisions(paths: Paths, data: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Correct a collection's tags by a reviewer's decisions, and say which cells have been checked.

    Parameters
    ----------
    paths : str or path, or a list of them
        CSV, TSV or xlsx tables in UTF-8, as the review page saves them. The columns are ``bag_id``,
        ``label``, and ``present``, which is yes or no, or empty for no decision. A row with a ``position``
        is about one passage or patch: its yes gives the item the tag, and its no changes no tag.
    data : Photos, Documents, Dataset or DataFrame
        The collection, or its 0/1 labels by bag id and name. It is not changed.

    Returns
    -------
    Y : (n_bags, n_labels) DataFrame
        The corrected labels, as 0/1.
    verified : (n_bags, n_labels) DataFrame
        True in each cell that was decided, for ``fit(..., Y, verified, original=data.label_frame)``.

    Raises
    ------
    ValueError
        For an unknown bag or tag, or two decisions that conflict. It names the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> import cmiml_numba as cm
    >>> tags = pd.DataFrame({"cat": [1, 1], "dog": [0, 0]}, index=["a.jpg", "b.jpg"])
    >>> _ = Path("decisions.csv").write_text("bag_id,label,present\\nb.jpg,cat,no\\nb.jpg,dog,yes\\n")
    >>> Y, verified = cm.read_decisions("decisions.csv", tags)
    >>> Y
           cat  dog
    a.jpg    1    0
    b.jpg    0    1
    >>> verified.sum(axis=1).tolist()
    [0, 2]
    """
    _tag_table(data)  # It refuses other data.
    decisions = about_whole_items(located(read_decision_files(paths), data))
    tags = _tag_table(with_tags_begun(data, decisions))
    corrected = applied(settled(decisions, tags), tags)
    axes = data.axes if isinstance(data, pd.DataFrame) else [tags.bag_ids, tags.label_names]
    return pd.DataFrame(corrected.cells, *axes), pd.DataFrame(corrected.having(Source.CONFIRMED), *axes)


def with_decisions(items: Collection, decisions: Sequence[Decision]) -> Any:
    """The collection with its tags corrected by the result of :func:`settled`."""
    return with_fields(items, tags=applied(decisions, items.tags)) if decisions else items


def read_decision_files(paths: Paths) -> list[Decision]:
    files = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [decision for path in files for decision in _read(Path(path))]


def about_whole_items(decisions: Sequence[Decision]) -> list[Decision]:
    """A yes about an instance is one about its item, unless that has a later answer. A no is none."""
    whole = [one for one in decisions if one.position is None]
    yeses = [
        one for one in sorted(decisions, key=lambda one: one.time) if one.position is not None and one.present
    ]
    implied = {cell_of(one)[:2]: replace(one, position=None, layout="") for one in yeses}
    kept = []
    for one in whole:
        yes = implied.get(cell_of(one)[:2])
        # Rows of files that disagree both stay, to be named as a conflict.
        if yes is None or (one.place and yes.place):
            kept.append(one)
        elif one.time >= yes.time:
            implied[cell_of(one)[:2]] = one
    return [*kept, *implied.values()]


def cell_of(one: Decision) -> tuple[str, str, int | None]:
    return one.bag_id, folded_name(one.label), one.position


def with_instance_answers(items: Collection, decisions: Sequence[Decision], names: Sequence[str]) -> Any:
    """The collection with these answers about instances as its evidence, as far as they are of ``names``."""
    evidence: dict[str, dict[str, dict[int, bool]]] = {bag_id: {} for bag_id in items.bag_ids}
    for one, tag in zip(decisions, match_names([one.label for one in decisions], names), strict=True):
        if tag is not None and one.position is not None:
            answers = evidence[one.bag_id].setdefault(names[tag], {})
            if answers.setdefault(one.position, bool(one.present)) != one.present:
                raise ValueError(f"{one.place}: another answer about that instance says the opposite")
        elif one.place and not one.item:
            raise ValueError(f"{one.place}: there is no tag {one.label!r}; the tags are {listed(names)}")
    return with_fields(items, tags=replace(items.tags, evidence=list(evidence.values()) if decisions else ()))


def is_suggestion(decision: Decision) -> bool:
    """Whether the page asked about a cell that was unknown."""
    return bool(decision.item) and decision.given is None


def tags_begun(decisions: Sequence[Decision], tags: Sequence[str]) -> list[str]:
    """The new tags that the page suggested, and that are not among ``tags``.

    A slip in a typed row is none, and nor is a tag that was in the user's files and has left them.
    """
    former = {folded_name(one.label) for one in decisions if one.is_done or one.given is not None}
    names = list(dict.fromkeys(one.label for one in decisions if is_suggestion(one)))
    matches = zip(names, match_names(names, list(tags)), strict=True)
    return [name for name, match in matches if match is None and folded_name(name) not in former]


def with_tags_begun(items: Any, decisions: Sequence[Decision]) -> Any:
    """The collection, with a column for each new tag in these decisions."""
    if not isinstance(items, Collection):
        return items
    return with_new_tags(items, tags_begun(decisions, [*items.label_names, *items.tags.ignored]))


def located(decisions: list[Decision], data: Any) -> list[Decision]:
    """With the ids that their items have now.

    Those whose item is gone or has changed are named and left out.
    """
    if not isinstance(data, Collection):
        return list(_with_known_ids(decisions, list(map(str, data.index))))
    finder = ItemFinder(data, decisions)
    by_name = iter(_with_known_ids([one for one in decisions if not one.item], data.bag_ids))
    found, lost = [], {}
    for decision in decisions:
        if not decision.item:
            found.append(next(by_name))
        elif (bag_id := finder.id_now(decision.bag_id, decision.item)) is not None:
            found.append(replace(decision, bag_id=bag_id))
        else:
            lost[decision.bag_id] = decision
    if lost and not found:
        first = next(iter(lost.values()))
        raise ValueError(
            f"{first.place}: {first.bag_id!r} and every other item that was reviewed is gone or has changed"
        )
    warn_of("the decisions", "skipped, as these items are gone or have changed since", list(lost))
    return found


def settled(decisions: list[Decision], table: TagTable, all_ids: list[str] | None = None) -> list[Decision]:
    """One for each cell, under the tags' own names. With ``all_ids``, ``table`` needs only their rows."""
    # A correction may have made a tag too rare to be read.
    tags = [*table.label_names, *table.ignored]
    labels = table.to_frame()
    by_cell: dict[tuple[str, str], Decision] = {}
    for decision in _with_known_tags(decisions, tags, labels):
        first = by_cell.setdefault((decision.bag_id, decision.label), decision)
        if first.present != decision.present:
            has, other = ("has", "lacks") if decision.present else ("lacks", "has")
            raise ValueError(
                f"{decision.place}: {decision.bag_id!r} {has} the tag {decision.label!r}, but "
                f"{first.place} says that it {other} it; keep one of the two"
            )
    # In the window, a yes to another class is a change of mind.
    for names in table.classes:
        yeses = [one for one in by_cell.values() if one.present and not one.place and one.label in names]
        latest = {one.bag_id: one.time for one in sorted(yeses, key=lambda one: one.time)}
        for one in (one for one in yeses if one.time < latest[one.bag_id]):
            del by_cell[one.bag_id, one.label]
    return _still_current(list(by_cell.values()), labels, _are_row_numbers(all_ids or table.bag_ids or []))


def _are_row_numbers(ids: list[str]) -> bool:
    """They may count from 0 or from 1, and have gaps where rows were left out."""
    return all(bag_id.isdecimal() and int(bag_id) <= 2 * len(ids) for bag_id in ids)


def _still_current(decisions: list[Decision], labels: pd.DataFrame, by_row: bool) -> list[Decision]:
    """A decision that was carried out, or that asked for no change, must not undo a later edit."""
    current, stale = [], []
    for one in decisions:
        mark = labels.at[one.bag_id, one.label] if one.label in labels else one.present
        asks_no_change = one.given == one.present or (is_suggestion(one) and not one.present)
        is_overruled = (
            (mark == 1) != one.present if one.is_done else asks_no_change and mark == (not one.present)
        )
        if not is_overruled:
            current.append(one)
        elif by_row and not one.item:
            raise ValueError(
                f"{one.place}: item {one.bag_id} no longer has the tags that it had in the review. The "
                "ids are only the rows' numbers, so a row may have been added or moved: review them again"
            )
        elif one.place:
            stale.append(f"{one.bag_id}, {one.label}")
    warn_of("the decisions", "skipped, as these tags have been edited since", stale)
    return current


def rejected_cells(decisions: Sequence[Decision], items: Collection, names: list[str]) -> np.ndarray:
    """(n_items, n_names) mask of the cells that a reviewer said no to.

    They may be about other items too.
    """
    noes = [one for one in decisions if not one.present]
    finder = ItemFinder(items, noes)
    rejected = np.zeros((len(items), len(names)), dtype=bool)
    for one, tag in zip(noes, match_names([one.label for one in noes], names), strict=True):
        if tag is not None:
            rejected[finder.may_be(one.bag_id, one.item), tag] = True
    return rejected


def applied(decisions: Sequence[Decision], table: TagTable) -> TagTable:
    """The tags after the result of :func:`settled`."""
    rows = {bag_id: row for row, bag_id in enumerate(table.bag_ids or ())}
    columns = {name: tag for tag, name in enumerate(table.label_names)}
    answers = np.full(table.cells.shape, np.nan)
    given = answers.copy()
    for one in (one for one in decisions if one.label in columns):
        cell = rows[one.bag_id], columns[one.label]
        answers[cell] = one.present
        given[cell] = np.nan if one.given is None else one.given
    corrected = table.corrected(answers)
    # The table may have been corrected since, so the decisions know best what it said.
    return replace(corrected, original=np.where(np.isnan(given), np.asarray(corrected.original), given == 1))


def changed_cells(before: TagTable, after: TagTable) -> pd.DataFrame:
    """One row for each cell that changed: ``bag_id``, ``label``, and whether it is now ``present``."""
    was_present = (before.cells == 1) | before.having(Source.GUESSED)
    bags, tags = np.nonzero((was_present != (after.cells == 1)) & ~np.isnan(after.cells))
    frame = after.to_frame()
    return pd.DataFrame(
        {"bag_id": frame.index[bags], "label": frame.columns[tags], "present": after.cells[bags, tags] > 0}
    )


def _tag_table(data: Any) -> TagTable:
    if isinstance(data, Collection):
        return data.tags
    if not isinstance(data, pd.DataFrame):
        raise ValueError(
            f"data must be Photos, Documents, a Dataset or a DataFrame of labels, not {type(data).__name__}"
        )
    if not (data.index.is_unique and data.columns.is_unique):
        raise ValueError("decisions go by name, so the bag ids and the label names must not repeat")
    return TagTable(check_marks(data), list(map(str, data.columns)), list(map(str, data.index)))


def has_positions(path: Path) -> bool:
    return "position" in map(str.lower, _grid(path).names)


def _grid(path: Path) -> Grid:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file of decisions {path}")
    try:
        return read_grid(path, header=True, sheet=None, encoding="utf-8-sig")
    except OptionError as error:  # Its advice is about the options of the tag table.
        raise ValueError(f"{path}: save the decisions as CSV in UTF-8, or as xlsx with one sheet") from error


def _read(path: Path) -> list[Decision]:
    grid = _grid(path)
    bag, label, present = (_column(grid, name, pattern) for name, pattern in _COLUMNS.items())
    names = [name.lower() for name in grid.names]
    states = grid.flags(present)
    given = grid.flags(names.index("given")) if "given" in names else np.full(len(states), BLANK)
    items = grid.text(names.index("fingerprint")) if "fingerprint" in names else [""] * len(states)
    if OTHER in states:
        raise grid.cell_error(int((states == OTHER).argmax()), present, "but must be yes, no or empty")
    decisions = []
    for row in np.flatnonzero(states != BLANK).tolist():
        for column in (bag, label):
            if not grid.text(column)[row]:
                raise grid.cell_error(row, column, "but a decision must say what it is about")
        item, _, layout = items[row].strip().partition("/")
        decisions.append(
            Decision(
                unguarded(grid.text(bag)[row]),
                unguarded(grid.text(label)[row]),
                bool(given[row] == 1) if given[row] < BLANK else None,
                bool(states[row] == 1),
                f"{path}, {grid.place(row)}",
                item,
                path.stat().st_mtime,
                str(path.resolve()),
                position=_position(grid, row, names.index("position")) if "position" in names else None,
                layout=layout,
            )
        )
    return decisions


def _position(grid: Grid, row: int, column: int) -> int | None:
    cell = grid.text(column)[row].strip()
    if not cell or NO_VALUE.fullmatch(cell):
        return None
    if not (number_in(cell) >= 0 and number_in(cell).is_integer()):
        raise grid.cell_error(row, column, "but must be empty or a whole number from 0")
    return int(number_in(cell))


def _column(grid: Grid, name: str, pattern: str) -> int:
    """The column with this name, or else with one that people use for it."""
    for wanted in (name, pattern):
        found = [k for k, title in enumerate(grid.names) if re.fullmatch(wanted, title, re.IGNORECASE)]
        if len(found) == 1:
            return found[0]
    raise grid.header_error(
        f"decisions need one column each named bag_id, label and present, but these are {listed(grid.names)}"
    )


def _with_known_ids(decisions: list[Decision], ids: list[str]) -> Iterator[Decision]:
    exact, alike = set(ids), dict[tuple[str, ...], list[str]]()
    for name in exact:
        alike.setdefault(_parts(name), []).append(name)
    unknown = [d for d in decisions if d.bag_id not in exact and len(alike.get(_parts(d.bag_id), ())) != 1]
    if unknown:
        raise ValueError(
            f"{unknown[0].place}: the tags have no photo, document or bag {unknown[0].bag_id!r}"
            f"{_others(unknown)}; the ids are like {listed(ids[:2])}"
        )
    for decision in decisions:
        is_exact = decision.bag_id in exact
        yield decision if is_exact else replace(decision, bag_id=alike[_parts(decision.bag_id)][0])


def _with_known_tags(decisions: list[Decision], tags: list[str], labels: pd.DataFrame) -> list[Decision]:
    matches = list(zip(decisions, match_names([d.label for d in decisions], tags), strict=True))
    # The page makes no slips, so a tag of its rows that is unknown has been renamed or deleted since.
    aside = [d for d, match in matches if match is None and d.item]
    warn_of("the decisions", "set aside, as these tags are gone", sorted({d.label for d in aside if d.place}))
    matches = [(d, match) for d, match in matches if not (match is None and d.item)]
    spelt = [d if match is None else replace(d, label=tags[match]) for d, match in matches]
    strays = [d for d, match in matches if match is None]
    if not strays:
        return spelt
    # A tag that was removed from all its bags is no longer in a corrected list, which is no mistake.
    gone = {folded_name(d.label): d.label for d in strays if d.given and not d.present}
    unknown = [d for d in strays if d.present or folded_name(d.label) not in gone]
    if unknown or not _may_be_corrected(labels, spelt):
        first = (unknown or strays)[0]
        hint = "" if unknown else ". If it was removed earlier, delete its rows"
        raise ValueError(
            f"{first.place}: there is no tag {first.label!r}{_others(unknown or strays)}; "
            f"the tags are {listed(tags)}{hint}"
        )
    warn_of("the decisions", "removed tags that are already gone", list(gone.values()))
    return spelt


def _may_be_corrected(labels: pd.DataFrame, decisions: list[Decision]) -> bool:
    """False if the decisions ask for changes to these labels, and none of those has been made yet."""
    changes = [d for d in decisions if d.given == (not d.present) and d.label in labels.columns]
    return not changes or any((labels.at[d.bag_id, d.label] > 0) == d.present for d in changes)


def _others(wrong: list[Decision]) -> str:
    return f" (the first of {len(wrong)} such rows)" if len(wrong) > 1 else ""


class ItemFinder:
    """It looks at an item's content only when it must."""

    def __init__(self, items: Collection, expected: Iterable[Decision] = ()) -> None:
        self.items = items
        self.ids = items.bag_ids
        self.by_name: dict[str, list[int]] = {}
        for position, bag_id in enumerate(self.ids):
            self.by_name.setdefault(_parts(bag_id)[-1], []).append(position)
        self._known: dict[int, str] = {}
        self._look_at(row for one in expected for row in self.by_name.get(_parts(one.bag_id)[-1], ()))

    def found(self, decisions: Iterable[Decision]) -> list[Decision]:
        """Those that are about these items, with the ids of today. One may now be about several copies."""
        return [
            replace(one, bag_id=self.ids[row])
            for one in decisions
            for row in self._rows(one.bag_id, one.item)
        ]

    def fingerprint_of(self, bag_id: str) -> str:
        return next(
            self.fingerprint(row) for row in self.by_name[_parts(bag_id)[-1]] if self.ids[row] == bag_id
        )

    def fingerprint(self, row: int) -> str:
        self._look_at([row])
        return self._known[row]

    def _look_at(self, rows: Iterable[int]) -> None:
        if absent := sorted({row for row in rows if row not in self._known}):
            self._known.update(zip(absent, self.items._fingerprints(absent), strict=True))

    def id_now(self, bag_id: str, fingerprint: str) -> str | None:
        """Of the item that had this id and fingerprint; None if there is none, or no telling which
        copy it is.
        """
        rows = self._rows(bag_id, fingerprint)
        return self.ids[rows[0]] if len(rows) == 1 else None

    def _rows(self, bag_id: str, fingerprint: str) -> list[int]:
        namesakes = self.by_name.get(_parts(bag_id)[-1], [])
        same_id = [position for position in namesakes if _parts(self.ids[position]) == _parts(bag_id)]
        if not fingerprint:
            return same_id
        for candidates in (same_id, namesakes):
            if found := [
                row for row in candidates if {fingerprint, ""} & set(forms_of(self.fingerprint(row)))
            ]:
                return found
        return self._by_content.get(fingerprint, [])

    def may_be(self, bag_id: str, fingerprint: str) -> list[int]:
        """Every item with this content, or whose path ends as this id does, or the other way round."""
        parts = _parts(bag_id)
        found = self._by_content.get(fingerprint, []) if fingerprint else []
        return found or [
            position
            for position in self.by_name.get(parts[-1], [])
            if all(a == b for a, b in zip(parts[::-1], _parts(self.ids[position])[::-1], strict=False))
        ]

    @cached_property
    def _by_content(self) -> dict[str, list[int]]:
        self._look_at(range(len(self.ids)))
        found: dict[str, list[int]] = {}
        for position in range(len(self.ids)):
            found.setdefault(self.fingerprint(position), []).append(position)
        return found


def _parts(bag_id: str) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", bag_id.strip()).replace("\\", "/").split("/"))


def decision_table(decisions: Sequence[Decision]) -> pd.DataFrame:
    """As the review page saves them, and with positions if there are any."""
    words = {True: "yes", False: "no", None: ""}
    rows = [
        (one.bag_id, one.label, words[one.given], words[one.present], f"{one.item}/{one.layout}".rstrip("/"))
        for one in decisions
    ]
    table = pd.DataFrame(rows, columns=["bag_id", "label", "given", "present", "fingerprint"])
    positions = pd.Series([one.position for one in decisions], dtype="Int64")
    return table.assign(position=positions) if positions.count() else table
