"""``cmiml convert``."""

from __future__ import annotations

from argparse import Namespace

from cmiml_numba.cli.inputs import as_bags, read_input
from cmiml_numba.cli.outputs import check_output
from cmiml_numba.io.files import check_written_suffix, write_dataset


def run(args: Namespace) -> None:
    check_written_suffix(args.out)
    check_output(args.out, args)
    write_dataset(as_bags(read_input(args, args.data, args.labels), args), args.out)
    print(f"Wrote {args.out}")
