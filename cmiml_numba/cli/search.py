"""``cmiml search``."""

from argparse import Namespace

from cmiml_numba.auto.searching import TABLE, search, write_search
from cmiml_numba.cli.flags import SEARCH_OPTIONS
from cmiml_numba.cli.inputs import (
    check_flags,
    check_output,
    data_medium,
    given,
    load_tagger,
    reader_options,
    refuse,
    refuse_tag_options,
    say_columns,
)
from cmiml_numba.media.chain import takes
from cmiml_numba.media.reading import medium_for_model, usable
from cmiml_numba.pages.gallery import PAGE
from cmiml_numba.runtime.cluster import connected

_ROWS_PRINTED = 10


def run(args: Namespace) -> None:
    model = load_tagger(args) if args.model else None
    if model is None:
        medium = data_medium(args)
    else:
        medium = medium_for_model(args.data, reader_options(args), takes(model._chain().first), args.model)
        check_flags(args, medium)
    refuse_tag_options(args, medium, "a search, which reads no tags")
    if args.scheduler and (model or medium.takes != "photos"):
        refuse({"scheduler": "this search: only photos are indexed on a cluster"})
    check_output(args.out, args, [TABLE, PAGE, *medium.showing.review_files])
    items = medium.reading.read(args.data, None, reader_options(args) | {"labelled": False})
    say_columns(items)
    # One bad file is named, and does not keep the others from being found.
    items = usable(items, True, args.jobs, writes_ids=True)
    with connected(args.scheduler) as client:
        options = given(args, SEARCH_OPTIONS) | {"n_jobs": args.jobs, "client": client}
        results = search(items, args.query, args.like, None, model=model, **options)
        best = results.head(min(args.top, _ROWS_PRINTED)).rename(columns={"bag_id": medium.noun})
        print(best.round(2).to_string(index=False))
        write_search(items, results, args.top, args.query, model, args.out, options)
