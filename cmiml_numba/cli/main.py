"""Runs a subcommand, and turns a user's mistake into one line and exit status 2."""

from __future__ import annotations

import io
import re
import sys
import warnings
from importlib import import_module

from cmiml_numba.cli.parser import build_parser


def print_any_text() -> None:
    """Escape what the console cannot show, as stderr does, so that a tag's name never stops a run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main(argv: list[str] | None = None) -> int:
    print_any_text()
    args = build_parser().parse_args(argv)

    def say(kind: str, message: object) -> None:
        # The library's messages name arguments; here the user knows them as flags.
        text = re.sub(r"\btags=", "--tags ", str(message))
        text = text.replace("header=False", "--no-header").replace("pad=True", "--pad")
        text = re.sub(
            r"\b([a-z_]+)=", lambda m: f"--{m[1].replace('_', '-')} " if m[1] in args else m[0], text
        )
        print(f"cmiml: {kind}:", re.sub(r" ([,;.)])(?= |$)", r"\1", " ".join(text.split())), file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            import_module(f"cmiml_numba.cli.{args.command}").run(args)
        except (ValueError, OSError, ImportError, MemoryError) as error:
            say("error", error)
            return 2
        except KeyboardInterrupt:
            say("error", "interrupted")
            return 130
    return 0
