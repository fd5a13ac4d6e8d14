"""Items so alike that one gives the other's tags away. They are held out together."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_CELLS_AT_ONCE = 1 << 24
# More items than both of these are a common kind, such as a form or a blank page, and not copies of one item.
_LARGEST_GROUP, _LARGEST_FRACTION = 12, 0.05


def alike_groups(vectors: Any, least_cosine: float) -> np.ndarray | None:
    """(n_items,) the connected groups of unit ``vectors``, dense or sparse; None if every item is alone."""
    n_items = vectors.shape[0]
    step = max(_CELLS_AT_ONCE // n_items, 1)
    others = vectors.T.tocsr() if sparse.issparse(vectors) else vectors.T
    pairs = []
    for start in range(0, n_items, step):
        # Dense products are the cost, and each pair needs only one.
        first = 0 if sparse.issparse(vectors) else start
        rows, columns = (
            vectors[start : start + step] @ (others[:, first:] if first else others) >= least_cosine
        ).nonzero()
        pairs.append((rows + start, columns + first))
    rows, columns = np.hstack(pairs)
    edges = sparse.coo_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=(n_items, n_items))
    return copy_groups(connected_components(edges, directed=False)[1])


def copy_groups(keys: np.ndarray) -> np.ndarray | None:
    """(n_items,) the groups of the items with one key; None if every item is alone."""
    n_items, groups = len(keys), np.unique(keys, return_inverse=True)[1]
    is_common = np.bincount(groups)[groups] > min(
        max(_LARGEST_GROUP, _LARGEST_FRACTION * n_items), n_items / 3
    )
    groups[is_common] = n_items + np.flatnonzero(is_common)
    codes = np.unique(groups, return_inverse=True)[1]
    return None if codes.max() + 1 == n_items else codes


def merged_groups(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """(n_items,) items that share a group in either, directly or through others, share one here."""
    if first is None or second is None:
        return second if first is None else first
    n_nodes = first.max() + second.max() + 2
    edges = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), shape=(n_nodes,) * 2)
    return np.unique(connected_components(edges, directed=False)[1][first], return_inverse=True)[1]


def named_groups(given: list[str] | None, alike: np.ndarray | None, ids: Sequence[str]) -> list[str] | None:
    """The ``given`` groups, joined by the ``alike`` ones. Each takes the name of its first member."""
    if alike is None:
        return given
    names = given or ids
    codes = merged_groups(np.unique(names, return_inverse=True)[1], alike)
    assert codes is not None
    return [names[first] for first in np.unique(codes, return_index=True)[1][codes]]


def content_digests(fingerprints: Iterable[str]) -> np.ndarray:
    """(n_items,) the same for photos or documents. A fingerprint's last part is that of the main picture."""
    hashes = (hashlib.shake_128(text.rpartition("-")[2].encode()).digest(8) for text in fingerprints)
    return np.frombuffer(b"".join(hashes), "<u8")
