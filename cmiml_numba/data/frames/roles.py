"""Which column holds the bag id, which the features and which the labels."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from cmiml_numba.data.frames.grid import BLANK, OTHER, Column, Columns, Grid, number_in
from cmiml_numba.data.frames.groups import Agreement, find_group_column
from cmiml_numba.data.frames.ids import find_bag_column, is_named_as_id, names_bags, only_names_rows
from cmiml_numba.data.frames.list_cells import Listed
from cmiml_numba.data.frames.marks import mark_codes
from cmiml_numba.data.frames.words import TAG_NAME, says_unknown
from cmiml_numba.runtime.messages import option, warn_of

BAG, INSTANCE_LABEL, FEATURE_MARK, LABEL_MARK = "bag", "instance_label", "feature:", "label:"
LABEL_HINT = option("label_columns") + " says which columns are labels"
# A label column has only a few spellings of 0 and 1, so columns with more values need not be parsed.
_FEW_SPELLINGS = 8
_MANY_BAGS = 6  # fewer may have one label by chance
_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d")
_TRUTH_NAME = re.compile(r"instance[ _-]?label", re.IGNORECASE)


@dataclass
class Roles:
    bag: int
    features: list[int]
    labels: list[int]
    instance_label: int | None
    labels_were_named: bool = False
    group: int | None = None


def is_marked(grid: Grid) -> bool:
    """Whether the header states each column's role. Names and ids are then exact, spaces included."""
    others = [name for name in grid.header or [] if name != BAG and not _TRUTH_NAME.fullmatch(name)]
    return any(name.startswith(FEATURE_MARK) for name in others) and all(
        name.startswith((FEATURE_MARK, LABEL_MARK)) for name in others
    )


def find_roles(
    grid: Grid,
    bag_column: Column | None = None,
    label_columns: Columns | None = None,
    feature_columns: Columns | None = None,
    instance_label_column: Column | None = None,
    *,
    labelled: bool = True,
    labels_elsewhere: Collection[str] | None = None,
    group_column: Column | None = None,
) -> Roles:
    """Follow the options, then the header's marks or the label count, then the values."""
    everything = range(grid.width)
    features = labels = truth = None
    if feature_columns is not None:
        features = grid.find("feature_columns", feature_columns, FEATURE_MARK)
    labels_matter = labelled or features is None
    if label_columns is not None and labels_matter:
        labels = grid.find("label_columns", label_columns, LABEL_MARK)
    if instance_label_column is not None and labels_matter:
        truth = grid.find_one("instance_label_column", instance_label_column)
    bag = None if bag_column is None else grid.find_one("bag_column", bag_column)
    taken = Counter([bag, truth, *(features or []), *(labels or [])])
    for column, count in taken.items():
        if column is not None and count > 1:
            raise grid.error(f"the options give {grid.title(column)} twice")
    if truth is None:
        named = [k for k in everything if k not in taken and _TRUTH_NAME.fullmatch(grid.names[k])]
        if len(named) > 1 and labels_matter:
            choice = " or ".join(map(grid.title, named[:2]))
            raise grid.header_error(
                f"the instance labels may be {choice}; choose with " + option("instance_label_column")
            )
        truth = named[0] if named else None
    free = [k for k in everything if k not in taken and k != truth]
    group = find_group_column(grid, free, group_column)
    if bag is None:
        # A patient is the bag, unless another column is named as ids are.
        others = [k for k in free if k != group]
        has_ids = group_column is not None or any(names_bags(grid.names[k]) for k in others)
        bag = find_bag_column(grid, others if has_ids else free, must_be_alone=not labels_matter)
    if group_column is None and group is not None and not _is_the_same_within_bags(grid, group, bag):
        group = None
    group = None if group == bag else group
    free = [k for k in free if k not in (bag, group) and not only_names_rows(grid, k, bag)]

    notes = [] if features is not None or is_marked(grid) else _notes(grid, free)
    has_fixed_roles = is_marked(grid) or grid.label_count is not None
    free = [k for k in free if k not in notes and (has_fixed_roles or not grid.is_empty(k))]

    if is_marked(grid):
        if labels is None:
            labels = [k for k in free if grid.names[k].startswith(LABEL_MARK)]
        free = [k for k in free if grid.names[k].startswith(FEATURE_MARK)]
    elif labels is None and labels_matter:
        if grid.label_count is not None:
            if grid.label_count > len(free) - (features is None):
                raise grid.error(
                    f"the first line counts {grid.label_count} labels, more than there is room for"
                )
            labels = free[len(free) - grid.label_count :]
        elif labels_elsewhere is not None:
            labels = [k for k in free if grid.names[k] in labels_elsewhere]
        else:
            labels = _guessed_labels(grid, free, bag, labelled, has_features=features is None)
            labels = _column_of_names(grid, notes, labels, bag, labelled)
    if features is None:
        features = sorted(set(free) - set(labels or []))
        features = [k for k in features if is_marked(grid) or not _numbers_groups(grid, k, bag, labels or [])]
    if not features and notes:
        cause = "but no column holds features; read the table as documents, with " + option("text_column")
        raise grid.cell_error(0, max(notes, key=lambda k: len(grid.text(k)[0])), cause)
    if not features:
        raise grid.error("no column is left for the features; " + LABEL_HINT)
    grid.taken.clear()
    grid.take([bag], "ids", why_taken(bag_column, "it is named so, or comes first"))
    grid.take(features, "features", why_taken(feature_columns, "they hold numbers, and have no other role"))
    grid.take(labels or [], "tags", why_taken(label_columns, "they are the last that hold marks or names"))
    grid.take([] if truth is None else [truth], "the instances' true tags", "it is named so")
    return Roles(bag, features, labels or [], truth, label_columns is not None, group)


def why_taken(given: object, guess: str) -> str:
    return guess if given is None else "an option says so"


def _notes(grid: Grid, free: list[int]) -> list[int]:
    """The columns with words and no number, which can be neither features nor marks."""
    notes = []
    for column in free if grid.header else ():
        cells = grid.columns[column]
        if not isinstance(cells, np.ndarray) and np.isnan(number_in(cells[0])) and holds_words(grid, column):
            # A number with a unit or a thousands mark is a feature that must be mended.
            words = [cell for cell in set(map(str.strip, cells)) if cell and not says_unknown(cell)]
            if words and not any(_STARTS_AS_NUMBER.match(cell) for cell in words):
                notes.append(column)
    return notes


def _column_of_names(grid: Grid, notes: list[int], marks: list[int], bag: int, labelled: bool) -> list[int]:
    """The 0/1 columns that end the table, or else the one that gives each bag a class or a list of tags."""
    named = [k for k in notes if TAG_NAME.fullmatch(grid.names[k])]
    if marks and not (named and labelled):
        return marks
    found = named or [k for k in notes if _is_the_same_within_bags(grid, k, bag) and _recurs(grid, k, bag)]
    found = marks[:3] + found
    if len(found) > 1 and labelled:
        raise grid.header_error(f"the tags may be in {' or '.join(map(grid.title, found))}; " + LABEL_HINT)
    return found[:1]


def _recurs(grid: Grid, column: int, bag: int) -> bool:
    return 1 < len(set(grid.text(column))) < len(set(grid.text(bag)))


def _numbers_groups(grid: Grid, column: int, bag: int, labels: list[int]) -> bool:
    """Whether whole numbers that never change within a bag are ids, by their name or as its tags show."""
    if not number_in(str(grid.columns[column][0])).is_integer() or not grid.header:
        return False
    if not _is_the_same_within_bags(grid, column, bag):
        return False
    rows = list({bag_id: row for row, bag_id in enumerate(grid.text(bag))}.values())
    cells = np.array(grid.text(column))[rows].tolist()
    if not all(number_in(cell).is_integer() for cell in cells) or OTHER not in grid.flags(column):
        return False
    if is_named_as_id(grid.names[column]):
        return True
    are_ids = grid.names[column].lower().endswith("id")
    if not labels or (len(rows) == len(grid.lines) and not are_ids):
        return False
    return Agreement(np.column_stack([grid.flags(k)[rows] == 1 for k in labels])).holds(cells, are_ids)


def _is_the_same_within_bags(grid: Grid, column: int, bag: int) -> bool:
    return len(set(zip(grid.text(bag), grid.text(column), strict=True))) == len(set(grid.text(bag)))


def holds_words(grid: Grid, column: int) -> bool:
    """Whether a column is mostly words, and has no cell that is a 0/1 label."""
    if any(isinstance(cell, Listed) for cell in grid.text(column)):
        return True
    cells = {cell.strip() for cell in grid.text(column)} - {""}
    words = [cell for cell in cells if any(map(str.isalpha, cell)) and np.isnan(number_in(cell))]
    return bool(words) and 2 * len(words) >= len(cells) and bool((grid.flags(column) >= BLANK).all())


def _guessed_labels(grid: Grid, free: list[int], bag: int, labelled: bool, has_features: bool) -> list[int]:
    """The last 0/1 columns, else a last list of tags. ``has_features``: those are among ``free`` too."""
    end = len(free)
    # If the features were named, text columns after the labels can only be notes: skip them.
    while not has_features and end and holds_words(grid, free[end - 1]):
        end -= 1
    labels = _trailing_labels(grid, free[:end], bag, labelled)
    before = free[: end - len(labels)] if has_features else []
    if labelled:
        _refuse_labels_among_features(grid, before, bag)
    # In f1, f2, f3, cat, dog, the name shows that f3 is a feature, whatever it holds.
    stems = [grid.names[k].rstrip("0123456789") for k in before[-1:] + labels]
    if before and stems[0] != stems[-1]:
        labels = list(dropwhile(lambda k: grid.names[k].rstrip("0123456789") == stems[0], labels))
    if labelled and before and len(labels) > 1 and len(set(grid.text(bag))) >= _MANY_BAGS:
        _doubt_constant(grid, labels[0])
    return labels or [
        k for k in free[-1:] if grid.names[k].lower() in ("tags", "labels") and holds_words(grid, k)
    ]


def _doubt_constant(grid: Grid, column: int) -> None:
    """Between the features and the labels it may be either. A tag that no bag has is usual, and harmless."""
    codes = set(grid.flags(column).tolist())
    if codes == {1}:
        cause = f"{grid.title(column)} is 1 in every row, and may be a label or the last feature; "
        raise grid.header_error(cause + LABEL_HINT)
    if codes == {0}:
        what = "read as a label that no bag has, though it may be the last feature; " + LABEL_HINT
        warn_of(grid.source, what, [grid.titles[column]])


def _trailing_labels(grid: Grid, free: list[int], bag: int, labelled: bool) -> list[int]:
    labels = []
    for column in reversed(free):
        codes = grid.flags(column)
        if (codes == OTHER).any() and len(set(grid.columns[column])) <= _FEW_SPELLINGS:
            codes = mark_codes(grid, column)  # Words such as NA and ? are unknown labels.
        if (codes == OTHER).any():
            if labelled and is_mistyped_label(codes, grid, bag):
                row = int((codes == OTHER).argmax())
                raise grid.cell_error(row, column, "but otherwise looks like a 0/1 label; " + LABEL_HINT)
            break
        labels.append(column)
    return labels[::-1]


def _refuse_labels_among_features(grid: Grid, free: list[int], bag: int) -> None:
    ids = grid.text(bag)
    for column in free:
        if len(set(grid.columns[column])) <= _FEW_SPELLINGS:
            codes = grid.flags(column)
            if (
                (codes < BLANK).all()
                and len(set(codes)) == 2
                and len(set(zip(ids, codes.tolist(), strict=True))) == len(set(ids))
            ):
                raise grid.header_error(
                    f"{grid.title(column)} looks like a label but is not among the last columns, as "
                    f"{grid.title(free[-1])} follows it; name the features with "
                    + option("feature_columns")
                    + ", and labels that do not come after them with "
                    + option("label_columns")
                )


def is_mistyped_label(codes: np.ndarray, grid: Grid, bag: int) -> bool:
    """Whether a column would be a label but for a few bags, so that taking it as a feature is unsafe."""
    pairs = set(zip(grid.text(bag), codes.tolist(), strict=True))
    odd = {bag_id for bag_id, code in pairs if code == OTHER}
    sound = [bag_id for bag_id, code in pairs if code < BLANK]
    agree = len(sound) == len(set(sound))
    return agree and len(odd) <= max(1, len(sound) // 20) and (codes < BLANK).sum() > (codes == OTHER).sum()
