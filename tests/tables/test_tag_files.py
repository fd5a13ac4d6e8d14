"""Tags from COCO, VOC, Open Images and Label Studio."""

import json
import shutil
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.tables import records, voc
from tests.formats.tagging import REPORTED, heard, photo_tags, save, tags_of

COCO = REPORTED / "coco-json/instances.json"
VOC = REPORTED / "voc-imagesets-main/Main"
OPEN_IMAGES = REPORTED / "open-images-confidence/labels.csv"
LABEL_STUDIO = REPORTED / "label-studio-choices/export.csv"
BOATS = {"a": ["boat", "kite"], "b": ["kite"], "c": []}
PETS = {"000101": ["dog"], "000102": ["cat"], "000103": ["cat", "dog"], "000104": []}
MIDS = {"00a1": ["/m/0aaa"], "00b2": ["/m/0bbb"], "00c3": ["/m/0ccc"]}
SHORE = {"a": ["sea", "sky"], "b": ["sky"], "c": ["sand", "sea", "sky"]}
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def coco(change):
    content = json.loads(COCO.read_text())
    change(content)
    return save("c.json", json.dumps(content))


def xml(*objects, filename=""):
    parts = [f"<object><name>{escape(n)}</name><difficult>{d}</difficult></object>" for n, d in objects]
    return f"<annotation><filename>{filename}</filename>{''.join(parts)}</annotation>"


def task(image, *annotations, kind="choices"):
    results = [[{"from_name": "what", "type": kind, "value": {kind: tags}}] for tags in annotations]
    return {"id": 1, "data": {"image": image}, "annotations": [{"result": result} for result in results]}


@pytest.mark.parametrize(
    ("tags", "options", "expected", "warning"),
    [
        (COCO, {}, BOATS, "having no tag (1): 'c.jpg'"),
        (VOC, {}, PETS, ""),
        (VOC.parent, {"uncertain": "present"}, PETS, ""),
        (VOC / "train.txt", {"uncertain": "absent"}, PETS | {"000103": ["dog"]}, ""),
        (VOC / "dog_train.txt", {}, PETS | {"000102": [], "000103": ["dog"]}, ""),
        (OPEN_IMAGES, {"label_columns": ["LabelName"]}, MIDS, ""),
        (OPEN_IMAGES, {}, MIDS, ""),
        (LABEL_STUDIO, {"label_columns": ["choice"]}, SHORE, ""),
        (LABEL_STUDIO, {}, SHORE, ""),
    ],
)
def test_reported_files(tags, options, expected, warning):
    found, said = photo_tags(expected, tags, **options)
    assert found == expected and warning in said


@pytest.mark.parametrize(
    ("tags", "expected"), [(COCO, BOATS), (VOC, PETS), (OPEN_IMAGES, MIDS), (LABEL_STUDIO, SHORE)]
)
def test_corrections_become_a_plain_table(tags, expected, capsys):
    photo_tags(expected, tags)
    first, second = list(expected)[:2]
    save(
        "d.csv",
        f"bag_id,label,present\n{first}.jpg,{expected[second][0]},yes\n{second}.jpg,{expected[second][0]},no",
    )
    with pytest.raises(ValueError, match=r"new CSV table, so the name must end in \.csv"):
        heard(cm.correct_tags, "photos", tags, decisions="d.csv", out="out.json")
    arguments = ["correct", "photos", "--tags", str(tags), "--decisions", "d.csv", "--out", "out.csv"]
    assert not heard(main, [*arguments, "--uncertain", "present"])[0]
    assert "Wrote out.csv" in capsys.readouterr().out
    wanted = expected | {first: sorted({*expected[first], expected[second][0]}), second: []}
    assert photo_tags(expected, "out.csv")[0] == wanted


def test_they_also_label_a_table_of_instances():
    save("f.csv", "bag,f\n" + "".join(f"{name},0.5\n" for name in PETS))
    assert tags_of(cm.read_dataset("f.csv", VOC, uncertain="present")) == PETS
    save("d.csv", "bag_id,label,present\n000104,cat,yes\n")
    said = heard(cm.correct_tags, "f.csv", VOC, decisions="d.csv", out="out.csv")[1]
    assert "out.csv holds only the tags" in said
    assert tags_of(cm.read_dataset("f.csv", "out.csv")) == PETS | {"000104": ["cat"]}


@pytest.mark.parametrize(("data", "options"), [("slides", {"bag_column": "slide_id"}), ("blocks.txt", {})])
def test_the_labels_of_other_bags_are_corrected(data, options):
    save("blocks.txt", ">1\n0.5\t1\n>2\n1.5\t2\n")
    Path("slides").mkdir()
    for name in "12":
        np.save(f"slides/{name}.npy", np.ones((2, 3)))
    save("t.csv", "case_id,slide_id,label\n2,1,tumor\n1,2,normal\n")
    save("d.csv", "bag_id,label,present\n2,tumor,yes\n")
    heard(
        cm.correct_tags,
        data,
        "t.csv",
        decisions="d.csv",
        out="o.csv",
        bag_column="slide_id",
        label_columns="label",
    )
    assert tags_of(cm.read_dataset(data, "o.csv", **options)) == {"1": ["tumor"], "2": ["tumor"]}


@pytest.mark.parametrize(
    ("change", "expected", "warning"),
    [
        (lambda c: c["annotations"][3].update(image_id="25", category_id=7.0), BOATS, ""),
        (lambda c: c["annotations"][3].update(image_id=9), BOATS | {"b": []}, "not list them (1): '9'"),
        (lambda c: c["annotations"][3].update(score=0.02), BOATS | {"b": []}, ""),
        (lambda c: c["annotations"][3].update(score=0.6), BOATS, ""),
        (
            lambda c: c["annotations"].append({"image_id": 30, "segments_info": [{"category_id": 1}]}),
            BOATS | {"c": ["boat"]},
            "",
        ),
        (
            lambda c: c["images"].__setitem__(0, {"id": 11, "coco_url": "http://x.test/train/a.jpg"}),
            BOATS,
            "",
        ),
        (lambda c: c["categories"].append({"id": 2, "name": "net, large"}), BOATS, "(1): 'net, large'"),
    ],
)
def test_coco_s_dialects(change, expected, warning):
    found, said = photo_tags("abc", coco(change))
    assert found == expected and warning in said


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("annotations"), "no 'annotations'"),
        (lambda c: c["annotations"][1].pop("category_id"), "annotation 2 has no 'category_id'"),
        (lambda c: c["annotations"][1].update(category_id=0), "annotation 2 has category '0'"),
        (lambda c: c["images"][1].update(id=11), "'a.jpg' and 'b.jpg' have the same id"),
        (lambda c: c["images"][1].update(file_name="a.jpg"), "'a.jpg' has other tags on image 1"),
    ],
)
def test_coco_s_mistakes_are_named(change, message):
    with pytest.raises(ValueError, match=rf"c\.json.*{message}"):
        photo_tags("abc", coco(change))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.json", '[{"image_id": 1, "category_id": 5}]', "COCO's results"),
        ("t.json", "{}\n{}", "line 2: .*one JSON value"),
        ("t.json", "7", "must be a list of objects"),
        ("t.json", '{"images": [], "images": []}', "'images' twice"),
        pytest.param("t.json", "[" * 100_000, "nested more deeply", id="deep JSON"),
        ("t.xml", "<a>" * 40, "limit of 32"),
        ("t.xml", "<!DOCTYPE a><annotation/>", "DOCTYPE"),
        ("t.xml", "<annotations/>", "no reader fits XML whose outer element is <annotations>"),
        ("t.xml", xml(("", 0)), "object 1 has no <name>"),
        ("cat_val.txt", "a 1\nb 2\n", "line 2: 'b 2' is not"),
        ("cat_val.txt", "a 1\na -1\n", "line 2: 'a' has another mark"),
    ],
)
def test_other_files_are_refused(name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        photo_tags("ab", save(name, text))


def test_limits_and_options_that_do_not_apply(monkeypatch):
    for tags in (COCO, VOC):
        with pytest.raises(ValueError, match="label_columns= does not apply"):
            photo_tags("a", tags, label_columns=["cat"])
    for module, name in [(records, "MOST_BYTES"), (voc, "MOST_XML_BYTES"), (voc, "MOST_LIST_BYTES")]:
        monkeypatch.setattr(module, name, 9)
    for tags in (COCO, VOC, save("a.xml", xml())):
        with pytest.raises(ValueError, match="limit of 9 bytes"):
            photo_tags("a", tags)


def test_voc_s_splits_are_joined_but_for_a_secret_one():
    lists = {"train_train": "a 1", "train_val": "b -1", "tv_set_train": "a -1", "tv_set_val": "b 1\nd 1"}
    for name, text in (lists | {"train_test": "c 0", "train": "a", "read_me": "Hello"}).items():
        save(f"Main/{name}.txt", text)
    found, said = photo_tags("abcd", "Main")
    assert found == {"a": ["train"], "b": ["tv_set"], "d": ["tv_set"]}
    assert all(part in said for part in ("are 0 (1): 'test'", "'read_me.txt'"))
    assert np.isnan(heard(cm.read_photos, "photos", "Main")[0].label_frame.at["d.jpg", "train"])
    save("Main/train_trainval.txt", "a -1")
    with pytest.raises(ValueError, match="disagree on 'a'"):
        photo_tags("abcd", "Main")


def test_voc_s_xml():
    hand = "<part><name>hand</name></part></object>"
    save(
        "Annotations/a.xml",
        xml(("cat", 1), ("cat", 0), ("dog", 1), filename="b.jpg").replace("</object>", hand),
    )
    save("Annotations/b.xml", xml(filename="b.jpg"))
    save("Annotations/17.xml", xml(("dog", 0), filename="C:\\me\\c.jpg"))
    save("Annotations/classes.txt", "cat\ndog")
    save("Annotations/._a.xml", "\0")
    found, said = photo_tags("abc", "Annotations", uncertain="absent")
    assert found == {"a": ["cat"], "b": [], "c": ["dog"]} and "another photo's (1): 'a.xml'" in said
    with pytest.raises(ValueError, match="difficult objects, as at a, dog"):
        photo_tags("abc", ".", uncertain="refuse")


def test_voc_s_real_lists(real_data):
    lists = real_data / "voc2007/ImageSets/Main"
    photos = heard(cm.read_photos, real_data / "voc2007/JPEGImages", lists)[0]
    rows = [line.split() for file in lists.glob("train_*.txt") for line in file.read_text().splitlines()]
    trains = {f"{name}.jpg" for name, mark in rows if mark != "-1"} & set(photos.bag_ids)
    assert len(photos.label_names) == 20
    assert set(photos.label_frame.query("train == 1").index) == trains != set()


def test_a_model_s_confidences_are_uncertain():
    save("t.csv", "ImageID,LabelName,Confidence\na,cat,0.9\na,dog,0.1\nb,dog,1\nb,dog,0\n")
    assert photo_tags("ab", "t.csv")[0] == {"a": ["cat"], "b": ["dog"]}
    assert photo_tags("ab", "t.csv", uncertain="absent")[0] == {"a": [], "b": ["dog"]}


def test_one_bad_confidence_does_not_turn_the_zeros_into_tags():
    text = OPEN_IMAGES.read_text()
    assert photo_tags(MIDS, save("t.csv", text.replace("ImageID", "Image Id").lower()))[0] == MIDS
    with pytest.raises(ValueError, match="line 2: column 'Confidence' has '#DIV/0!'"):
        photo_tags(MIDS, save("t.csv", text.replace(",1", ",#DIV/0!", 1)))


def test_any_table_may_say_that_a_tag_is_absent():
    table = "photo,tag,{}\na,cat,yes\na,dog,no\nb,dog,yes\n"
    found = photo_tags("ab", save("t.csv", table.format("present")), label_columns="tag")[0]
    assert found == {"a": ["cat"], "b": ["dog"]}
    with pytest.raises(ValueError, match="'seen', with 'no', 'yes', may say whether"):
        photo_tags("ab", save("t.csv", table.format("seen")))
    assert photo_tags("ab", "t.csv", uncertain="present")[0]["a"] == ["cat", "dog"]


def test_label_studio_s_json():
    tasks = [
        task("/data/upload/3/0a1b2c3d-my_a.jpg", ["sea, calm", "sky"], ["sky"]),
        task("/data/local-files/?d=old/photos/b%20b.jpg", ["sky"], kind="rectanglelabels"),
        task("s3://bucket/c.jpg", [["land", "sand"]], kind="taxonomy"),
        task("d.jpg") | {"predictions": task("", ["sky"])["annotations"]},
        task("e.jpg") | {"annotations": [{"was_cancelled": True, "result": []}]},
    ]
    names, expected = ["my a", "b b", *"cde"], {"b b": ["sky"], "c": ["sand"], "my a": ["sky"]}
    found, said = photo_tags(names, save("t.json", json.dumps(tasks)))
    assert found == expected and "(2): 'task 4', 'task 5'" in said and "only some annotations" in said
    assert photo_tags(names, "t.json", uncertain="present")[0] == expected | {"my a": ["sea, calm", "sky"]}
    assert np.isnan(
        heard(cm.read_photos, "photos", "t.json", min_count=0)[0].label_frame.at["my a.jpg", "sea, calm"]
    )
    save("t.json", json.dumps([task("s3://x/train/c.jpg", ["sea"]), task("s3://x/val/c.jpg", ["sky"])]))
    with pytest.raises(ValueError, match=r"both match 'c\.jpg'"):
        photo_tags(names, "t.json")


def test_label_studio_s_task_numbers_are_not_the_photos():
    values = ["sea, calm", {"choices": ["sea, calm", "sky"]}, [{"x": 1.5, "polygonlabels": ["sky"]}]]
    rows = [
        {"id": k, "image": f"{4 - k}.jpg", "annotator": 1, "annotation_id": k, "what": value}
        for k, value in enumerate(values, 1)
    ]
    pd.DataFrame(rows).to_csv("t.csv", index=False)
    for tags in ("t.csv", save("t.json", json.dumps(rows))):
        assert photo_tags("123", tags) == ({"1": ["sky"], "2": ["sea, calm", "sky"], "3": ["sea, calm"]}, "")


TAGS = st.lists(st.sampled_from(["a b", "c,d", "é;", "it's", '"q"', "<x>", "猫", "[z]", "{w}"]), unique=True)


@in_one_folder
@given(st.fixed_dictionaries(dict.fromkeys("pq", TAGS) | {"r": st.just(["sky"])}))
def test_each_format_gives_back_what_was_written(tags):
    names = sorted({name for found in tags.values() for name in found})
    content = {
        "images": [{"id": image, "file_name": f"{image}.jpg"} for image in tags],
        "categories": [{"id": k, "name": name} for k, name in enumerate(names)],
        "annotations": [{"image_id": i, "category_id": names.index(n)} for i in tags for n in tags[i]],
    }
    save("coco.json", json.dumps(content))
    save("tasks.json", json.dumps([task(f"{image}.jpg", found) for image, found in tags.items()]))
    for image, found in tags.items():
        save(f"xml/{image}.xml", xml(*((name, 0) for name in found)))
    for source in ("coco.json", "tasks.json", "xml"):
        assert photo_tags(tags, source)[0] == {image: sorted(found) for image, found in tags.items()}


@in_one_folder
@given(st.lists(st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3), min_size=1, max_size=3))
def test_voc_s_lists_give_back_what_was_written(marks):
    shutil.rmtree("Main", ignore_errors=True)
    for k, column in enumerate(marks):
        save(
            f"Main/c_{k}_val.txt", "".join(f"{i} {mark:2}\r\n" for i, mark in zip("pqr", column, strict=True))
        )
    expected = {i: [f"c_{k}" for k, column in enumerate(marks) if column[j] > 0] for j, i in enumerate("pqr")}
    assert photo_tags("pqr", "Main", min_count=0)[0] == expected


VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.5, float("nan"), "", "a.jpg", "\ud800", "{'"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "choices"]), inner),
    max_leaves=4,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@in_one_folder
@given(st.booleans(), st.integers(0), VALUES)
def test_any_value_anywhere_in_json_is_read_or_refused_by_name(is_coco, position, value):
    content = json.loads(COCO.read_text()) if is_coco else [task("a.jpg", ["sea"]), task("b.jpg", ["sky"])]
    holder, key = places(content)[position % len(places(content))]
    holder[key] = value
    try:
        assert set(photo_tags("abc", save("t.json", json.dumps(content)))[0]) <= set("abc")
    except ValueError as error:
        assert "t.json" in str(error) and "\n" not in str(error)
