import io
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile, PngImagePlugin

import cmiml_numba as cm
from cmiml_numba.data.prediction import Guesses
from cmiml_numba.photos.keywords.writing import plan_keywords
from cmiml_numba.photos.keywords.xmp import MOST_BYTES
from tests.photos.keywords.samples import lists_in, photo, read, sidecar, write, xmp


@pytest.mark.parametrize("name", ["a.xmp", "a.XMP", "a.jpg.xmp", "a.JPG.Xmp", "A.xmp"])
def test_a_sidecar_replaces_the_photo_s_own_keywords(name):
    photo("a.jpg", flat=["removed"])
    sidecar(name, flat=["cat"])
    assert read() == {"a.jpg": {"cat"}}


def test_an_empty_list_means_no_tags_but_a_missing_one_does_not():
    for name in "ab":
        photo(f"{name}.jpg", flat=["cat"])
    photo("c.jpg")
    sidecar("a.xmp", flat=[])
    sidecar("b.xmp")
    with pytest.warns(UserWarning) as caught:
        assert read() == {"a.jpg": set(), "b.jpg": {"cat"}}
    assert [str(warning.message) for warning in caught] == [
        ".: photos kept as having no tag (1): 'a.jpg'",
        ".: photos left out, as they have no keywords (1): 'c.jpg'",
    ]


def test_the_full_name_prevails_with_a_warning():
    photo("a.jpg")
    sidecar("a.xmp", flat=["cat"])
    sidecar("a.jpg.xmp", flat=["dog"])
    with pytest.warns(UserWarning, match="sidecars disagree.*a.jpg"):
        assert read() == {"a.jpg": {"dog"}}


def test_whose_sidecar_it_is():
    for name in ("a.jpg", "a.png", "b.jpg"):
        photo(name)
    photo("b.jpg.webp", flat=["own"])
    sidecar("a.xmp", flat=["cat"])
    sidecar("b.jpg.xmp", flat=["dog"])
    assert read() == {"a.jpg": {"cat"}, "a.png": {"cat"}, "b.jpg": {"dog"}, "b.jpg.webp": {"own"}}


@pytest.mark.parametrize(
    ("parts", "tags"),
    [
        ({"lr": ["animal|cat"], "flat": ["cat", "sky"]}, {"animal", "cat", "sky"}),
        ({"digikam": ["animal/cat"]}, {"animal", "cat"}),
        ({"digikam": ["band/AC/DC"], "flat": ["AC/DC"]}, {"band", "AC/DC"}),
        ({"lr": ["darktable|format|jpg", "cat"], "flat": ["darktable", "format", "jpg", "cat"]}, {"cat"}),
        ({"flat": ["cat", "CAT", " "], "microsoft": ["stale"]}, {"cat"}),
        ({"flat": ["\n    cat\n   "]}, {"cat"}),
        ({"attributes": 'dc:subject="cat"'}, {"cat"}),
        ({"body": "<dc:subject><![CDATA[a&b]]></dc:subject>"}, {"a&b"}),
        ({"body": "<dc:subject><rdf:Bag><rdf:li rdf:value='cat'/></rdf:Bag></dc:subject>"}, {"cat"}),
        ({"body": "<xmp:Part><rdf:Description dc:subject='other'/></xmp:Part>", "flat": ["cat"]}, {"cat"}),
    ],
)
def test_the_tags_of_a_packet(parts, tags):
    photo("a.jpg")
    sidecar("a.xmp", **parts)
    assert read() == {"a.jpg": tags}


def test_two_leaves_with_one_name_are_two_tags_that_are_written_in_their_places():
    photo("a.jpg", lr=["animal|crane"], flat=["crane"])
    photo("b.jpg", lr=["machine|crane"], flat=["crane"])
    photo("c.jpg", flat=["sky"])
    bird, machine = "animal › crane", "machine › crane"
    assert read() == {"a.jpg": {"animal", bird}, "b.jpg": {"machine", machine}, "c.jpg": {"sky"}}
    write("a.jpg c.jpg", "add", **{machine: [1, 1]})
    assert lists_in("c.jpg.xmp") == {
        "subject": ["sky", "machine", "crane"],
        "hierarchicalSubject": ["sky", "machine|crane"],
    }
    write("a.jpg", **{bird: [0]})
    assert lists_in("a.jpg.xmp") == {
        "subject": ["crane", "machine"],
        "hierarchicalSubject": ["machine|crane"],
    }


@pytest.mark.parametrize(
    ("keywords", "tags"),
    [
        (["heron,lake"], {"heron", "lake"}),
        (["lake； heron", "Smith, Ann"], {"heron", "lake", "Smith, Ann"}),
        (
            ["Birds/Stork", "Birds/Owl", "AC/DC", "1/250", "1/500"],
            {"Birds", "Stork", "Owl", "AC/DC", "1/250", "1/500"},
        ),
    ],
)
def test_a_keyword_may_be_several_or_a_path(keywords, tags):
    photo("a.jpg", flat=keywords)
    photo("b.jpg", flat=["heron", "lake"])
    assert read()["a.jpg"] == tags
    write("a.jpg b.jpg", heron=[0, 1], Owl=[0, 0])
    assert read()["a.jpg"] == tags - {"heron", "Owl"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_guessed_leaf_stays_a_guess_under_either_of_its_names():
    photo("a.jpg")
    other = photo("b.jpg", lr=["machine|crane"])
    guesses = Guesses(
        ["bird › crane"], ["bird|bird › crane"], np.array([[True], [False]]), np.zeros((2, 1), bool)
    )
    [change] = plan_keywords(cm.read(".", labelled=False), [], guesses, {})[0].changes
    change.path.write_bytes(change.after)
    assert cm.read(".").tags.sources.tolist() == [[2, 2, 0, 0], [0, 0, 0, 0]]
    other.unlink()
    assert cm.read(".", keywords=True).tags.sources.tolist() == [[2, 2]]


def test_windows_field_is_read_and_taken_over():
    exif = Image.Exif()
    exif[0x9C9E] = "chat; mer\0".encode("utf-16-le")
    Image.new("RGB", (8, 8)).save("a.jpg", exif=exif)
    write("a.jpg", "add", dog=[1])
    assert read() == {"a.jpg": {"chat", "mer", "dog"}}


def test_a_newer_photo_and_its_sidecar_leave_their_differences_unknown():
    os.utime(sidecar("a.xmp", flat=["dog", "sea"]), (1e9, 1e9))
    photo("a.jpg", flat=["cat", "sea"])
    photo("b.jpg", flat=["cat", "dog"])
    with pytest.warns(UserWarning, match="newer than their sidecars"):
        assert cm.read(".").label_frame.loc["a.jpg"].dropna().to_dict() == {"sea": 1}


def test_spellings_are_merged_and_rare_tags_dropped():
    for name, tags in zip("abc", (["Cat"], ["Cat", "dog"], ["cat "]), strict=True):
        photo(f"{name}.jpg", flat=tags)
    with pytest.warns(UserWarning, match="tags dropped.*dog"):
        assert list(read(min_count=2).values()) == [{"Cat"}] * 3


def test_no_pixels_are_decoded_even_for_xmp_that_follows_them(monkeypatch):
    photo("a.jpg", flat=["cat"])
    photo("b.webp", flat=["cat"])
    data, chunk = photo("c.png").read_bytes(), io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp(flat=["cat"]))
    Path("c.png").write_bytes(data[:-12] + chunk.getvalue() + data[-12:])
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 40)
    assert list(read().values()) == [{"cat"}] * 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (xmp(flat=["cat"])[:-60], "damaged: .*line"),
        (b"", "it is empty"),
        (b"<html/>", "not XMP"),
        (b"<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>", "DOCTYPE"),
        (xmp(flat=["cat"]).replace(b"cat", b"\xe9"), "damaged"),
        (b" " * (MOST_BYTES + 1), "larger than the limit"),
        (xmp(flat=["x"] * 5001), "the limit is 5,000 keywords"),
        (xmp(flat=["x" * 1001]), "of 1,000 characters"),
    ],
    ids=range(8),
)
def test_a_bad_sidecar_is_named(data, cause):
    photo("a.jpg", flat=["cat"])
    sidecar("a.xmp", data)
    with pytest.raises(ValueError, match=f"a.xmp: .*{cause}"):
        read()


def test_every_damaged_photo_is_named_until_it_has_a_sidecar():
    Image.new("RGB", (8, 8)).save("a.jpg", xmp=b"<broken")
    Path("b.png").write_text("no photo")
    data, block = photo("c.jpg").read_bytes(), b"Photoshop 3.0\08BIM\4\4\0\0\0\0\0\6broken"
    Path("c.jpg").write_bytes(data[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + data[2:])
    with pytest.raises(ValueError, match=r"a.jpg: its XMP is damaged.*\(2\): 'b.png', 'c.jpg'"):
        read()
    for name in "ab":
        sidecar(f"{name}.xmp", flat=["cat"])
    with pytest.raises(ValueError, match="c.jpg: its IPTC record is damaged"):
        read()


def test_keywords_need_no_option():
    photo("a.jpg", flat=["cat"])
    assert cm.read_photos(".").label_names == ["cat"]
    with pytest.raises(ValueError, match="not both"):
        cm.read_photos(".", "tags.csv", keywords=True)
    photo("a.jpg")
    with pytest.raises(ValueError, match="no photo has keywords"):
        read()
