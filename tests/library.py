"""A small keyworded library, and the window on it, with stand-ins for the networks."""

import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import cmiml_numba as cm
from cmiml_numba.cli.library import _library
from cmiml_numba.cli.main import main
from cmiml_numba.cli.parser import build_parser
from cmiml_numba.data.tag_table import Source
from cmiml_numba.photos.keywords.lists import ORIGINS, changed
from cmiml_numba.photos.keywords.reading import keyword_labels
from cmiml_numba.photos.keywords.xmp import read_sidecar
from cmiml_numba.window.server import serving
from cmiml_numba.window.session import Session
from examples.make_photos import make_photos
from tests.photos.keywords.samples import sidecar

N_KEYWORDED = 40


def cmiml(line):
    return main([*line.split(), "--quiet"])


def make_library(n_photos=52):
    """``library/old`` has keywords and ``library/new`` none. Returns the true tags by file name."""
    make_photos(Path("true"), n_photos)
    truth = cm.read("true/photos", "true/tags.csv").label_frame
    for row, name in enumerate(truth.index):
        (folder := Path("library", "old" if row < N_KEYWORDED else "new")).mkdir(parents=True, exist_ok=True)
        shutil.copy(f"true/photos/{name}", folder)
    old = truth[:N_KEYWORDED]
    cm.write_keywords([f"library/old/{name}" for name in old.index], old.to_numpy(), label_names=list(old))
    shutil.rmtree("library/.cmiml", ignore_errors=True)
    shutil.rmtree("library/old/.cmiml")
    return truth == 1


def keywords(folder="library"):
    """The facts and the guesses, as two sets of a file's name with a tag."""
    ids = cm.read(folder, labelled=False).bag_ids
    tags = keyword_labels(Path(folder), ids, "utf-8", ())
    return [
        {(Path(ids[row]).name, tags.label_names[tag]) for row, tag in zip(*mask.nonzero(), strict=True)}
        for mask in (tags.cells == 1, tags.having(Source.GUESSED))
    ]


def sidecars():
    return {str(path): path.read_bytes() for path in Path().rglob("*.xmp")}


@contextmanager
def window(line="library"):
    """Yields the session and its address."""
    with (
        Session(_library(build_parser().parse_args(["review", *line.split()]))) as session,
        serving(session) as address,
    ):
        yield session, address


def settle(session):
    """Wait until it has learned from all that it was told."""
    deadline = time.monotonic() + 120
    while session.is_busy:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert not session.problem


def edit(path, added=(), removed=(), keeps_marks=True):
    """As another program would, which knows nothing of our marks."""
    packet = read_sidecar(Path(path))
    lists = changed(packet.lists, [(tag,) for tag in added], set(removed))
    if keeps_marks:
        Path(path).write_bytes(packet.holding(lists))
    else:
        sidecar(path, flat=next(own for prop, own in lists.items() if prop not in ORIGINS))
