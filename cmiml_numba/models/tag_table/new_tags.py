"""A first guess at a new tag, from its name and its few examples.

The items that score highest are its *seeds*. A fit takes them for examples too, and the tag's other unknown
cells for counter-examples. So any of our models can learn the tag, and say where it lies.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from cmiml_numba.data.names import are_numbered
from cmiml_numba.data.tag_table import TagTable, phrases_of
from cmiml_numba.models.likeness import SearchSpace, new_tag_scores
from cmiml_numba.runtime.messages import item_noun

# A tag is new if it is said to be, or if nothing is known of it but so many examples.
_MOST_EXAMPLES = 10
# A seed scores this many standard deviations above the mean. The best few are seeds whatever they score.
_LEAST_SCORE, _FEWEST_SEEDS, _LARGEST_FRACTION = 3.0, 4, 0.1
_LAST_GRADE = 0.3


def new_tags_of(table: TagTable) -> np.ndarray:
    """Their positions. Tags that have no names are never new."""
    cells = table.cells
    is_unknown = np.isnan(cells).sum(axis=0) > len(cells) / 2
    is_bare = is_unknown & ~(cells == 0).any(axis=0) & ((cells == 1).sum(axis=0) <= _MOST_EXAMPLES)
    has_names = not are_numbered(table.label_names, ["label_"])
    return np.flatnonzero((is_bare | np.isin(table.label_names, table.new)) & has_names)


def with_seeds(table: TagTable, make_space: Callable[[], SearchSpace]) -> TagTable:
    """The table with each new tag's seeds."""
    cells, tags = table.cells, new_tags_of(table)
    if not len(tags):
        return table
    space = make_space()
    names = [table.label_names[tag] for tag in tags]
    by_name = (
        space.word_scores([phrases_of(table)[tag] for tag in tags]).T
        if space.knows_words
        else [None] * len(tags)
    )
    seeds = {}
    for tag, name, word_scores in zip(tags, names, by_name, strict=True):
        examples = np.flatnonzero(cells[:, tag] == 1)
        if word_scores is not None or len(examples):
            seeds[name] = _seed_ranks(new_tag_scores(space, word_scores, examples), cells[:, tag])
        elif name in table.new:
            raise ValueError(
                f"the quick setting knows no words, so the new tag {name!r} needs a {item_noun()} that has it"
            )
    return replace(table, seeds=seeds)


def _seed_ranks(scores: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """(n_items,) 1 for the surest seed, 2 for the next, and 0 for an item that is none."""
    unknown = np.flatnonzero(np.isnan(marks))
    ranked = unknown[np.argsort(-scores[unknown], kind="stable")]
    fewest = min(_FEWEST_SEEDS, int(np.ceil(_LARGEST_FRACTION * len(marks)))) - np.count_nonzero(marks == 1)
    seeds = ranked[: max(np.count_nonzero(scores[unknown] > _LEAST_SCORE), fewest)]
    ranks = np.zeros(len(marks), dtype=np.int64)
    ranks[seeds] = np.arange(1, len(seeds) + 1)
    return ranks


def graded(tags: np.ndarray, seeds: Mapping[int, list[int]]) -> sparse.csr_array:
    """(n_items, n_labels) targets for a regression: the mask ``tags``, but falling from seed to seed.

    Equal targets would undo the order of the seeds. Each tag's targets still add up to its count.
    """
    targets = sparse.csc_array(tags).astype(np.float32)
    for tag, rows in seeds.items():
        grades = np.ones(len(tags), np.float32)
        grades[rows] = np.linspace(1, _LAST_GRADE, len(rows), endpoint=False)
        cells = slice(*targets.indptr[tag : tag + 2])
        kept = grades[targets.indices[cells]]
        targets.data[cells] = kept * len(kept) / max(kept.sum(), 1)
    return targets.tocsr()
