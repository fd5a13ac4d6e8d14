"""Photos and masks as cameras, scanners and labelling tools write them."""

import re
import shutil
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

import cmiml_numba as cm
from cmiml_numba.photos.encoding.signatures import unreadable_photos
from cmiml_numba.photos.pixels import files
from cmiml_numba.photos.pixels.files import reads_heif
from cmiml_numba.photos.pixels.masks import read_mask
from cmiml_numba.photos.pixels.reading import read_photo

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
HEIC = Path(__file__).parents[1] / "fixtures/tiny.heic"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def grey_of(photo):
    return read_photo(photo)[..., 0]


@pytest.mark.parametrize("mode", ["CMYK", "P", "LA", "RGBA", "1"])
def test_a_pillow_image_is_read_as_its_file(mode):
    Image.fromarray(np.dstack([GREY, GREY[::-1], 255 - GREY])).convert(mode).save("a.tif")
    with Image.open("a.tif") as image:
        assert_array_equal(read_photo(image), read_photo("a.tif"))


def test_a_pillow_image_is_turned_but_not_changed():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(GREY).save("a.png", exif=exif)
    with Image.open("a.png") as image:
        assert_array_equal(grey_of(image), np.rot90(GREY, -1))
        assert image.size == (6, 4)


def test_a_tiff_of_12_bits():
    values = np.rint(GREY * (4095 / 255)).astype(np.uint16)
    bits = np.unpackbits(values.astype(">u2").view(np.uint8).reshape(-1, 2), axis=1)[:, 4:]
    tags = {256: 6, 257: 4, 258: 12, 262: 1, 273: 8 + 2 + 7 * 12 + 4, 278: 4, 279: 36}
    header = (
        b"II*\0"
        + struct.pack("<IH", 8, 7)
        + b"".join(struct.pack("<HHII", tag, 3, 1, v) for tag, v in tags.items())
    )
    Path("a.tif").write_bytes(header + bytes(4) + np.packbits(bits).tobytes())
    assert_array_equal(grey_of("a.tif"), GREY)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (65535 - GREY.astype(np.uint16) * 257, {"photometric": "miniswhite"}),
        (255 - GREY, {"photometric": "miniswhite"}),
        (1 - GREY / np.float32(255), {"photometric": "miniswhite"}),
        (np.rint(GREY * (4095 / 255)).astype(np.uint16), {"extratags": [(281, "H", 1, 4095)]}),
        (GREY.astype(np.int16) * 4 - 500, {"extratags": [(340, "h", 1, -500), (341, "h", 1, 520)]}),
        (GREY.astype(np.uint32) * 0x01010101, {"extratags": [(340, "I", 1, 0), (341, "I", 1, 2**32 - 1)]}),
        (GREY.astype(np.int32) * 257, {}),
    ],
)
def test_a_deep_tiff_is_scaled_by_its_tags(values, options):
    tifffile.imwrite("a.tif", values, **options)
    with Image.open("a.tif") as image:
        assert_array_equal([grey_of("a.tif"), grey_of(image)], [GREY, GREY])


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint32"])
def test_a_tiff_whose_white_is_unknown_is_refused(dtype):
    tifffile.imwrite("a.tif", (GREY // 2).astype(dtype))
    with pytest.raises(ValueError, match="a.tif .* values from 0 to 115, and does not say which are black"):
        read_photo("a.tif")


def test_12_bits_that_are_called_16_get_a_warning():
    Image.fromarray(GREY.astype(np.uint16) * 16).save("a.png")
    with pytest.warns(UserWarning, match="a.png is nearly black"):
        assert grey_of("a.png").max() == 14


def test_a_plain_grey_tiff_is_turned_and_not_scrambled():
    tifffile.imwrite("a.tif", GREY, extratags=[(274, "H", 1, 6)])
    assert_array_equal(grey_of("a.tif"), np.rot90(GREY, -1))
    assert_array_equal(read_mask("a.tif", "x"), np.rot90(GREY // 10, -1))


@pytest.mark.parametrize("name", ["a.tif", "a.gif"])
def test_further_pages_get_a_warning(name):
    Image.fromarray(GREY).save(name, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.warns(UserWarning, match=f"{name} has several pages"):
        assert_array_equal(grey_of(name), GREY)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_junk_exif_does_not_matter(name):
    Image.fromarray(GREY).save(f"clean-{name}", dpi=(72, 72))
    Image.fromarray(GREY).save(name, dpi=(72, 72), exif=b"Exif\0\0junk, and no TIFF header")
    assert_array_equal(read_photo(name), read_photo(f"clean-{name}"))


def test_108_megapixels_are_read_small():
    Image.new("L", (12000, 9000), 90).save("a.jpg")
    assert_array_equal(read_photo("a.jpg", 320), np.full((240, 320, 3), 90))
    with pytest.raises(ValueError, match="a.jpg .* 12000 x 9000 pixels are more than 80,000,000"):
        read_photo("a.jpg")


def test_a_huge_file_is_refused_unread(monkeypatch):
    Path("a.tif").write_bytes(bytes(20))
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="a.tif has 20 bytes, but an image may have 10"):
        read_photo("a.tif")


def test_heic_is_listed_and_read():
    shutil.copy(HEIC, "IMG_0003.HEIC")
    (path,) = cm.read_photos(".", labelled=False).paths
    assert_allclose(read_photo(path), np.full((64, 64, 3), [30, 90, 200]), atol=3)


def test_without_its_extra_heic_is_named(monkeypatch, request):
    shutil.copy(HEIC, "IMG_0003.HEIC")
    Path("a.jpg").touch()
    Image.init()
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    monkeypatch.delitem(Image.OPEN, "HEIF", raising=False)
    monkeypatch.setattr(Image, "ID", [kind for kind in Image.ID if kind != "HEIF"])
    reads_heif.cache_clear()
    request.addfinalizer(reads_heif.cache_clear)
    with pytest.warns(UserWarning, match=r"pi-heif.*IMG_0003.HEIC"):
        assert cm.read_photos(".", labelled=False).bag_ids == ["a.jpg"]
    with pytest.raises(ValueError, match=r"IMG_0003.HEIC .*pi-heif"):
        read_photo("IMG_0003.HEIC")


def test_masks_keep_their_true_ids():
    tifffile.imwrite("signed.tif", np.array([[-1, 5, 100]], np.int8))
    tifffile.imwrite("wide.tif", np.array([[2**31, 5, 2**32 - 1]], np.uint32))
    Image.fromarray(np.array([[300, 256, 700]], np.uint16)).save("deep.png", transparency=300)
    Image.fromarray(np.array([[9, 8, 10]], np.uint8)).save("lossless.webp", lossless=True)
    found = [
        read_mask(name, "x").tolist() for name in ("signed.tif", "wide.tif", "deep.png", "lossless.webp")
    ]
    assert found == [[[-1, 0, 1]], [[1, 0, 2]], [[-1, 0, 1]], [[1, 0, 2]]]


@pytest.mark.parametrize(
    ("name", "options"), [("m.jpg", {}), ("m.webp", {}), ("m.tif", {"compression": "jpeg"})]
)
def test_a_lossy_mask_is_refused(name, options):
    Image.fromarray(GREY).save(name, **options)
    with pytest.raises(ValueError, match=f"{name} cannot be a mask, as its lossy compression"):
        read_mask(name, "x")


def test_a_mask_of_16_bit_colours_is_refused():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    ids = np.array([[[0, 0, 1], [0, 0, 2]]], ">u2")
    parts = (
        b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"\0" + ids.tobytes()),
        b"IEND",
    )
    Path("m.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    tifffile.imwrite("m.tif", ids, photometric="rgb")
    for name in ("m.png", "m.tif"):
        with pytest.raises(ValueError, match=f"{name} cannot be a mask, as only 8 of each channel's 16 bits"):
            read_mask(name, "x")


def test_every_unreadable_photo_is_found_with_its_cause():
    Image.effect_noise((64, 64), 50).save("good.jpg")
    Path("cut.jpg").write_bytes(Path("good.jpg").read_bytes()[:-600])
    Path("empty.png").touch()
    Path("page.jpg").write_text("<html>Not found</html>")
    found = unreadable_photos(["cut.jpg", "good.jpg", "empty.png", GREY, "page.jpg", "gone.jpg", GREY * 2.0])
    causes = {
        0: "cut.jpg .*truncated",
        2: "empty.png .*is empty",
        4: "page.jpg .*no format",
        5: "gone.jpg cannot be read: ",
        6: "photo 6 .*between 0 and 1",
    }
    assert list(found) == list(causes)
    assert all(re.match(causes[position], line) for position, line in found.items())
