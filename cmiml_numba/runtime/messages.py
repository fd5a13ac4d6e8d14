"""Errors and warnings that name options as data, so that each caller can spell them its own way.

``OptionError("choose a sheet with " + option("sheet"))`` reads "choose a sheet with sheet=" in Python, and
"choose a sheet with --sheet" on the command line. Join the pieces with ``+``: an f-string would turn the
option into plain text.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    """A keyword argument that a message mentions."""

    name: str
    value: str = ""  # as Python source, if the message suggests or quotes one
    verb: str = ""  # as in "bag_column= names", for a caller that words the whole clause differently

    def __str__(self) -> str:
        return " ".join(filter(None, [f"{self.name}={self.value}", self.verb]))


@dataclass(frozen=True)
class Message:
    """Plain text with options in it."""

    parts: tuple[str | Option, ...]

    def __add__(self, other: Text) -> Message:
        return Message(self.parts + _parts(other))

    def __radd__(self, other: str) -> Message:
        return Message((other, *self.parts))

    def __str__(self) -> str:
        return render(self, str)


Text = str | Message


def option(name: str, value: object = None, *, verb: str = "") -> Message:
    """A message that is just one option, with the value that it has or should have."""
    return Message((Option(name, "" if value is None else repr(value), verb),))


class _WithOptions(Exception):
    def __init__(self, message: Text) -> None:
        super().__init__(str(message))
        self.message = Message(_parts(message))


class OptionError(_WithOptions, ValueError):
    """A ``ValueError`` whose ``message`` holds the options that it mentions."""


class OptionWarning(_WithOptions, UserWarning):
    """A ``UserWarning`` whose ``message`` holds the options that it mentions."""


def value_error(text: Text) -> ValueError:
    """The error for a text that may or may not mention options."""
    return ValueError(text) if isinstance(text, str) else OptionError(text)


def user_warning(text: Text) -> UserWarning:
    """The warning for a text that may or may not mention options."""
    return UserWarning(text) if isinstance(text, str) else OptionWarning(text)


def text_of(problem: object) -> Text:
    """What any error or warning says, with its options if it has some."""
    return problem.message if isinstance(problem, _WithOptions) else str(problem)


def render(text: Text, spell: Callable[[Option], str]) -> str:
    """The text with each option as ``spell`` writes it. The plain parts are left as they are."""
    return "".join(part if isinstance(part, str) else spell(part) for part in _parts(text))


def one_line(text: Text) -> Text:
    """The text with spaces for its line breaks."""
    if isinstance(text, str):
        return " ".join(text.splitlines())
    return Message(tuple(str(one_line(part)) if isinstance(part, str) else part for part in text.parts))


_item_noun = ContextVar("item_noun", default="bag")


def item_noun() -> str:
    """What a model's messages call one of its bags."""
    return _item_noun.get()


@contextmanager
def calling_items(noun: str) -> Iterator[None]:
    """Within the block, that is ``noun``: a photo, a document or a slide."""
    token = _item_noun.set(noun)
    try:
        yield
    finally:
        _item_noun.reset(token)


def _parts(text: Text) -> tuple[str | Option, ...]:
    return (text,) if isinstance(text, str) else text.parts


def listed(names: Sequence[Any], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(str(name)[:80]) for name in names[:most]) + rest


def warn_of(source: object, what: Text, names: Sequence[str], count: int | None = None) -> None:
    """One warning for all ``names``, if there are any. With ``count``, they are the first of that many."""
    if names:
        rest = (count or len(names)) - 5
        shown = listed(names[:5]) + (f" and {rest} more" if rest > 0 else "")
        warnings.warn(user_warning(f"{source}: " + what + f" ({rest + 5}): {shown}"), stacklevel=3)
