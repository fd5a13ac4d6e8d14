"""``cmiml correct``."""

from argparse import Namespace

from cmiml_numba.auto.reviewing import reviewed, write_own_tags
from cmiml_numba.cli.inputs import (
    answers_of,
    check_output,
    data_medium,
    output_options,
    reader_options,
    say_columns,
)
from cmiml_numba.data.tag_choice import with_new_tags
from cmiml_numba.data.tag_table import Source
from cmiml_numba.media.corrections import DataSource, write_corrected
from cmiml_numba.pages.tables import write_result
from cmiml_numba.pages.writer import say_written
from cmiml_numba.runtime.storage import when_published
from cmiml_numba.tables.decisions import decision_table


def run(args: Namespace) -> None:
    if not (args.out or args.xmp or args.export):
        raise ValueError("name the corrected table with --out, or write photos' keywords with --xmp")
    source = DataSource(data_medium(args), args.data, args.labels, reader_options(args))
    outputs = output_options(args)
    answers = answers_of(args)
    if not (answers.files or answers.stored):
        raise ValueError(f"{args.data} has no answers yet: give --decisions, or run cmiml review")
    for path in filter(None, (args.out, args.export)):
        check_output(path, args)
    if args.out:
        changes, _ = write_corrected(source, answers, args.out, say_columns)
        say_written(args.out)
        n_added = int(changes["present"].sum())
        if not args.xmp:
            counts = f"Tags added: {n_added}; removed: {len(changes) - n_added}"
            when_published(
                lambda: print(f"{counts}\n{args.labels or args.data} is unchanged: use the new file")
            )
    if not (args.xmp or args.export):
        return

    items = source._replace(options={**source.options, "keep_unlisted": True}).read()
    if not args.out:
        say_columns(items)
    if args.xmp and not source.medium.writing.holds_own_tags(items):
        raise ValueError(f"--xmp corrects the photos' own keywords, but the tags are from {items.tag_source}")
    # A photo that has no keywords yet may be given one that no other has.
    has_tags = ((items.labels == 1) | items.tags.having(Source.GUESSED)).any(axis=1)
    bare = {bag_id for bag_id, is_tagged in zip(items.bag_ids, has_tags, strict=True) if not is_tagged}
    words = {one.label for one in answers.typed if one.bag_id in bare and not one.item}
    _, decisions = reviewed(with_new_tags(items, sorted(words - set(items.label_names))), answers)
    if args.export:
        write_result(decision_table([*decisions, *answers.of_instances]), args.export)
        say_written(args.export)
    if args.xmp:
        write_own_tags(items, decisions, None, outputs)
