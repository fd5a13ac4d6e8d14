from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.photos.collection import check_photo_rows
from cmiml_numba.text.collection import Documents, check_document_rows

IDS = ["2019/a.jpg", "2020/a.jpg", "a.jpg"]
PATHS = [Path("photos", name) for name in IDS]


def tags(index):
    return pd.DataFrame({"cat": [1, 0, 1]}, index)


@pytest.mark.parametrize(
    "index",
    [IDS, PATHS, [f"./{path}" for path in PATHS], [path.absolute() for path in PATHS], [2, 0, 1], [*"xyz"]],
)
def test_rows_may_name_their_own_photos_or_none(index):
    check_photo_rows(PATHS, tags(index), allow_others=False)


@pytest.mark.parametrize("index", [IDS[::-1], [IDS[1], IDS[0], IDS[2]], PATHS[::-1], [*IDS[1:], "b.jpg"]])
@pytest.mark.parametrize("photos", [PATHS, [(path, "mask.png") for path in PATHS]])
def test_namesakes_in_other_folders_are_told_apart(photos, index):
    with pytest.raises(ValueError, match="another order"):
        check_photo_rows(photos, tags(index))
    check_photo_rows(photos, tags(index).reset_index(drop=True))


def test_copies_and_arrays_may_have_the_tags_of_their_originals():
    check_photo_rows(["0.png", "1.png", "2.png"], tags(IDS))
    check_photo_rows([np.zeros((4, 4))] * 3, tags(IDS))


@pytest.mark.parametrize(
    "use",
    [
        cm.PhotoTagger().fit,
        cm.PhotoTagger().score,
        cm.PhotoTagger().locate,
    ],
)
def test_models_refuse_sorted_rows_before_any_photo_is_read(use):
    with pytest.raises(ValueError, match="the row '2020/a.jpg' would tag .*2019"):
        use(PATHS, tags(IDS).sort_values("cat"))


def test_photo_regions(tmp_path):
    paths = [tmp_path / name for name in ("a.png", "b.png", "c.png")]
    for shade, path in enumerate(paths):
        Image.new("RGB", (16, 16), (80 * shade, 0, 0)).save(path)
    regions = cm.PhotoRegions(segmentation="grid", n_regions=4, features="histograms", n_jobs=1)
    model = make_pipeline(regions, cm.baselines.LabelFrequency())
    for fit in (regions.fit, model.fit):
        with pytest.raises(ValueError, match="the row 'c.png' would tag .*a.png"):
            fit(paths, tags(["c.png", "b.png", "a.png"]))


def test_documents():
    documents = Documents([["Late."]] * 3, TagTable(np.array([[1], [0], [1]]), ["delay"], ["0", "1", "2"]))
    check_document_rows(documents, documents.label_frame)
    check_document_rows(documents, tags([2, 1, 0]))
    model = make_pipeline(cm.TextPassages(), cm.Tagger())
    for use in (model.fit, model[0].fit, lambda *given: cm.find_passages(model, *given)):
        with pytest.raises(ValueError, match="the row '2' would tag '0'"):
            use(documents, documents.label_frame[::-1])


def test_feature_files(tmp_path):
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", np.ones((2, 2)))
    bags = cm.read_dataset(tmp_path).bags
    model = cm.baselines.LabelFrequency().fit(bags[[2, 0, 1]], tags([*"cab"]))
    finder, guesser = (one.fit(bags, tags([*"abc"])) for one in (cm.TagFinder(), cm.baselines.RandomTag()))
    locating = finder.predict_instances, finder.predict_instance_proba, guesser.predict_instances
    for use in (model.score, cm.Tagger().fit, cm.TagFinder().fit, *locating):
        with pytest.raises(ValueError, match="the row 'c' would tag 'a'"):
            use(bags, tags([*"cab"]))
