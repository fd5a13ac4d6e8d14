"""``cmiml correct``."""

from argparse import Namespace

from cmiml_numba.cli.inputs import check_output, data_medium, output_options, reader_options
from cmiml_numba.media.corrections import correct_tags
from cmiml_numba.pages.writer import say_written
from cmiml_numba.runtime.storage import when_published


def run(args: Namespace) -> None:
    if not (args.out or args.xmp):
        raise ValueError("name the corrected table with --out, or write photos' keywords with --xmp")
    medium = data_medium(args)
    outputs = output_options(args)
    if args.out:
        check_output(args.out, args)
        options = reader_options(args)
        changes = correct_tags(args.data, args.labels, decisions=args.decisions, out=args.out, **options)
        say_written(args.out)
    if args.xmp:
        # Rare tags are corrected too, and photos that have no keywords yet.
        options = reader_options(args) | {"min_count": 0, "keep_unlisted": True}
        medium.writing.correct_own_tags(
            medium.reading.read(args.data, args.labels, options), args.decisions, outputs
        )
    else:
        n_added = int(changes["present"].sum())
        when_published(lambda: print(f"Tags added: {n_added}; removed: {len(changes) - n_added}"))
