"""Files that could be read in two ways give the right reading, or a refusal that names the cause."""

import json
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.photos.pixels.reading import read_photo
from cmiml_numba.text.collection import split_sentences
from tests.formats.tagging import tags_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text)
    return name


def photos(*names):
    for number, name in enumerate(names):
        Path("p", name).parent.mkdir(exist_ok=True, parents=True)
        Image.new("RGB", (8, 8), (30 * number, 0, 0)).save(Path("p", name))
    return "p"


def slide(name, encoder=None):
    Path(name).parent.mkdir(exist_ok=True)
    with h5py.File(name, "w") as file:
        file["features"] = np.random.default_rng(len(name)).normal(size=(3, 2))
        file["features"].attrs.update({"encoder": encoder} if encoder else {})


def tagged(column, *cells):
    rows = "".join(f'{number},So it is.,"{cell}"\n' for number, cell in enumerate(cells))
    return list(tags_of(cm.read(save("d.csv", f"id,text,{column}\n{rows}"), label_columns=column)).values())


def test_one_table_has_one_separator():
    assert tagged("tags", "Carcinoma, Basal; Mice", "Mice") == [["Carcinoma, Basal", "Mice"], ["Mice"]]
    save("x.csv", "bag_id,label,present\n0,Mice,no\n")
    cm.correct_tags("d.csv", decisions="x.csv", out="o.csv")
    assert '0,So it is.,"Carcinoma, Basal;"\n' in Path("o.csv").read_text()
    assert tagged("diagnosis", "Carcinoma, Basal", "Nevus") == [["Carcinoma, Basal"], ["Nevus"]]
    assert tagged("label", "sea, sky", "sky") == [["sea", "sky"], ["sky"]]
    with pytest.raises(ValueError, match="end in ', nos'"):
        tagged("diagnosis", "Adenocarcinoma, NOS", "Carcinoma, NOS")
    with pytest.raises(ValueError, match="'sea, sky' may be one tag or several"):
        tagged("tags", "sea, sky", "sea; sky")


def test_names_that_look_like_something_else():
    assert tagged("tags", "'@home;away", "away") == [["@home", "away"], ["away"]]
    assert tagged("class", "X", "Y") == [["X"], ["Y"]]


def test_a_writer_s_documents_are_a_group_and_not_one_document():
    rows = "text,tags\nu,Late. Very late.,delay\nv,Kind. So kind.,staff\nu,Dirty. Bad smell.,clean\n"
    assert cm.read(save("d.csv", "user_id," + rows)).groups == list("uvu")
    with pytest.raises(ValueError, match=r"bag_column='route_id'.*group_column='route_id'"):
        cm.read(save("d.csv", "route_id," + rows))


def test_a_decision_follows_its_row_into_another_order_and_undoes_no_edit():
    first = cm.read(save("d.csv", "text,tags\nSo it is.,p\nIt is not.,q\n"))
    rows = [f"0,q,no,yes,{first._fingerprint(0)}", f"1,q,yes,yes,{first._fingerprint(1)}"]
    save("x.csv", "bag_id,label,given,present,fingerprint\n" + "\n".join(rows))
    save("d.csv", "text,tags\nIt is not.,p\nSo it is.,p\nIs it so.,q\n")
    with pytest.warns(UserWarning, match="edited since.*'0, q'"):
        cm.correct_tags("d.csv", decisions="x.csv", out="o.csv")
    assert tags_of(cm.read("o.csv")) == {"0": ["p"], "1": ["p", "q"], "2": ["q"]}


def test_a_workbook_with_formulas_is_corrected_as_a_plain_table():
    book = openpyxl.Workbook()
    for row in (["photo", "tags", "fee"], ["a.jpg", "sea", "=1+1"], ["b.jpg", "dog", 3]):
        book.active.append(row)
    book.save("t.xlsx")
    options = {"decisions": save("x.csv", "bag_id,label,present\na.jpg,dog,yes\n"), "label_columns": "tags"}
    with pytest.raises(ValueError, match=r"formulas, as in Sheet!C2; name a \.csv"):
        cm.correct_tags(photos("a.jpg", "b.jpg"), "t.xlsx", out="o.xlsx", **options)
    cm.correct_tags("p", "t.xlsx", out="o.csv", **options)
    assert tags_of(cm.read("p", "o.csv")) == {"a": ["dog", "sea"], "b": ["dog"]}


def test_a_column_of_folders_is_a_part_of_the_key():
    save("t.csv", "File,RelativePath,Species\n1.jpg,North,fox\n1.jpg,South,deer\n")
    found = cm.read(photos("North/1.jpg", "South/1.jpg") + "/North", "t.csv", label_columns="Species")
    assert tags_of(found) == {"1": ["fox"]}


def test_copies_in_two_albums_have_both_tags():
    photos("boats/1.jpg", "boats/2.jpg", "birds/3.jpg")
    Path("p/birds/1.jpg").write_bytes(Path("p/boats/1.jpg").read_bytes())
    assert [tags for name, tags in tags_of(cm.read("p")).items() if "1" in name] == [["birds", "boats"]] * 2


@pytest.mark.parametrize(
    ("texts", "are_tags"),
    [
        (["fox, snow", "fox"], True),
        (["A fox lies in the snow."] * 2, False),
        (["0 0.5 0.5 0.1 0.1"] * 2, False),
    ],
)
def test_a_text_file_beside_each_photo(texts, are_tags):
    photos("a.jpg", "b.jpg")
    for name, text in zip(["p/a.txt", "p/b.jpg.txt"], texts, strict=True):
        save(name, text)
    assert cm.read("p").label_names == ["fox", "snow"] * are_tags


def test_json_lines():
    rows = [
        {"id": "a", "text": "So it is.", "labels": ["p, q", "r"]},
        {"id": "b", "text": "It is not.", "labels": None},
    ]
    found = cm.read(save("d.jsonl", "".join(json.dumps(row) + "\r\n" for row in rows)))
    assert tags_of(found) == {"a": ["p, q", "r"], "b": []} and np.isnan(found.labels[1]).all()
    with pytest.raises(ValueError, match="line 2: this is damaged"):
        cm.read_documents(save("d.jsonl", json.dumps(rows[0]) + '\n{"id"'))


def test_lvis_leaves_unchecked_categories_unknown():
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "neg_category_ids": [2]}],
        "annotations": [{"image_id": 1, "category_id": 1}],
        "categories": [{"id": number, "name": name} for number, name in enumerate("pqr", 1)],
    }
    found = cm.read(photos("a.jpg"), save("t.json", json.dumps(content)), min_count=0)
    np.testing.assert_array_equal(found.labels, [[1, 0, np.nan]])


def test_cvat_s_boxes_join_its_lists():
    save("t/ImageSets/Main/car_default.txt", "a -1\nb -1\n")
    save("t/ImageSets/Main/night_default.txt", "a -1\nb 1\n")
    save("t/Annotations/a.xml", "<annotation><object><name>car</name></object></annotation>")
    assert tags_of(cm.read(photos("a.jpg", "b.jpg"), "t")) == {"a": ["car"], "b": ["night"]}


def test_label_studio_s_answers_are_not_its_data_and_may_be_of_two_kinds():
    def task(name, **answers):
        results = [{"from_name": key, "value": {"choices": [value]}} for key, value in answers.items()]
        return {"data": {"image": name, "scene": "sea"}, "annotations": [{"result": results}]}

    save("t.json", json.dumps([task("a.jpg", cat="Yes", scene="indoor"), task("b.jpg", cat="No")]))
    assert tags_of(cm.read(photos("a.jpg", "b.jpg"), "t.json")) == {"a": ["cat", "indoor"], "b": []}


def test_slides_with_thumbnails_and_double_suffixes():
    for name in ("a.ome", "b", "c"):
        slide(f"p/{name}.h5")
    photos("b.jpg")
    found = cm.read("p", save("t.csv", "slide,tumor\na.ome.tif,1\nb.ome.tiff,0\nc.qptiff,1\n"))
    assert tags_of(found) == {"a.ome": ["tumor"], "b": [], "c": ["tumor"]}


def test_features_of_another_encoder_or_half_written_are_refused():
    for name, encoder in {"s/a.h5": "uni", "s/bb.h5": "uni", "n/a.h5": "resnet"}.items():
        slide(name, encoder)
    with pytest.raises(ValueError, match="resnet"):
        cm.CMIML().fit(cm.read("s"), [1, 0]).predict(cm.read("n"))
    slide("s/c.h5", "resnet")
    with pytest.raises(ValueError, match="different encoders"):
        cm.read("s")
    with h5py.File("n/a.h5", "w") as file:
        file.create_dataset("features", (10, 4), "f4", chunks=(1, 4))[:4] = 1
    with pytest.raises(ValueError, match="only a part"):
        cm.read("n")


@pytest.mark.deep
def test_pytorch_s_files_are_bags():
    import torch

    torch.save(torch.ones(3, 2, dtype=torch.bfloat16), "a.pt")
    torch.save({"features": torch.zeros(1, 2), "coords": torch.tensor([[4, 5]])}, "b.pt")
    bags = cm.read(".").bags
    assert (bags[0].tolist(), bags.coordinates(1).tolist()) == ([[1, 1]] * 3, [[4, 5]])


def test_deep_and_turned_tiffs():
    tifffile = pytest.importorskip("tifffile")
    pixels = np.full((8, 8, 3), (4095, 2200, 0), np.uint16)
    tifffile.imwrite("a.tif", pixels, photometric="rgb", extratags=[(281, "H", 3, (4095,) * 3, True)])
    assert read_photo("a.tif")[0, 0] == pytest.approx([255, 137, 0], abs=9)
    tifffile.imwrite(
        "b.tif", np.arange(96, dtype=np.uint8).reshape(8, 12), extratags=[(274, "H", 1, 6, True)]
    )
    with Image.open("b.tif") as image:
        assert (read_photo(image) == read_photo("b.tif")).all()


def test_a_colour_profile_is_followed():
    from PIL import ImageCms

    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Under another name, with red and blue swapped.
    profile = profile.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    Image.new("RGB", (4, 4), "red").save("a.png", icc_profile=profile)
    assert read_photo("a.png")[0, 0] == pytest.approx([0, 0, 255], abs=3)


@pytest.mark.parametrize(
    "text", ["یہ اچھا ہے۔ وہ برا ہے۔", "Սա լավ է։ Դա վատ է։", "ጥሩ ነው። መጥፎ ነው።", "ეს კარგია. ის ცუდია."]
)
def test_sentences_end_in_other_scripts(text):
    assert len(split_sentences(text)) == 2
