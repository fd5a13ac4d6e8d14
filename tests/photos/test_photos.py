import re
import warnings

import numpy as np
import pytest

from cmiml_numba.photos.reading.photos import read_photos

LISTS = 'photo,tags\na.jpg,"blue sky,sea"\nb.PNG,sea\n'


@pytest.fixture
def read(tmp_path):
    def read(table, files=("trip/b.PNG", "a.jpg"), **options):
        for name in (*files, ".hidden.jpg", ".git/c.jpg", "__MACOSX/a.jpg", "notes.txt"):
            path = tmp_path / "photos" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (tmp_path / "tags.csv").write_bytes((table or "").encode())
        return read_photos(tmp_path / "photos", table and tmp_path / "tags.csv", **options)

    return read


@pytest.mark.parametrize(
    "table",
    [
        LISTS,
        "Holiday, 2020\n" + LISTS,
        LISTS.partition("\n")[2],
        "photo,blue sky,sea\nb.PNG,0,1\na.jpg,1,1\n",
        "photo;blue sky;sea\rb;;x\ra;x;X\r",
        ",photo,blue sky,sea\n0,b.PNG,0,1\n1,a.jpg,1,1\n",
        "tag,file\nsea,a.jpg\n Sea ,trip\\b.png\nblue  sky,./a.jpg\n",
        "photo,tags\nC:\\me\\photos\\a.jpg,sea|blue sky\nphotos/trip/b.PNG,['sea']\n",
        "photo,tag1,tag2\na.jpg,sea,blue sky\nb.PNG,sea,\n",
    ],
)
def test_every_form_gives_the_same_tags(read, tmp_path, table):
    photos = read(table)
    assert photos.paths == [tmp_path / "photos/a.jpg", tmp_path / "photos/trip/b.PNG"]
    assert (photos.bag_ids, photos.label_names) == (["a.jpg", "trip/b.PNG"], ["blue sky", "sea"])
    assert photos.labels.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("photo,sea,sky\na.jpg,1,0\nb.PNG,5,1\n", "line 3: column 'sea' has '5'"),
        ("photo,sea,sky\na.jpg,1,0\na.jpg,1,1\n", "line 3: 'a.jpg' has other tags on line 2"),
        ("photo,tags\na.jpg,sea,sky\nb.PNG,sea,sun\n", "line 2: 3 cells"),
        ("photo,place,notes\na.jpg,sea,nice\n", "label_columns="),
        ("photo,tags\na.jpg,sea sky\nb.PNG,sea\nc.jpg,sky\n", "tag_separator="),
        ("photo,tags\nother/a.jpg,sea\n", "no row names a photo"),
        ("photo,tags\na.jpg,#N/A\n", "line 2: column 'tags' has '#N/A'"),
        ("a.jpg,1,0\nb.PNG,0,1\n", "need a header"),
    ],
)
def test_mistakes_are_named(read, table, message):
    with pytest.raises(ValueError, match=r"tags\.csv.*" + re.escape(message)):
        read(table)


def test_options_choose_columns_and_separator(read):
    with pytest.warns(UserWarning, match="having no tag"):
        photos = read(
            "photo,tags,notes\na.jpg,sea sky,ok\nb.PNG,none,\n", label_columns="tags", tag_separator=" "
        )
    assert (photos.label_names, photos.labels.tolist()) == (["sea", "sky"], [[1, 1], [0, 0]])


def test_a_bare_name_must_match_one_photo(read):
    files = ["a.jpg", "x/a.jpg"]
    with pytest.raises(ValueError, match=r"line 2: 'a.jpg' matches 'a.jpg', 'x/a.jpg'"):
        read("photo,tags\na.jpg,sea\n", files)
    assert read("photo,tags\na.jpg,sea\nx/a.jpg,sky\n", files).labels.tolist() == [[1, 0], [0, 1]]


def test_what_does_not_match_is_reported(read):
    with pytest.warns(UserWarning) as caught:
        photos = read(LISTS + "c.jpg,\ngone.jpg,sea\n", ["a.jpg", "b.PNG", "c.jpg", "d.jpg"], min_count=2)
    assert len(caught) == 4
    assert str(caught[0].message).endswith("photos kept as having no tag (1): 'c.jpg'")
    assert str(caught[1].message).endswith("photos left out, as no row names them (1): 'd.jpg'")
    assert (photos.bag_ids, photos.labels.tolist()) == (["a.jpg", "b.PNG", "c.jpg"], [[1], [1], [0]])
    assert photos.untagged == ["c.jpg", "d.jpg"]
    assert (photos.missing, photos.dropped_tags) == (["gone.jpg"], ["blue sky"])


def test_subfolders_are_tags(read):
    photos = read(None, ["all/sea/1.jpg", "all/sea/dusk/2.jpg", "all/tree/1.jpg"])
    assert photos.label_names == ["dusk", "sea", "tree"]
    assert photos.labels.tolist() == [[0, 1, 0], [1, 1, 0], [0, 0, 1]]


def test_a_flat_folder_can_only_be_listed(read):
    assert read(None, ["b.jpg", "a.jpg"], labelled=False).bag_ids == ["a.jpg", "b.jpg"]
    with pytest.raises(ValueError, match="tags="):
        read(None, [])


def test_damage_gives_one_line(read):
    rng = np.random.default_rng(0)
    for trial in range(400):
        text = list(LISTS if trial % 2 else "photo,sky,sea\nb.PNG,0,1\na.jpg,1,1\n")
        for start in rng.integers(len(text), size=rng.integers(1, 4)):
            text[start : start + rng.integers(9)] = rng.choice(list(',;"\n\r\t 01/.'))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                read("".join(text))
        except ValueError as error:
            assert "tags.csv" in str(error) and "\n" not in str(error)


def test_scene_photos(real_data):
    top = real_data / "scene-photos"
    first, *others = (
        read_photos(folder, top / f"miml_labels_{k}.csv") for folder in (top, top / "images") for k in (1, 2)
    )
    assert (len(first), first.label_names) == (2000, ["desert", "mountains", "sea", "sunset", "trees"])
    assert first.labels[first.bag_ids.index("images/4.jpg")].tolist() == [1, 1, 0, 0, 0]
    for other in others:
        assert (other.paths, other.label_names) == (first.paths, first.label_names)
        assert np.array_equal(other.labels, first.labels)


@pytest.mark.parametrize("cell", ["-", "none"])
def test_none_is_no_tag_in_a_list_but_may_be_a_class(read, cell):
    with pytest.warns(UserWarning, match="having no tag"):
        assert read(f"photo,tags\na.jpg,sea\nb.PNG,{cell}\n").label_names == ["sea"]
    assert read(f"photo,damage\na.jpg,rust\nb.PNG,{cell}\n").label_names == [cell, "rust"]


def test_label_frame(read):
    expected = {"a.jpg": {"blue sky": 1, "sea": 1}, "trip/b.PNG": {"blue sky": 0, "sea": 1}}
    assert read(LISTS).label_frame.to_dict("index") == expected
