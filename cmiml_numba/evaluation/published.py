"""Figures quoted from the papers. None of them was measured here."""

from dataclasses import dataclass

import pandas as pd

from cmiml_numba.metrics.annotation import ANNOTATION_METRICS

QUOTED = " (quoted)"  # ends the name of a published row

# Ding et al., Table I. Several of its deviations are misprinted, so none is quoted.
_TABLE_I: dict[str, list[tuple]] = {
    "Scene": [
        ("CMIML", 0.009, 0.175, 0.143, 0.100, 0.841),
        ("MIMLfast", 0.188, 0.351, 0.207, 0.189, 0.770),
        ("KISAR", 0.194, 0.351, 0.204, 0.185, 0.772),
        ("DBA", 0.269, 0.386, 0.334, 0.348, 0.600),
        ("MIMLkNN", 0.196, 0.370, 0.222, 0.207, 0.757),
        ("MIMLSVM", 0.200, 0.380, 0.225, 0.212, 0.750),
        ("RankLossSIM", 0.204, 0.392, 0.237, 0.222, 0.738),
    ],
    "MSRC v2": [
        ("CMIML", 0.071, 0.251, 0.188, 0.071, 0.750),
        ("MIMLfast", 0.100, 0.295, 0.238, 0.108, 0.688),
        ("KISAR", 0.086, 0.341, 0.254, 0.131, 0.666),
        ("DBA", 0.140, 0.415, 0.837, 0.675, 0.326),
        ("MIMLkNN", 0.131, 0.440, 0.312, 0.165, 0.591),
        ("MIMLSVM", 0.084, 0.320, 0.256, 0.125, 0.685),
        ("RankLossSIM", 0.110, 0.302, 0.239, 0.107, 0.687),
    ],
    "Corel5k": [
        ("CMIML", 0.009, 0.319, 0.268, 0.109, 0.531),
        ("MIMLfast", 0.015, 0.624, 0.312, 0.183, 0.352),
        ("KISAR", 0.017, 0.657, 0.781, 0.512, 0.198),
        ("DBA", 0.024, 0.801, 0.991, 0.911, 0.051),
        ("MIMLkNN", 0.015, 0.656, 0.551, 0.281, 0.301),
        ("MIMLSVM", 0.020, 0.802, 0.501, 0.280, 0.199),
    ],
    "MSRA-MM": [
        ("CMIML", 0.031, 0.519, 0.228, 0.135, 0.452),
        ("MIMLfast", 0.029, 0.576, 0.221, 0.121, 0.441),
        ("KISAR", 0.031, 0.611, 0.301, 0.159, 0.398),
        ("DBA", 0.032, 0.945, 0.998, 0.954, 0.042),
        ("MIMLkNN", 0.034, 0.601, 0.344, 0.185, 0.391),
        ("MIMLSVM", 0.031, 0.645, 0.256, 0.137, 0.401),
    ],
    "IAPS": [
        ("CMIML", 0.172, 0.371, 0.252, 0.203, 0.698),
        ("MIMLfast", 0.370, 0.770, 0.449, 0.449, 0.528),
        ("KISAR", 0.222, 0.859, 0.489, 0.502, 0.472),
        ("MIMLBoost", 0.204, 0.653, 0.492, 0.418, 0.470),
        ("MIMLkNN", 0.303, 0.719, 0.555, 0.447, 0.461),
        ("MIMLSVM", 0.258, 0.733, 0.472, 0.375, 0.473),
    ],
}

# For each experiment: its columns, and its rows under the paper's name for each data set.
QUOTED_TABLES: dict[str, tuple[tuple[str, ...], dict[str, list[tuple]]]] = {
    "compare": (("method", *ANNOTATION_METRICS), _TABLE_I),
    "annotation": (("method", *ANNOTATION_METRICS), {name: rows[:1] for name, rows in _TABLE_I.items()}),
    # Liu et al., Tables III and IV.
    "alignment": (
        ("method", "pixel_accuracy", "region_accuracy"),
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
}
_MISPRINT = "CMIML's quoted hamming loss cannot be right: its one-error forces at least .035."


@dataclass(frozen=True)
class Quotation:
    """Published rows for an experiment's table, and what a reader must be told about them."""

    rows: pd.DataFrame
    notes: list[str]


def quotation(experiment: str, dataset: str | None) -> Quotation:
    """The figures for the data set that the papers call ``dataset``. It is empty if there are none."""
    columns, rows = QUOTED_TABLES.get(experiment, (("method",), {}))
    quoted = [(method + QUOTED, *values) for method, *values in rows.get(dataset or "", [])]
    notes = [f"Quoted rows are published figures for {dataset}, and were not measured here."]
    notes += [_MISPRINT] * (dataset == "Scene")
    return Quotation(pd.DataFrame(quoted, columns=list(columns)), notes if quoted else [])
