import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, features

from cmiml_numba.photos.pixels.reading import read_photo
from cmiml_numba.photos.reading.folder import find_photos


@pytest.fixture
def listing(tmp_path):
    def listing(names):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return find_photos(tmp_path)

    return listing


@pytest.mark.parametrize("suffix", ["jfif", "JPE", "avif", "jp2", "pnm", "tga", "pcx", "sgi"])
def test_whatever_pillow_opens_is_a_photo(tmp_path, suffix):
    if suffix == "avif" and suffix not in features.get_supported_modules():
        pytest.skip("this Pillow lacks AVIF")
    Image.new("RGB", (8, 8), (200, 90, 30)).save(tmp_path / f"a.{suffix}")
    assert find_photos(tmp_path) == [f"a.{suffix}"]
    assert_allclose(read_photo(tmp_path / f"a.{suffix}"), np.full((8, 8, 3), [200, 90, 30]), atol=3)


def test_what_might_be_a_photo_is_named(listing):
    with pytest.warns(UserWarning) as caught:
        assert listing("a.jpg b.XCF x/c.xcf d.mov cloud.pcd scan slide.h5") == ["a.jpg"]
    assert [str(warning.message).partition("left out, as ")[2] for warning in caught] == [
        ".xcf files are not read as photos (2): 'b.XCF', 'x/c.xcf'",
        "Pillow cannot open these .pcd files (1): 'cloud.pcd'",
        ".mov files are not read as photos (1): 'd.mov'",
        "they have no suffix (1): 'scan'",
        ".h5 files are not read as photos (1): 'slide.h5'",
    ]


def test_a_folder_without_photos_says_what_it_holds(listing):
    with pytest.raises(ValueError, match="there are no photos.*'a.xcf' is left out, as .xcf files"):
        listing("a.xcf")


def test_what_systems_and_editors_leave_is_passed_over(listing):
    others = "._a.jpg .thumbnails/a.png @eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg $RECYCLE.BIN/b.jpg #recycle/b.jpg"
    assert listing(f"a.jpg a.jpg_original a.xmp Thumbs.db desktop.ini tags.csv {others}") == ["a.jpg"]


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ("out/masks/a.png out/mask_legend.csv", "'out/masks'"),
        (
            "out/masks/cat/a.png out/overlays/a.jpg out/boxes.csv out/index.html",
            "'out/masks', 'out/overlays'",
        ),
        ("pictures/3f.jpg review.html", "'pictures'"),
        ("Thumbnails/a.png", "'Thumbnails'"),
    ],
)
def test_our_outputs_and_thumbnails_are_named_and_left_out(listing, others, named):
    with pytest.warns(UserWarning, match=f"left out, as .*: {named}$"):
        assert listing(f"a.jpg {others}") == ["a.jpg"]


def test_a_tag_may_have_such_a_folder_s_name(listing):
    names = "masks/1.jpg pictures/1.jpg thumbs/1.jpg"
    assert listing(names) == names.split()
