import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.pixels import reading
from cmiml_numba.photos.pixels.reading import read_photo

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
RGB = np.dstack([GREY] * 3)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "photo.tiff")
    assert_array_equal(read_photo(tmp_path / "photo.tiff"), RGB, strict=True)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / f"deep.{suffix}")
    assert_array_equal(read_photo(tmp_path / f"deep.{suffix}"), RGB)


@pytest.mark.parametrize(
    "array", [GREY, GREY[..., None], RGB / 255, RGB.astype(np.uint16) * 257, RGB.astype(int), (RGB, GREY)]
)
def test_arrays_and_pairs(array):
    assert_array_equal(read_photo(array), RGB, strict=True)


def test_transparent_parts_are_white():
    assert (read_photo(np.zeros((2, 2, 4), dtype=np.uint8)) == 255).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff"])
@pytest.mark.parametrize("max_side", [None, 40])
def test_exif_rotation_applies_to_pixels_and_masks(tmp_path, suffix, max_side):
    stored, exif = np.zeros((80, 160, 3), dtype=np.uint8), Image.Exif()
    stored[:, :80], exif[ExifTags.Base.Orientation] = 255, 6
    Image.fromarray(stored).save(path := tmp_path / f"turned.{suffix}", exif=exif)
    photo = read_photo(path, max_side)
    assert photo.shape == ((40, 20, 3) if max_side else (160, 80, 3))
    assert_allclose(photo[[0, -1], 0, 0], [255, 0], atol=2)
    assert PhotoRegions(segmentation="grid", max_side=max_side).masks([path])[0].shape == (160, 80)


def test_24_megapixels_are_scaled_down(tmp_path):
    Image.new("L", (6000, 4000), 90).save(tmp_path / "large.jpg")
    assert_array_equal(read_photo(tmp_path / "large.jpg", 300), np.full((200, 300, 3), 90))


def test_the_pixel_limit_comes_before_decoding(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 9000 9000 255 ")
    with pytest.raises(ValueError, match=f"huge.pgm.*more than {reading.MAX_PIXELS:,}"):
        read_photo(tmp_path / "huge.pgm")


@pytest.mark.parametrize("kept", [0, 20, 60])
def test_a_damaged_file_is_named(tmp_path, kept):
    Image.fromarray(RGB).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="cut.png cannot be read"):
        PhotoRegions().fit_transform([RGB, path])


@pytest.mark.parametrize(
    "array",
    [RGB * 1.0, np.full((2, 2), np.nan), np.zeros((0, 3)), np.zeros((3, 9, 9)), None, ["a.png", GREY]],
)
def test_a_bad_array_is_named_by_position(array):
    with pytest.raises(ValueError, match="photo 1 "):
        PhotoRegions("histograms").fit_transform([RGB, array])
