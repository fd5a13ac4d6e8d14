"""Keywords as other programs write and read them."""

import os
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from PIL import Image

from tests.photos.keywords.samples import lists_in, photo, read, sidecar, write
from tests.programs import program_or_skip


def touch_later(name):
    os.utime(name, (later := Path(name).stat().st_mtime + 60, later))


def test_darktable_sees_the_new_keywords_and_still_the_stars_and_rights(exiftool):
    darktable = program_or_skip("darktable-cli", "CMIML_DARKTABLE")
    Image.new("RGB", (64, 64), "teal").save("a.jpg")
    exiftool(
        "-XMP:Rating=4",
        "-XMP:Title=Garden",
        "-EXIF:Copyright=Studio",
        "-Subject=cat",
        "-Subject=sea",
        "a.jpg",
    )
    write("a.jpg", cat=[0], sofa=[1])
    places = ["--configdir", "config", "--cachedir", "cache", "--library", ":memory:"]
    subprocess.run(
        [darktable, "a.jpg", "a.jpg.xmp", "out.jpg", "--core", *places], check=True, capture_output=True
    )
    [seen] = exiftool("-json", "-XMP:Rating", "-XMP:Title", "-XMP:Rights", "-Subject", "out.jpg")
    assert (seen["Rating"], seen["Title"], seen["Rights"]) == (4, "Garden", "Studio")
    assert set(seen["Subject"]) == {"sea", "sofa"}


def test_a_new_sidecar_has_a_hierarchy_and_an_emptied_list_no_blank(exiftool):
    photo("a.jpg")
    write("a.jpg", heron=[1])
    assert lists_in("a.jpg.xmp")["hierarchicalSubject"] == ["heron"]
    write("a.jpg", heron=[0])
    assert not exiftool("-json", "-Subject", "a.jpg.xmp")[0].get("Subject")


def test_a_removed_keyword_leaves_acdsee_s_tree():
    tree = escape("<Categories><Category>zebra</Category><Category>sea</Category></Categories>")
    photo("a.jpg")
    sidecar(
        "a.jpg.xmp",
        attributes=f'xmlns:ac="http://ns.acdsee.com/iptc/1.0/" ac:categories="{tree}"',
        flat=["zebra", "sea"],
    )
    write("a.jpg", zebra=[0])
    text = Path("a.jpg.xmp").read_text()
    assert "zebra" not in text and "Category&gt;sea" in text


def test_parents_go_with_the_last_keyword_below_them():
    photo("a.jpg")
    flat = ["Animals", "cat", "tiger", "Land", "grass", "Animals|cat|tiger"]
    sidecar("a.jpg.xmp", flat=flat, lr=["Animals|cat|tiger", "Land", "Land|grass"])
    assert read() == {"a.jpg": set(flat[:-1])}
    write("a.jpg", tiger=[0], grass=[0])
    assert lists_in("a.jpg.xmp") == {"subject": ["Land"], "hierarchicalSubject": ["Land"]}


@pytest.mark.parametrize(("name", "note"), [("a.NEF.xmp", ""), ("a.xmp", 'ps:SidecarForExtension="NEF"')])
def test_a_raw_file_s_sidecar_is_read_and_corrected_with_the_jpeg_s(name, note):
    photo("a.jpg", flat=["fox", "dog"])
    sidecar(name, attributes=f'xmlns:ps="http://ns.adobe.com/photoshop/1.0/" {note}', flat=["snow", "dog"])
    assert read() == {"a.jpg": {"fox", "dog", "snow"}}
    write("a.jpg", dog=[0], hare=[1])
    assert read() == {"a.jpg": {"fox", "snow", "hare"}}
    assert lists_in(name)["subject"] == ["snow", "hare"]


def test_an_edit_of_the_photo_after_its_sidecar_counts_and_undoes_no_correction():
    photo("a.jpg", flat=["cat", "sea", "sky"])
    write("a.jpg", cat=[0])
    touch_later("a.jpg")
    assert read() == {"a.jpg": {"sea", "sky"}}
    photo("a.jpg", flat=["cat", "sea", "mine"])
    touch_later("a.jpg")
    assert read() == {"a.jpg": {"sea", "mine"}}
    write("a.jpg", dog=[1])
    assert set(lists_in("a.jpg.xmp")["subject"]) == {"sea", "mine", "dog"}


def test_darktable_s_notes_hide_no_keyword():
    photo("a.jpg", flat=["cat"])
    sidecar("a.jpg.xmp", flat=["darktable", "format", "jpg"], lr=["darktable|format|jpg"])
    assert read() == {"a.jpg": {"cat"}}
    write("a.jpg", cat=[0], dog=[1])
    assert read() == {"a.jpg": {"dog"}}


def test_a_newer_photo_takes_nothing_from_a_sidecar_that_we_did_not_write():
    sidecar("a.xmp", flat=["old", "Grandma"])
    touch_later(photo("a.jpg", flat=["old", "new"]))
    write("a.jpg", "add", cat=[1])
    assert set(lists_in("a.xmp")["subject"]) == {"old", "Grandma", "cat"}
