"""Where each tag lies among one item's instances."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.prediction import PROBABILITY_PREFIX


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
