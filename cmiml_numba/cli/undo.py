"""``cmiml undo``."""

from argparse import Namespace

import cmiml_numba


def run(args: Namespace) -> None:
    print(f"Sidecars restored: {len(cmiml_numba.undo_keywords(args.folder))}")
