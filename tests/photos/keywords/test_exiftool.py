"""exiftool reads what is written here, and the other way round."""

import os
import re
import shlex
import time
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import cmiml_numba as cm
from tests.photos.keywords.samples import ODD_TAGS, lists_in, photo, read, sidecar, write


def test_its_xmp_is_read_from_every_kind_of_file(exiftool):
    paths = [photo(f"a.{suffix}") for suffix in ("jpg", "png", "tif", "webp")]
    photo("b.bmp")
    flat = [f"-XMP-dc:Subject={tag}" for tag in ODD_TAGS if tag == tag.lstrip()]
    exiftool(*flat, "-HierarchicalSubject=animal|cat", "-TagsList=place/sea", *paths, "b.xmp")
    tags = {"animal", "cat", "place", "sea", *(tag for tag in ODD_TAGS if tag == tag.lstrip())}
    assert list(read().values()) == [tags] * 5


def test_its_iptc_is_read_in_the_declared_character_set(exiftool):
    paths = [photo(f"a.{suffix}") for suffix in ("jpg", "png", "tif")]
    exiftool("-CodedCharacterSet=UTF8", "-IPTC:Keywords=猫", "-IPTC:Keywords=été, là", *paths)
    assert list(read(encoding="cp1252").values()) == [{"猫", "été, là"}] * 3


def test_iptc_without_a_character_set_needs_the_encoding(exiftool):
    exiftool("-IPTC:Keywords=été", photo("a.jpg"))
    with pytest.raises(ValueError, match="a.jpg: the IPTC keyword.*encoding='cp1252'"):
        read()
    assert read(encoding="cp1252") == {"a.jpg": {"été"}}
    cm.write_keywords(["a.jpg"], [[1]], label_names=["cat"], encoding="cp1252")
    assert lists_in("a.jpg.xmp")["subject"] == ["été", "cat"]


def test_iptc_adds_what_the_xmp_lacks_but_not_its_own_shortened_copies(exiftool):
    long = "x" * 70
    exiftool("-IPTC:Keywords=old", photo("a.jpg", flat=["cat"]))
    exiftool(f"-IPTC:Keywords={long}", "-IPTC:Keywords=猫", photo("b.jpg", flat=[long, "猫"]))
    assert read() == {"a.jpg": {"cat", "old"}, "b.jpg": {long, "猫"}}


def test_xmp_too_large_for_one_jpeg_segment(exiftool):
    tags = {f"{number:0200}" for number in range(400)}
    exiftool(*(f"-XMP-dc:Subject={tag}" for tag in tags), photo("a.jpg"))
    assert read() == {"a.jpg": tags}


def test_it_reads_new_and_changed_sidecars(exiftool):
    paths = [photo(f"{name}.jpg") for name in "abc"]
    sidecar("b.jpg.xmp")
    exiftool("-Rating=3", "-Title=A <title>", "-Subject=cat", "-HierarchicalSubject=animal|cat", "c.jpg.xmp")
    report = ["-json", "-XMP:all", "-validate", "-warning", "-a"]
    before = exiftool(*report, "b.jpg.xmp", "c.jpg.xmp")
    written = cm.write_keywords(paths, pd.DataFrame(1, range(3), ODD_TAGS).assign(cat=0))
    new, *changed = exiftool(*report, *written)
    assert [found.pop("Subject") for found in (new, *changed)] == [ODD_TAGS] * 3
    hierarchy = {"HierarchicalSubject": [tag for tag in ODD_TAGS if "|" not in tag]}
    assert new == {"SourceFile": "a.jpg.xmp", "Validate": "OK", **hierarchy}
    del before[1]["Subject"]
    assert changed == [found | hierarchy for found in before]


@pytest.mark.parametrize(
    ("name", "variable", "code"), [("c.jpg", "$filename", "%F"), ("c", "$basename", "%f")]
)
def test_the_manual_s_command_copies_sidecars_into_the_photos(exiftool, name, variable, code):
    photo("a.jpg", flat=["cat"], lr=["cat"])
    photo("b.jpg", flat=["dog"])
    photo("c.jpg", flat=["sky"])
    rating = sidecar(f"{name}.xmp")  # It also sets how the new ones are named.
    exiftool("-IPTC:Keywords=cat", "a.jpg")
    written = write("a.jpg b.jpg c.jpg", cat=[0, 1, 0], dog=[0, 0, 0])
    manual = (Path(__file__).parents[3] / "docs/keywords.md").read_text("utf-8")
    recipe = re.search(r"```sh\nexiftool(.*?)photos/\n```", manual, re.DOTALL)[1].replace("\\\n", "")
    photo("d.jpg", flat=["old"])
    write("d.jpg", old=[0])
    os.utime(photo("d.jpg", flat=["newer"]), (time.time() + 60,) * 2)
    exiftool(*shlex.split(recipe.replace("$filename", variable).replace("%F", code)), ".")
    assert exiftool("-json", "-Subject", "d.jpg")[0]["Subject"] == "newer"
    Path("d.jpg").unlink()
    for path in (*map(Path, written), rating):
        path.unlink()
    with pytest.warns(UserWarning, match="no tag.*a.jpg"):
        assert read() == {"a.jpg": set(), "b.jpg": {"cat"}, "c.jpg": {"sky"}}


@pytest.mark.parametrize("name", ["a.gif", "a.jp2"])
def test_keywords_that_pillow_does_not_see_are_kept(exiftool, name):
    Image.new("RGB", (8, 8)).save(name)
    exiftool("-overwrite_original", "-XMP:Subject=cat", name)
    cm.write_keywords([name], [[1]], label_names=["sky"], mode="add")
    assert lists_in(f"{name}.xmp")["subject"] == ["cat", "sky"]


def test_a_packet_without_its_usual_wrapper_is_found(exiftool):
    Image.new("RGB", (8, 8)).save("a.gif")
    exiftool("-overwrite_original", "-XMP:Subject=cat", "a.gif")
    content = Path("a.gif").read_bytes()
    Path("a.gif").write_bytes(re.sub(rb"</?x:xmpmeta[^>]*>", lambda found: b" " * len(found[0]), content))
    assert list(read().values()) == [{"cat"}]
