"""``cmiml fit``."""

import shlex
from argparse import Namespace

from cmiml_numba.auto.reviewing import reviewed
from cmiml_numba.auto.showing import what_was_learned
from cmiml_numba.cli.inputs import (
    answers_of,
    check_output,
    data_medium,
    read_tagged,
    readable,
    reader_options,
    taggers,
)
from cmiml_numba.pages.writer import say_written
from cmiml_numba.registry import AUTO
from cmiml_numba.runtime.cluster import connected
from cmiml_numba.runtime.storage import when_published
from cmiml_numba.state.estimator import set_live
from cmiml_numba.store.model_file import save_model


def run(args: Namespace) -> None:
    check_output(args.model, args)
    medium = data_medium(args)
    [tagger] = taggers(args, medium, [args.method]).values()
    with connected(args.scheduler) as client:
        # Decisions and new tags may be about items that have no tags yet.
        answers = answers_of(args)
        has_more_tags = args.decisions or args.annotations or args.new_tags or answers.stored
        unlisted = {"keep_unlisted": True} if has_more_tags else {}
        items = read_tagged(args, medium, args.data, args.labels, **unlisted)
        # First, since a decision may be about an item that is left out.
        items, _ = reviewed(items, answers)
        items = readable(items, args, writes_ids=False)
        tagger.fit(items, client=client)
    if hasattr(tagger._estimator(), "describe_tags"):
        print(what_was_learned(tagger._estimator(), items, args.verbose).as_text())
    set_live(tagger.model_, verbose=0)
    # Keep the bag column only if it was given by name: new files may order their columns differently.
    keeps_column = args.bag_column and medium.reading.has_named_columns(args.data, reader_options(args))
    bag_column = args.bag_column.strip() if keeps_column else None
    saved = tagger if args.method == AUTO.name else tagger.model_
    save_model(saved, args.model, bag_column=bag_column, keep_audit=args.keep_audit)
    say_written(args.model)
    next_step = f"cmiml predict {shlex.quote(str(args.model))} NEW --out predicted.csv"
    when_published(lambda: print(f"To tag new {medium.plural}: {next_step}"))
