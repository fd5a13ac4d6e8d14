import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import data_loaders


def test_each_photo_keeps_its_own_tags(tmp_path):
    images = tmp_path / "scene-photos/images"
    images.mkdir(parents=True)
    for name, colour in [("1.jpg", "red"), ("2.jpg", "blue"), ("10.jpg", "green")]:
        Image.new("RGB", (30, 20), colour).save(images / name)
    (images.parent / "miml_labels_1.csv").write_text(
        "Filenames,desert,sea\n1.jpg,1,0\n2.jpg,0,1\n10.jpg,1,1\n"
    )
    data = data_loaders.load("scene-photos", tmp_path, features="histograms")
    assert list(data.label_names) == ["desert", "sea"]
    tags = dict(zip(data.bag_ids, data.labels.tolist(), strict=True))
    assert tags == {"1.jpg": [1, 0], "2.jpg": [0, 1], "10.jpg": [1, 1]}
    assert [photo.name for photo in data.origin.photos] == list(data.bag_ids)
    assert_array_equal(data.origin.regions.transform(data.origin.photos).instances, data.bags.instances)


def test_an_absent_folder_says_what_to_put_where(tmp_path):
    with pytest.raises(data_loaders.DataUnavailableError, match=r"scene-photos.images.*miml_labels_1\.csv"):
        data_loaders.load("scene-photos", tmp_path)
    assert not any(tmp_path.iterdir())
