"""Figures quoted from the papers. None of them was measured here."""

from __future__ import annotations

import pandas as pd

from cmiml_numba.metrics.annotation import ANNOTATION_METRICS

_ACCURACIES = ("method", "pixel_accuracy", "region_accuracy")

# For each experiment: its columns, and its rows under the paper's name for each data set.
_TABLES: dict[str, tuple[tuple[str, ...], dict[str, list[tuple]]]] = {
    # Ding et al., Table I. Several of its deviations are misprinted, so none is quoted.
    "annotation": (
        ("method", *ANNOTATION_METRICS),
        {
            "Scene": [("CMIML", 0.009, 0.175, 0.143, 0.100, 0.841)],
            "MSRC v2": [("CMIML", 0.071, 0.251, 0.188, 0.071, 0.750)],
        },
    ),
    # Liu et al., Tables III and IV.
    "alignment": (
        _ACCURACIES,
        {
            "MSRC-350": [
                ("VSC", 0.74, 0.70),
                ("kNN-50", 0.45, 0.42),
                ("kNN-100", 0.37, 0.39),
                ("Bi-layer", 0.63, 0.64),
                ("Multi-edge Graph", 0.73, None),
                ("JSGSC", None, 0.77),
            ],
            "SAIAPR TC-12": [
                ("VSC", 0.55, 0.53),
                ("kNN-50", 0.22, 0.19),
                ("kNN-100", 0.21, 0.18),
                ("Bi-layer", None, 0.39),
                ("JSGSC", None, 0.49),
            ],
        },
    ),
    # Tables I and II.
    "candidates": (
        _ACCURACIES,
        {
            "MSRC-350": [("VSC", 0.74, 0.70), ("Heuristic", 0.58, 0.55)],
            "SAIAPR TC-12": [("VSC", 0.55, 0.53), ("Heuristic", 0.38, 0.34)],
        },
    ),
    # Tables V and VI.
    "losses": (
        ("method", "loss", "region_accuracy", "class_accuracy"),
        {
            "MSRC-350": [("VSC", "zero-one", 0.69, 0.56), ("VSC", "soft", 0.70, 0.58)],
            "SAIAPR TC-12": [("VSC", "zero-one", 0.52, 0.43), ("VSC", "soft", 0.53, 0.44)],
        },
    ),
}
CAVEATS = {
    ("annotation", "Scene"): "The quoted hamming loss cannot be right: that one-error forces at least .035."
}


def published(experiment: str, dataset: str | None) -> pd.DataFrame:
    """The quoted rows for the data set that the papers call ``dataset``; none if there are none."""
    columns, rows = _TABLES.get(experiment, (("method",), {}))
    quoted = [(f"{method} (quoted)", *values) for method, *values in rows.get(dataset or "", [])]
    return pd.DataFrame(quoted, columns=list(columns))
