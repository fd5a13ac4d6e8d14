"""Every public name documents its arguments and its result, and every class has an example that runs."""

import doctest
import inspect
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import cmiml_numba as cm
import data_loaders
from cmiml_numba.photos.collection import Photos
from cmiml_numba.text.collection import Documents


def exported():
    for module in (cm, cm.baselines, data_loaders):
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
    yield "cmiml_numba.photos.collection.Photos", Photos  # what read_photos returns
    yield "cmiml_numba.text.collection.Documents", Documents  # what read_documents returns


def members(path, cls):
    """The public methods and properties that this package defines, inherited ones too."""
    for name, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        # scikit-learn generates the set_*_request methods.
        is_public = not name.startswith("_") and not name.endswith("_request")
        if is_public and inspect.isroutine(function) and is_ours(function):
            yield f"{path}.{name}", member


def is_ours(function):
    return (getattr(function, "__module__", None) or "").startswith(("cmiml_numba", "data_loaders"))


EXPORTED = dict(exported())
PUBLIC = EXPORTED | {
    name: member
    for path, value in EXPORTED.items()
    if inspect.isclass(value)
    for name, member in members(path, value)
}


def docstring_of(value):
    # A class must not pass on the strength of its base's docstring. A method may inherit one.
    return inspect.cleandoc(value.__doc__ or "") if inspect.isclass(value) else inspect.getdoc(value) or ""


def faults(value):
    """What a docstring lacks, in words."""
    text = docstring_of(value)
    if not text:
        return ["no docstring"]
    if isinstance(value, property):
        return []
    parsed, is_class = NumpyDocString(text), inspect.isclass(value)
    has_signature = not is_class or inspect.isfunction(value.__init__)
    signature = inspect.signature(value) if has_signature else inspect.Signature()
    arguments = [name for name in signature.parameters if name != "self"]
    described = [
        name.strip(" \\*") for entry in parsed["Parameters"] if entry.desc for name in entry.name.split(",")
    ]
    found = [f"{name} is not described" for name in arguments if name not in described]
    found += [f"{name} is no argument" for name in described if name not in arguments]
    if is_class:
        if not any(">>>" in line for line in parsed["Examples"]):
            found.append("no example")
    elif signature.return_annotation not in (None, "None") and not (parsed["Returns"] or parsed["Yields"]):
        found.append("no Returns section")
    return found


@pytest.mark.parametrize("name", PUBLIC)
def test_arguments_and_results_are_documented(name):
    assert faults(PUBLIC[name]) == []


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in docstring_of(value)])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring_of(PUBLIC[name]), {}, name, None, 0)
    runner, report = (
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
        [],
    )
    assert runner.run(example, out=report.append).failed == 0, "".join(report)


def test_what_counts_as_a_fault():
    def function(a, b, c, d, **rest) -> int:
        """Do something.

        Parameters
        ----------
        a, b : int
            Both are described.
        c : int
        gone : int
            It was removed.
        **rest
            Described too.
        """

    class Bare:
        """It has no example."""

    assert faults(function) == [
        "c is not described",
        "d is not described",
        "gone is no argument",
        "no Returns section",
    ]
    assert faults(Bare) == ["no example"]


def test_the_api_page_lists_everything():
    lines = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8").splitlines()
    assert {line.removeprefix("::: ") for line in lines if line.startswith("::: ")} == set(EXPORTED)
