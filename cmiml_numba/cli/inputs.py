"""From the command's arguments to a medium, its items, an unfitted model, and what is to be written."""

import re
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.pipeline import make_pipeline

from cmiml_numba.auto.library import latest_model
from cmiml_numba.auto.outputs import claim_output
from cmiml_numba.auto.reviewing import reviewed
from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.catalogue.answers import Answers
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.cli.flags import BATCH_SIZE, FEATURE_OPTIONS, MEDIUM_OPTIONS, NEW_TAGS, OUTPUT_OPTIONS
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.tag_choice import described_names, with_chosen_tags, with_new_tags
from cmiml_numba.data.tag_table import Source
from cmiml_numba.formats.options import LABELS, READER_OPTIONS, InputOption, Value, flag_for
from cmiml_numba.media.chain import Chain
from cmiml_numba.media.medium import Medium, Parts
from cmiml_numba.media.reading import column_lines, medium_at, medium_of, usable
from cmiml_numba.models.base import TagClassifier
from cmiml_numba.registry import AUTO, COMPONENTS, METHODS, Can
from cmiml_numba.runtime.messages import OptionError, Text, listed, option
from cmiml_numba.state.estimator import set_live
from cmiml_numba.store.model_file import load_model


def given(args: Namespace, options: Iterable[InputOption]) -> dict[str, Any]:
    """The values of those options that the command has and the user gave."""
    values = {entry.name: getattr(args, entry.name, None) for entry in options}
    return {name: value for name, value in values.items() if value is not None}


def refuse(unused: Mapping[str, Text]) -> None:
    """``unused`` says of each flag that would do nothing what it does not apply to."""
    for name, what in unused.items():
        raise OptionError(option("tags" if name == LABELS.name else name) + " does not apply to " + what)


def reader_options(args: Namespace) -> dict[str, Any]:
    """The flags as the readers take them."""
    return {
        entry.name: _parsed(entry, value, by_position=args.header is False)
        for entry in READER_OPTIONS
        if entry is not LABELS and (value := getattr(args, entry.name)) is not None
    }


def _parsed(entry: InputOption, value: Any, by_position: bool) -> Any:
    if entry.value not in (Value.COLUMN, Value.COLUMNS):
        return value
    columns = _positions(value) if by_position else [name.strip() for name in value.split(",")]
    return columns[0] if entry.value is Value.COLUMN and len(columns) == 1 else columns


def _positions(text: str) -> list[Any]:
    spans = [re.fullmatch(r"\s*(-?\d{1,6})(?:-(\d{1,6}))?\s*", part) for part in text.split(",")]
    if not all(spans):
        raise ValueError(f"without a header, columns are positions such as 0,2,5-9, not {text!r}")
    return [column for span in spans if span for column in range(int(span[1]), int(span[2] or span[1]) + 1)]


def data_medium(args: Namespace) -> Medium:
    """The medium of DATA. Flags for other media are refused."""
    medium = medium_at(args.data, reader_options(args))
    check_flags(args, medium)
    return medium


def check_flags(args: Namespace, medium: Medium) -> None:
    foreign = [entry for entry in MEDIUM_OPTIONS if not entry.applies_to & medium.kind]
    refuse(dict.fromkeys(given(args, foreign), medium.what))


def refuse_tag_options(args: Namespace, medium: Medium, what: str, besides: Iterable[str] = ()) -> None:
    """For a command that reads no tags."""
    idle = given(args, READER_OPTIONS).keys() & set(medium.reading.tag_options) - set(besides)
    refuse(dict.fromkeys(sorted(idle), what))


def say_columns(items: Collection | None, with_reasons: bool = False) -> None:
    """One line on what each column was taken for, so that a wrong reading is seen at a glance."""
    for line in column_lines(items)[: None if with_reasons else 1] if items is not None else ():
        print(line)


def read_tagged(args: Namespace, medium: Medium, path: Path, tags: Path | None, **changes: Any) -> Collection:
    new_tags = described_names(getattr(args, "new_tags", None) or ())
    items = medium.reading.read(path, tags, reader_options(args) | changes)
    say_columns(items)
    if args.command in ("audit", "fit") and args.method == AUTO.name and medium.takes != "bags":
        new_tags = catalogue_of(args).vocabulary() | new_tags
    if not (items.label_names or new_tags):
        advice = items.why_untagged or "name a file of them with " + option("tags")
        raise OptionError(f"{path} has no tags: " + advice)
    items = with_new_tags(chosen_tags(items, args), new_tags)
    source = getattr(items, "tag_source", "") or (tags or path).name
    print(f"Tags from {source} ({len(items.label_names)}): {listed(items.label_names)}")
    if n_suggested := items.tags.having(Source.GUESSED).sum():
        print(
            f"Keywords that a model added and nobody has checked, which are not learned from: {n_suggested}"
        )
    return items


def catalogue_of(args: Namespace) -> Catalogue:
    # One photo belongs to its folder's library.
    is_photo = args.data.is_file() and medium_at(args.data, reader_options(args)).takes == "photos"
    return Catalogue.of(args.data.parent if is_photo else args.data, args.catalogue)


def answers_of(args: Namespace) -> Answers:
    """Those of the data's catalogue, of the ``--decisions`` and of the ``--annotations``."""
    answers = Answers(catalogue_of(args), getattr(args, "decisions", None) or [])
    if regions := getattr(args, "annotations", None):
        answers.drawn[regions] = lambda items: medium_of(items).reading.drawn_answers(regions, items)
    return answers


def read_reviewed(args: Namespace, medium: Medium) -> Collection:
    """DATA with its tags as the answers so far leave them, for a command that asks about none."""
    items = read_tagged(args, medium, args.data, args.labels)
    return reviewed(items, answers_of(args), begins_tags=False)[0]


def chosen_tags(items: Collection, args: Namespace) -> Collection:
    return with_chosen_tags(items, getattr(args, "ignore", None), getattr(args, "include", None))


def readable(items: Collection, args: Namespace, writes_ids: bool = True) -> Collection:
    return usable(items, bool(args.skip_unreadable), args.jobs, writes_ids)


def load_tagger(args: Namespace) -> AutoTagger:
    """The saved model, whatever its class, set up for this machine."""
    model = latest_model(Catalogue.of(args.model)) if args.model.is_dir() else load_model(args.model)
    if model is None:
        raise ValueError(f"{args.model} is a folder that has no model yet: run cmiml update on it")
    if not isinstance(Chain.of(model).estimator, TagClassifier):
        raise ValueError(f"{args.model} holds a {Chain.of(model).method}, which predicts no tags")
    # The model may have been fitted on a device that this machine lacks.
    set_live(model, n_jobs=args.jobs, device=args.device or "cpu", **given(args, [BATCH_SIZE]))
    tagger = AutoTagger._around(model)
    tagger.bag_column_ = getattr(model, "bag_column_", None)
    return tagger


def part_options(args: Namespace) -> dict[str, Any]:
    return given(args, FEATURE_OPTIONS) | {"random_state": args.seed, "n_jobs": args.jobs, "verbose": 1}


def taggers(args: Namespace, medium: Medium, methods: Sequence[str]) -> dict[str, AutoTagger]:
    """An unfitted model for each method. A flag that none of them uses is refused."""
    options = part_options(args)
    parts = {name: medium.encoding.pick(None, _named_model(name, args, medium), options) for name in methods}
    unused = [
        medium.encoding.unused(options | given(args, [NEW_TAGS]), chosen) | _unused_by_model(args, chosen)
        for chosen in parts.values()
    ]
    refuse({name: what for name, what in unused[0].items() if all(name in other for other in unused)})
    settings: dict[str, Any] = {"random_state": args.seed, "n_jobs": args.jobs} | _budget(args)
    built = {}
    for name, (encoder, model, advice) in parts.items():
        if model is not None:
            medium.encoding.check_parts(Chain.of(model if encoder is None else make_pipeline(encoder, model)))
        # Advice comes with a part that was picked for want of a better, and is given again by the fit.
        built[name] = AutoTagger(
            encoder=None if advice else encoder, model=model, verbose=1 + args.verbose, **settings
        )
    return built


def _named_model(name: str, args: Namespace, medium: Medium) -> Any:
    """With the command's seed and cores; None for the model that picks itself. A rival is tuned."""
    if name == AUTO.name:
        return None
    entry = METHODS[name]
    if entry.takes not in ("bags", medium.takes):
        raise ValueError(f"{name} takes {entry.takes}, but {args.data} is {medium.what}")
    model = entry.load()()
    settings = {"random_state": args.seed, "n_jobs": args.jobs, "allow_none": medium.encoding.allows_none}
    settings |= _budget(args)
    model.set_params(**{key: value for key, value in settings.items() if key in model.get_params()})
    return COMPONENTS["Tuned"].load()(model, random_state=args.seed) if entry.can(Can.BE_TUNED) else model


def _budget(args: Namespace) -> dict[str, float]:
    return {} if args.memory_budget is None else {"memory_budget": args.memory_budget}


def _unused_by_model(args: Namespace, parts: Parts) -> dict[str, Text]:
    if parts.model is None:
        return {}
    name = type(getattr(parts.model, "estimator", None) or parts.model).__name__
    unused: dict[str, Text] = {}
    if args.memory_budget is not None and "memory_budget" not in parts.model.get_params():
        unused["memory_budget"] = name
    if getattr(args, "new_tags", None) and not METHODS[name].can(Can.VERIFY):
        unused["new_tags"] = name
    takes_cluster = METHODS[name].can(Can.USE_CLUSTER) or METHODS[name].takes_photos
    if getattr(args, "scheduler", None) and not takes_cluster:
        able = ", ".join(entry.name for entry in METHODS.values() if entry.can(Can.USE_CLUSTER))
        unused["scheduler"] = f"{name}: it needs one of {able}"
    return unused


def check_output(path: Path, args: Namespace, contents: Sequence[str] = ()) -> None:
    """:func:`claim_output`, against all of the command's inputs."""
    names = ["data", "labels", "test", "test_tags"] + ["model"] * (args.command != "fit")
    inputs = [getattr(args, name, None) for name in names]
    claim_output(path, [*inputs, *(getattr(args, "decisions", None) or [])], contents)


def output_options(args: Namespace) -> dict[str, Any]:
    """The flags that ask a medium to write more. Sidecars are read in the ``--encoding``."""
    for name in ("xmp_naming", "xmp_all"):
        if getattr(args, name, None) and not args.xmp:
            raise ValueError(f"{flag_for(name)} needs --xmp")
    if getattr(args, "masks", None) and not args.maps:
        raise ValueError("--masks needs --maps")
    names = [entry.name for entry in OUTPUT_OPTIONS] + ["encoding"] * bool(args.xmp)
    options = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    return options | ({"catalogue": catalogue_of(args)} if args.xmp else {})
