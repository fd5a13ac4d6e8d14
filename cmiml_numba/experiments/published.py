"""Figures quoted from the papers. None of them was measured here."""

from __future__ import annotations

import pandas as pd

from cmiml_numba.metrics.annotation import ANNOTATION_METRICS

# Ding et al. 2016, Table I: the means, in the order of ANNOTATION_METRICS. Several of the table's
# deviations are misprinted, so none is quoted.
_ANNOTATION = {
    "Scene": {"CMIML": (0.009, 0.175, 0.143, 0.100, 0.841)},
    "MSRC v2": {"CMIML": (0.071, 0.251, 0.188, 0.071, 0.750)},
}
ANNOTATION_CAVEATS = {
    "Scene": "The quoted hamming loss cannot be right: that one-error on five labels forces at least .035."
}


def published_annotation(name: str | None) -> pd.DataFrame:
    """Table I's rows for the data set that the paper calls ``name``; none if it has no such set."""
    rows = [(f"{method} (quoted)", *values) for method, values in _ANNOTATION.get(name or "", {}).items()]
    return pd.DataFrame(rows, columns=["method", *ANNOTATION_METRICS])
