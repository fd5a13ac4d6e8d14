"""``cmiml align``."""

from argparse import Namespace

from cmiml_numba.auto.showing import write_alignment
from cmiml_numba.cli.flags import MASKS
from cmiml_numba.cli.inputs import (
    check_output,
    data_medium,
    given,
    part_options,
    read_reviewed,
    readable,
    refuse,
    taggers,
)
from cmiml_numba.media.medium import Medium
from cmiml_numba.registry import AUTO, METHODS, Can
from cmiml_numba.state.estimator import set_live


def run(args: Namespace) -> None:
    medium = data_medium(args)
    method = _method(args, medium)
    _check_allow_none(method, args.allow_none)
    [tagger] = taggers(args, medium, [method]).values()
    if args.masks and tagger.encoder is not None:
        refuse({"masks": "a model of regions, which always writes a mask of labels for each photo"})
    check_output(args.out, args, medium.showing.aligned_files(tagger._parts(medium)))
    items = read_reviewed(args, medium)
    medium.showing.check_folder(args.out, args.data, items)
    items = readable(items, args)
    if method != AUTO.name and METHODS[method].can(Can.ANSWER_NONE):
        # With one label, "none" is the only other answer.
        by_default = medium.encoding.aligns_none or len(items.label_names) == 1
        tagger.set_params(model__allow_none=by_default if args.allow_none is None else args.allow_none)
    set_live(tagger.fit(items), verbose=0)
    options = given(args, [MASKS]) | {"n_jobs": args.jobs, "verbose": args.verbose}
    write_alignment(tagger._chain(), items, args.out, args.gallery, options)


def _method(args: Namespace, medium: Medium) -> str:
    """Whether an instance may have no tag is a part of AutoTagger's choice, so the flag makes that choice."""
    if args.method != AUTO.name or args.allow_none is None:
        return args.method
    is_settled = medium.encoding.pick(None, None, part_options(args)).model is not None
    return AUTO.name if is_settled and args.allow_none else "Tagger"


def _check_allow_none(name: str, allow_none: bool | None) -> None:
    if allow_none is None or name == AUTO.name or METHODS[name].can(Can.ANSWER_NONE):
        return
    if allow_none and not METHODS[name].can(Can.OVERLAP):
        raise ValueError(f"{name} always gives a tag, so --allow-none does not apply")
    if not allow_none and METHODS[name].can(Can.OVERLAP):
        raise ValueError(f"{name} judges each tag on its own, so --no-allow-none does not apply")
