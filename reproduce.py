"""Run the papers' experiments on a named data set, and show the results beside the published ones."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import data_loaders
from cmiml_numba.experiments.annotation import REPEATS, run_annotation
from cmiml_numba.experiments.published import ANNOTATION_CAVEATS, published_annotation
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS
from cmiml_numba.report.tables import summary_table
from cmiml_numba.storage import replacing


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="digits", choices=data_loaders.DATASETS)
    parser.add_argument("--experiment", default="annotation", choices=["annotation"])
    parser.add_argument("--repeats", type=int, default=REPEATS, metavar="N")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--jobs", type=int, default=-1, metavar="J", help="processes (default: all cores)")
    parser.add_argument("--data-home", metavar="DIR")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results/DATASET")
    args = parser.parse_args(argv)
    named = data_loaders.describe(args.dataset)
    try:
        data = data_loaders.load(args.dataset, args.data_home)
        results = run_annotation(data, repeats=args.repeats, seed=args.seed, n_jobs=args.jobs)
        with replacing((args.out or Path("results", args.dataset)) / "annotation.csv") as draft:
            results.to_csv(draft, index=False)
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{named.name}: {named.summary}\n{named.credit}\n")
    print(
        summary_table(results, ANNOTATION_METRICS, published_annotation(named.published_as)).to_string(
            index=False
        )
    )
    print(ANNOTATION_CAVEATS.get(named.published_as or "", ""))
    return 0


if __name__ == "__main__":
    sys.exit(main())
