"""``cmiml demo``."""

from argparse import Namespace

from cmiml_numba.auto.experiments import checked_report, run_and_report
from cmiml_numba.data.synthetic import digit_bags
from cmiml_numba.evaluation.experiment import RunSettings


def run(args: Namespace) -> None:
    names = ("annotation", "alignment")
    report = checked_report("Results on synthetic bags of handwritten digits", args.out, names)
    data = digit_bags()
    print(report.title, end="\n\n")
    for name in names:
        run_and_report(report, name, data, RunSettings(repeats=3, n_jobs=1))
    report.close()
