"""``cmiml evaluate``."""

from argparse import Namespace

from cmiml_numba.auto.evaluating import (
    FILES,
    Cohort,
    new_to_model,
    new_to_training,
    of_saved_model,
    on_splits,
    on_test_items,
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
from cmiml_numba.evaluation.sites import NO_SITES
from cmiml_numba.media.chain import takes
from cmiml_numba.media.medium import Medium
from cmiml_numba.media.reading import medium_at, medium_for_model
from cmiml_numba.registry import AUTO

REPEATS = 3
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
        train = Cohort(items, NO_SITES, args.jobs)
        test = new_to_training(_read_test(args, medium, items), train, args.test, args.jobs)
        evaluation = on_test_items(models, train, Cohort(test, args.site_column, args.jobs), args.test)
    else:
        cohort = Cohort(items, args.site_column, args.jobs)
        evaluation = on_splits(models, cohort, args.repeats or REPEATS, args.seed, args.jobs)
    return evaluation.write(items.name, args.out, args.verbose)


def _score_saved_model(args: Namespace) -> None:
    for_fits = {"method": args.method, "memory_budget": args.memory_budget, **given(args, FEATURE_OPTIONS)}
    refuse({name: "a saved model" for name, value in for_fits.items() if value and name not in _FOR_SCORING})
    model = load_tagger(args)
    chain = model._chain()
    medium = medium_for_model(args.data, reader_options(args), takes(chain.first), args.model)
    check_flags(args, medium)
    medium.encoding.check_parts(chain)
    items = new_to_model(readable(read_reviewed(args, medium), args), model, args.data)
    cohort = Cohort(items, args.site_column, args.jobs)
    of_saved_model(model, args.model, cohort, args.data).write(items.name, args.out, args.verbose)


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
