"""The gallery: one page on which any item can be found, with its tags and where they lie.

What a page needs to draw one item. A view is JSON, and ``templates/drawings.js`` draws it.

Every view has ``places``: for each tag's index, where the tag lies. If those are positions, ``chances`` has
their probabilities in the same order. The other keys say what the item is.

Item        Keys                              A place is
photo       picture, ratio, link              an SVG path
slide       heat (a picture a tag), ratio     an SVG path around a small focus, if there is one
document    passages (by position), size      passages' positions
bag         size                              instances' positions
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.pages.page import write_page
from cmiml_numba.runtime.storage import is_there

PAGE = "index.html"
PAGE_SIZE = 48
HOW_TO_USE = "Choose a tag, or point at one, to see it alone. Open a {noun} to see it large."
# Beside its own tags an item lists so many of the likeliest others, if they are this likely or the only ones.
# No instance that is less likely is marked.
_MOST_OTHERS, _LEAST_PROBABILITY = 4, 0.1
View = dict[str, Any]
PICTURES = "pictures"  # the folder beside the page
HEAT = "heat"  # and that of the slides' heat maps
_FEW_INSTANCES = 3
# An outline's coordinates run to this across the picture and down it, as the page's viewBox says.
SPAN = 1000


@dataclass(frozen=True)
class Gallery:
    """The arrays are (n_items, n_labels)."""

    title: str
    explanation: str
    noun: str
    ids: Sequence[str]
    label_names: Sequence[str]
    has_tag: np.ndarray  # mask: the verdict
    probabilities: np.ndarray  # NaN where there is none
    has_map: np.ndarray  # (n_labels,) False for a class such as "normal"
    page_size: int = PAGE_SIZE
    scores: np.ndarray | None = None  # (n_items,) of a search, which come in their order
    n_good: int = 0  # how many of them are good matches
    files: Sequence[str] = ()  # what may lie beside the page; it links to those that do

    def listed(self, row: int) -> list[int]:
        """The tags that the page names for an item: its own first, and the likelier before the others."""
        order = np.argsort(-np.nan_to_num(self.probabilities[row]), kind="stable")
        others = order[~self.has_tag[row, order]][:_MOST_OTHERS]
        if len(self.label_names) > _MOST_OTHERS:
            others = others[self.probabilities[row, others] >= _LEAST_PROBABILITY]
        return [*order[self.has_tag[row, order]].tolist(), *others.tolist()]

    def drawn(self, row: int) -> list[int]:
        return [tag for tag in self.listed(row) if self.has_map[tag]]

    def write(self, views: Sequence[View], folder: Path) -> Path:
        """With the best matches of a search first, or else the items that most surely have some tag."""
        relevance = self.scores
        if relevance is None:
            relevance = np.nan_to_num(self.probabilities[:, self.has_map]).max(axis=1, initial=0)
        items = [self._item(row, views[row]) for row in np.argsort(-relevance, kind="stable").tolist()]
        data = {"kind": self.noun, "tags": list(self.label_names), "pageSize": self.page_size, "items": items}
        links = [
            name for name in self.files if name not in (PAGE, PICTURES, HEAT) and is_there(folder / name)
        ]
        words = {"title": self.title, "explanation": self.explanation}
        write_page("gallery.html", folder / PAGE, **words, links=links, data=data)
        return folder / PAGE

    def _item(self, row: int, view: View) -> dict[str, Any]:
        item: dict[str, Any] = {"id": self.ids[row], "view": view, "tags": []}
        for tag in self.listed(row):
            probability = float(self.probabilities[row, tag])
            shown = None if np.isnan(probability) else round(probability, 3)
            item["tags"].append([tag, shown, bool(self.has_tag[row, tag])])
        if self.scores is None:
            return item
        return item | {"score": round(float(self.scores[row]), 3), "isGood": row < self.n_good}


def instance_view(probabilities: np.ndarray, tags: Iterable[int], most: int | None = _FEW_INSTANCES) -> View:
    """From a bag's (n_instances, n_labels) probabilities, with at ``most`` so many places a tag."""
    places = {tag: marked_instances(probabilities[:, tag])[:most] for tag in tags}
    chances = {
        tag: probabilities[positions, tag].astype(float).round(3).tolist()
        for tag, positions in places.items()
    }
    return {"size": len(probabilities), "places": places, "chances": chances}


def answer_view(table: TagTable, row: int, names: Sequence[str]) -> View:
    """``answers``: by each tag's index among ``names``, a person's yes or no by position."""
    evidence = table.evidence[row] if table.evidence else {}
    answers = {tag: evidence[name] for tag, name in enumerate(names) if name in evidence}
    return {"answers": answers} if evidence else {}


def marked_instances(probabilities: np.ndarray) -> list[int]:
    """The positions of the likely instances, the best first; or else the best one, if it is possible."""
    order = np.argsort(-probabilities, kind="stable")
    n_marked = max(np.count_nonzero(probabilities > 0.5), int(probabilities.max() >= _LEAST_PROBABILITY))
    return order[:n_marked].tolist()
