"""Small photos and sidecars, laid out as photo managers write them."""

from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.catalogue.file import FOLDER
from cmiml_numba.photos.keywords.xmp import read_sidecar

ODD_TAGS = [
    "<b>&amp;</b>",
    "]]><!--",
    "\"double\" 'single'",
    "=SUM(A1)",
    "boat, small; red",
    "either|or",
    "AC/DC",
    " spaces  around ",
    "tab\there",
    "猫",
    "قطة",
    "cafe\u0301",
    "🐈",
    "back\\slash",
]
_PROPERTIES = {
    "flat": "dc:subject",
    "lr": "lr:hierarchicalSubject",
    "digikam": "digiKam:TagsList",
    "microsoft": "MicrosoftPhoto:LastKeywordXMP",
}


def xmp(body="", attributes="", **lists):
    for name, entries in lists.items():
        array = "rdf:Seq" if name == "digikam" else "rdf:Bag"
        items = "".join(f"\n     <rdf:li>{escape(entry)}</rdf:li>" for entry in entries)
        body += f"\n   <{_PROPERTIES[name]}>\n    <{array}>{items}\n    </{array}>\n   </{_PROPERTIES[name]}>"
    return f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <!-- a comment -->
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=''
    xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:digiKam="http://www.digikam.org/ns/1.0/"
    xmlns:MicrosoftPhoto="http://ns.microsoft.com/photo/1.0/"
    xmlns:xmp="http://ns.adobe.com/xap/1.0/"
   xmp:Rating="4" xmp:Label="é > a&#xA;b" {attributes}>{body}
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


def photo(name, **lists):
    """An empty photo, with these lists in its own XMP."""
    Path(name).parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8)).save(name, **({"xmp": xmp(**lists)} if lists else {}))
    return Path(name)


def sidecar(name, data=None, **parts):
    Path(name).write_bytes(xmp(**parts) if data is None else data)
    return Path(name)


def read(**options):
    frame = cm.read_photos(".", keywords=True, **options).label_frame
    return {name: set(row.index[row == 1]) for name, row in frame.iterrows()}


def write(names, mode="set", **columns):
    return [str(path) for path in cm.write_keywords(names.split(), pd.DataFrame(columns), mode=mode)]


def lists_in(name):
    return {prop.name: entries for prop, entries in read_sidecar(Path(name)).lists.items()}


def files():
    return {
        path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and FOLDER not in path.parts
    }
