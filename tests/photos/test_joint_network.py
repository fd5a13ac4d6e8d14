"""The real SigLIP, on photos that come with scikit-image."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data

import cmiml_numba as cm

pytestmark = pytest.mark.deep

PHOTOS = {
    "cat": data.chelsea,
    "cup of coffee": data.coffee,
    "rocket": data.rocket,
    "astronaut": data.astronaut,
}


def test_words_find_their_photos_and_begin_a_tag(tmp_path, monkeypatch):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    for number, photo in enumerate(PHOTOS.values()):
        Image.fromarray(photo()).save(tmp_path / f"photos/{number}.jpg")
    photos = cm.read(tmp_path / "photos", labelled=False)
    best = [cm.search(photos, words)["bag_id"].iloc[0] for words in PHOTOS]
    assert best == photos.bag_ids

    unknown = pd.DataFrame(np.nan, photos.bag_ids, ["rocket"])
    assert cm.PhotoTagger().fit(photos, unknown).decision_function(photos).argmax() == 2
