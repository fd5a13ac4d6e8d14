"""File names for tags and photos that every common file system takes, and keeps apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# In UTF-8. A tag's folder and a photo's file together stay well within Windows's 260 characters a path.
LONGEST_BYTES = 80
# Windows takes these for devices, whatever suffix follows.
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)


def file_names(texts: Sequence[str]) -> list[str]:
    """One name for each text, without a suffix. No two are alike in any letter case or form of accents.

    A text that is a safe name keeps it. Where names would clash, the later ones get ``-2``, ``-3`` and so on.
    """
    names = [_safe(text) for text in texts]
    taken = {_folded(name) for name in names}
    uses: Counter[str] = Counter()
    for position in sorted(range(len(names)), key=lambda position: names[position] != texts[position]):
        name, key = names[position], _folded(names[position])
        uses[key] += 1
        if uses[key] > 1:
            while _folded(f"{name}-{uses[key]}") in taken:
                uses[key] += 1
            names[position] = f"{name}-{uses[key]}"
            taken.add(_folded(names[position]))
    return names


def _safe(text: str) -> str:
    kept = "".join(
        letter if unicodedata.category(letter)[0] in "LMN" or letter in " .-+()" else "_"
        for letter in unicodedata.normalize("NFC", text)
    )
    name = kept.encode()[:LONGEST_BYTES].decode(errors="ignore").strip(" .")
    return f"_{name}" if not name or _DEVICE.match(name) else name


def _folded(name: str) -> str:
    # Windows compares names in upper case, and macOS in folded case.
    return unicodedata.normalize("NFKC", name.upper().casefold())
