"""``cmiml info``."""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd

from cmiml_numba.cli.inputs import chosen_tags, data_medium, reader_options, say_columns
from cmiml_numba.runtime.messages import listed, user_warning


def run(args: Namespace) -> None:
    medium = data_medium(args)
    items = chosen_tags(medium.reading.read(args.data, args.labels, reader_options(args)), args)
    print(*medium.reading.describe(items), sep="\n")
    say_columns(items, with_reasons=True)
    if items.why_untagged:
        warnings.warn(user_warning(f"{args.data} has no tags: " + items.why_untagged), stacklevel=1)
    if items.groups:
        print(f"{len(set(items.groups))} groups, each of which is held out whole")
    is_tagged = items.labels == 1
    counts = is_tagged.sum(axis=1)
    n_untagged = np.count_nonzero(counts == 0)
    print(f"{len(items.label_names)} labels, {counts.mean():.2f} a {medium.noun}; {n_untagged} have none")
    for names in items.tags.classes:
        print(f"Exactly one of the classes {listed(names)}")
    if items.label_names:
        table = pd.DataFrame({"label": items.label_names, medium.plural: is_tagged.sum(axis=0)})
        if np.isnan(items.labels).any():
            table["unknown"] = np.isnan(items.labels).sum(axis=0)
        print(table.to_string(index=False))
