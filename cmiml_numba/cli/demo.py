"""``cmiml demo``."""

from __future__ import annotations

from argparse import Namespace

from cmiml_numba.report.run import Report
from cmiml_numba.synthetic import digit_bags


def run(args: Namespace) -> None:
    data, report = digit_bags(), Report("Results on synthetic bags of handwritten digits", args.out)
    print(report.title, end="\n\n")
    report.run("annotation", data, repeats=3, n_jobs=1)
    report.run("alignment", data, repeats=1, n_jobs=1)
    report.close()
