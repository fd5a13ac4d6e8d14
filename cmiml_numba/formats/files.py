"""Data sets from and to files, in the format that the suffix names."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.file_bags import FEATURE_SUFFIXES, FileBags
from cmiml_numba.formats.options import READER_OPTIONS, Input, Value
from cmiml_numba.formats.toolkits import first_lines, is_blocks, is_sparse, read_blocks, read_sparse_rows
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import OptionError, one_line, option, text_of, value_error
from cmiml_numba.runtime.storage import replacing

_SLIDES = (Input.SLIDES, "slides.folder", "read_feature_files")
# Suffix: the kind of input, and the module and function that read it. A module is imported when needed.
_READERS = {
    ".arff": (Input.ARFF, "formats.arff.reading", "read_arff"),
    ".mat": (Input.MAT, "formats.mat.dataset", "read_mat"),
    ".npz": (Input.NPZ, "formats.npz", "read_npz"),
    **dict.fromkeys(
        (".csv", ".tsv", ".txt", ".data", ".xlsx", ".parquet", ".pq", ".jsonl", ".ndjson", ".json"),
        (Input.TABLE, "tables.instances", "read_table"),
    ),
    **dict.fromkeys(FEATURE_SUFFIXES, _SLIDES),
}
TABLE_SUFFIXES = [suffix for suffix, (kind, _, _) in _READERS.items() if kind is Input.TABLE]
_WRITERS = {
    ".arff": ("formats.arff.syntax", "write_arff"),
    ".mat": ("formats.mat.dataset", "write_mat"),
    ".npz": ("formats.npz", "write_npz"),
    **dict.fromkeys((".csv", ".tsv"), ("tables.instances", "write_table")),
}


def read_dataset(
    path: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    *,
    labelled: bool = True,
    encoding: str = "utf-8-sig",
    bags_variable: str | None = None,
    labels_variable: str | None = None,
    index_variable: str | None = None,
    pad: bool = False,
    bag_column: str | int | None = None,
    label_columns: Sequence[str | int] | None = None,
    feature_columns: Sequence[str | int] | None = None,
    instance_label_column: str | int | None = None,
    header: bool = True,
    decimal: str | None = None,
    sheet: str | int | None = None,
    labels_sheet: str | int | None = None,
    tag_separator: str | None = None,
    skip_unreadable: bool = False,
    key_column: str | int | None = None,
    uncertain: str | None = None,
    group_column: str | int | None = None,
    keep_unlisted: bool = False,
    exclude: Sequence[str] | str | None = None,
) -> Dataset:
    """Read an ARFF, MAT, NPZ, CSV, TSV, xlsx or Parquet file, or a folder with one feature file a bag.

    An option that does not apply to the file's format is refused.

    Parameters
    ----------
    path : str or path
        The file. Its suffix names the format; ``.txt`` and ``.data`` are tables too, or MILL's sparse
        rows, or blocks that start with ``>id``. A folder's ``.h5`` or ``.npy`` files are one bag each, and
        are read only when they are used.
    labels : str or path, optional
        A second file: a Mulan XML for an ARFF, a MAT file for a MAT file, a table for a table or a folder.
        ``label_columns`` then applies to it, and for a folder so does ``bag_column``.
    labelled : bool
        False reads only the bags, so that unknown or missing labels do not stop the read.
    encoding : str
        The text encoding of an ARFF file or a text table.
    bags_variable, labels_variable, index_variable : str, optional
        The variables of a MAT file that hold the bags, the labels and each instance's bag number.
        Needed only where their names leave a doubt.
    pad : bool
        Widen the sparse bags of a MAT file with zeros, to the widest of them.
    bag_column : str or int, optional
        The column of bag ids, by name or by position from 0 (negative from the end).
    label_columns : list of str or int, optional
        The 0/1 label columns, or one column that lists tags. By default the last 0/1 columns.
    feature_columns : list of str or int, optional
        The feature columns, in the order wanted. By default all that have no other role.
    instance_label_column : str or int, optional
        The column with each row's true label, for scoring. By default one named ``instance_label``.
    header : bool
        Whether a row of the table names its columns.
    decimal : {".", ","}, optional
        The decimal mark. Needed only where numbers such as 1,234 leave it open.
    sheet, labels_sheet : str or int, optional
        The name or position of the sheet in ``path``, and of that in ``labels``. Needed only where
        several sheets of a workbook have content.
    tag_separator : str, optional
        What separates the tags in a cell. By default a comma, a semicolon, a bar or a line break.
    skip_unreadable : bool
        Leave out, with a warning, a folder's files that cannot be read. This checks every file's values.
    key_column : str or int, optional
        The column of bag ids in ``labels``. Needed only where several could be it.
    uncertain : {"absent", "present", "refuse"}, optional
        How labels such as ``?``, or -1 beside 0, count. By default they are unknown: NaN.
    group_column : str or int, optional
        The column of patients or other groups. By default one with a name such as ``patient`` or ``case_id``.
    keep_unlisted : bool
        Keep a folder's files that have no row in ``labels``, with unknown labels.
    exclude : list of str, optional
        Patterns of files and folders to leave out, such as ``Trash`` or ``*_old.h5``.

    Returns
    -------
    Dataset
        The bags, with labels of shape (n_bags, n_labels) and the names that the file gives.

    Raises
    ------
    ValueError, OSError
        With one line that names the file and the cause.
    """
    arguments = dict(locals())
    file = Path(path)
    suffix = file.suffix.lower()
    if suffix not in _READERS and not file.is_dir():
        if not suffix:
            file.stat()  # It may be a mistyped folder.
        raise ValueError(
            f"{file}: no reader fits; a data file's name must end in one of {', '.join(_READERS)}"
        )
    kind, module, function = _SLIDES if file.is_dir() else _READERS[suffix]
    given: dict[str, Any] = {}
    for entry in READER_OPTIONS:
        if entry.applies_to & Input.FILE and entry.is_given(value := arguments[entry.name]):
            if kind not in entry.applies_to:
                what = "feature files" if kind is Input.SLIDES else f"{suffix} files"
                raise OptionError(f"{file}: " + option(entry.name) + f" does not apply to {what}")
            given[entry.name] = Path(value) if entry.value is Value.PATH else value
    if kind is Input.SLIDES:
        given["keep_unlisted"] = keep_unlisted
    read = getattr(import_module(f"cmiml_numba.{module}"), function)
    if suffix in (".csv", ".tsv", ".txt", ".data"):
        lines = first_lines(file, encoding)
        read = read_blocks if is_blocks(lines) else read_sparse_rows if is_sparse(lines, given) else read
    with _naming(file):
        data: Dataset = read(file, labelled=labelled, **given)
    if suffix != ".npz":
        data.name = file.resolve().name if file.is_dir() else file.stem
    return data


def write_dataset(data: Dataset, path: str | os.PathLike[str]) -> None:
    """Write an ARFF, MAT, NPZ, CSV or TSV file, which :func:`read_dataset` reads back with no options.

    Parameters
    ----------
    data : Dataset
        The bags, labels and names. ARFF cannot hold instance labels, and only NPZ holds pixel counts.
        The others leave ``instance_tags`` out too, with a warning.
    path : str or path
        The file. Its suffix names the format. An earlier file stays whole if the writing fails.
    """
    file = Path(path)
    if not isinstance(data, Dataset):
        raise ValueError(f"{file}: only a Dataset can be written, not {type(data).__name__}")
    check_written_suffix(file)
    if data.instance_tags is not None and file.suffix.lower() != ".npz":
        warnings.warn(f"{file}: this format cannot hold the instance tags; .npz does", stacklevel=2)
        data = copy(data)
        data.instance_tags = None
    if isinstance(data.bags, FileBags) and data.bags.coordinates(0) is not None:
        warnings.warn(f"{file}: this format cannot hold the instances' coordinates", stacklevel=2)
    if file.suffix.lower() != ".npz" and (data.groups or data.tags.classes):
        warnings.warn(f"{file}: this format cannot hold groups or class columns; .npz does", stacklevel=2)
    if file.suffix.lower() == ".mat" and np.isnan(data.labels).any():
        raise ValueError(f"{file}: a MAT file cannot hold unknown labels; write .npz, .arff or .csv instead")
    _check_readable_size(data, file)
    module, function = _WRITERS[file.suffix.lower()]
    write = getattr(import_module(f"cmiml_numba.{module}"), function)
    with _naming(file), replacing(file) as draft:
        try:
            write(data, draft)
        except ValueError as error:
            raise ValueError(str(error).replace(str(draft), str(file))) from error
        except OSError as error:  # A full disk names no file.
            raise OSError(error.errno, error.strerror or str(error), str(file)) from error


def _check_readable_size(data: Dataset, file: Path) -> None:
    """Refuse at once what the reader would refuse later."""
    n_instances, n_labels, width = int(data.bags.offsets[-1]), len(data.label_names), data.bags.n_features
    if file.suffix.lower() in TABLE_SUFFIXES:
        n_values = (n_instances + 1) * (1 + width + n_labels + (data.instance_labels is not None))
    else:
        n_labelled = len(data) if data.instance_tags is None else n_instances
        n_values = max(n_instances * width, n_labelled * n_labels)
    check_dense_size(file, "it could not be read back, as the data", n_values)


def check_written_suffix(file: Path) -> None:
    if file.suffix.lower() not in _WRITERS:
        raise ValueError(f"{file}: the name of a file to write must end in one of {', '.join(_WRITERS)}")


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """Put the file's name before each complaint, so that the readers need not carry it around."""
    try:
        yield
    except ValueError as error:
        cause = one_line(text_of(error))
        if str(file) not in str(cause):
            cause = f"{file}{',' if str(cause).startswith('line ') else ':'} " + cause
        raise value_error(cause) from error
