"""A model's answers: the tags of some items, and where each tag lies among one item's instances."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

SCORE_PREFIX = "score_"  # before each tag, in the columns that ``cmiml predict`` writes
PROBABILITY_PREFIX = "probability_"  # likewise


@dataclass(frozen=True, eq=False)
class Prediction:
    """It is made once, and every table, page, map and sidecar is written from it, so that they all agree."""

    bag_ids: list[str]
    label_names: list[str]
    scores: np.ndarray  # (n_items, n_labels) positive where the model itself would give the tag
    probabilities: np.ndarray | None  # (n_items, n_labels), if the model has any
    # (n_items, n_labels) mask of the tags that are given, after the threshold, the classes, the parents, the
    # withheld tags and the user's answers.
    is_given: np.ndarray
    has_map: np.ndarray  # (n_labels,) mask; a class such as "normal" has no place
    paths: list[str]  # each keyword's, such as "Animals|bear"; empty for a tag at the top

    @property
    def told(self) -> np.ndarray:
        """(n_items, n_labels) mask of the tags that a model is told when it locates the given ones.

        That is none, so that it keeps its doubts, unless an item was given a tag that it would not give. A
        refused tag is told too, or its instances would go to the item's other tags.
        """
        is_predicted = self.scores > 0
        return (self.is_given | is_predicted) & (self.is_given & ~is_predicted).any(axis=1, keepdims=True)

    def to_frame(self) -> pd.DataFrame:
        """One row an item: its id, its tags, each tag's score, and its probability if there is one."""
        tags = [";".join(compress(self.label_names, row)) for row in self.is_given]
        blocks = [pd.DataFrame({"bag_id": self.bag_ids, "tags": tags})]
        for prefix, values in ((SCORE_PREFIX, self.scores), (PROBABILITY_PREFIX, self.probabilities)):
            if values is not None:
                blocks.append(pd.DataFrame(values, columns=[prefix + name for name in self.label_names]))
        return pd.concat(blocks, axis=1)


class Guesses(NamedTuple):
    """What a model would change in the items' own tags. The masks are (n_items, n_labels)."""

    label_names: list[str]
    paths: list[str]  # as in ``Prediction``
    is_sure: np.ndarray  # these are added, marked as guesses
    is_doubted: np.ndarray  # and these are taken back, if they are its guesses
    adds_to_keyworded: bool = True  # whether items that a person has tagged get any


@dataclass(frozen=True, eq=False, repr=False)
class FoundInstances:
    """What :meth:`AutoTagger.locate` gives for a document, a slide or a bag.

    Parameters
    ----------
    bag_id : str or int
        The item's id, or else its position.
    label_names : list of n_labels str
        All the tags that the model knows.
    tags : list of str
        The item's tags: the given ones, or else the predicted ones.
    probabilities : (n_instances, n_labels) array
        That each passage, patch or instance carries each tag.
    details : dict of columns with n_instances values
        What each instance is: a passage's ``text``, or a patch's ``x`` and ``y``.

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> texts = {"text": ["Fine.", "Late again."]}
    >>> cm.FoundInstances("a", ["delay"], ["delay"], np.array([[0.1], [0.9]]), texts).to_frame()
       instance         text  probability_delay
    0         0        Fine.                0.1
    1         1  Late again.                0.9
    """

    bag_id: str | int
    label_names: list[str]
    tags: list[str]
    probabilities: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """Lay the result out as a table.

        Returns
        -------
        DataFrame with n_instances rows
            ``instance``, counted from 0; the ``details``; and ``probability_<tag>`` for each tag.
        """
        columns = [PROBABILITY_PREFIX + name for name in self.label_names]
        places = pd.DataFrame({"instance": np.arange(len(self.probabilities)), **self.details})
        return places.join(pd.DataFrame(self.probabilities, columns=columns))

    def __repr__(self) -> str:
        return f"FoundInstances({self.bag_id!r}, {len(self.probabilities)} instances, tags={self.tags})"
