"""The files of ``--maps`` and ``--coco``, from maps of simple shapes."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO

import cmiml_numba as cm
from cmiml_numba.data.photos import Photos
from cmiml_numba.report.coco import coco_file, polygons_of
from cmiml_numba.report.file_names import file_names
from cmiml_numba.report.map_folder import MapFolder

TAGS = ["cat", "Cat", "../a/b", "NUL", "猫", "قطة", "=1+1", "<img src=x onerror=alert(1)>", "long" * 90]
# Each photo's tags. The last tag of the first photo is found, but not located.
FOUND = {"a.png": range(len(TAGS)), "a.jpg": [1], "sub/a.png": [0, 4], "50% #1 <b>é.png": []}


@pytest.fixture
def folder(tmp_path):
    Image.new("RGB", (60, 40), "grey").save(tmp_path / "photo.png")
    photos = Photos([tmp_path / "photo.png"] * len(FOUND), np.zeros((len(FOUND), 0)), [], list(FOUND))
    stripes = np.zeros((len(TAGS), 40, 60))
    for label in range(len(TAGS) - 1):
        stripes[label, 4 * label : 4 * label + 4, 10:30] = 1
    folder = MapFolder(tmp_path / "maps", photos, TAGS)
    for position, labels in enumerate(FOUND.values()):
        folder.add(position, cm.PhotoMaps((40, 60), TAGS, labels, stripes[list(labels)]))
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
    folder.close("Maps")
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
    assert sorted(path.name for path in folder.folder.parent.iterdir()) == ["maps", "photo.png"]


def test_the_page_shows_filters_and_links_in_a_narrow_window(folder, page):
    problems, shown = [], page.locator("figure:visible figcaption > bdi")
    for event in ("pageerror", "requestfailed", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.set_viewport_size({"width": 320, "height": 2400})
    page.goto(folder.close("<i>" + "title" * 40).as_uri())
    page.wait_for_function("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert shown.all_text_contents() == list(FOUND)
    assert page.locator("img").count() == len(FOUND)
    assert page.locator(".tag").nth(8).inner_text().endswith("not located")
    for choice, names in (
        ("none", ["50% #1 <b>é.png"]),
        ("1", ["a.png", "a.jpg"]),
        ("4", ["a.png", "sub/a.png"]),
    ):
        page.select_option("#tag", choice)
        assert shown.all_text_contents() == names
    page.fill("#search", "SUB/")
    assert page.inner_text("#count") == "1 of 4 photos"
    page.locator("figure:visible .tag", has_text="猫").click()
    page.wait_for_function("document.images[0]?.naturalWidth === 60")
    page.go_back()
    page.wait_for_function("document.getElementById('count').value === '1 of 4 photos'")
    assert problems == []


def test_the_page_of_thousands_of_photos_loads_only_those_in_sight(folder, page):
    first, requests = folder.mapped[2], []
    folder.mapped = {number: replace(first, bag_id=f"{number}.png") for number in range(3000)}
    path = folder.close("Maps")
    # A query makes each copy of one picture a request of its own.
    numbers = iter(range(3000))
    path.write_text(
        re.sub(r'src="[^"]+', lambda src: f"{src[0]}?{next(numbers)}", path.read_text("utf-8")), "utf-8"
    )
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.fill("#search", "2999")
    page.wait_for_function("document.images[2999].naturalWidth > 0")
    assert 1 < len(requests) < 200
