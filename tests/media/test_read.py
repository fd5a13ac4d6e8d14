from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.text.collection import Documents


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photos_in(*subfolders, each=3):
    paths = [Path("photos", name, f"{name}-{k}.jpg") for name in subfolders for k in range(each)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(path)
    return paths


def test_keywords_need_no_flag_and_beat_the_folders():
    paths = photos_in("cat", "dog")
    cm.write_keywords(paths, [[1, 0], [0, 1]] * 3, label_names=["indoor", "outdoor"])
    with pytest.warns(UserWarning, match="the keywords are the tags"):
        assert cm.read("photos").label_names == cm.read_photos("photos").label_names == ["indoor", "outdoor"]
    assert cm.read("photos", folders=True).label_names == ["cat", "dog"]


@pytest.mark.parametrize("names", [("cat", "dog"), ("0", "1"), ("film noir", "day gecko"), ("747", "a380")])
def test_folders_that_look_like_tags_are_tags(names):
    photos_in(*names)
    assert cm.read("photos").label_names == sorted(names)


@pytest.mark.parametrize(
    "names",
    [
        ("2019", "2020"),
        ("2019-05-03 Rome", "2019_06"),
        ("cd163", "cd164"),
        ("100CANON", "101CANON"),
        ("train", "val"),
        ("cat", "New folder (2)"),
        ("Roll 1", "Roll 2"),
    ],
)
def test_other_folders_are_asked_about_when_tags_are_needed(names):
    photos_in(*names)
    photos = cm.read("photos")
    assert (len(photos), photos.label_names) == (6, [])
    with pytest.raises(ValueError, match="do not look like tags.*folders=True"):
        cm.AutoTagger().fit(photos)
    assert cm.read("photos", folders=True).label_names == sorted(names, key=str.casefold)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file,tags\ncat/cat-0.jpg,tabby\ndog/dog-1.jpg,pug\n"),
        ("coco.json", '{"images": [{"file_name": "cat-0.jpg"}, {"file_name": "dog-0.jpg"}]}'),
        ("cat/cat-0.txt", "tabby, sofa"),
    ],
)
def test_a_file_that_may_hold_the_tags_is_not_passed_over(name, text):
    photos_in("cat", "dog")
    Path("photos/readme.txt").write_text("Photos of a cat and a dog.")
    assert cm.read("photos").label_names == ["cat", "dog"]
    Path("photos", name).write_text(text)
    with pytest.raises(ValueError, match=f"{Path(name).name} may hold the tags"):
        cm.read_photos("photos")


def test_a_stray_keyword_does_not_overrule_the_folders():
    cm.write_keywords(photos_in("cat", "dog", each=5)[:1], [[1]], label_names=["stock"])
    with pytest.raises(ValueError, match="only 1 of 10 photos have keywords"):
        cm.read_photos("photos")


def test_unreadable_photos_may_be_left_out():
    photos_in("cat", "dog")[1].write_bytes(b"")
    with pytest.warns(UserWarning, match="cat-1.jpg|1 of 6 photos"):
        assert len(cm.read("photos", folders=True, skip_unreadable=True)) == 5


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("texts", [["Late again.", "Kind crew."], ["巴士晚点了", "司机很友好"]])
def test_a_table_with_a_column_of_text_is_documents(suffix, texts):
    table = pd.DataFrame({"id": ["a", "b"], "Text": texts, "tags": ["delay", "staff"]})
    write = {".xlsx": table.to_excel, ".parquet": table.to_parquet}.get(suffix)
    if write:
        write(f"t{suffix}", index=False)
    else:
        table.to_csv(f"t{suffix}", index=False, sep="," if suffix == ".csv" else "\t")
    documents = cm.read(f"t{suffix}")
    assert isinstance(documents, Documents)
    assert (documents.passages, documents.name) == ([[text] for text in texts], "t")


def test_ids_or_numbers_under_such_a_name_are_no_text():
    Path("t.csv").write_text("abstract,body,x,spam\np1,0.5,1.5,1\np1,0.25,2.5,1\np2,0.75,3.5,0\n")
    assert cm.read("t.csv").feature_names == ["body", "x"]


def test_a_folder_of_text_files():
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("Late again.\nKind crew, as\never.")
    Path("texts/b.md").write_text("Fine.")
    Path("tags.csv").write_text("file,tags\na.txt,delay;staff\nb,staff\n")
    documents = cm.read("texts", "tags.csv")
    assert documents.passages == [["Late again.", "Kind crew, as ever."], ["Fine."]]
    assert documents.label_frame.to_dict() == {"delay": {"a": 1, "b": 0}, "staff": {"a": 1, "b": 1}}
    assert len(cm.read("texts", split="rows").passages[0]) == 3
    Path("d.csv").write_text("bag_id,label,present\nb,delay,yes\n")
    cm.correct_tags("texts", "tags.csv", decisions="d.csv", out="new.csv")
    assert Path("new.csv").read_text() == "file,tags\na.txt,delay;staff\nb,staff;delay\n"
    assert cm.read("texts", "new.csv").labels.all()


def test_options_that_are_unknown_or_do_not_apply():
    photos_in("cat", "dog")
    with pytest.raises(TypeError, match="no option 'tag'"):
        cm.read("photos", tag="tags.csv")
    with pytest.raises(ValueError, match="split= does not apply to a folder of photos"):
        cm.read("photos", split="rows")
    with pytest.raises(FileNotFoundError, match="no file or folder absent"):
        cm.read("absent")
