"""``cmiml evaluate``."""

from __future__ import annotations

from argparse import Namespace

from cmiml_numba.auto.evaluating import FILES, on_random_splits, on_test_items, write_evaluation
from cmiml_numba.cli.inputs import data_medium, read_tagged, readable, reader_options, taggers
from cmiml_numba.cli.outputs import check_output
from cmiml_numba.data.collection import Collection
from cmiml_numba.media.medium import Medium
from cmiml_numba.media.reading import medium_at
from cmiml_numba.registry import AUTO

REPEATS = 5


def run(args: Namespace) -> None:
    check_output(args.out, args, FILES)
    medium = data_medium(args)
    if args.test_tags and not args.test:
        raise ValueError("--test-tags needs --test")
    if args.test and medium_at(args.test, reader_options(args)).what != medium.what:
        raise ValueError(f"--test {args.test} must be {medium.what}, as {args.data} is")
    models = taggers(args, medium, args.method or [AUTO.name])
    items = readable(read_tagged(args, medium, args.data, args.labels), args, writes_ids=False)
    if args.test:
        outcomes = on_test_items(models, items, _read_test(args, medium, items), args.test)
        protocol = f"Trained on all {len(items)} {medium.plural} and tested on {args.test.name}."
    else:
        repeats = args.repeats or REPEATS
        outcomes = on_random_splits(models, items, repeats, args.seed, args.jobs)
        protocol = (
            f"Random splits: {repeats}, each with two thirds of the {len(items)} {medium.plural} to train on."
        )
    write_evaluation(outcomes, items, protocol, args.out)


def _read_test(args: Namespace, medium: Medium, train: Collection) -> Collection:
    """The test items. They may share ``--tags`` only where it cannot give them a training item's tags."""
    reuses_tags = args.labels and not args.test_tags
    advice = "name the test data's tags with --test-tags"
    if reuses_tags and args.labels.suffix.lower() == ".mat":
        raise ValueError(f"{args.labels} gives labels by position: {advice}")
    # A tag that is rare in the test data must still be scored.
    options = {name: value for name, value in reader_options(args).items() if name != "min_count"}
    test = medium.read(args.test, args.test_tags or args.labels, options)
    test = medium.like(readable(test, args, writes_ids=False), train, args.test)
    if reuses_tags and (clashes := medium.clashes(train, test, args.test)):
        raise ValueError(
            f"one row of {args.labels} would tag both {clashes[0]} and a different training "
            f"{medium.noun}: {advice}"
        )
    return test
