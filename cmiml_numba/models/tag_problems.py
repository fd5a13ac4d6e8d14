"""Tags that the training data cannot locate, or cannot tell apart."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from cmiml_numba.runtime.messages import item_noun, listed

# A tag on this fraction of the bags can be located only if the few without it can be told from the rest.
NEARLY_ALL = 0.8
_TELLING_Z = 2.5
# Two tags on at least so many bags, with this fraction in common, look like two names for one thing.
_FEWEST_TWIN_BAGS, _TWIN_OVERLAP = 3, 0.97


class TagWarning(UserWarning):
    """Some tags cannot be located, or cannot be told apart, with these training data.

    Examples
    --------
    >>> import warnings
    >>> import cmiml_numba as cm
    >>> with warnings.catch_warnings(action="ignore", category=cm.TagWarning):
    ...     model = cm.TagAligner().fit([[[0.0]], [[1.0]]], [1, 1])
    """


def ignoring_tag_warnings() -> warnings.catch_warnings:
    """For the fits of an experiment, whose splits leave rare tags on a bag or two."""
    return warnings.catch_warnings(action="ignore", category=TagWarning)


def are_predicted(held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) whether ``held_out`` (n_bags, n_labels) ranks a tag's bags first, by a rank-sum test."""
    n_bags, n_tagged = len(labels), labels.sum(axis=0)
    excess = (rankdata(held_out, axis=0) * labels).sum(axis=0) - n_tagged * (n_bags + 1) / 2
    return excess > _TELLING_Z * np.sqrt(np.maximum(n_tagged * (n_bags - n_tagged), 1) * (n_bags + 1) / 12)


def are_everywhere(held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_labels,) whether a tag is on nearly all bags, and nothing in them shows which ones."""
    is_common = labels.mean(axis=0) >= NEARLY_ALL
    is_common[is_common] = ~are_predicted(held_out[:, is_common], labels[:, is_common])
    return is_common


def twins(labels: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of tags that are nearly always given together."""
    given = sparse.csr_array(labels).astype(np.float64)
    both = (given.T @ given).toarray()
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    pairs = np.argwhere(np.triu((both >= _FEWEST_TWIN_BAGS) & (both >= _TWIN_OVERLAP * either), 1))
    return [(int(first), int(second)) for first, second in pairs]


def warn_of_tags(labels: np.ndarray, everywhere: np.ndarray, label_names: Sequence[str]) -> None:
    """Name the tags that are ``everywhere`` (n_labels,), on one bag only, or always together."""
    names = np.array(label_names, dtype=object)
    noun = item_noun()
    pairs = [f"{names[a]} + {names[b]}" for a, b in twins(labels) if not (everywhere[a] or everywhere[b])]
    for found, problem in (
        (names[everywhere].tolist(), f"cannot be located, being on all or nearly all {noun}s"),
        (
            names[(labels.sum(axis=0) == 1) & ~everywhere].tolist(),
            f"cannot be located, being on one {noun} only",
        ),
        (pairs, "cannot be told apart, being always given together"),
    ):
        if found:
            warnings.warn(f"tags that {problem} ({len(found)}): {listed(found)}", TagWarning, stacklevel=4)
