"""RAW files, as DNGs that are written here."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.photos.encoding.signatures import unreadable_photos
from cmiml_numba.photos.pixels import files
from cmiml_numba.photos.pixels.reading import read_photo

SENSOR = np.full((128, 192), 9000, np.uint16)
PREVIEW = np.zeros((64, 96, 3), np.uint8)
PREVIEW[:, :48, 0] = PREVIEW[:, 48:, 2] = 250


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_dng(name, orientation=1, xmp=None, preview=PREVIEW, **layout):
    """Its preview is red and blue, and its sensor saw only grey."""
    camera = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (274, "H", 1, orientation),
    ]
    camera += [(700, "B", len(xmp), xmp)] if xmp else []
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        kind = "rgb" if preview.ndim == 3 else "minisblack"
        tiff.write(
            preview, photometric=kind, subfiletype=1, subifds=1, extratags=camera, metadata=None, **layout
        )
        tiff.write(SENSOR, photometric="cfa", extratags=pattern, metadata=None)
    Path(name).write_bytes(file.getvalue())


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, -1), (3, 2), (8, 1)])
def test_the_preview_is_read_upright(orientation, turns):
    write_dng("a.dng", orientation)
    assert np.abs(read_photo("a.dng").astype(int) - np.rot90(PREVIEW, turns)).mean() < 4


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, 1)])
@pytest.mark.parametrize("step", [1, 2, 8])
def test_masks_have_the_size_of_the_shot_whatever_its_preview(orientation, turns, step):
    write_dng("a.dng", orientation, preview=np.ascontiguousarray(PREVIEW[::step, ::step]))
    [mask] = cm.PhotoRegions(segmentation="grid").fit(["a.dng"]).masks(["a.dng"])
    assert mask.shape == np.rot90(SENSOR, turns).shape


def test_a_grey_preview_is_read():
    write_dng("a.dng", preview=PREVIEW[:, :, 0])
    assert np.abs(read_photo("a.dng").astype(int) - PREVIEW[:, :, :1]).mean() < 4


@pytest.mark.parametrize(
    "form",
    [{"tile": (16, 16)}, {"preview": PREVIEW.astype(np.uint16) * 257}, {"preview": PREVIEW[:24, 30:66]}],
)
def test_the_sensor_serves_where_the_preview_is_tiled_deep_or_tiny(form):
    write_dng("a.dng", **form)
    pixels = read_photo("a.dng")
    assert pixels.shape == (64, 96, 3) and pixels.std(axis=(0, 1)).max() < 4


def test_a_raw_file_with_its_jpeg_is_one_shot_and_one_alone_gets_a_sidecar():
    for name in ("both.DNG", "alone.dng"):
        write_dng(name)
    Image.fromarray(PREVIEW).save("both.jpg")
    photos = cm.read_photos(".", labelled=False)
    assert photos.bag_ids == ["alone.dng", "both.jpg"]
    before = Path("alone.dng").read_bytes()
    cm.write_keywords(photos.paths, pd.DataFrame({"cat": [1, 0], "dog": [0, 1]}))
    assert cm.read(".").label_frame.to_dict("list") == {"cat": [1, 0], "dog": [0, 1]}
    assert Path("alone.dng").read_bytes() == before

    Path("other").mkdir()
    write_dng("other/own.dng", xmp=Path("alone.dng.xmp").read_bytes())
    assert cm.read("other").label_names == ["cat"]


def test_a_damaged_file_or_a_missing_extra_is_named(monkeypatch):
    Path("cut.nef").write_bytes(b"MM\0*" + bytes(99))
    assert "cut.nef cannot be read" in unreadable_photos(["cut.nef"])[0]
    monkeypatch.setattr(files, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match="pip install rawpy"):
        cm.read_photos(".", labelled=False)
