"""Splitting a text into sentences, by a rule that needs no model."""

from __future__ import annotations

import re

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\r\s*\r|\n(?=\s*[-*•]\s)")
# A full stop of Chinese or Japanese needs no space after it.
_END = re.compile(r"""[.!?…؟।॥۔։።፧။។]+["'”’»)\]]* |[。！？｡]+[」』”）]*""")
_SHORT_WORDS = "Mr|Mrs|Ms|Dr|Prof|St|No|[Ff]igs?|Eq|vs|cf|al|approx"
_ABBREVIATION = re.compile(rf"""(?:^|[ ("'“])(?:(?:[A-Za-z]\.)+[A-Za-z]|[A-Z]|{_SHORT_WORDS})\. $""")


def split_sentences(text: str) -> list[str]:
    """The sentences, with single spaces. A blank line or a bullet ends one, but no lone line break.

    So does a full stop, question mark or exclamation mark before a space, unless it ends an initial or a
    common English abbreviation, or a small letter follows.
    """
    sentences = []
    for block in _PARAGRAPH_BREAK.split(text):
        paragraph, start = " ".join(block.split()), 0
        for mark in _END.finditer(paragraph):
            end = mark.end()
            goes_on = _is_small(paragraph[end : end + 1]) and mark[0].endswith(" ")
            is_list_number = paragraph[start : mark.start()].isdecimal()
            if not (goes_on or is_list_number or _ABBREVIATION.search(paragraph, max(end - 12, 0), end)):
                sentences.append(paragraph[start:end].strip())
                start = end
        sentences.append(paragraph[start:].strip())
    return [sentence for sentence in sentences if sentence]


def _is_small(letter: str) -> bool:
    # Python counts Georgian's letters as small, but its sentences begin with no other.
    return letter.islower() and letter.title() != letter
