import json

import h5py
import numpy as np
import pytest
from matplotlib.path import Path as Ring

import cmiml_numba as cm
from cmiml_numba.slides.map_folder import polygons


@pytest.mark.parametrize("seed", range(12))
def test_the_polygons_cover_just_the_squares_and_no_ring_touches_itself(seed):
    rng = np.random.default_rng(seed)
    corners = np.argwhere(rng.random((9, 9)) < 0.6) * 4 if seed % 2 else rng.integers(32, size=(40, 2))
    points = np.indices((37, 37)).reshape(2, -1).T + 0.5
    expected = ((points[:, None] > corners) & (points[:, None] < corners + 4)).all(axis=2).any(axis=1)
    covered = np.zeros(len(points), dtype=int)
    for shell, *holes in polygons(corners, 4):
        covered += Ring(shell).contains_points(points)
        covered -= sum(Ring(hole).contains_points(points).astype(int) for hole in holes)
        for ring in (shell, *holes):
            assert ring[0] == ring[-1] and len(set(map(tuple, ring))) == len(ring) - 1
    assert covered.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("step", "notes", "side"),
    [
        (256, {}, 256),
        (256, {"patch_size_level0": 512}, 512),
        (512, {"patch_size": 256, "patch_level": 1}, 512),
        (1, {}, None),
    ],
)
def test_a_slide_gets_outlines_if_its_patch_size_is_known(tmp_path, step, notes, side):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["features"], file["coords"] = np.ones((4, 3)), step * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
        file["coords"].attrs.update(notes)
    cm.write_heat_maps(cm.read(tmp_path / "a.h5"), [[0.9], [0.1], [0.1], [0.1]], tmp_path / "maps", ["tumor"])
    written = tmp_path / "maps/outlines/a.geojson"
    assert written.exists() == (side is not None)
    if side:
        [feature] = json.loads(written.read_text())["features"]
        assert feature["properties"]["classification"]["name"] == "tumor"
        assert set(map(tuple, feature["geometry"]["coordinates"][0])) == {
            (0, 0),
            (side, 0),
            (side, side),
            (0, side),
        }
