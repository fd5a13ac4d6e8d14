"""``cmiml audit``."""

import warnings
from argparse import Namespace

from cmiml_numba.auto.reviewing import FILES, reviewed, write_audit
from cmiml_numba.cli.inputs import answers_of, check_output, data_medium, read_tagged, readable, taggers
from cmiml_numba.runtime.cluster import connected


def run(args: Namespace) -> None:
    medium = data_medium(args)
    check_output(args.out, args, [*FILES, *medium.showing.review_files])
    [tagger] = taggers(args, medium, [args.method]).values()
    if (saved := args.out / "decisions.csv").exists() and not args.decisions:
        warnings.warn(f"{saved} is not used until it is named with --decisions", stacklevel=1)
    answers = answers_of(args)
    # An item that has no tags yet gets suggestions.
    items = read_tagged(args, medium, args.data, args.labels, keep_unlisted=True)
    # First, since a decision may be about an item that is left out.
    items, decisions = reviewed(items, answers)
    items = readable(items, args)
    with connected(args.scheduler) as client:
        tagger.fit(items, client=client)
    write_audit(tagger, items, decisions, args.data.resolve(), args.entries, args.out)
