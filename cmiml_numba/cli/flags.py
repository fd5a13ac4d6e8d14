"""The flags that depend on the kind of data, and how a message spells an option as its flag."""

import argparse
import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cmiml_numba.formats.options import READER_OPTIONS, SIDECAR_NAMINGS, Input, InputOption, Value, flag_for
from cmiml_numba.runtime.messages import Option

DEVICE = InputOption(
    "device",
    Input.PHOTOS | Input.TEXT,
    "NAME",
    "for the backbone or the text encoder, such as cuda; default: cpu",
)
BATCH_SIZE = InputOption(
    "batch_size",
    Input.PHOTOS | Input.TEXT,
    "N",
    "photos or passages that go through the network at once",
    value=Value.COUNT,
)
BACKBONE_OPTIONS = (
    InputOption(
        "backbone",
        Input.PHOTOS,
        "MODEL",
        "a DINOv2 model's name or folder; default: facebook/dinov2-small",
        group="photos",
    ),
    InputOption(
        "backbone_dtype",
        Input.PHOTOS,
        help="default: auto, which is bfloat16 on a device that has it",
        choices=("auto", "float32", "bfloat16"),
        group="photos",
    ),
    DEVICE,
    BATCH_SIZE,
)
JOINT_OPTIONS = (
    InputOption(
        "joint_model",
        Input.PHOTOS,
        "MODEL",
        "a SigLIP model's name or folder; default: google/siglip-base-patch16-224",
        group="photos",
    ),
    *(
        InputOption(name, Input.PHOTOS, "MODEL", f"{kind} model's name or folder, for {use}", group="photos")
        for name, kind, use in (("detector", "an OWL-ViT", "boxes"), ("segmenter", "a SAM 2", "outlines"))
    ),
    InputOption(
        "quick",
        Input.PHOTOS,
        help="DINOv2 alone: a quarter of the time, but weaker on rare tags and boxes, and knows no words",
        value=Value.NOTHING,
        default=False,
        group="photos",
    ),
)
# How photos are cut into regions and described.
CUTTING_OPTIONS = (
    InputOption(
        "features",
        Input.PHOTOS,
        help="default: words",
        choices=("words", "sift", "histograms", "dinov2"),
        group="photos",
    ),
    InputOption(
        "segmentation",
        Input.PHOTOS,
        help="default: ncut; for dinov2, patches",
        choices=("ncut", "slic", "grid", "patches"),
        group="photos",
    ),
    InputOption(
        "n_regions",
        Input.PHOTOS,
        "N",
        "regions a photo; default: 10; for dinov2, 32",
        value=Value.COUNT,
        spelt=("--regions",),
        group="photos",
    ),
)
KIND_OPTIONS = tuple(
    InputOption(
        name,
        Input.PHOTOS,
        "TAG,TAG",
        f"tags of {meaning}; default: decided from the data",
        value=Value.NAMES,
        group="photos",
    )
    for name, meaning in (("things", "objects, such as boat"), ("backdrops", "surroundings, such as sky"))
)
TAG_OPTIONS = (
    InputOption(
        "ignore",
        ~Input(0),
        "TAG,TAG",
        "tags to leave out: names, or patterns such as 'Events|*'",
        value=Value.NAMES,
    ),
    InputOption(
        "include",
        Input.PHOTOS,
        "TAG,TAG",
        "keywords for people, places or events to predict too, such as 'Places|*'",
        value=Value.NAMES,
        group="photos",
    ),
)
ENCODER = InputOption(
    "encoder",
    Input.TEXT,
    "MODEL",
    "a sentence encoder's name or folder; default: sentence-transformers/all-MiniLM-L6-v2",
    group="text",
)
ENCODER_OPTIONS = (*CUTTING_OPTIONS, *BACKBONE_OPTIONS, ENCODER)
FEATURE_OPTIONS = (*ENCODER_OPTIONS, *KIND_OPTIONS, *JOINT_OPTIONS)
MASKS = InputOption(
    "masks",
    Input.PHOTOS,
    help="with the gallery, also write each tag's mask at the photo's full size",
    value=Value.NOTHING,
    default=False,
    group="photos",
)
PLACE_OPTIONS = (
    InputOption(
        "maps",
        ~Input(0),
        "DIR",
        "also write a gallery that shows where each tag lies",
        value=Value.PATH,
    ),
    MASKS,
    InputOption(
        "coco",
        Input.PHOTOS,
        "FILE.json",
        "also write boxes and masks in COCO's format",
        value=Value.PATH,
        group="photos",
    ),
    InputOption(
        "passages",
        Input.TEXT,
        "FILE.csv",
        "also write the passages that carry each tag",
        value=Value.PATH,
        group="text",
    ),
)
XMP_NAMING = InputOption(
    "xmp_naming",
    Input.PHOTOS,
    help="a new sidecar is a.jpg.xmp (full) or a.xmp (stem); default: as the folder's others, or full",
    choices=SIDECAR_NAMINGS,
    group="photos",
)
SIDECAR_OPTIONS = (
    InputOption(
        "xmp",
        Input.PHOTOS,
        help="write the tags to the photos' XMP sidecars",
        value=Value.NOTHING,
        default=False,
        group="photos",
    ),
    XMP_NAMING,
)
XMP_ALL = InputOption(
    "xmp_all",
    Input.PHOTOS,
    help="with --xmp, add tags to the photos that have keywords too",
    value=Value.NOTHING,
    default=False,
    group="photos",
)
OUTPUT_OPTIONS = (*PLACE_OPTIONS, *SIDECAR_OPTIONS, XMP_ALL)
GALLERY = InputOption("gallery", ~Input(0), "N", "items on one page of the gallery", value=Value.COUNT)
NEW_TAGS = InputOption(
    "new_tags",
    Input.PHOTOS | Input.TEXT,
    "TAG,TAG",
    "tags to find from their names, and from the few items that have them so far",
    value=Value.NAMES,
)
ANNOTATIONS = InputOption("annotations", Input.SLIDES, "DIR", "regions drawn in QuPath", value=Value.PATH)
LEARNING_OPTIONS = (*TAG_OPTIONS, *FEATURE_OPTIONS)
SEARCH_OPTIONS = (*BACKBONE_OPTIONS, JOINT_OPTIONS[0], JOINT_OPTIONS[-1], ENCODER)
MEDIUM_OPTIONS = (*READER_OPTIONS, *LEARNING_OPTIONS, *OUTPUT_OPTIONS, GALLERY, NEW_TAGS, ANNOTATIONS)
_GROUP_NOTES = {"tables": "COLUMNS are names, or without a header positions from 0."}


def count(text: str, least: int = 1) -> int:
    """The argument of a flag that takes a whole number."""
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
    return int(text)


def byte_count(text: str) -> float:
    """The argument of a flag that takes bytes, as in 8e9 or 8GB."""
    size = re.fullmatch(r"([\d.]+(?:e\+?\d+)?) ?(?:([kmgt])b?)?", text, re.IGNORECASE)
    with suppress(ValueError):
        if size and float(size[1]) > 0:
            return float(size[1]) * 1000 ** " kmgt".index((size[2] or " ").lower())
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of bytes, such as 8GB")


def probability(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a probability between 0 and 1, such as 0.8")


def tag_names(text: str) -> list[str]:
    """The argument of a flag that takes tags. As in CSV, one that contains a comma goes in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def add_options(
    parser: argparse.ArgumentParser, options: Sequence[InputOption], ours: tuple[Input, str] | None
) -> None:
    """Add each option's flags under its heading. An option that is not given is None.

    ``ours`` is the kind of the user's data and what it is called, if that is known. Its options come first.
    """
    groups: dict[str, Any] = {"": parser}
    for option in sorted(options, key=lambda option: ours is not None and not option.applies_to & ours[0]):
        heading = option.group
        if ours is not None:
            heading = f"for {ours[1]}" if option.applies_to & ours[0] else "for other kinds of data"
        if heading not in groups:
            groups[heading] = parser.add_argument_group(heading, _GROUP_NOTES.get(heading))
        settings: dict[str, Any]
        if option.value is Value.NOTHING:
            settings = {"action": "store_const", "const": not option.default}
        else:
            parse = {Value.PATH: Path, Value.COUNT: count, Value.NAMES: tag_names}.get(option.value, str)
            settings = {"type": parse, "metavar": option.metavar, "choices": option.choices}
            settings["action"] = "extend" if option.value is Value.NAMES else "store"
        groups[heading].add_argument(*option.flags, dest=option.name, help=option.help, **settings)


def add_loudness(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verbose", action="store_true", help="also print the details, such as the choice of model"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress; warnings still appear")


def spell(mention: Option, args: argparse.Namespace) -> str:
    """An option as the user would type it. One that this command has no flag for keeps its Python form."""
    flag, value = flag_for(mention.name), mention.value
    for option in MEDIUM_OPTIONS:
        if option.name in args and (option.name == mention.name or flag in option.flags):
            flag = flag if flag in option.flags else option.flags[0]
            value = "" if option.value is Value.NOTHING else value
            break
    else:
        if mention.name not in args:
            return str(mention)
    return " ".join(
        filter(None, [flag, value.strip("'") if value.strip("'").isalnum() else value, mention.verb])
    )
