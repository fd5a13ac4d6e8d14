"""The variables of MATLAB files, v5 and v7.3."""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from scipy import sparse

from cmiml_numba.runtime.extras import needing
from cmiml_numba.runtime.memory import check_dense_size

# How files start that Octave has saved in its own forms, under the same suffix.
_OCTAVE = (b"# Created by Octave", b"# name:", b"Octave-1-", b"\x89HDF", b"\x1f\x8b")
_NUMERIC_CLASSES = {"double", "single", "logical"} | {
    f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)
}
_CONVERTERS = {
    "string": "cellstr",
    "categorical": "cellstr for names or onehotencode for labels",
    "table": "table2array",
}
# The layout of a v5 file.
_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_COMPLEX_FLAG = 0x800
_CHUNK_BYTES = 1 << 14


def read_variables(path: str | Path) -> dict[str, Any]:
    """The variables of a MAT file. The fields of a struct appear as ``struct.field``."""
    path = Path(path)
    with path.open("rb") as file, warnings.catch_warnings():
        header = file.read(_HEADER_BYTES)
        if header.startswith(_OCTAVE):
            raise ValueError(
                f"{path}: this is text, gzip or plain HDF5, as Octave saves, and no MAT file; "
                "in Octave, use save -v7"
            )
        file.seek(0)
        # SciPy only warns of a variable that is unreadable or there twice.
        warnings.filterwarnings("error", category=UserWarning)
        warnings.filterwarnings("error", category=RuntimeWarning)
        try:
            version, _ = scipy.io.matlab.matfile_version(file)
            if version == 2:
                stored = read_hdf5_variables(path)
            elif version == 1:
                stored = _v5_variables(path, file, "utf-16-le" if header.endswith(b"IM") else "utf-16-be")
            else:
                stored = scipy.io.loadmat(file)
            variables: dict[str, Any] = {}
            for name, value in stored.items():
                if not name.startswith("__"):
                    _collect(name, value, variables)
            return variables
        except Exception as error:  # neither SciPy nor h5py has one type for damage
            if isinstance(error, ValueError | ImportError) and str(error).startswith(f"{path}: "):
                raise
            cause = " ".join(str(error).split())
            raise ValueError(f"{path}: not a MAT file, or a damaged one: {cause}") from error


def _v5_variables(path: Path, file: BinaryIO, codec: str) -> dict[str, Any]:
    classes = check_layout(path)
    plain = [name for name, matlab_class in classes if matlab_class is None]
    try:
        stored = scipy.io.loadmat(file, variable_names=plain, uint16_codec=codec)
    except TypeError as error:
        if "buffer is too small" not in str(error):
            raise
        raise ValueError(
            f"{path}: an array is cut short, or a text has a character beyond U+FFFF, such as an emoji; "
            "for those, save with -v7.3"
        ) from error
    return stored | {name: Unreadable(matlab_class) for name, matlab_class in classes if matlab_class}


def check_layout(path: Path) -> list[tuple[str, str | None]]:
    """Raise ValueError unless each element has a known type, lies inside its parent and keeps the limit.

    SciPy's reader of v5 files allocates whatever size is claimed, and an unknown type crashes Python.
    Returns each variable's name, with its class if it is an object. SciPy calls all of those "None".
    """
    content = memoryview(path.read_bytes())
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    variables = list(_elements(content[_HEADER_BYTES:], order))
    n_bytes = n_values = 0
    names = []
    for kind, body in variables:
        if kind == _COMPRESSED:
            inflater = zlib.decompressobj()
            for start in range(0, len(body), _CHUNK_BYTES):
                n_bytes += len(inflater.decompress(body[start : start + _CHUNK_BYTES]))
                check_dense_size(path, "the compressed variables", n_bytes // 8)
    for kind, body in variables:
        if kind == _COMPRESSED:
            kind, body = next(_elements(memoryview(zlib.decompress(body)), order))
        if kind != _MATRIX:
            raise ValueError(f"a variable has the type code {kind}")
        n_values += _count_values(body, order)
        check_dense_size(path, "the variables", n_values)
        if body:
            names.append(_name_and_class(body, order))
    return names


def _name_and_class(matrix: memoryview, order: str) -> tuple[str, str | None]:
    flags, *parts = (body for _, body in islice(_elements(matrix, order), 4))
    if struct.unpack_from(f"{order}I", flags)[0] & 0xFF == _OPAQUE:
        return str(parts[0], "latin1"), str(parts[2], "latin1")
    return str(parts[1], "latin1"), None


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start < len(content):
        if len(content) - start < 8:
            raise ValueError("it is cut short")
        kind, size = struct.unpack_from(f"{order}II", content, start)
        if kind >> 16:  # a small data element: its tag and up to four bytes of data fit in eight bytes
            kind, size, first, following = kind & 0xFFFF, kind >> 16, start + 4, start + 8
        else:
            first = start + 8
            following = first + size + (0 if kind == _COMPRESSED else -size % 8)
        if first + size > min(len(content), following):
            raise ValueError("it is cut short")
        yield kind, content[first : first + size]
        start = following


def _count_values(matrix: memoryview, order: str) -> int:
    if not matrix:
        return 0
    parts = list(_elements(matrix, order))
    kinds = [kind for kind, _ in parts]
    if len(parts) < 3 or len(parts[0][1]) != 8 or not set(kinds) <= {*_PLAIN_TYPES, _MATRIX}:
        raise ValueError("an array has parts of unknown type")
    (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
    array_class, n_values = flags & 0xFF, 0
    if array_class == _OPAQUE:
        n_plain, n_children = 4, 1
    else:
        shape = struct.unpack(f"{order}{len(parts[1][1]) // 4}i", parts[1][1])
        n_values = 0 if array_class == _SPARSE else math.prod(shape)
        if len(shape) < 2 or min(shape) < 0 or n_values > len(matrix):
            raise ValueError(f"an array claims the shape {shape[:4]}, which it does not hold")
        n_plain, n_children = _expected_parts(array_class, flags, n_values, parts, order)
    if len(kinds) != n_plain + n_children or _MATRIX in kinds[:n_plain] or set(kinds[n_plain:]) - {_MATRIX}:
        raise ValueError("an array lacks some of its parts")
    return n_values + sum(_count_values(body, order) for _, body in parts[n_plain:])


def _expected_parts(
    array_class: int, flags: int, n_values: int, parts: list[tuple[int, memoryview]], order: str
) -> tuple[int, int]:
    """How many plain elements an array has, counting flags, shape and name, and how many arrays follow."""
    if array_class in (_CELL, _FUNCTION):
        return 3, n_values if array_class == _CELL else 1
    if array_class in (_STRUCT, _OBJECT):
        n_plain = 5 if array_class == _STRUCT else 6
        (name_length,) = struct.unpack(f"{order}i", parts[n_plain - 2][1])
        return n_plain, n_values * (len(parts[n_plain - 1][1]) // max(name_length, 1))
    imaginary = bool(flags & _COMPLEX_FLAG) and array_class != _CHAR
    return (6 if array_class == _SPARSE else 4) + imaginary, 0


def _marked(value: Any) -> Any:
    """The value, or what stands for it if it is an object within a struct or a cell."""
    if not isinstance(value, scipy.io.matlab.MatlabOpaque):
        return value
    return Unreadable(value["s2"].item().decode("latin1") if "s2" in value.dtype.names else "object")


def _collect(name: str, value: Any, variables: dict[str, Any]) -> None:
    value = _marked(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        for index, cell in np.ndenumerate(value):
            if (mark := _marked(cell)) is not cell:
                value[index] = mark
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            _collect(f"{name}.{field}", value[field].item(), variables)
        return
    for item in value.flat if isinstance(value, np.ndarray) and value.dtype == object else [value]:
        if sparse.issparse(item) and item.format == "csc":
            _check_indices(item)
    variables[name] = value


def _check_indices(matrix: Any) -> None:
    """SciPy trusts the indices, and would write outside the dense array."""
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr) < 0).any():  # which check_format skips in a matrix without values
        raise ValueError("the columns of a sparse matrix are out of order")


def read_hdf5_variables(path: Path) -> dict[str, Any]:
    """Values that cannot be bags, labels or names, such as cells within cells, are None."""
    with needing("formats", f"{path}: MAT v7.3 files"):
        import h5py
    with h5py.File(path, "r") as file:
        return _Reader(path, file).fields(file, "")


class _Reader:
    """Reads arrays, and checks their total size, since many small ones can exhaust the memory too."""

    def __init__(self, path: Path, file: Any) -> None:
        self.path, self.file = path, file
        self.n_values = 0
        self.structs_seen: set[Any] = set()

    def fields(self, group: Any, prefix: str) -> dict[str, Any]:
        import h5py

        if group.id in self.structs_seen:
            raise ValueError(f"the struct {prefix[:-1]!r} is linked twice")
        self.structs_seen.add(group.id)
        variables: dict[str, Any] = {}
        for name in group:
            if name.startswith("#"):
                continue
            if isinstance(group.get(name, getlink=True), h5py.SoftLink | h5py.ExternalLink):
                raise ValueError(f"{name!r} is a link, which MATLAB does not write")
            node = group[name]
            if _class_of(node) == "struct" and isinstance(node, h5py.Group):
                variables |= self.fields(node, f"{prefix}{name}.")
            else:
                variables[prefix + name] = self.cells(node) if _class_of(node) == "cell" else self.value(node)
        return variables

    def cells(self, node: Any) -> np.ndarray:
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0), dtype=object)
        references = self.array(node)
        cells = np.empty(references.shape, dtype=object)
        for index, reference in np.ndenumerate(references):
            cells[index] = self.value(self.file[reference])
        return cells

    def value(self, node: Any) -> Any:
        matlab_class = _class_of(node).replace("canonical empty", "double")  # a cell that was never assigned
        if matlab_class != "char" and matlab_class not in _NUMERIC_CLASSES:
            return None if matlab_class in ("", "cell", "struct") else Unreadable(matlab_class)
        if "MATLAB_sparse" in node.attrs:
            return self.sparse_matrix(node)
        if node.attrs.get("MATLAB_empty"):
            return np.empty(0, dtype=str) if matlab_class == "char" else np.empty((0, 0))
        if matlab_class == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in self.array(node)])
        return self.array(node)

    def sparse_matrix(self, group: Any) -> Any:
        starts = self.array(group["jc"]).ravel().astype(np.int64)
        shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
        if starts[-1] == 0:  # MATLAB then stores no values
            return sparse.csc_array(shape)
        rows = self.array(group["ir"]).ravel().astype(np.int64)
        return sparse.csc_array((self.array(group["data"]).ravel(), rows, starts), shape=shape)

    def array(self, node: Any) -> np.ndarray:
        if node.external or node.is_virtual:
            raise ValueError("an array lies in another file, which MATLAB does not write")
        self.n_values += node.size * -(-node.dtype.itemsize // 8)
        check_dense_size(self.path, "the variables", self.n_values)
        return np.asarray(node[()]).T  # HDF5 lists MATLAB's axes in reverse


def _class_of(node: Any) -> str:
    name = node.attrs.get("MATLAB_class", "")
    return name.decode() if isinstance(name, bytes) else str(name)


@dataclass(frozen=True)
class Unreadable:
    """Stands for such a value, so that a file is refused only if it is needed."""

    matlab_class: str


def why_unreadable(name: str, value: Any) -> str | None:
    """The cause and the cure, if a variable is such an object or has one in a cell."""
    for item in value.flat if isinstance(value, np.ndarray) and value.dtype == object else [value]:
        if isinstance(item, Unreadable):
            cure = _CONVERTERS.get(item.matlab_class)
            return (
                f"{name!r} holds a MATLAB {item.matlab_class[:40]}, which only MATLAB can read; save it "
                f"again as a matrix or a cell array of characters{f' (with {cure})' if cure else ''}"
            )
    return None
