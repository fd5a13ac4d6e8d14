import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from cmiml_numba.data.scaling import InstanceScaler
from cmiml_numba.photos.encoding import locating

NAMES = ["red", "green", "blue"]
PAIRS = [(0, 1), (1, 2), (2, 0), (0, 0), (1, 1), (2, 2)] * 3
TAGS = pd.DataFrame([[int(label in pair) for label in range(3)] for pair in PAIRS], columns=NAMES)


def halves(left, right, shape=(16, 24)):
    """The true labels of a photo whose two halves have one colour each."""
    return np.broadcast_to(np.repeat([left, right], shape[1] // 2), shape)


def painted(labels):
    return np.eye(3)[labels]


def grid():
    return cm.PhotoRegions("histograms", segmentation="grid", n_regions=4, max_side=24, n_jobs=1)


def fitted(*steps):
    return make_pipeline(grid(), *steps).fit([painted(halves(*pair)) for pair in PAIRS], TAGS)


@pytest.fixture(scope="module")
def model():
    return fitted(cm.TagAligner())


def test_maps_have_the_size_of_the_photo(model):
    truth = halves(2, 0, (64, 96))
    [found] = cm.locate_tags(model, [painted(truth)])
    assert found.tags == ["red", "blue"]
    assert_array_equal(found.labels, truth)
    assert_array_equal(found.mask("red"), truth == 0)
    boxes = found.boxes.set_index("label").loc[["blue", "red"], ["x", "y", "width", "height"]]
    assert_allclose(boxes, [[0, 0, 48, 64], [48, 0, 48, 64]])


def test_given_tags_are_matched_by_name_in_every_chunk(model, monkeypatch):
    monkeypatch.setattr(locating, "CHUNK", 2)
    given = pd.DataFrame([[1, 0, 0], [0, 0, 0], [0, 0, 1]], columns=NAMES[::-1])
    maps = list(cm.locate_tags(model, [painted(halves(0, 1))] * 3, given))
    assert [found.tags for found in maps] == [["blue"], ["red", "green"], ["red"]]
    assert (maps[2].labels == 0).all()


def test_a_pixel_in_no_region_has_no_tag(model):
    regions = halves(-1, 7)
    [found] = cm.locate_tags(model, [(painted(halves(1, 1)), regions)])
    assert_array_equal(found.labels, halves(-1, 1))
    assert_array_equal(found.mask("green"), regions == 7)


def test_a_model_without_probabilities_after_another_step():
    truth, model = halves(1, 2), fitted(InstanceScaler(), cm.baselines.KNNAligner())
    [found] = cm.locate_tags(model, [painted(truth)], [[0, 1, 1]])
    assert_array_equal(found.probability("blue"), truth == 2)


def test_other_models_are_refused_before_any_photo_is_read():
    with pytest.raises(ValueError, match="starts with PhotoRegions"):
        cm.locate_tags(cm.TagAligner(), ["absent.jpg"])
    with pytest.raises(NotFittedError):
        cm.locate_tags(make_pipeline(grid(), cm.TagAligner()), ["absent.jpg"])
    with pytest.raises(ValueError, match="LabelFrequency labels no regions"):
        cm.locate_tags(fitted(cm.baselines.LabelFrequency()), ["absent.jpg"])


def test_tags_in_another_order_than_the_photos_are_refused(model):
    with pytest.raises(ValueError, match="another order"):
        cm.locate_tags(model, ["a.png", "b.png"], TAGS[:2].set_axis(["b.png", "a.png"]))
