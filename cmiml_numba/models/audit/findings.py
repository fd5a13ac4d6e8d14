"""What an audit found in a tag table, and the frames that show it."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated, Any

import numpy as np
import pandas as pd

from cmiml_numba.models.audit.noise import Beliefs
from cmiml_numba.state.fields import OF_TRAINING_ITEMS

# The frame lists every given tag, but of the absent ones only so many, or as many as are given if that is
# more.
MOST_ABSENT_ROWS = 200_000
_LEAST_DOUBT = 0.05  # for which a swap is named
# Two tags are confused if at least so many bags, and this share of the first one's, seem to have the swap.
_FEWEST_SWAPS, _LEAST_SWAPPED_SHARE = 3.0, 0.05
# They name the same thing if they truly share this much of their bags.
_LEAST_OVERLAP = 0.8
Cells = Annotated[np.ndarray, OF_TRAINING_ITEMS]
# Shorter names are often different words one letter apart, as "horse" and "house" are.
_SHORTEST_MISSPELT = 6


@dataclass(frozen=True, eq=False)
class Audit:
    """The first five arrays are (n_bags, n_labels)."""

    tags: Cells  # mask, as given
    verified: Cells  # mask
    support: Cells  # the probability that the bag has the tag, whether it was given or not
    suspicion: Cells  # the probability that the cell is wrong
    partners: Cells  # the other end of the swap that most likely explains a wrong cell, or -1
    swap_counts: np.ndarray  # (n_labels, n_labels) the expected bags in which one tag was given as another
    least_support: float  # an absent tag is listed only above this

    @classmethod
    def of(
        cls,
        tags: np.ndarray,
        verified: np.ndarray,
        blocks: Iterable[tuple[np.ndarray, np.ndarray, Beliefs]],
        swaps: np.ndarray,
        dtype: Any,
    ) -> Audit:
        """From blocks of bags with their support and beliefs, and the rates of ``swaps``."""
        support = np.empty(tags.shape, dtype)
        suspicion = np.empty(tags.shape, dtype)
        partners = np.full(tags.shape, -1, np.min_scalar_type(-tags.shape[1]))
        counts = np.zeros(swaps.shape)
        for rows, supported, found in blocks:
            support[rows], suspicion[rows] = supported, np.abs(tags[rows] - found.present)
            bags, labels = np.nonzero(
                (found.swapped > suspicion[rows] / 2) & (suspicion[rows] > _LEAST_DOUBT)
            )
            as_lost, as_gained = found.lost[bags] * swaps.T[labels], found.gained[bags] * swaps[labels]
            partners[rows[bags], labels] = np.where(
                tags[rows][bags, labels, None], as_lost, as_gained
            ).argmax(axis=1)
            counts += swaps * (found.lost.T @ found.gained)
        return cls(tags, verified, support, suspicion, partners, counts, -1.0)

    @classmethod
    def of_false_tags(cls, tags: np.ndarray, support: np.ndarray, suspicion: np.ndarray) -> Audit:
        """For a model that knows only of false tags: an absent tag is as suspect as it is supported."""
        suspicion, no_swaps = np.where(tags, suspicion, support), np.zeros((tags.shape[1],) * 2)
        return cls(
            tags, np.zeros_like(tags), support, suspicion, np.broadcast_to(-1, tags.shape), no_swaps, 0.5
        )

    def within(self, tags: np.ndarray, rows: np.ndarray) -> Audit:
        """This audit as the ``rows`` of a larger table of ``tags``. The other rows have no support."""
        if len(rows) == len(tags):
            return replace(self, tags=tags)

        def widened(values: np.ndarray, fill: Any) -> np.ndarray:
            table = np.full(tags.shape, fill, dtype=values.dtype)
            table[rows] = values
            return table

        return replace(
            self,
            tags=tags,
            verified=widened(self.verified, False),
            support=widened(self.support, np.nan),
            suspicion=widened(self.suspicion, 0),
            partners=widened(self.partners, -1),
        )

    def cells(self, label_names: Sequence[str], bag_ids: Sequence[Any] | None, swaps: bool) -> pd.DataFrame:
        """See :meth:`Audited.audit`."""
        ids = np.arange(len(self.tags)) if bag_ids is None else np.array(bag_ids, dtype=object)
        if len(ids) != len(self.tags):
            raise ValueError(f"there are {len(ids)} bag ids, but {len(self.tags)} training bags")
        listed = (self.tags | (self.support > self.least_support)) & ~self.verified
        absent = np.flatnonzero(listed & ~self.tags)
        if (excess := len(absent) - max(MOST_ABSENT_ROWS, self.tags.sum())) > 0:
            listed.flat[absent[np.argpartition(self.suspicion.flat[absent], excess)[:excess]]] = False
        cells, names = np.nonzero(listed), np.array([*label_names, None], dtype=object)
        frame = pd.DataFrame(
            {
                "bag_id": ids[cells[0]],
                "label": names[cells[1]],
                "given": self.tags[cells],
                "support": self.support[cells],
                "suspicion": self.suspicion[cells],
            }
        )
        if swaps:
            frame["swapped_with"] = pd.Series(names[self.partners[cells]], dtype=object)
        return frame.sort_values(["given", "suspicion"], ascending=False, kind="stable", ignore_index=True)

    def by_tag(self, label_names: Sequence[str]) -> pd.DataFrame:
        """See :meth:`Audited.audit_tags`."""
        n_given = self.tags.sum(axis=0)
        n_false, n_missing = (self.suspicion.sum(axis=0, where=side) for side in (self.tags, ~self.tags))
        columns = {
            "n_given": n_given,
            "n_false": n_false,
            "n_missing": n_missing,
            "false_rate": n_false / np.maximum(n_given, 1),
            "missing_rate": n_missing / np.maximum(n_given - n_false + n_missing, 1),
        }
        return pd.DataFrame(columns, index=pd.Index(label_names, name="label"))

    def pairs(self, label_names: Sequence[str], lie_together: np.ndarray | bool = True) -> pd.DataFrame:
        """See :meth:`Audited.audit_pairs`. Only tags that ``lie_together`` may name the same thing."""
        present = (self.tags ^ (self.suspicion > 0.5)).astype(np.float32)
        both, n_given = present.T @ present, self.tags.sum(axis=0)
        counts = both.diagonal()
        least_shared = np.maximum(_LEAST_OVERLAP * (np.add.outer(counts, counts) - both), _FEWEST_SWAPS)
        # Tags that are on nearly every bag overlap, whatever they mean.
        is_telling = counts < _LEAST_OVERLAP * len(present)
        same = np.triu((both >= least_shared) & np.outer(is_telling, is_telling) & lie_together, 1)
        confused = self.swap_counts >= np.maximum(_LEAST_SWAPPED_SHARE * counts[:, None], _FEWEST_SWAPS)
        rows = [(a, b, "same spelling", min(n_given[a], n_given[b])) for a, b in alike_names(label_names)]
        rows += [(a, b, "same thing", both[a, b]) for a, b in np.argwhere(same)]
        rows += [(a, b, "confused", self.swap_counts[a, b]) for a, b in np.argwhere(confused)]
        named = [(label_names[a], label_names[b], relation, round(float(n))) for a, b, relation, n in rows]
        frame = pd.DataFrame(named, columns=["label", "other", "relation", "n_bags"])
        return frame.sort_values("n_bags", ascending=False, kind="stable", ignore_index=True)


def alike_names(names: Sequence[str]) -> list[tuple[int, int]]:
    """The pairs that differ only in case, accents, spacing or a plural, or if long by one letter."""
    groups = defaultdict(list)
    for position, name in enumerate(names):
        for form in _forms(name):
            groups[form].append(position)
    return sorted({pair for group in groups.values() for pair in combinations(group, 2)})


def _forms(name: str) -> set[str]:
    """Two names are alike if they share a form. Numbers are never slips: "1987" is not "1978"."""
    plain = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", name.casefold())
        # These are the accents of Latin, Greek and Cyrillic. Other scripts' marks are letters.
        if not ("\u0300" <= letter <= "\u036f" or letter.isspace() or letter in "-_.'’")
    )
    forms = {plain or name}
    if len(plain) > 2 and plain[-1].isalpha():
        forms |= {plain + "s", plain + "es"} | ({plain[:-1] + "ies"} if plain.endswith("y") else set())
    if len(plain) >= _SHORTEST_MISSPELT and all(len(word) > 2 for word in name.replace("_", " ").split()):
        forms |= {plain[:at] + plain[at + 1 :] for at in range(1, len(plain)) if plain[at].isalpha()}
    return forms
