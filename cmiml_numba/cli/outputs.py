"""What a command is asked to write."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cmiml_numba.cli.flags import OUTPUT_OPTIONS
from cmiml_numba.io.options import flag_for
from cmiml_numba.report.output_checks import claim_output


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
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}
