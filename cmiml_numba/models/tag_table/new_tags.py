"""A first guess at a new tag, from its name and its few examples.

The items that score highest are its *seeds*. A fit takes them for examples too, and the tag's other unknown
cells for counter-examples. So any of our models can learn the tag, and say where it lies.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cmiml_numba.models.likeness import SearchSpace, new_tag_scores
from cmiml_numba.runtime.messages import item_noun

# A tag is new if it is said to be, or if nothing is known of it but so many examples.
_MOST_EXAMPLES = 10
# A seed scores this many standard deviations above the mean. The best few are seeds whatever they score.
_LEAST_SCORE, _FEWEST_SEEDS, _LARGEST_SHARE = 3.0, 4, 0.1
_LAST_GRADE = 0.3


def with_seeds(Y: Any, make_space: Callable[[], SearchSpace]) -> Any:
    """A frame of labels, with each new tag's seeds in its notes. Other labels, which have no names, stay."""
    if not isinstance(Y, pd.DataFrame) or not all(map(pd.api.types.is_numeric_dtype, Y.dtypes)):
        return Y
    is_unknown = Y.isna().sum().to_numpy() > len(Y) / 2
    is_bare = is_unknown & ((Y <= 0).sum().to_numpy() == 0) & ((Y > 0).sum().to_numpy() <= _MOST_EXAMPLES)
    tags = np.flatnonzero(is_bare | Y.columns.isin(Y.attrs.get("new", ())))
    if not len(tags):
        return Y
    space = make_space()
    names = [str(name) for name in Y.columns[tags]]
    by_name = space.word_scores(names).T if space.knows_words else [None] * len(tags)
    seeds = {}
    for tag, name, word_scores in zip(tags, names, by_name, strict=True):
        marks = Y.iloc[:, tag].to_numpy(float, na_value=np.nan)
        examples = np.flatnonzero(marks == 1)
        if word_scores is not None or len(examples):
            seeds[name] = _seeds(new_tag_scores(space, word_scores, examples), marks)
        elif name in Y.attrs.get("new", ()):
            raise ValueError(
                f"the quick setting knows no words, so the new tag {name!r} needs a {item_noun()} that has it"
            )
    seeded = Y.copy(deep=False)
    seeded.attrs = {**Y.attrs, "seeds": seeds}
    return seeded


def _seeds(scores: np.ndarray, marks: np.ndarray) -> list[int]:
    unknown = np.flatnonzero(np.isnan(marks))
    ranked = unknown[np.argsort(-scores[unknown], kind="stable")]
    fewest = min(_FEWEST_SEEDS, int(np.ceil(_LARGEST_SHARE * len(marks)))) - np.count_nonzero(marks == 1)
    return ranked[: max(np.count_nonzero(scores[unknown] > _LEAST_SCORE), fewest)].tolist()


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
