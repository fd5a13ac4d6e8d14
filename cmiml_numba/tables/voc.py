"""PASCAL VOC's lists, one for each class and split, and its XML files, one for each image."""

import io
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DTDForbidden
from defusedxml.ElementTree import iterparse

from cmiml_numba.data.frames.marks import counts_as_present
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.tag_lists import whole_tags
from cmiml_numba.data.names import match_names
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of
from cmiml_numba.tables.text_files import PLAIN_TABLE, read_text

MOST_XML_BYTES = 16_000_000
MOST_LIST_BYTES = 200_000_000
MOST_DEPTH = 32

_SPLITS = ("train", "val", "trainval", "test")
_MARKED = re.compile(r"(.*\S)\s++(-1|0|\+?1)")
_YOLO = re.compile(r"^names:|\A\d+( [01](\.\d+)?){4}", re.MULTILINE)
Marks = dict[str, dict[str, int]]  # by image and class: 1 present, -1 absent, 0 present but difficult


def refuse_yolo(path: Path) -> None:
    """Its files have a class's number and a box or an outline on each line, and a YAML file of the names."""
    files = islice(path.rglob("*.txt"), 20) if path.is_dir() else [path] * (path.suffix in (".yaml", ".yml"))
    for file in filter(Path.is_file, files):
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            if _YOLO.search(lines.read(100_000)):
                raise ValueError(f"{path}: this is YOLO's format, which is not read; {PLAIN_TABLE}")


def is_voc(path: Path) -> bool:
    """A text file is VOC's if it is named as a class's list is, or as a split that has such lists."""
    if path.is_dir() or path.suffix.lower() == ".xml":
        return True
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(1000).strip()
    if re.fullmatch(r"[^\s,;]+\s+(-1|0|1)", first):
        return "_" in path.stem and path.stem.rpartition("_")[2] in _SPLITS
    return bool(re.fullmatch(r"[^\s,;]+", first) and _lists_of_split(path))


def voc_tags(path: Path, is_item: Callable[[str], bool], uncertain: str | None, encoding: str) -> TagColumns:
    files = _files(path)
    classes: list[str] = []
    if files[0].suffix.lower() == ".xml":
        marks = _xml_marks(path, files, is_item, encoding)
    else:
        marks, classes = _list_marks(path, files, encoding)
        _add_boxes(path, marks, classes, is_item, encoding)
    difficult = [f"{image}, {name}" for image, row in marks.items() for name, mark in row.items() if not mark]
    is_counted = uncertain is None or counts_as_present(path, "difficult objects", difficult, uncertain)
    least = 0 if is_counted else 1
    tags = [[name for name, mark in row.items() if mark >= least] for row in marks.values()]
    table = whole_tags(path, list(marks), tags, classes)
    if uncertain != "absent":
        # Nobody has looked at an image that a class's list lacks.
        positions = dict(zip(classes, match_names(classes, table.names), strict=True))
        rows = enumerate(marks.values())
        table.doubted = [(k, positions[name] or 0) for k, row in rows for name in classes if name not in row]
    return table


def _add_boxes(
    path: Path, marks: Marks, classes: list[str], is_item: Callable[[str], bool], encoding: str
) -> None:
    """CVAT's lists have only the tags of whole images.

    A class that is drawn as boxes is absent in all of them.
    """
    unlisted = {name for name in classes if all(row.get(name, -1) < 0 for row in marks.values())}
    files = _with_suffix(path / "Annotations", "**/*", ".xml") if unlisted and path.is_dir() else []
    for image, row in _xml_marks(path, files, is_item, encoding).items() if files else ():
        listed = marks.get(image, marks.get(image.rpartition(".")[0], {}))
        listed.update({name: mark for name, mark in row.items() if name in unlisted})


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return (path.suffix.lower() == ".txt" and _lists_of_split(path)) or [path]
    for place in (path / "ImageSets" / "Main", path / "Main", path / "Annotations", path):
        if place.name == "Main" and any(place.glob("*_*.txt")):
            return _with_suffix(place, "*", ".txt")
        if place.name != "Main" and (found := _with_suffix(place, "**/*", ".xml")):
            return found
    if found := _with_suffix(path, "*", ".txt"):
        return found
    suffixes = sorted({file.suffix for file in path.rglob("*") if file.suffix})
    raise ValueError(f"{path}: no reader fits this folder of {listed(suffixes) or 'no'} files; {PLAIN_TABLE}")


def _with_suffix(folder: Path, pattern: str, suffix: str) -> list[Path]:
    return sorted(
        file
        for file in folder.glob(pattern)
        if file.suffix.lower() == suffix
        and not any(p.startswith(".") for p in file.relative_to(folder).parts)
    )


def _lists_of_split(path: Path) -> list[Path]:
    if path.stem.rpartition("_")[2] in _SPLITS and path.stem not in _SPLITS:
        return []  # It is a class's list, as "plant_val" is beside "potted_plant_val".
    return [file for file in _with_suffix(path.parent, "*", ".txt") if file.stem.endswith(f"_{path.stem}")]


def _list_marks(path: Path, files: list[Path], encoding: str) -> tuple[Marks, list[str]]:
    stems = {file.stem for file in files} | {path.stem}
    by_split: dict[str, Marks] = {}
    unread = []
    for file in files:
        _check_size(file, MOST_LIST_BYTES)
        # Both a class and a split may have "_" in their names.
        cuts = [match.start() for match in re.finditer("_", file.stem)]
        cut = next((k for k in cuts if file.stem[k + 1 :] in _SPLITS), None)
        cut = cut or next((k for k in cuts if file.stem[k + 1 :] in stems), cuts[-1] if cuts else 0)
        lines = _marked_lines(file, encoding) if cut else []
        if not lines:
            unread.append(file)
        for number, image, mark in lines:
            row = by_split.setdefault(file.stem[cut + 1 :], {}).setdefault(image, {})
            if row.setdefault(file.stem[:cut], mark) != mark:
                raise ValueError(f"{file}, line {number}: {image[:80]!r} has another mark on an earlier line")
    others = [file.name for file in unread if file.stem not in (*by_split, *_SPLITS)]
    warn_of(path, "files ignored, as they are no list of a class, such as cat_train.txt", others)
    # VOC's test lists mark everything 0 where the answers are secret.
    secret = [split for split, marks in by_split.items() if not any(any(r.values()) for r in marks.values())]
    warn_of(path, "splits left out, as all their marks are 0", secret)
    joined: Marks = {}
    for split in (split for split in by_split if split not in secret):
        for image, row in by_split[split].items():
            for name, mark in row.items():
                if joined.setdefault(image, {}).setdefault(name, mark) != mark:
                    raise ValueError(
                        f"{path}: {name}_{split}.txt and another split disagree on {image[:80]!r}"
                    )
    if not joined:
        raise ValueError(
            f"{path}: its text files neither list tags nor mark images with 1 and -1; {PLAIN_TABLE}"
        )
    classes = sorted({name for row in joined.values() for name in row})
    return joined, classes


def _marked_lines(file: Path, encoding: str) -> list[tuple[int, str, int]]:
    """Each line's number, image and mark; nothing for a file with no marks, such as a split's list."""
    lines = [(k, line.strip()) for k, line in enumerate(read_text(file, encoding).splitlines(), 1)]
    found = [(number, line, _MARKED.fullmatch(line[:5000])) for number, line in lines if line]
    marked = [(number, match[1], int(match[2])) for number, _, match in found if match]
    for number, line, match in found if marked else []:
        if not match or len(line) > 5000:
            raise ValueError(f"{file}, line {number}: {line[:60]!r} is not an image's name and 1, 0 or -1")
    return marked


def _xml_marks(path: Path, files: list[Path], is_item: Callable[[str], bool], encoding: str) -> Marks:
    marks: Marks = {}
    others, renamed = [], []
    folder = files[0].parent
    while not all(file.is_relative_to(folder) for file in files):
        folder = folder.parent
    for file in files:
        root = _xml(file, encoding)
        if root.tag != "annotation":
            others.append(file.name)
            continue
        # VOC pairs files by name. The name within is often that of the photo before it was renamed.
        image = file.relative_to(folder).with_suffix("").as_posix()
        stated = PureWindowsPath((root.findtext("filename") or "").strip())
        if stated.name and file.stem not in (stated.name, stated.stem) and is_item(stated.name):
            if is_item(image):
                renamed.append(file.name)
            else:
                image = stated.name
        elif stated.stem == file.stem and is_item(image + stated.suffix):
            image += stated.suffix
        if image in marks:
            raise ValueError(f"{file}: another XML file is also about {image[:80]!r}")
        marks[image] = _objects(file, root)
    if not marks:
        raise ValueError(
            f"{path}: no reader fits XML whose outer element is <{root.tag[:40]}>; {PLAIN_TABLE}"
        )
    warn_of(path, "XML files ignored, as their outer element is not <annotation>", others)
    warn_of(path, "XML files paired by their own name, though their <filename> is another photo's", renamed)
    return marks


def _objects(file: Path, root: Element) -> dict[str, int]:
    """An object's parts, such as a person's hands, are no tags."""
    marks: dict[str, int] = {}
    for number, found in enumerate(root.findall("object"), 1):
        name, difficult = ((found.findtext(field) or "").strip() for field in ("name", "difficult"))
        if not name:
            raise ValueError(f"{file}: object {number} has no <name>")
        if (found.findtext("deleted") or "").strip() != "1":
            marks[name] = max(marks.get(name, 0), int(difficult.lower() not in ("1", "true")))
    return marks


def _xml(file: Path, encoding: str) -> Element:
    _check_size(file, MOST_XML_BYTES)
    # An XML file states its own encoding, unless the user knows better.
    source = (
        io.BytesIO(file.read_bytes()) if encoding == "utf-8-sig" else io.StringIO(read_text(file, encoding))
    )
    depth, root = 0, Element("")
    try:
        for event, root in iterparse(source, ("start", "end"), forbid_dtd=True):  # noqa: B007
            depth += 1 if event == "start" else -1
            if depth > MOST_DEPTH:
                raise ValueError(f"it is nested more deeply than the limit of {MOST_DEPTH}")
    except DTDForbidden as error:
        raise ValueError(f"{file}: this has a DOCTYPE, which VOC's files do not") from error
    except (ParseError, LookupError, ValueError) as error:
        raise OptionError(
            f"{file}: this XML cannot be read: {error}; if it is not damaged, give its " + option("encoding")
        ) from error
    return root


def _check_size(file: Path, most: int) -> None:
    if file.stat().st_size > most:
        raise ValueError(f"{file}: this is larger than the limit of {most:,} bytes")
