"""The variables of MATLAB files, v5 and v7.3."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from scipy import sparse

from cmiml_numba.formats.mat.v5 import check_layout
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


def read_variables(path: str | Path) -> dict[str, Any]:
    """The variables of a MAT file. The fields of a struct appear as ``struct.field``."""
    path = Path(path)
    with path.open("rb") as file, warnings.catch_warnings():
        header = file.read(128)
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
