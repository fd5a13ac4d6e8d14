"""``cmiml convert``."""

import warnings
from argparse import Namespace

from cmiml_numba.cli.inputs import (
    check_output,
    data_medium,
    part_options,
    readable,
    reader_options,
    refuse,
    say_columns,
)
from cmiml_numba.formats.files import check_written_suffix, write_dataset
from cmiml_numba.media.medium import Parts
from cmiml_numba.pages.writer import say_written


def run(args: Namespace) -> None:
    check_written_suffix(args.out)
    check_output(args.out, args)
    medium = data_medium(args)
    encoder = medium.encoding.encoder(part_options(args))
    refuse(medium.encoding.unused(part_options(args), Parts(encoder, None)))
    items = medium.reading.read(args.data, args.labels, reader_options(args))
    say_columns(items)
    suffix = args.out.suffix.lower()
    data = medium.encoding.as_bags(readable(items, args, writes_ids=suffix != ".npz"), encoder)
    write_dataset(data, args.out)
    if data.instance_labels is not None and suffix == ".arff":
        warnings.warn(f"{args.out}: ARFF cannot hold the instance labels; the other formats do", stacklevel=1)
    say_written(f"{args.out}, with {len(data)} {medium.plural} and {len(data.label_names)} tags")
