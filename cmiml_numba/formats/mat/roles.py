"""Which variables of a MAT file are the bags, the bag index and the labels."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from cmiml_numba.formats.mat.variables import why_unreadable
from cmiml_numba.runtime.messages import OptionError, option

Variables = dict[str, Any]

_BAGS = re.compile(r"(.*_)?bags")
_INSTANCES = re.compile(r"((train|test)_?)?(x|data|features|instances)")
_INDEX = re.compile(r"((train|test)_?)?(xtb|bags?|bag_?(index|idx|ids?))")
_LABELS = re.compile(r"((train|test|bag)_?)?(targets?|labels?|y|yb)(_?(train|test))?")
_PART = re.compile(r"train|test")


def is_matrix(value: Any) -> bool:
    return (sparse.issparse(value) or isinstance(value, np.ndarray)) and (
        value.ndim == 2 and value.dtype.kind in "biuf"
    )


def is_cell_list(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 2 and min(value.shape) == 1
    )


def _is_cell_of_matrices(value: Any) -> bool:
    return is_cell_list(value) and any(is_matrix(cell) for cell in value.flat)


def _is_vector(value: Any) -> bool:
    return is_matrix(value) and min(value.shape) == 1


def _field(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _listing(variables: Variables) -> str:
    entries, causes = [], []
    for name, value in variables.items():
        shape = "x".join(map(str, getattr(value, "shape", ()))) or "object"
        cell = " cell" if isinstance(value, np.ndarray) and value.dtype == object else ""
        unreadable = why_unreadable(name, value)
        entries.append(f"{name!r} ({shape}{cell})")
        causes += [unreadable] if unreadable else []
    listing = f"the variables are {', '.join(entries)}" if entries else "there are no variables"
    return "; ".join([listing, *causes[:3]])


def named(variables: Variables, name: str, keyword: str) -> str:
    """The variable that the caller means. A field may be given without its struct."""
    found = [name] if name in variables else [full for full in variables if full.endswith(f".{name}")]
    if len(found) != 1:
        cause = "several fields are" if found else "no variable is"
        raise OptionError(f"{cause} called {name!r}, as " + option(keyword) + f" asks; {_listing(variables)}")
    if unreadable := why_unreadable(found[0], variables[found[0]]):
        raise ValueError(unreadable)
    return found[0]


def _only(found: list[str], variables: Variables, what: str, keyword: str) -> str:
    if len(found) != 1:
        cause = f"{' and '.join(map(repr, found))} could each be" if found else "nothing is recognised as"
        raise OptionError(f"{cause} {what}; choose with " + option(keyword) + f"; {_listing(variables)}")
    return found[0]


def _companions(names: list[str], bags: str) -> list[str]:
    """Those that go with the bags: never ``test_target`` with ``train_bags``, and the same struct first."""
    part = _PART.findall(bags.lower())
    names = [name for name in names if not part or _PART.findall(name.lower()) in ([], part)]
    names = [name for name in names if name.rpartition(".")[0] == bags.rpartition(".")[0]] or names
    return [name for name in names if part and _PART.findall(name.lower()) == part] or names


def find_bags(variables: Variables, bags: str | None, index: str | None) -> tuple[str, str | None]:
    """The cell array of bags and None, or the instance matrix and its bag index."""
    index = index and named(variables, index, "index_variable")
    cells = [name for name, value in variables.items() if _is_cell_of_matrices(value)]
    if bags is not None:
        bags = named(variables, bags, "bags_variable")
    elif cells and not index:
        usual = [name for name in cells if _BAGS.fullmatch(_field(name))]
        bags = _only(usual or cells, variables, "the bags", "bags_variable")
    else:
        usual = [
            name for name in variables if _INSTANCES.fullmatch(_field(name)) and is_matrix(variables[name])
        ]
        bags = _only(usual, variables, "the bags", "bags_variable")
    if bags in cells:
        if index:
            raise OptionError(
                f"{bags!r} is a cell array of bags, so " + option("index_variable") + " does not apply"
            )
        return bags, None
    if not is_matrix(variables[bags]):
        raise OptionError(
            f"{bags!r} is neither a list of cells with real matrices nor a real matrix of instances; "
            "choose with " + option("bags_variable") + f"; {_listing(variables)}"
        )
    if not index:
        usual = [name for name in variables if _INDEX.fullmatch(_field(name)) and _is_vector(variables[name])]
        others = [name for name in _companions(usual, bags) if name != bags]
        index = _only(others, variables, f"the bag of each row of {bags!r}", "index_variable")
    if not _is_vector(variables[index]):
        raise OptionError(
            f"{index!r} is not a vector of bag numbers, as " + option("index_variable") + " needs"
        )
    return bags, index


def find_labels(
    variables: Variables, bags: str, n_bags: int, taken: set[str], is_labels_file: bool
) -> str | None:
    """The variable of labels, if there is one."""
    free = [name for name in variables if name not in taken]
    usual = _companions([name for name in free if _LABELS.fullmatch(_field(name))], bags)
    if usual:
        matrices = [name for name in usual if is_matrix(variables[name])]
        return _only(matrices or usual, variables, "the labels", "labels_variable")
    fitting = [name for name in _companions(free, bags) if _could_be_labels(variables[name], n_bags)]
    if is_labels_file:
        return _only(fitting, variables, f"the labels of {n_bags} bags", "labels_variable")
    if fitting:
        # A 0/1 variable with an unusual name could also mark a train/test split, so ask.
        raise OptionError(
            f"{fitting[0]!r} may be the labels; if so, say it with "
            + option("labels_variable")
            + f"; {_listing(variables)}"
        )
    return None


def _could_be_labels(value: Any, n_bags: int) -> bool:
    if not is_matrix(value) or n_bags not in value.shape:
        return False
    return bool(np.isin(value.data if sparse.issparse(value) else value, (-1, 0, 1)).all())


def beside(variables: Variables, neighbour: str, *fields: str) -> str | None:
    """The first of the fields that lies in the same struct as ``neighbour``, in any letter case."""
    struct = neighbour.rpartition(".")[0]
    siblings = {_field(name): name for name in variables if name.rpartition(".")[0] == struct}
    return next((siblings[field] for field in fields if field in siblings), None)
