"""A check of a v5 MAT file's skeleton.

SciPy's reader allocates whatever size a file claims, and an unknown type code crashes the interpreter.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cmiml_numba.runtime.memory import check_dense_size

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_COMPLEX_FLAG = 0x800
_CHUNK_BYTES = 1 << 14


def check_layout(path: Path) -> list[tuple[str, str | None]]:
    """Raise ValueError unless each element has a known type, lies inside its parent and keeps the limit.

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
