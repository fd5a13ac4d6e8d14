"""The files of ``--maps`` and ``--coco``, from maps of simple shapes."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from playwright.sync_api import expect
from pycocotools import mask as rle
from pycocotools.coco import COCO

import cmiml_numba as cm
from cmiml_numba.pages.file_names import file_names
from cmiml_numba.pages.gallery import Gallery
from cmiml_numba.photos.drawing.coco import coco_file, polygons_of
from cmiml_numba.photos.drawing.map_folder import MapFolder
from tests.browser_pages import open_page

TAGS = ["cat", "Cat", "../a/b", "NUL", "猫", "قطة", "=1+1", "<img src=x onerror=alert(1)>", "long" * 90]
# Each photo's tags. The last tag of the first photo is found, but not located.
FOUND = {"a.png": range(len(TAGS)), "a.jpg": [1], "sub/a.png": [0, 4], "50% #1 <b>é.png": []}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "maps").mkdir()
    Image.new("RGB", (60, 40), "grey").save(tmp_path / "maps/photo.png")
    stripes = np.zeros((len(TAGS), 40, 60))
    for label in range(len(TAGS) - 1):
        stripes[label, 4 * label : 4 * label + 4, 10:30] = 1
    folder = MapFolder(tmp_path / "maps", list(FOUND), TAGS, with_masks=True)
    for position, labels in enumerate(FOUND.values()):
        folder.add(position, cm.PhotoMaps((40, 60), TAGS, labels, stripes[list(labels)]), "photo.png")
    return folder


def test_plain_names_stay_and_others_give_way():
    texts = ["a/b", "a_b", "A_B", "a_b-2", "con.x", "..", "potted plant", "बिल्ली", "é", "e\u0301"]
    names = ["a_b-4", "a_b", "A_B-3", "a_b-2", "_con.x", "_", "potted plant", "बिल्ली", "é", "é-2"]
    assert file_names(texts) == names


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a-2", "a.", "ß", "SS", "aux", "COM1 .b", "海" * 99])))
def test_any_texts_give_safe_and_distinct_names(texts):
    names = file_names(texts)
    assert len({unicodedata.normalize("NFD", name.casefold()) for name in names}) == len(texts)
    for name in names:
        assert 0 < len(name.encode()) < 100
        assert not re.search(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$|^(aux|com1) *(\.|$)', name, re.IGNORECASE)


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (30, 50)])
@pytest.mark.parametrize("share", [0.5, 0.9, 1])
def test_pycocotools_fills_the_polygons_to_the_mask(shape, share):
    mask = np.random.default_rng(2).random(shape) < share
    assert_array_equal(rle.decode(rle.merge(rle.frPyObjects(polygons_of(mask), *shape))), mask)


def test_an_object_within_another_s_box_is_its_own_annotation(tmp_path):
    ring, dot = np.zeros((2, 30, 40), dtype=bool)
    ring[2:28, 2:38], ring[5:25, 5:35], dot[10:20, 10:25] = True, False, True
    with coco_file(tmp_path / "found.json", ["dog", "猫"]) as annotations:
        annotations.add("none.png", cm.PhotoMaps((1, 1), ["dog", "猫"], [], np.zeros((0, 1, 1))))
        annotations.add("海/two.png", cm.PhotoMaps((30, 40), ["dog", "猫"], [1], [ring | dot]))
    coco = COCO(tmp_path / "found.json")
    assert (coco.imgs[2]["file_name"], coco.cats[2]["name"], coco.imgToAnns[1]) == ("海/two.png", "猫", [])
    for annotation, mask in zip(coco.imgToAnns[2], [ring, dot], strict=True):
        assert_array_equal(coco.annToMask(annotation), mask)
        assert annotation["bbox"] == rle.toBbox(coco.annToRLE(annotation)).tolist()
        assert (annotation["area"], annotation["category_id"]) == (mask.sum(), 2)


def test_the_table_leads_to_each_tag_s_own_mask(folder):
    folder.close()
    boxes = pd.read_csv(folder.folder / "boxes.csv", dtype=str, keep_default_na=False)
    assert boxes["label"].tolist() == [*TAGS[:6], "'=1+1", *TAGS[7:], "Cat", "cat", "猫", ""]
    assert boxes.iloc[1, 2:].tolist() == [
        *["10", "4", "20", "4", "1.0", "80"],
        "masks/Cat-2/a.png",
        "overlays/a.jpg",
    ]
    assert boxes.loc[8, "x":"pixels"].tolist() == [""] * 5 + ["0"]
    for label, path in enumerate(boxes["mask"][:8]):
        with Image.open(folder.folder / path) as mask:
            assert mask.getbbox() == (10, 4 * label, 30, 4 * label + 4)
    assert sorted(path.name for path in folder.folder.parent.iterdir()) == ["maps"]


def test_odd_names_stay_text_in_a_narrow_window(folder, page):
    has_tag = np.array([np.isin(range(len(TAGS)), labels) for labels in FOUND.values()])
    has_map = np.ones(len(TAGS), dtype=bool)
    gallery = Gallery("<i>" + "title" * 40, "", "photo", list(FOUND), TAGS, has_tag, 0.9 * has_tag, has_map)
    views = [{"picture": "photo.png", "ratio": 1.5, "places": {}}] * len(FOUND)
    shown = page.locator("#cards figcaption")
    page.set_viewport_size({"width": 320, "height": 2400})
    open_page(page, gallery.write(views, folder.folder))
    expect(shown).to_have_text(list(FOUND))
    assert page.locator("#cards .card").first.locator(".given bdi").all_text_contents() == TAGS
    assert page.locator("img").count() == len(FOUND)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_label("Tag").select_option(label="Cat (2)")
    expect(shown).to_have_text(["a.png", "a.jpg"])
    page.get_by_label("Find").fill("A.JPG")
    expect(shown).to_have_text(["a.jpg"])


def test_the_page_of_thousands_of_photos_holds_only_a_few_at_once(folder, page):
    ids = [f"{number}.png" for number in range(3000)]
    has_tag = np.ones((3000, 1), dtype=bool)
    gallery = Gallery("Maps", "", "photo", ids, ["cat"], has_tag, 0.9 * has_tag, has_tag[0])
    open_page(
        page, gallery.write([{"picture": "photo.png", "ratio": 1.5, "places": {}}] * 3000, folder.folder)
    )
    expect(page.locator("img")).to_have_count(gallery.page_size)
    page.get_by_label("Find").fill("2999")
    expect(page.locator("#cards figcaption")).to_have_text(["2999.png"])
