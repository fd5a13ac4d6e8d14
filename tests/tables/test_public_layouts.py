"""Made-up rows in the layouts of public data sets and tools, read with no option."""

import json

import pytest

import cmiml_numba as cm
from tests.formats.tagging import photos, save, slides, story, table, tags_of

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("in_a_folder")]
N = range(24)
LISTS = [["drama"], ["comedy", "drama"], ["crime"], ["comedy"], ["crime", "drama"]] * 5


def test_ham10000():
    header = "lesion_id,image_id,dx,dx_type,age,sex,localization"
    rows = [
        [
            f"HAM_{k // 2:04}",
            f"ISIC_{k * 7 % 24:04}",
            ["nv", "mel", "bkl"][k // 2 % 3],
            ["histo", "follow_up"][k // 16],
            40.0 + k // 2 % 5 * 5,
            ["male", "female"][k // 2 % 2],
            ["back", "face", "lower extremity"][k // 8],
        ]
        for k in N
    ]
    data = photos(*(f"{row[1]}.jpg" for row in rows)), table(header, rows)
    with pytest.raises(ValueError, match="label_columns=.*'dx'"):
        cm.read(*data)
    assert set(cm.read(*data, label_columns="dx").groups) == {row[0] for row in rows}


def test_chest_x_ray_14():
    header = (
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,View Position,Image[Width,Height],"
    )
    rows = [
        [f"{k // 2:08}_00{k % 2}.png", "|".join(LISTS[k]), k % 2, k // 2, 30 + k, "PA", 2500, 2048, ""]
        for k in N
    ]
    found = cm.read(photos(*(row[0] for row in rows)), table(header, rows))
    assert (list(tags_of(found).values()), len(set(found.groups))) == (LISTS[:24], 12)


def test_fsd50k():
    rows = [[100 + k, ",".join(LISTS[k]), ",".join(f"/m/{tag[:3]}" for tag in LISTS[k]), "train"] for k in N]
    found = cm.read(slides(*(row[0] for row in rows)), table("fname,labels,mids,split", rows))
    assert (list(tags_of(found).values()), found.groups) == (LISTS[:24], None)


def test_tensorflow_s_boxes():
    rows = [[f"{k:02}.jpg", 640, 480, tag, k, 2 * k, 90 + k, 99 + k] for k in N for tag in LISTS[k]]
    found = cm.read(
        photos(*{row[0] for row in rows}), table("filename,width,height,class,xmin,ymin,xmax,ymax", rows)
    )
    assert list(tags_of(found).values()) == LISTS[:24]


def test_retinanet_s_boxes_without_a_header():
    rows = [f"/data/p/{k:02}.jpg,{k},{2 * k},{90 + k},{99 + k},{tag}\n" for k in N for tag in LISTS[k]]
    names = [f"{k:02}.jpg" for k in range(25)]
    found = cm.read(photos(*names), save("t.csv", "".join(rows) + "/data/p/24.jpg,,,,,\n"))
    assert list(tags_of(found).values()) == [*LISTS[:24], []]


def test_mpst():
    rows = [
        [f"tt{k:05}", f"Film {k}", story(k), ", ".join(LISTS[k]), "train", ["imdb", "wiki"][k % 2]] for k in N
    ]
    found = cm.read(table("imdb_id,title,plot_synopsis,tags,split,synopsis_source", rows))
    assert tags_of(found) == {row[0]: own for row, own in zip(rows, LISTS, strict=False)}


def test_panda():
    scores = ["0+0", "3+3", "3+4", "4+3", "4+4", "4+5"]
    rows = [[f"{k * 7919:x}a", ["karolinska", "radboud"][k // 12], k % 6, scores[k % 6]] for k in N]
    data = slides(*(row[0] for row in rows)), table("image_id,data_provider,isup_grade,gleason_score", rows)
    with pytest.raises(ValueError, match="label_columns=.*'isup_grade'"):
        cm.read(*data)
    assert cm.read(*data, label_columns="gleason_score").tags.classes == [scores]


def test_filmaffinity():
    rows = [
        [
            k,
            f"Film {k}",
            ", ".join(LISTS[k]),
            f"Director {k % 9}",
            f"Actor {k}, Actor {k + 1}, Actor {k + 50}",
            story(k),
            f"https://example.org/film{k}.html",
        ]
        for k in N
    ]
    path = table("id,title,genre,director,cast,synopsis,content_url", rows)
    assert list(tags_of(cm.read(path)).values()) == LISTS[:24]


def test_a_json_list_of_documents():
    path = save("d.json", json.dumps([{"text": story(k), "label": LISTS[k]} for k in N]))
    assert list(tags_of(cm.read(path)).values()) == LISTS[:24]


def test_fasttext():
    path = save(
        "d.txt", "".join(" ".join([*(f"__label__{tag}" for tag in LISTS[k]), story(k)]) + "\n" for k in N)
    )
    with pytest.raises(ValueError, match="no reader fits.*CSV table"):
        cm.read(path)
