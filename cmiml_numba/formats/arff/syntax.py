"""The grammar of ARFF: quoting, the header, and dense or sparse rows; and writing its relational form."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.grid import number_in

# Possessive, so that a long line with an unclosed quote fails in linear time.
_QUOTED = r"""'[^'\\]*+(?:\\.[^'\\]*+)*+'|"[^"\\]*+(?:\\.[^"\\]*+)*+\""""
# Only ASCII spaces part words, so a no-break space may be within one.
_WORD = r"""[^\s,%{}'"][^\s,%{}]*+(?:[^\S\0- ]++[^\s,%{}]++)*+"""
_TOKEN = re.compile(rf"""{_QUOTED}|{_WORD}|[,{{}}]|[%'"].*""")
_WHOLE_QUOTE = re.compile(_QUOTED)
_NOT_PLAIN = re.compile(r"[\s%{}]")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_UNESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"', "%": "%"}
_ESCAPED = str.maketrans({character: "\\" + letter for letter, character in _UNESCAPED.items()})
_KINDS = {"numeric", "real", "integer", "string", "date", "relational"}
# Where a row is, in words, and its values by position.
Row = tuple[str, dict[int, str]]
# The position at which a row holds its weight, if it has one.
WEIGHT = -1
_MARKS = {0: "0", 1: "1"}


@dataclass
class Attribute:
    name: str
    kind: str  # numeric, nominal, string, date or relational
    line: int
    values: list[str] = field(default_factory=list)  # of a nominal attribute
    children: list[Attribute] = field(default_factory=list)  # of a relational attribute

    @property
    def omitted(self) -> str:
        """What a sparse row leaves out: a nominal attribute's first value, which need not be 0."""
        return self.values[0] if self.values else "0" if self.kind == "numeric" else "?"


def quote(text: str) -> str:
    return f"'{text.translate(_ESCAPED)}'"


def unquote(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    text = value[1:-1].replace("\\n", "\n")  # the only escape in a usual bag
    return _ESCAPE.sub(_unescape, value[1:-1]) if "\\" in text else text


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16)) if len(match[1]) == 5 else _UNESCAPED.get(match[1], match[0])


def _tokens(text: str) -> list[str]:
    """Values, still quoted, and the marks between them, up to any comment."""
    tokens = _TOKEN.findall(text)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    elif tokens and tokens[-1].startswith(("'", '"')) and not _WHOLE_QUOTE.fullmatch(tokens[-1]):
        raise ValueError("a quote is never closed")
    return tokens


def _values(tokens: list[str]) -> list[str]:
    """Commas or spaces part the values. Nothing before a comma is an empty value."""
    values, previous = [], ","
    for token in tokens:
        if token in ("{", "}"):
            raise ValueError(f"there is a misplaced {token!r}")
        if token != ",":
            values.append(token)
        elif previous == ",":
            values.append("")
        previous = token
    return values


def _braced(tokens: list[str]) -> list[str]:
    if tokens[-1] != "}":
        raise ValueError("the line does not end with the '}' that closes its '{'")
    return _values(tokens[1:-1])


def _weighed(tokens: list[str]) -> tuple[list[str], dict[int, str]]:
    """The tokens before a final weight such as ``{0.5}``, and that weight."""
    if len(tokens) > 3 and tokens[-3::2] == ["{", "}"] and not math.isnan(number_in(tokens[-2], ".")):
        return tokens[: -4 if tokens[-4] == "," else -3], {WEIGHT: tokens[-2]}
    return tokens, {}


def split_row(text: str, n_attributes: int) -> dict[int, str]:
    """A row's values, still quoted, by position. Those that a sparse row omits are absent."""
    plain = None if '"' in text or "'" in text else text.strip().replace(", ", ",")
    weight: dict[int, str] = {}
    if plain is not None and not _NOT_PLAIN.search(plain):
        values = plain.removesuffix(",").split(",") if plain.count(",") == n_attributes else plain.split(",")
    else:
        tokens, weight = _weighed(_tokens(text))
        if tokens[:1] == ["{"]:
            return _sparse_row(_braced(tokens), n_attributes) | weight
        values = _values(tokens)
    if len(values) != n_attributes:
        raise ValueError(f"there are {len(values)} values, but the header declares {n_attributes}")
    return dict(enumerate(values)) | weight


def _sparse_row(words: list[str], n_attributes: int) -> dict[int, str]:
    if len(words) % 2 or not all(word.isdecimal() for word in words[::2]):
        raise ValueError("a sparse row must be pairs of an index and a value, as in {0 1.5, 3 1}")
    row = dict(zip(map(int, words[::2]), words[1::2], strict=True))
    if 2 * len(row) != len(words):
        raise ValueError("an index is repeated in a sparse row")
    if row and max(row) >= n_attributes:
        raise ValueError(f"there is an index {max(row)}, but the attributes run from 0 to {n_attributes - 1}")
    return row


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    # Not splitlines(), which also breaks at characters that a name may hold.
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        content = line.strip()
        if content and not content.startswith("%"):
            yield number, content


def read_header(lines: Iterator[tuple[int, str]]) -> tuple[str, list[Attribute]]:
    """The relation's name and its attributes. ``lines`` is left at the first row of data."""
    relation = ""
    scopes: list[dict[str, Attribute]] = [{}]
    for number, line in lines:
        try:
            keyword, *words = _tokens(line)
            if (
                len(words) < 2 or not keyword.isascii()
            ):  # Text from a web page parts words by no-break spaces.
                keyword, *words = _tokens(re.sub(r"\s", " ", line))
            keyword = keyword.lower()
            if keyword == "@relation":
                relation = " ".join(map(unquote, words))
            elif keyword == "@attribute":
                _declare(_attribute(words, number), scopes)
            elif keyword == "@end" and len(scopes) > 1:
                children = list(scopes.pop().values())
                next(reversed(scopes[-1].values())).children = children
            elif keyword != "@data" or words:
                raise ValueError(f"expected @relation, @attribute or @data, but found {line[:40]!r}")
            elif len(scopes) > 1:
                raise ValueError("a relational attribute has no @end")
            else:
                return relation, list(scopes[0].values())
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    raise ValueError("there is no @data line")


def _declare(attribute: Attribute, scopes: list[dict[str, Attribute]]) -> None:
    if attribute.name in scopes[-1]:
        raise ValueError(f"the attribute {attribute.name!r} is declared twice")
    scopes[-1][attribute.name] = attribute
    if attribute.kind == "relational":
        scopes.append({})


def _attribute(words: list[str], line: int) -> Attribute:
    if len(words) < 2:
        raise ValueError("an attribute needs a name and a type")
    name, kind = unquote(words[0]), words[1].lower()
    if kind == "{":
        return Attribute(name, "nominal", line, [unquote(value) for value in _braced(_weighed(words[1:])[0])])
    if kind not in _KINDS:
        raise ValueError(f"{name!r} has the unknown type {words[1][:40]!r}; a name with spaces needs quotes")
    return Attribute(name, "numeric" if kind in ("real", "integer") else kind, line)


def write_arff(data: Dataset, path: Path) -> None:
    bag_name = _unused("bag", data.label_names)
    # MEKA's count of the labels at the end makes the file independent of any XML beside it.
    relation = f"{data.name}: -C {-len(data.label_names)}"
    header = [
        f"@relation {quote(relation)}",
        f"@attribute {_unused('id', data.label_names)} {{{','.join(map(quote, data.bag_ids))}}}",
        f"@attribute {bag_name} relational",
        *(f"  @attribute {quote(name)} numeric" for name in data.feature_names),
        f"@end {bag_name}",
        *(f"@attribute {quote(name)} {{0,1}}" for name in data.label_names),
        "@data",
    ]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in header)
        for bag_id, bag, labels in zip(data.bag_ids, data.bags, data.labels.tolist(), strict=True):
            instances = "\\n".join(",".join(map(repr, instance)) for instance in bag.tolist())
            file.write(
                ",".join([quote(bag_id), f'"{instances}"', *(_MARKS.get(label, "?") for label in labels)])
                + "\n"
            )


def _unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name
