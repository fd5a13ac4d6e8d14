"""``cmiml update``, ``cmiml review`` and ``cmiml undo``."""

import os
import sys
import threading
import webbrowser
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from cmiml_numba.auto.library import Library, undo_write
from cmiml_numba.catalogue.file import Catalogue, absolute
from cmiml_numba.catalogue.writes import catalogues_within, list_writes, place_of, summary, time_of
from cmiml_numba.cli.flags import BATCH_SIZE, DEVICE, LEARNING_OPTIONS, XMP_NAMING
from cmiml_numba.cli.inputs import answers_of, catalogue_of, data_medium, given, reader_options, taggers
from cmiml_numba.data.tag_choice import described_names
from cmiml_numba.formats.options import READER_OPTIONS
from cmiml_numba.media.corrections import DataSource
from cmiml_numba.registry import AUTO
from cmiml_numba.runtime.extras import needing
from cmiml_numba.tables.text_files import read_text

# The flags that a library remembers, so that the next run needs none.
_OF_THE_MACHINE = DEVICE, BATCH_SIZE
_REMEMBERED = [
    option for option in (*READER_OPTIONS, *LEARNING_OPTIONS, XMP_NAMING) if option not in _OF_THE_MACHINE
]


def update(args: Namespace) -> None:
    library = _library(args)
    print(*library.update(args.dry_run), sep="\n")
    if not args.dry_run:
        _remember_flags(args, library.catalogue)


def review(args: Namespace) -> None:
    with needing("window", "The window's pages"):
        from cmiml_numba.window.server import serving
        from cmiml_numba.window.session import Session

    library = _library(args)
    with suppress(KeyboardInterrupt), Session(library) as session, serving(session, args.port) as address:
        _remember_flags(args, library.catalogue)
        print(f"The window is at {address}", flush=True)
        print("Ctrl-C closes it. Each answer is kept as you give it.", flush=True)
        if not args.no_browser:
            # A browser within the terminal would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        session.wait()
    print("Closed. The next cmiml update writes any answers that are not written yet.")
    if any(thread.name == "cmiml_learning" for thread in threading.enumerate()):
        # A fit cannot be stopped, and Python may crash if it ends around one.
        sys.stdout.flush()
        os._exit(0)


def undo(args: Namespace) -> None:
    if not args.data.exists():
        raise FileNotFoundError(f"there is no file or folder {args.data}")
    catalogues = catalogues_within(args.data, args.catalogue)
    if args.list:
        writes = list_writes(catalogues)
        print(writes.to_string(index=False, justify="left") if len(writes) else "Nothing has been written.")
        return
    undone = undo_write(args.data, catalogues)
    n_restored = sum(len(entry.changes) for entry in undone.entries)
    print(f"Took back the write of {time_of(undone.run)} to {place_of(undone.entries, undone.left)}.")
    print(f"Files restored: {n_restored}; left as they are: {len(undone.left)}")
    for line in summary(undone.entries):
        print(f"  Undone: {line}")


def _library(args: Namespace) -> Library:
    if not args.data.exists():
        raise FileNotFoundError(f"there is no file or folder {args.data}")
    catalogue = catalogue_of(args)
    scope = absolute(args.data)
    args.data = catalogue.root if catalogue.is_of_folder else scope
    for name, value in ({} if args.reset else catalogue.get("flags", {})).items():
        if getattr(args, name, False) is None:
            setattr(args, name, catalogue.root / value if name == "labels" else value)
    args.labels = args.labels and absolute(args.labels)
    medium = data_medium(args)
    [tagger] = taggers(args, medium, [AUTO.name]).values()
    options = given(args, [*LEARNING_OPTIONS, XMP_NAMING]) | (
        {"threshold": args.threshold} if args.threshold else {}
    )
    source = DataSource(medium, args.data, args.labels, reader_options(args))
    words = described_names(args.new_tags or ()) | (_vocabulary(args.vocabulary) if args.vocabulary else {})
    library = Library(catalogue, source, tagger, options, scope, words)
    if args.annotations and getattr(args, "dry_run", False):
        raise ValueError("--annotations does not apply to a dry run, which keeps no answers")
    if args.annotations:
        library.answered(library.read(), answers_of(args))
    return library


def _remember_flags(args: Namespace, catalogue: Catalogue) -> None:
    flags = given(args, _REMEMBERED) | ({"threshold": args.threshold} if args.threshold else {})
    if args.labels:
        flags["labels"] = os.path.relpath(args.labels, catalogue.root)
    if flags != catalogue.get("flags"):
        catalogue.keep(flags=flags)


def _vocabulary(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file of words {path}")
    words = described_names(filter(str.strip, read_text(path, "utf-8-sig").splitlines()))
    if not (words and all(words)):
        raise ValueError(
            f"{path} must have one tag a line, as in 'dog' or 'Fonds K: a black and white photo'"
        )
    return words
