"""``cmiml convert``."""

from __future__ import annotations

from argparse import Namespace

from cmiml_numba.cli.inputs import check_output, read_bags
from cmiml_numba.io.files import write_dataset


def run(args: Namespace) -> None:
    check_output(args.out, args)
    write_dataset(read_bags(args, needs_labels=False), args.out)
    print(f"Wrote {args.out}")
