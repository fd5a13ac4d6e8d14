"""Which attributes of an ARFF file are the bag id, the bag, the features and the labels.

The first of these that exists names the labels: the Mulan XML file that is given; MEKA's ``: -C n`` in the
relation's name; an XML file beside the ARFF; a ``-C n`` with no colon; the attributes after the bag.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from cmiml_numba.data.frames.grid import number_in
from cmiml_numba.formats.arff.syntax import Attribute
from cmiml_numba.runtime.messages import OptionError, option

_MEKA_COUNT = re.compile(r"(?:^|[\s:])-C\s+(-?\d{1,9})(?!\S)")
BAG_NAME = re.compile(r"bag[ _-]?(id|name|index)?", re.IGNORECASE)
_ID_NAMES = ("id", "bag_id", "bagid")
# Weka's filters add their name and options to the relation's name.
_FILTER = "weka.filters."


@dataclass(frozen=True)
class Roles:
    """Positions among the file's attributes."""

    bag_id: int | None
    bag: int | None  # None in a flat file
    features: list[int]  # empty in a relational file
    labels: list[int]


def assign_roles(
    path: Path, relation: str, attributes: list[Attribute], xml: Path | None, labelled: bool
) -> Roles:
    bags = [k for k, attribute in enumerate(attributes) if attribute.kind == "relational"]
    if len(bags) > 1:
        raise ValueError(f"line {attributes[bags[1]].line}: only one attribute may be relational")
    bag = bags[0] if bags else None
    names = _label_names(path, relation, attributes, bag, xml, labelled)
    labels = [k for k, attribute in enumerate(attributes) if attribute.name in names]
    rest = [k for k, attribute in enumerate(attributes) if attribute.name not in names and k != bag]
    has_id = bool(rest) and (_is_flat_id(attributes[rest[0]], relation) if bag is None else rest[0] < bag)
    bag_id = rest.pop(0) if has_id else None
    if not labelled:
        return Roles(bag_id, bag, rest if bag is None else [], [])
    for k in labels:
        label = attributes[k]
        if label.kind not in ("nominal", "numeric"):
            raise ValueError(f"line {label.line}: the label {label.name!r} is {label.kind}, not {{0,1}}")
    if bag is not None and rest:
        stray = attributes[rest[0]]
        raise OptionError(
            f"line {stray.line}: {stray.name!r} is neither the bag id, the bag nor a label; "
            "if it is a label, list it in the Mulan XML file (" + option("labels") + ")"
        )
    return Roles(bag_id, bag, rest, labels)


def _is_flat_id(attribute: Attribute, relation: str) -> bool:
    return (
        attribute.kind == "string" or attribute.name.lower() in _ID_NAMES or _lists_bags(attribute, relation)
    )


def _lists_bags(attribute: Attribute, relation: str) -> bool:
    """Whether a flat file's first attribute is the nominal bag id of Weka's propositional form."""
    if attribute.kind != "nominal":
        return False
    if "MultiInstanceToPropositional" in relation:
        return True
    if set(attribute.values) <= {"0", "1"}:  # It may say whether a text has the word "bag".
        return False
    words = [value for value in attribute.values if math.isnan(number_in(value, "."))]
    return bool(BAG_NAME.fullmatch(attribute.name)) or (
        bool(words) and attribute.name.lower().endswith(("id", "name"))
    )


def _meka_labels(options: list[str], names: list[str]) -> set[str] | None:
    """The labels by the last ``-C n`` in these parts of a relation's name, without any filter's options."""
    counts = [count for part in options for count in _MEKA_COUNT.findall(part.partition(_FILTER)[0])]
    if not counts:
        return None
    count = int(counts[-1])
    if abs(count) >= len(names):
        raise ValueError(f"the relation says -C {count}, but there are only {len(names)} attributes")
    return set(names[:count] if count >= 0 else names[count:])


def _label_names(
    path: Path, relation: str, attributes: list[Attribute], bag: int | None, xml: Path | None, labelled: bool
) -> set[str]:
    names = [attribute.name for attribute in attributes]
    if xml is not None and (labelled or xml.exists()):
        return _listed_in(xml, set(names), labelled)
    # Prefer the label count in the file itself to an XML file beside it, which may be out of date.
    if (counted := _meka_labels(relation.split(":")[1:], names)) is not None:
        return counted
    if bag is not None and not labelled:
        return set()
    beside = files_beside(path)
    for file in beside:
        if file.stem == path.stem:
            return _listed_in(file, set(names), labelled)
    # The attributes after a bag are labels. An XML file is needed only if labels may also precede it.
    if (bag is None or bag > 1) and (found := names_that_fit(beside, set(names))):
        return found
    # A count with no colon before it, or with a filter's name stuck to it, is the last resort.
    bare_name, _, filters = relation.partition(f"-{_FILTER}")
    if ".attribute." not in filters and (counted := _meka_labels([bare_name], names)) is not None:
        return counted
    if bag is not None:
        return set(names[bag + 1 :])
    nominal = [k for k, attribute in enumerate(attributes) if attribute.kind == "nominal"]
    if (
        nominal == [0, len(names) - 1]
        and names[-1].lower() == "class"
        and _lists_bags(attributes[0], relation)
    ):
        return {names[-1]}
    if labelled:
        for k in nominal:
            attribute = attributes[k]
            if not _is_flat_id(attribute, relation if k == 0 else ""):
                raise OptionError(
                    f"line {attribute.line}: {attribute.name!r} could be a label or a feature; "
                    "name a Mulan XML file with "
                    + option("labels")
                    + ", or end the relation's name with ': -C n'"
                )
    return set()


def _listed_in(xml: Path, attributes: set[str], labelled: bool) -> set[str]:
    names = read_label_names(xml)
    for name in names:
        if labelled and name not in attributes:
            raise OptionError(
                f"{xml} lists the label {name!r}, which is no attribute; "
                + option("labels")
                + " chooses another file"
            )
    return set(names)


def read_label_names(path: Path) -> list[str]:
    """Every label of the file, at any depth of nesting."""
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not a Mulan XML file of label names: {error}") from error
    names = [label.get("name") for label in root.iterfind(".//{*}label")]
    if not names or None in names:
        raise ValueError(f'{path} is not a Mulan XML file: each label needs a <label name="..."> element')
    return [str(name) for name in names]


def files_beside(arff: Path) -> list[Path]:
    return sorted(file for file in arff.parent.iterdir() if file.suffix.lower() == ".xml" and file.is_file())


def names_that_fit(files: list[Path], attributes: set[str]) -> set[str] | None:
    """The labels of the one file whose names are all attributes. Files that agree count as one."""
    fitting: dict[frozenset[str], str] = {}
    for file in files:
        with suppress(ValueError, OSError):  # a folder may hold XML of any kind
            names = frozenset(read_label_names(file))
            if names <= attributes:
                fitting[names] = file.name
    if len(fitting) > 1:
        raise OptionError(
            f"the label files {', '.join(fitting.values())} all fit; choose one with " + option("labels")
        )
    return set(next(iter(fitting))) if fitting else None
