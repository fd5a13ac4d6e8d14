"""Each item's predictions from the fits that did not see it, and what they say of each tag."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cmiml_numba.data.prediction import PROBABILITY_PREFIX, SCORE_PREFIX
from cmiml_numba.evaluation.splits import Outcome
from cmiml_numba.metrics.diagnostic import diagnostic_table

_TRUTH_PREFIX = "truth_"
_FIELDS = {_TRUTH_PREFIX: "labels", SCORE_PREFIX: "scores", PROBABILITY_PREFIX: "probabilities"}


def held_out_tables(
    outcomes: Sequence[Outcome], names: list[str], ids: list[str], groups: list[str] | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predictions, with one row for each method, split and test item; and :func:`diagnostic_table`.

    An item that several splits test counts once in the second, with its first prediction.
    """
    predictions, diagnostics = [], []
    succeeded = [outcome for outcome in outcomes if not outcome.error]
    for method in dict.fromkeys(outcome.method for outcome in succeeded):
        own = [outcome for outcome in succeeded if outcome.method == method]
        rows = np.concatenate([np.arange(len(ids)) if one.rows is None else one.rows for one in own])
        repeats = np.repeat([one.repeat for one in own], [len(one.labels) for one in own])
        arrays = {
            prefix: np.vstack([getattr(one, field) for one in own])
            for prefix, field in _FIELDS.items()
            if getattr(own[0], field) is not None
        }
        keys = {"method": method, "repeat": repeats, "bag_id": np.array(ids, dtype=object)[rows]}
        if groups:
            keys["group"] = np.array(groups, dtype=object)[rows]
        blocks = [pd.DataFrame(array, columns=names).add_prefix(prefix) for prefix, array in arrays.items()]
        predictions.append(pd.concat([pd.DataFrame(keys), *blocks], axis=1))

        first = np.unique(rows, return_index=True)[1]
        table = diagnostic_table(
            names,
            arrays[_TRUTH_PREFIX][first],
            arrays[SCORE_PREFIX][first],
            arrays[PROBABILITY_PREFIX][first] if PROBABILITY_PREFIX in arrays else None,
            np.array(groups)[rows[first]] if groups else None,
        )
        table.insert(0, "method", method)
        diagnostics.append(table)
    return pd.concat(predictions, ignore_index=True), pd.concat(diagnostics, ignore_index=True)
