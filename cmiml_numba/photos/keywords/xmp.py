"""An XMP packet's lists of keywords. They are changed in place, so that every other byte stays."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.sax.saxutils import escape, quoteattr

from defusedxml import DTDForbidden
from defusedxml.ElementTree import DefusedXMLParser

from cmiml_numba.photos.keywords.lists import PROPERTIES, Lists, Property

MOST_BYTES = 16_000_000
MOST_KEYWORDS = 5_000
MOST_CHARACTERS = 1_000
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_RDF = f"{{{_RDF_NAMESPACE}}}"
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF_NAMESPACE}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
""".encode()

# Programs differ on a namespace's last slash.
_BY_NAME = {
    f"{{{prop.namespace.rstrip('/')}{end}}}{prop.name}": prop for prop in PROPERTIES for end in ("", "/")
}
# These only find the ends of markup that the parser has accepted.
_TAG = re.compile(rb"""</?([^\s/>]+)(?:[^>"']|"[^"]*"|'[^']*')*+>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")

_Edit = tuple[int, int, bytes]  # a range of bytes, and what replaces it


class _Builder(TreeBuilder):
    """Builds the tree, and notes the byte at which each element's tags start."""

    def __init__(self) -> None:
        super().__init__()
        self.opens: dict[Element, int] = {}
        self.closes: dict[Element, int] = {}
        self.reader = DefusedXMLParser(target=self, forbid_dtd=True)

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        element = super().start(tag, attrs)
        self.opens[element] = self.reader.parser.CurrentByteIndex
        return element

    def end(self, tag: str, /) -> Element:
        element = super().end(tag)
        self.closes[element] = self.reader.parser.CurrentByteIndex
        return element


class Packet:
    """The XMP of a sidecar or a photo. ``source`` is the file that errors name."""

    def __init__(self, data: bytes, source: Path) -> None:
        if len(data) > MOST_BYTES:
            raise ValueError(f"{source}: its XMP is larger than the limit of {MOST_BYTES:,} bytes")
        self.data, self.source, self._tree = data, source, _Builder()
        try:
            self._tree.reader.feed(data)
            root = self._tree.reader.close()
        except DTDForbidden as error:
            raise ValueError(f"{source}: its XMP has a DOCTYPE, which XMP does not allow") from error
        except (ParseError, LookupError, ValueError) as error:
            cause = error if data.strip() else "it is empty"
            raise ValueError(f"{source}: its XMP is damaged: {cause}") from error
        self._roots: list[Element] = list(root.iter(f"{_RDF}RDF"))
        if not self._roots:
            raise ValueError(f"{source}: this is XML but not XMP, as it has no rdf:RDF element")
        # Deeper properties describe something else, such as a face or a source file.
        self._descriptions = [description for rdf in self._roots for description in rdf]
        self.lists = self._read()

    def _read(self) -> Lists:
        lists: Lists = {}
        for description in self._descriptions:
            found = [(name, [text]) for name, text in description.items() if name in _BY_NAME]
            found += [
                (child.tag, [_text(item) for item in list(child.iter(f"{_RDF}li")) or [child]])
                for child in description
                if child.tag in _BY_NAME
            ]
            for name, texts in found:
                lists.setdefault(_BY_NAME[name], []).extend(text for text in texts if text.strip())
        for entries in lists.values():
            if len(entries) > MOST_KEYWORDS or any(len(entry) > MOST_CHARACTERS for entry in entries):
                raise ValueError(
                    f"{self.source}: the limit is {MOST_KEYWORDS:,} keywords "
                    f"of {MOST_CHARACTERS:,} characters each"
                )
        return lists

    def holding(self, lists: Lists) -> bytes:
        """The packet with these lists in place of its own."""
        refusal = ValueError(f"{self.source}: its keywords cannot be changed safely; save it as UTF-8 XMP")
        if b"\0" in self.data:  # UTF-16
            raise refusal
        edits, new = [], {}
        for prop, entries in lists.items():
            if entries != self.lists.get(prop):
                if (array := self._only_array(prop)) is not None:
                    edits += self._refill(array, entries)
                else:
                    edits += self._removals({name for name in _BY_NAME if _BY_NAME[name] is prop})
                    new[prop] = entries
        if new:
            edits.append(
                self._append(
                    self._roots[0],
                    self._description(_list_lines(new), {prop.prefix: prop.namespace for prop in new}),
                )
            )
        data = self._edited(edits)
        result = Packet(data, self.source).lists
        if any(set(result.get(prop, [])) != set(entries) for prop, entries in lists.items()):
            raise refusal
        return data

    def names(self) -> set[str]:
        """Of all its properties, as ``{namespace}name``."""
        return {
            name for node in self._descriptions for name in (*node.attrib, *(child.tag for child in node))
        }

    def value(self, name: str) -> str | None:
        """Of a property that is plain text."""
        found = (node.get(name) or node.findtext(name) for node in self._descriptions)
        return next(filter(None, found), None)

    def edited(
        self, removed: Set[str], lines: Sequence[str] = (), namespaces: Mapping[str, str] | None = None
    ) -> Packet:
        """Without the properties of these names, and with those that the ``lines`` of XML state."""
        edits = list(self._removals(removed))
        if lines:
            edits.append(self._append(self._roots[0], self._description(lines, dict(namespaces or {}))))
        return Packet(self._edited(edits), self.source)

    def _edited(self, edits: list[_Edit]) -> bytes:
        pieces, done = [], 0
        for start, stop, text in sorted(edits):
            pieces += [self.data[done:start], text]
            done = stop
        return b"".join([*pieces, self.data[done:]])

    def _elements(self, prop: Property) -> list[Element]:
        return [child for parent in self._descriptions for child in parent if _BY_NAME.get(child.tag) is prop]

    def _only_array(self, prop: Property) -> Element | None:
        """The property's rdf:Bag or rdf:Seq, if it is written once and in the usual way."""
        elements = self._elements(prop)
        as_attribute = any(_BY_NAME.get(name) is prop for node in self._descriptions for name in node.attrib)
        if len(elements) != 1 or len(elements[0]) != 1 or as_attribute:
            return None
        return elements[0][0] if elements[0][0].tag in (f"{_RDF}Bag", f"{_RDF}Seq") else None

    def _refill(self, array: Element, entries: list[str]) -> list[_Edit]:
        if not entries:
            # exiftool reads white space within a list as a keyword.
            opening = self._tag(self._tree.opens[array])
            return [(opening.start(), self._removal(array)[1], opening[0].rstrip(b"/>") + b"/>")]
        wanted, present = set(entries), set(map(_text, array))
        edits = [self._removal(item) for item in array if _text(item) not in wanted]
        name = self._tag(self._tree.opens[array])[1].decode()[: -len("Bag")] + "li"
        indent = self._indent(array[0]) if len(array) else self._indent(array) + " "
        items = [f"{indent}<{name}>{escape(entry)}</{name}>" for entry in entries if entry not in present]
        return [*edits, self._append(array, "".join(items))]

    def _removals(self, names: Set[str]) -> Iterator[_Edit]:
        for description in self._descriptions:
            yield from (self._removal(child) for child in description if child.tag in names)
            found = _ATTRIBUTE.finditer(self.data, *self._tag(self._tree.opens[description]).span())
            written = [match for match in found if match[1].split(b":")[0] != b"xmlns"]
            for name, match in zip(description.attrib, written, strict=True):
                if name in names:
                    yield (*match.span(), b"")

    def _description(self, lines: Sequence[str], namespaces: dict[str, str]) -> str:
        # All the descriptions of a packet must be about the same thing.
        about = next(filter(None, (node.get(f"{_RDF}about") for node in self._descriptions)), "")
        if self._tag(self._tree.opens[self._roots[0]])[1] != b"rdf:RDF":
            namespaces["rdf"] = _RDF_NAMESPACE
        declared = "".join(f' xmlns:{prefix}="{uri}"' for prefix, uri in namespaces.items())
        opening = f"<rdf:Description rdf:about={quoteattr(about)}{declared}>"
        indent = self._indent(self._roots[0]) + " "
        return "".join(
            indent + line for line in [opening, *(f" {line}" for line in lines), "</rdf:Description>"]
        )

    def _removal(self, element: Element) -> _Edit:
        last = self._tag(self._tree.opens[element])
        if not last[0].endswith(b"/>"):
            last = self._tag(self._tree.closes[element])
        return self._before_space(self._tree.opens[element]), last.end(), b""

    def _append(self, element: Element, text: str) -> _Edit:
        tag = self._tag(self._tree.opens[element])
        if tag[0].endswith(b"/>"):
            return tag.end() - 2, tag.end(), b">%s</%s>" % ((text + self._indent(element)).encode(), tag[1])
        end = self._before_space(self._tree.closes[element])
        return end, end, text.encode()

    def _tag(self, start: int) -> re.Match[bytes]:
        match = _TAG.match(self.data, start)
        assert match is not None
        return match

    def _before_space(self, position: int) -> int:
        while self.data[position - 1 : position].isspace():
            position -= 1
        return position

    def _indent(self, element: Element) -> str:
        """The line break and spaces before an element."""
        start = self._tree.opens[element]
        return self.data[self._before_space(start) : start].decode()


def _list_lines(lists: Lists) -> list[str]:
    lines = []
    for prop, entries in lists.items():
        items = [f"  <rdf:li>{escape(entry)}</rdf:li>" for entry in entries]
        array = (
            [f" <rdf:{prop.array}>", *items, f" </rdf:{prop.array}>"] if items else [f" <rdf:{prop.array}/>"]
        )
        lines += [f"<{prop.prefix}:{prop.name}>", *array, f"</{prop.prefix}:{prop.name}>"]
    return lines


def read_sidecar(path: Path) -> Packet:
    with path.open("rb") as file:
        return Packet(file.read(MOST_BYTES + 1), path)


def _text(item: Element) -> str:
    # A keyword with qualifiers has its text in rdf:value.
    text = item.findtext(f".//{_RDF}value") or item.get(f"{_RDF}value") or item.text or ""
    # An editor may have put the text on a line of its own. Otherwise spaces belong to the keyword.
    return text.strip() if "\n" in text else text
