"""Finding the item that a decision is about, after files were renamed or rows put in another order."""

from __future__ import annotations

import unicodedata
from functools import cache, cached_property

from cmiml_numba.data.collection import Collection


class ItemFinder:
    """It looks at an item's content only when it must."""

    def __init__(self, items: Collection) -> None:
        self.ids = items.bag_ids
        self.fingerprint = cache(items._fingerprint)
        self.by_name: dict[str, list[int]] = {}
        for position, bag_id in enumerate(self.ids):
            self.by_name.setdefault(_parts(bag_id)[-1], []).append(position)

    def id_now(self, bag_id: str, fingerprint: str) -> str | None:
        """Of the item that had this id and fingerprint; None if there is none, or no telling which
        copy it is.
        """
        namesakes = self.by_name.get(_parts(bag_id)[-1], [])
        same_id = [position for position in namesakes if _parts(self.ids[position]) == _parts(bag_id)]
        for candidates in (same_id, namesakes):
            if found := [
                position for position in candidates if self.fingerprint(position) in (fingerprint, "")
            ]:
                break
        else:
            found = self._by_content.get(fingerprint, [])
        return self.ids[found[0]] if len(found) == 1 else None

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
        found: dict[str, list[int]] = {}
        for position in range(len(self.ids)):
            found.setdefault(self.fingerprint(position), []).append(position)
        return found


def _parts(bag_id: str) -> list[str]:
    return unicodedata.normalize("NFC", bag_id.strip()).replace("\\", "/").split("/")
