"""``cmiml predict``."""

from argparse import Namespace
from itertools import permutations
from typing import Any

from cmiml_numba.auto.predicting import predict, write_prediction
from cmiml_numba.cli.console import complain
from cmiml_numba.cli.flags import BATCH_SIZE, DEVICE
from cmiml_numba.cli.inputs import (
    answers_of,
    check_flags,
    check_output,
    given,
    load_tagger,
    output_options,
    reader_options,
    refuse,
    refuse_tag_options,
    say_columns,
)
from cmiml_numba.media.chain import Chain, takes
from cmiml_numba.media.medium import Medium
from cmiml_numba.media.reading import failures_of, medium_for_model, without
from cmiml_numba.runtime.cluster import connected
from cmiml_numba.tables.decisions import with_instance_answers

INCOMPLETE = 1  # the exit status if some items were left out
_SUFFIXES = {"out": ".csv", "passages": ".csv", "coco": ".json"}


def run(args: Namespace) -> int:
    _check_files(args)
    tagger = load_tagger(args)
    chain = tagger._chain()
    medium = medium_for_model(args.data, reader_options(args), takes(chain.first), args.model)
    outputs = _checked_options(args, medium, chain)

    items, failures = medium.reading.read_new(args.data, _reading(args, medium, tagger), chain)
    say_columns(items)
    n_items = len(failures)
    unreadable = {}
    if items is not None:
        if args.maps:
            medium.showing.check_folder(args.maps, args.data, items)
        n_items += len(items)
        unreadable = failures_of(items, args.jobs, writes_ids=True)
    failures += unreadable.values()
    for line in failures:
        complain(f"cmiml: error: {line}")
    if len(failures) == n_items:
        raise ValueError(f"none of the {n_items} {medium.plural} could be scored")
    items = without(items, list(unreadable)) if unreadable else items
    assert items is not None
    medium.writing.check_items(items, outputs)
    answers = answers_of(args)
    with connected(args.scheduler) as client:
        prediction = predict(chain, items, args.threshold, answers, client)
    items = with_instance_answers(items, answers.of_instances, prediction.label_names)
    write_prediction(prediction, chain, items, args.out, outputs | {"n_jobs": args.jobs})
    if failures:
        complain(f"cmiml: error: {len(failures)} of {n_items} {medium.plural} were not scored")
    return INCOMPLETE if failures else 0


def _check_files(args: Namespace) -> None:
    for name, suffix in _SUFFIXES.items():
        if path := getattr(args, name):
            if path.suffix.lower() != suffix:
                raise ValueError(
                    f"{path}: --{name} writes {suffix[1:].upper()}, so the name must end in {suffix}"
                )
            check_output(path, args)


def _checked_options(args: Namespace, medium: Medium, chain: Chain) -> dict[str, Any]:
    """What is to be written beside the table. Flags that would do nothing are refused."""
    check_flags(args, medium)
    outputs = output_options(args)
    refuse_tag_options(args, medium, f"new {medium.plural}, whose tags are not read", besides=outputs)
    if args.scheduler and chain.encoder is not None:
        refuse({"scheduler": f"{args.model}, which makes its features on this machine"})
    if args.threshold and not hasattr(chain.estimator, "predict_proba"):
        refuse({"threshold": f"{chain.method}, which gives no probabilities"})
    files = [(f"--{name}", path) for name in _SUFFIXES if (path := getattr(args, name))]
    files += [("--maps", args.maps / name) for name in medium.showing.map_files if args.maps]
    for (flag, path), (other_flag, other) in permutations(files, 2):
        if other.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"{flag} and {other_flag} both name {path}")
    refuse(medium.showing.check_prediction(chain, outputs | given(args, [DEVICE, BATCH_SIZE])))
    if args.maps:
        check_output(args.maps, args, medium.showing.map_files)
    medium.encoding.check_parts(chain)
    return outputs


def _reading(args: Namespace, medium: Medium, model: Any) -> dict[str, Any]:
    options = reader_options(args) | ({"labels": args.labels} if args.labels else {})
    remembered = getattr(model, "bag_column_", None)
    if remembered and medium.reading.has_named_columns(args.data, options):
        options.setdefault("bag_column", remembered)
    return options
