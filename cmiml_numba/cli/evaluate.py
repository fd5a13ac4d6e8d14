"""``cmiml evaluate``."""

from __future__ import annotations

import warnings
from argparse import Namespace

import pandas as pd

from cmiml_numba.cli.inputs import (
    check_output,
    estimator,
    in_feature_order,
    photo_bags,
    read_bags,
    read_input,
)
from cmiml_numba.cli.parser import CLASSIFIERS
from cmiml_numba.dataset import Dataset
from cmiml_numba.experiments.comparison import ANNOTATION_COLUMNS, label_table, outcome_table
from cmiml_numba.experiments.splits import Outcome, fit_and_score, split_outcomes
from cmiml_numba.report.run import Report
from cmiml_numba.report.sections import evaluation_section, label_section

REPEATS = 5


def run(args: Namespace) -> None:
    check_output(args.out, args, folder=True)
    if args.test_tags and not args.test:
        raise ValueError("--test-tags needs --test")
    if args.test and (not args.test.exists() or args.test.is_dir() != args.data.is_dir()):
        raise ValueError(f"--test {args.test} must exist, and be a folder just if {args.data} is one")
    data = read_bags(args)
    methods = {name: estimator(name, args) for name in args.method or CLASSIFIERS[:1]}
    if args.test:
        protocol = f"Trained on all {len(data)} bags and tested on {args.test.name}."
        test = _test_bags(args, data)
        outcomes = [
            Outcome(name, 0, test.labels, fit_and_score(method, data.bags, data.labels, test.bags)["scores"])
            for name, method in methods.items()
        ]
    else:
        repeats = args.repeats or REPEATS
        protocol = f"Over {repeats} random splits, each with two thirds of the {len(data)} bags to train on."
        outcomes = split_outcomes(data, methods, repeats, args.seed, args.jobs)
    if all(outcome.error for outcome in outcomes):
        raise ValueError(f"every fit failed: {outcomes[0].error}")
    overall, by_label = outcome_table(data.name, outcomes), label_table(data, outcomes)
    report = Report(f"Evaluation on {data.name}", args.out)
    report.add(evaluation_section(overall, protocol), annotation=overall[ANNOTATION_COLUMNS])
    report.add(label_section(by_label), per_label=by_label)
    report.close()


def _test_bags(args: Namespace, train: Dataset) -> Dataset:
    """The test data, with features and labels matched by name to the training data's."""
    test = read_input(
        Namespace(**{**vars(args), "min_count": None}), args.test, args.test_tags or args.labels
    )
    if not isinstance(test, Dataset):
        assert train.origin is not None
        test = photo_bags(test, train.origin.regions.set_params(verbose=1), args.test.name)
    if not set(test.label_names) & set(train.label_names):
        raise ValueError(f"{args.test} has none of the training labels: name its tags with --test-tags")
    for names, fate in (
        (set(test.label_names) - set(train.label_names), "unknown in training, and are left out"),
        (set(train.label_names) - set(test.label_names), f"not in {args.test}, and count as absent there"),
    ):
        if names:
            warnings.warn(f"{len(names)} labels, such as {min(names)!r}, are {fate}", stacklevel=1)
    labels = pd.DataFrame(test.labels, columns=test.label_names).reindex(
        columns=train.label_names, fill_value=0
    )
    return Dataset(in_feature_order(test, train.feature_names, args.test), labels)
