"""Tags that name one thing between them, and so must not compete for a photo's regions.

Left to compete, "bengal" would be what "tiger" leaves over, which is the forest. So in a photo that has both,
one tag *follows* the other, and takes the same regions:

- A keyword's parent in the tree follows the keywords below it.
- A tag refines another, and follows it, if it nearly always comes with it and their names are alike.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.sparse.csgraph import shortest_path

from cmiml_numba.images.patch_groups import unit

# A name is compared with another by what sets each apart from this one.
ANY_NAME = "something"
_NEARLY_ALWAYS, _FEWEST_PHOTOS, _LEAST_COSINE = 0.9, 3, 0.5


def followers(
    tags: np.ndarray, words: np.ndarray, any_name: np.ndarray, below: Mapping[int, list[int]]
) -> np.ndarray:
    """(n_labels, n_labels) mask of whether the row's tag follows the column's, directly or through others.

    ``words`` (n_labels, d) are the names' vectors, and ``any_name`` is that of ``ANY_NAME``.
    """
    present = tags[:: len(tags) // 20_000 + 1].astype(np.float32)
    together = present.T @ present
    counts = together.diagonal()
    distinctive = unit(words - np.outer(words @ any_name, any_name))
    # Of two tags that always come together, the later follows.
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    follows = together >= np.maximum(_NEARLY_ALWAYS * counts, _FEWEST_PHOTOS)[:, None]
    follows &= (distinctive @ distinctive.T >= _LEAST_COSINE) & (rank[:, None] > rank)
    parents = list(below)
    follows[:, parents] = follows[parents] = False
    for parent, children in below.items():
        follows[parent, children] = True
    steps = shortest_path(follows, unweighted=True)
    return np.isfinite(steps) & (steps > 0)
