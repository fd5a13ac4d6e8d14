"""The readers' options: the inputs that each applies to, and its flag on the command line.

A new option takes a row here, and an argument of the public reader and of the format's own reader.
This imports only the standard library, so that ``cmiml --help`` stays quick.
"""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, Flag, auto
from functools import partial
from typing import Any


class Input(Flag):
    """What is being read."""

    ARFF = auto()
    MAT = auto()
    NPZ = auto()
    TABLE = auto()  # text or a workbook; one kind, since the data may be one and the labels the other
    PHOTOS = auto()
    TEXT = auto()  # a table of documents
    SLIDES = auto()  # a folder with one feature file a bag, or one such file
    FILE = ARFF | MAT | NPZ | TABLE | SLIDES


class Value(Enum):
    """What follows an option's flag."""

    TEXT = auto()
    PATH = auto()
    COUNT = auto()
    NAMES = auto()
    COLUMN = auto()
    COLUMNS = auto()
    NOTHING = auto()  # the flag gives the opposite of the default


@dataclass(frozen=True)
class InputOption:
    """One keyword argument of a reader."""

    name: str
    applies_to: Input
    metavar: str | None = None
    help: str | None = None
    _: KW_ONLY
    value: Value = Value.TEXT
    default: Any = None
    choices: tuple[str, ...] | None = None
    spelt: tuple[str, ...] = ()  # its flags, unless the only one follows from its name
    group: str = ""  # its heading in ``--help``

    @property
    def flags(self) -> tuple[str, ...]:
        return self.spelt or (flag_for(self.name),)

    def is_given(self, value: Any) -> bool:
        """Whether an argument asks for anything other than the default."""
        if self.value is Value.NOTHING:
            return bool(value) != self.default
        return value is not None and (self.default is None or value != self.default)


def flag_for(name: str) -> str:
    """The usual flag of a keyword argument."""
    return "--" + name.replace("_", "-")


_ANY_TABLE = Input.TABLE | Input.TEXT | Input.PHOTOS | Input.SLIDES  # photos and slides have a table of tags
_column = partial(InputOption, metavar="COLUMN", value=Value.COLUMN, group="tables")
_columns = partial(InputOption, metavar="COLUMNS", value=Value.COLUMNS, group="tables")
_switch = partial(InputOption, value=Value.NOTHING, default=False)
SPLITS = ("auto", "rows", "sentences")
SIDECAR_NAMINGS = ("auto", "full", "stem")

# ``read_photos`` and ``read_documents`` call this one ``tags``.
LABELS = InputOption(
    "labels",
    Input.ARFF | Input.MAT | _ANY_TABLE,
    "FILE",
    "a separate file of tags",
    value=Value.PATH,
    spelt=("--tags", "--labels"),
)
READER_OPTIONS = (
    LABELS,
    InputOption(
        "encoding", Input.ARFF | _ANY_TABLE, "NAME", "of text files; default: utf-8", default="utf-8-sig"
    ),
    InputOption(
        "tag_separator", _ANY_TABLE, "TEXT", "between tags in one cell; default: found from the cells"
    ),
    InputOption(
        "uncertain",
        _ANY_TABLE,
        help="how uncertain tags count, such as ? or -1 beside 0; default: as unknown",
        choices=("absent", "present", "refuse"),
    ),
    InputOption("sheet", _ANY_TABLE, "NAME", "of an xlsx file"),
    InputOption(
        "labels_sheet",
        Input.TABLE | Input.TEXT,
        "NAME",
        "of the tags, if the data are a workbook too",
        spelt=("--labels-sheet", "--tags-sheet"),
    ),
    _column("bag_column", _ANY_TABLE, help="the bag or document ids, or the photos of a tag table"),
    _column(
        "key_column",
        Input.TABLE | Input.TEXT,
        help="the ids in the file of tags, where several columns could be them",
    ),
    _column(
        "group_column",
        _ANY_TABLE,
        help="the patients or other groups that are held out whole; default: found by name or by values",
    ),
    _columns("feature_columns", Input.TABLE, help="such as a,b,c or 3-168"),
    _columns(
        "label_columns", _ANY_TABLE, spelt=("--label-columns", "--tag-columns"), help="those with the tags"
    ),
    _column("instance_label_column", Input.TABLE, help="the true label of each row, for scoring"),
    InputOption(
        "header",
        Input.TABLE,
        help="the first row is data",
        value=Value.NOTHING,
        default=True,
        spelt=("--no-header",),
        group="tables",
    ),
    InputOption(
        "decimal",
        Input.TABLE,
        "MARK",
        "where numbers such as 1,234 are ambiguous",
        choices=(".", ","),
        group="tables",
    ),
    _switch(
        "skip_unreadable",
        Input.SLIDES | Input.PHOTOS,
        help="go on without the photos or feature files that cannot be read, and name them",
    ),
    InputOption(
        "exclude",
        Input.SLIDES | Input.PHOTOS | Input.TEXT,
        "PATTERN,PATTERN",
        "files and folders to leave out, such as Trash or '*_mask.png'",
        value=Value.NAMES,
    ),
    InputOption("bags_variable", Input.MAT, "NAME", group="MAT files"),
    InputOption("labels_variable", Input.MAT, "NAME", group="MAT files"),
    InputOption("index_variable", Input.MAT, "NAME", group="MAT files"),
    _switch("pad", Input.MAT, help="pad sparse bags of different widths", group="MAT files"),
    InputOption(
        "text_column",
        Input.TEXT,
        "COLUMN",
        "the column of the documents' text; default: the one named so, or with the most prose",
        group="text",
    ),
    InputOption(
        "split",
        Input.TEXT,
        help="what a passage is; default: a row, or a sentence if each document has one row",
        default="auto",
        choices=SPLITS,
        group="text",
    ),
    _switch(
        "keywords",
        Input.PHOTOS,
        help="insist on the photos' XMP or IPTC keywords, which are the default tags where there are some",
        group="photos",
    ),
    _switch(
        "folders",
        Input.PHOTOS,
        help="take the tags from the names of the subfolders, whatever else there is",
        group="photos",
    ),
    InputOption(
        "min_count",
        Input.PHOTOS,
        "N",
        "drop tags that fewer photos have",
        value=Value.COUNT,
        default=1,
        group="photos",
    ),
)
