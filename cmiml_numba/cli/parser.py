"""The command's arguments. This imports nothing heavy, so that ``--help`` answers at once."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cmiml_numba.cli import flags
from cmiml_numba.cli.flags import count
from cmiml_numba.formats.options import READER_OPTIONS, Input, InputOption
from cmiml_numba.registry import AUTO, Can, methods_that
from cmiml_numba.runtime.version import VERSION


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def build_parser(ours: tuple[Input, str] | None = None) -> argparse.ArgumentParser:
    """``ours`` is the kind of the user's data and what it is called. Its options then lead the help."""
    summary = "Tag photos, documents, slides and bags of features; locate each tag; find the wrong ones."
    parser = _Parser(prog="cmiml", description=summary)
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, needs: str, summary: str, module: str = "") -> argparse.ArgumentParser:
        usage = " ".join(filter(None, ["cmiml", name, needs, "[options]"]))
        added = commands.add_parser(name, help=summary, usage=usage, description=summary, allow_abbrev=False)
        added.set_defaults(run=f"{module}:{name}" if module else f"{name}:run")
        flags.add_loudness(added)
        return added

    def add_data(added: argparse.ArgumentParser, options: Sequence[InputOption], name: str = "DATA") -> None:
        meaning = "a folder of photos, text files or slides' features; a table of documents; or a data file"
        added.add_argument("data", type=Path, metavar=name, help=meaning)
        _add_catalogue(added)
        flags.add_options(added, (*READER_OPTIONS, *options), ours)

    update = command(
        "update", "DATA", "Learn, write the sure keywords as guesses, and say what is open.", "library"
    )
    update.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
    update.add_argument(
        "--threshold",
        type=flags.probability,
        metavar="P",
        help="the least probability of a guess; default: 0.6",
    )
    review = command(
        "review", "DATA", "Answer questions, search and browse in a window in your browser.", "library"
    )
    review.add_argument("--port", type=_port, default=0, metavar="N", help="default: any that is free")
    review.add_argument("--no-browser", action="store_true", help="only print the window's address")
    for added in (update, review):
        added.add_argument("--vocabulary", type=Path, metavar="FILE", help="tags to begin, one a line")
        added.add_argument("--reset", action="store_true", help="forget the flags of earlier runs")
        added.set_defaults(seed=0, memory_budget=None, threshold=None)
        _add_jobs(added)
        add_data(added, (*flags.LEARNING_OPTIONS, flags.ANNOTATIONS, flags.NEW_TAGS, flags.XMP_NAMING))

    add_data(command("info", "DATA", "Say what is read: the items and their tags."), flags.TAG_OPTIONS)

    fit = command("fit", "DATA --model FILE", "Learn a model and save it.")
    fit.add_argument("--model", "--out", type=Path, required=True, metavar="FILE")
    _add_method(fit, Can.TAG_BAGS | Can.BE_SAVED)
    _add_decisions(fit)
    fit.add_argument(
        "--keep-audit",
        action="store_true",
        help="store the training items' ids, tags and results in the file too",
    )
    _add_scheduler(fit)
    add_data(fit, (*flags.LEARNING_OPTIONS, flags.ANNOTATIONS, flags.NEW_TAGS))

    predict = command("predict", "MODEL DATA --out FILE.csv", "Tag new items with a saved model.")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model's file, or a library's folder")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    predict.add_argument(
        "--threshold",
        type=flags.probability,
        metavar="P",
        help="the least probability of a tag; default: 0.5",
    )
    _add_decisions(predict)
    _add_jobs(predict)
    _add_scheduler(predict)
    add_data(predict, (*flags.OUTPUT_OPTIONS, flags.DEVICE, flags.BATCH_SIZE))

    audit = command(
        "audit",
        "DATA --out DIR",
        "Find wrong tags, suggest missing ones, and write a page to review them on.",
    )
    audit.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_method(audit, Can.AUDIT | Can.VERIFY)
    _add_decisions(audit)
    audit.add_argument("--entries", type=count, metavar="N", help="doubts on the page; default: up to 300")
    _add_scheduler(audit)
    add_data(audit, (*flags.LEARNING_OPTIONS, flags.ANNOTATIONS, flags.NEW_TAGS))

    search = command(
        "search", "DATA [WORDS] --out DIR", "Find items by words, by likeness or by a model's tags."
    )
    add_data(search, flags.SEARCH_OPTIONS)
    search.add_argument("query", nargs="?", metavar="WORDS", help='such as "foals in snow"')
    search.add_argument("--out", type=Path, required=True, metavar="DIR")
    search.add_argument(
        "--like", action="append", metavar="ITEM", help="an item's id, or a file; repeat it for several"
    )
    search.add_argument(
        "--model", type=Path, metavar="FILE", help="WORDS are tags of this model, with commas between them"
    )
    search.add_argument("--top", type=count, default=50, metavar="N", help="results; default: 50")
    search.set_defaults(seed=0)
    _add_jobs(search)
    _add_scheduler(search)

    correct = command("correct", "DATA", "Apply a review's answers to the tags.")
    _add_decisions(correct)
    correct.add_argument("--export", type=Path, metavar="FILE.csv", help="write all the answers as decisions")
    correct.add_argument("--out", type=Path, metavar="FILE", help="a corrected copy of the tag table")
    add_data(correct, flags.SIDECAR_OPTIONS)

    undo = command("undo", "[DATA]", "Take back the last write to sidecars or to a table.", "library")
    undo.add_argument(
        "data", type=Path, nargs="?", default=Path(), metavar="DATA", help="default: this folder"
    )
    undo.add_argument("--list", action="store_true", help="only list the writes")
    _add_catalogue(undo)

    align = command(
        "align", "DATA --out DIR", "Find the regions, passages or patches that carry the given tags."
    )
    align.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_method(align, Can.ALIGN)
    with_none = " or ".join(entry.name for entry in methods_that(Can.ALIGN | Can.ANSWER_NONE))
    align.add_argument(
        "--allow-none",
        action=argparse.BooleanOptionalAction,
        help=f"let {with_none} leave an instance without a tag; "
        "default: for photos, text, slides and one label",
    )
    add_data(align, (*flags.LEARNING_OPTIONS, flags.ANNOTATIONS, flags.GALLERY, flags.MASKS))

    evaluate = command("evaluate", "DATA --out DIR", "Measure how well the tags can be predicted.")
    evaluate.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_method(evaluate, Can.TAG_BAGS, several=True)
    protocol = evaluate.add_mutually_exclusive_group()
    protocol.add_argument("--repeats", type=count, metavar="N", help="random 2/3 to 1/3 splits; default: 3")
    protocol.add_argument("--test", type=Path, metavar="DATA", help="test on these items instead")
    protocol.add_argument("--model", type=Path, metavar="FILE", help="score this saved model on DATA instead")
    evaluate.add_argument(
        "--test-tags", "--test-labels", type=Path, metavar="FILE", help="their tags; default: as --tags"
    )
    evaluate.add_argument(
        "--site-column", metavar="NAME", help="the sites, or none; default: what predicts the tags"
    )
    add_data(evaluate, flags.LEARNING_OPTIONS)

    convert = command("convert", "IN OUT", "Write data in another format.")
    add_data(convert, flags.ENCODER_OPTIONS, "IN")
    convert.add_argument("out", type=Path, metavar="OUT", help=".arff, .mat, .csv, .tsv or .npz")
    convert.set_defaults(seed=0, jobs=None)

    demo = command("demo", "", "Tag and align the embedded digit bags.")
    demo.add_argument("--out", type=Path, metavar="DIR", help="also write the tables and a report here")

    cache = command("cache", "", "Show the cache of computed features, or clear it.")
    cache.add_argument("--clear", action="store_true", help="delete the features, and nothing else")
    return parser


def _add_method(parser: argparse.ArgumentParser, abilities: Can, several: bool = False) -> None:
    names = [entry.name for entry in (AUTO, *methods_that(abilities))]
    spelled = {name.lower(): name for name in names}
    parser.add_argument(
        "--method",
        type=lambda text: spelled.get(text.lower(), text),
        choices=names,
        action="append" if several else "store",
        default=None if several else AUTO.name,
        metavar="NAME",
        help=f"{', '.join(names)}; default: {AUTO.name}" + "; repeat it to compare several" * several,
    )
    parser.add_argument(
        "--memory-budget", type=flags.byte_count, metavar="SIZE", help="what a fit may take, such as 8GB"
    )
    parser.add_argument("--seed", type=lambda text: count(text, 0), default=0, metavar="S", help="default: 0")
    _add_jobs(parser)


def _add_decisions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--decisions",
        type=Path,
        action="append",
        metavar="FILE",
        help="what the review page saved; repeat it for several files",
    )


def _add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=-1, metavar="J", help="cores to use; default: all")


def _add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="work on this Dask cluster, such as tcp://host:8786"
    )


def _add_catalogue(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--catalogue", type=Path, metavar="FILE", help="default: in .cmiml, with the data")


def _port(text: str) -> int:
    if count(text, 0) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is above the highest port, 65535")
    return int(text)
