"""Run the papers' experiments on a named data set, and show the results beside the published ones."""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from benchmarks.own_parts import OWN_EXPERIMENTS, OWN_QUOTED
from cmiml_numba.cli.console import INTERRUPTED, complain, forgiving_console, prompt_interrupts
from cmiml_numba.evaluation.catalogue import EXPERIMENTS
from cmiml_numba.evaluation.published import QUOTED_TABLES
from cmiml_numba.runtime.progress import quiet
from cmiml_numba.runtime.storage import discard_drafts, publishing
from data_loaders import DATASETS
from data_loaders.reproduction import print_listing, reproduce

EXPERIMENTS.update(OWN_EXPERIMENTS)
QUOTED_TABLES.update(OWN_QUOTED)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--dataset", default="digits", choices=DATASETS, metavar="NAME", help="%(choices)s; default: digits")
    add(
        "--experiment",
        choices=[*EXPERIMENTS, "all"],
        metavar="NAME",
        help="%(choices)s; default: the set's main ones, such as annotation and alignment",
    )
    add("--method", action="append", dest="methods", metavar="NAME", help="run only this row; repeatable")
    add(
        "--repeats",
        type=int,
        metavar="N",
        help="default: 30 for annotation, or 5 in msrc's default run; 3 for alignment and finding; 1 for "
        "localization, and for finding on a fixed split",
    )
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--jobs", type=int, default=-1, metavar="J", help="processes; default: one for each core")
    add("--features", metavar="KIND", help="for photos: histograms, sift, words or dinov2; default: words")
    add("--data-home", metavar="DIR", help="default: $CMIML_DATA, else the user's cache")
    add("--out", type=Path, metavar="DIR", help="default: results/NAME")
    add("--list", action="store_true", help="show each data set, its terms and whether it is present")
    add("--quiet", action="store_true", help="show no progress; warnings still appear")
    return parser


def abandon() -> None:
    discard_drafts()
    complain("error: interrupted")


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        with (
            forgiving_console(),
            publishing(),
            prompt_interrupts(abandon),
            quiet() if args.quiet else nullcontext(),
        ):
            if args.list:
                print_listing(args.data_home)
                return 0
            reproduce(
                args.dataset,
                args.experiment,
                args.methods,
                args.repeats,
                args.seed,
                args.jobs,
                args.features,
                args.data_home,
                args.out,
            )
    except (ValueError, OSError, ImportError) as error:
        complain(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        complain("error: interrupted")
        return INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
