"""A program written against a release keeps working. Run this file to record what has been added."""

import argparse
import inspect
from pathlib import Path

import cmiml_numba as cm
import data_loaders
import reproduce
from cmiml_numba.cli.parser import build_parser

PINNED = Path(__file__).with_name("public_surface.txt")


def signature(function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(parameters))


def names(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        is_ours = inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception))
        yield path + (signature(value) if is_ours else "")
        for member, item in inspect.getmembers(value) if inspect.isclass(value) else ():
            function = item.fget if isinstance(item, property) else item
            inherited = member.startswith("_") or member.endswith("_request")
            if (
                not inherited
                and getattr(function, "__module__", "").startswith("cmiml_numba")
                and callable(function)
            ):
                yield f"{path}.{member}" + ("" if isinstance(item, property) else signature(item))


def flags(parser, path):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from flags(command, f"{path} {name}")
        elif action.dest != "help":
            choices = " {" + "|".join(action.choices) + "}" if action.choices else ""
            yield f"{path} {'|'.join(action.option_strings) or action.metavar}{choices}"


def surface():
    lines = [line for module in (cm, cm.baselines, data_loaders) for line in names(module)]
    return [*lines, *flags(build_parser(), "cmiml"), *flags(reproduce.build_parser(), "reproduce.py")]


def test_the_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", "utf-8")
