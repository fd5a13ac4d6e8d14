"""Runs a subcommand, and turns a user's mistake into one line and exit status 2."""

import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name

from cmiml_numba.cli.console import INTERRUPTED, complain, forgiving_console, prompt_interrupts
from cmiml_numba.cli.flags import spell
from cmiml_numba.cli.parser import build_parser
from cmiml_numba.formats.options import Input
from cmiml_numba.runtime.messages import one_line, render, text_of
from cmiml_numba.runtime.progress import quiet
from cmiml_numba.runtime.storage import discard_drafts, publishing


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = build_parser(_kind_of_data(words) if {"-h", "--help"} & set(words) else None)
    args = parser.parse_args(words)
    if args.command is None:
        parser.print_help()
        return 0
    said = set()

    def say(kind: str, problem: object) -> None:
        text = render(one_line(text_of(problem)), lambda mention: spell(mention, args))
        # Items that are looked at twice would give the same warning twice.
        if text not in said:
            said.add(text)
            complain(f"cmiml: {kind}: {text}")

    def abandon() -> None:
        discard_drafts()
        say("error", "interrupted")

    with warnings.catch_warnings(), quiet() if args.quiet else nullcontext():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            # The interrupts' watch ends first, so that it cannot cut the publishing short.
            with forgiving_console(), publishing(), prompt_interrupts(abandon):
                # A command that finishes without some of its items returns a status of its own.
                return resolve_name(f"cmiml_numba.cli.{args.run}")(args) or 0
        except (ValueError, OSError, ImportError, MemoryError) as error:
            say("error", error)
            return 2
        except KeyboardInterrupt:
            say("error", "interrupted")
            return INTERRUPTED


def _kind_of_data(words: list[str]) -> tuple[Input, str] | None:
    """The kind of the data among a command's words, and what it is called."""
    # What follows a flag is taken for its value.
    values = {
        position + 1 for position, word in enumerate(words) if word.startswith("--") and "=" not in word
    }
    values -= {
        position + 1 for position, word in enumerate(words) if word in ("--help", "--quiet", "--verbose")
    }
    paths = [Path(word) for k, word in enumerate(words) if k and k not in values and not word.startswith("-")]
    position = int(words[0] == "predict")
    if len(paths) <= position:
        return None
    # Only now, since it is slow to import.
    from cmiml_numba.media.reading import medium_at

    try:
        medium = medium_at(paths[position], {})
    except (ValueError, OSError, ImportError):
        return None
    return medium.kind, medium.what
