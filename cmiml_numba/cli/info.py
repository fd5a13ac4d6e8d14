"""``cmiml info``."""

from __future__ import annotations

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd

from cmiml_numba.cli.inputs import data_medium, reader_options
from cmiml_numba.runtime.messages import user_warning


def run(args: Namespace) -> None:
    medium = data_medium(args)
    items = medium.read(args.data, args.labels, reader_options(args))
    print(*medium.describe(items), sep="\n")
    if items.why_untagged:
        warnings.warn(user_warning(f"{args.data} has no tags: " + items.why_untagged), stacklevel=1)
    counts = items.labels.sum(axis=1)
    n_untagged = np.count_nonzero(counts == 0)
    print(f"{len(items.label_names)} labels, {counts.mean():.2f} a {medium.noun}; {n_untagged} have none")
    if items.label_names:
        table = pd.DataFrame({"label": items.label_names, medium.plural: items.labels.sum(axis=0)})
        print(table.to_string(index=False))
