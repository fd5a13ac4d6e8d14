"""``cmiml info``."""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd

from cmiml_numba.cli.inputs import chosen_tags, data_medium, reader_options, say_columns
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.tag_table import Source
from cmiml_numba.evaluation.sites import group_plural, group_title
from cmiml_numba.media.medium import Medium
from cmiml_numba.runtime.messages import listed, user_warning


def run(args: Namespace) -> None:
    medium = data_medium(args)
    items = chosen_tags(medium.reading.read(args.data, args.labels, reader_options(args)), args)
    print(*medium.reading.describe(items), sep="\n")
    say_columns(items, with_reasons=True)
    if items.why_untagged:
        warnings.warn(user_warning(f"{args.data} has no tags: " + items.why_untagged), stacklevel=1)
    if items.groups:
        groups = f"{len(set(items.groups))} {group_plural(group_title(items), medium.noun)}"
        print(f"{groups}; the {medium.plural} of one are never split between training and testing")
    if items.label_names:
        _describe_tags(items, medium)


def _describe_tags(items: Collection, medium: Medium) -> None:
    is_tagged, is_unknown = items.labels == 1, np.isnan(items.labels)
    n_unknown = is_unknown.all(axis=1).sum()
    n_bare = len(items) - is_tagged.any(axis=1).sum() - n_unknown
    mean = is_tagged.sum() / max(len(items) - n_unknown, 1)
    n_tags = len(items.label_names)
    print(f"{n_tags} tag{'s' * (n_tags > 1)}, {mean:.2f} a {medium.noun} on average")
    for count, state in ((n_bare, "with no tag"), (n_unknown, "whose tags are unknown")):
        if count:
            print(f"{medium.plural.capitalize()} {state}: {count}")
    for names in items.tags.classes:
        print(f"Each {medium.noun} has exactly one of {listed(names)}")
    table = pd.DataFrame({"tag": items.label_names, medium.plural: is_tagged.sum(axis=0)})
    if is_unknown.any():
        table["unknown"] = is_unknown.sum(axis=0)
    if (is_guessed := items.tags.having(Source.GUESSED)).any():
        table["guessed"] = is_guessed.sum(axis=0)
        print("A model's guesses count as unknown until they are accepted in cmiml review.")
    if is_tagged.any():
        print("Next, cmiml evaluate can measure how well each of these is learned:")
    print(table.to_string(index=False))
