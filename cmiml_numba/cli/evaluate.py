"""``cmiml evaluate``."""

from argparse import Namespace

from cmiml_numba.auto.evaluating import (
    FILES,
    apart_from,
    for_evaluation,
    of_saved_model,
    on_random_splits,
    on_test_items,
    write_evaluation,
)
from cmiml_numba.cli.flags import FEATURE_OPTIONS
from cmiml_numba.cli.inputs import (
    check_flags,
    check_output,
    chosen_tags,
    data_medium,
    given,
    load_tagger,
    read_reviewed,
    readable,
    reader_options,
    refuse,
    taggers,
)
from cmiml_numba.data.collection import Collection
from cmiml_numba.media.chain import takes
from cmiml_numba.media.medium import Medium
from cmiml_numba.media.reading import medium_at, medium_for_model
from cmiml_numba.registry import AUTO

REPEATS = 5
_FOR_SCORING = ("device", "batch_size")


def run(args: Namespace) -> None:
    check_output(args.out, args, FILES)
    if args.test_tags and not args.test:
        raise ValueError("--test-tags needs --test")
    if args.model:
        return _score_saved_model(args)
    medium = data_medium(args)
    if args.test and medium_at(args.test, reader_options(args)).what != medium.what:
        raise ValueError(f"--test {args.test} must be {medium.what}, as {args.data} is")
    models = taggers(args, medium, args.method or [AUTO.name])
    items = readable(read_reviewed(args, medium), args)
    if args.test:
        tested = for_evaluation(apart_from(_read_test(args, medium, items), items, args.test), args.jobs)
        items = for_evaluation(items, args.jobs)
        outcomes = on_test_items(models, items, tested, args.test)
        protocol = f"Trained on all {len(items)} {medium.plural} and tested on {args.test.name}."
    else:
        tested = items = for_evaluation(items, args.jobs)
        repeats = args.repeats or REPEATS
        outcomes = on_random_splits(models, items, repeats, args.seed, args.jobs)
        protocol = (
            f"Random splits: {repeats}, each with two thirds of the {len(items)} {medium.plural} to train "
            "on, and the others to test on."
        )
        if items.groups:
            protocol += f" Each of the {len(set(items.groups))} groups is held out whole."
    return write_evaluation(outcomes, items.name, items.label_names, tested, protocol, args.out)


def _score_saved_model(args: Namespace) -> None:
    for_fits = {"method": args.method, "memory_budget": args.memory_budget, **given(args, FEATURE_OPTIONS)}
    refuse({name: "a saved model" for name, value in for_fits.items() if value and name not in _FOR_SCORING})
    model = load_tagger(args)
    chain = model._chain()
    medium = medium_for_model(args.data, reader_options(args), takes(chain.first), args.model)
    check_flags(args, medium)
    medium.encoding.check_parts(chain)
    items = for_evaluation(readable(read_reviewed(args, medium), args), args.jobs)
    outcomes = of_saved_model(model, chain.method, items, args.data)
    protocol = (
        f"{args.model.name}, tested on {len(items)} {medium.plural}, which it must not have been fitted on."
    )
    write_evaluation(outcomes, items.name, model.label_names_, items, protocol, args.out)


def _read_test(args: Namespace, medium: Medium, train: Collection) -> Collection:
    """The test items. They may share ``--tags`` only where it cannot give them a training item's tags."""
    reuses_tags = args.labels and not args.test_tags
    advice = "name the test data's tags with --test-tags"
    if reuses_tags and args.labels.suffix.lower() == ".mat":
        raise ValueError(f"{args.labels} gives labels by position: {advice}")
    # A tag that is rare in the test data must still be scored.
    options = {name: value for name, value in reader_options(args).items() if name != "min_count"}
    test = medium.reading.read(args.test, args.test_tags or args.labels, options)
    test = medium.reading.like(readable(chosen_tags(test, args), args), train, args.test)
    if reuses_tags and (clashes := medium.reading.clashes(train, test, args.test)):
        raise ValueError(
            f"one row of {args.labels} would tag both {clashes[0]} and a different training "
            f"{medium.noun}: {advice}"
        )
    return test
