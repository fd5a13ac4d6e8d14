import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.slides.heat_maps import MOST_PIXELS, heat_image, patch_side, small_focus


@pytest.mark.parametrize("n_across", [2, 7, 16, 5000])
def test_each_patch_is_a_square_of_its_value_and_the_hottest_wins(n_across):
    rng = np.random.default_rng(n_across)
    places = np.vstack([[[0, 0], [1, 0]], rng.integers(n_across, size=(30, 2))])
    coordinates, values = 1000 + 224 * places, rng.random(len(places))
    image, pixel = heat_image(coordinates, values, 224)
    expected, size = np.full(image.shape, np.nan), max(round(224 / pixel), 1)
    for (x, y), value in zip(np.rint(224 * places / pixel).astype(int), values, strict=True):
        expected[y : y + size, x : x + size] = np.fmax(expected[y : y + size, x : x + size], value)
    np.testing.assert_array_equal(image, expected)
    assert max(image.shape) <= MOST_PIXELS + 1


def test_pieces_of_tissue_may_have_grids_of_their_own():
    piece = 512 * np.indices((3, 3)).reshape(2, -1).T
    assert patch_side(np.vstack([piece, piece + 9001, [[50_000, 7]]])) == 512


def test_a_folder_of_maps(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.ones((2, 3)))
    np.save(tmp_path / "a_coords.npy", [[0, 512], [256, 512]])
    data, maps = cm.read_dataset(tmp_path), tmp_path / "maps"
    with pytest.warns(UserWarning, match="no coordinates.*'b'"):
        page = cm.write_heat_maps(data, [[0], [1], [0.25], [0.5]], maps, ["<i>/T"])
    table = pd.read_csv(maps / "scores/a.csv").to_dict("list")
    assert table == {"instance": [0, 1], "x": [0, 256], "y": [512, 512], "score_<i>/T": [0, 1]}
    assert pd.read_csv(maps / "scores/b.csv")["score_<i>/T"].tolist() == [0.25, 0.5]
    assert "<i>" not in page.read_text("utf-8")
    with Image.open(maps / "heat_maps/_i__T/a.png") as picture:
        cold, hot = (
            picture.convert("RGB").getpixel((picture.width * k // 4, picture.height // 3)) for k in (1, 3)
        )
    assert (cold, hot) == ((0xD3, 0xD8, 0xDF), (0x67, 0, 0x0D))
    with pytest.raises(ValueError, match="4 instances and 0 label names"):
        cm.write_heat_maps(data, np.zeros((4, 1)), maps)
    with pytest.raises(ValueError, match="between 0 and 1"):
        cm.write_heat_maps(data, np.full((4, 1), 3), maps, ["a"])


def test_only_a_small_focus_gets_a_ring():
    image = np.zeros((100, 100))
    assert small_focus(image) is None
    image[10:12, 30:32] = image[50, 50] = 0.9
    assert small_focus(image).tolist() == [11, 31]
    image[70:] = 0.9
    assert small_focus(image) is None
