import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

from data_loaders import msrc, saiapr
from data_loaders.sources import DataUnavailableError


@pytest.fixture
def home(tmp_path):
    """Two folders of one 10 x 12 photo. Region k is columns 4(k - 1) to 4k, so one photo has a gap."""
    root = tmp_path / "saiapr/benchmark"
    for name, image, labels in [("00", 25, [9, 4, 9]), ("01", 1000, [6, 9])]:
        folder = root / "saiapr_tc-12" / name
        (folder / "images").mkdir(parents=True)
        (folder / "segmentation_masks").mkdir()
        Image.new("RGB", (12, 10), "green").save(folder / f"images/{image}.jpg")
        (folder / "labels.txt").write_text("".join(f"{image}\t{k}\t{n}\n" for k, n in enumerate(labels, 1)))
        for k in range(len(labels)):
            inside = np.tile(np.arange(12) // 4 == k, (10, 1))
            savemat(folder / f"segmentation_masks/{image}_{k + 1}.mat", {"segimg_t": inside - 1.0})
    (root / "wlist.txt").write_text("2\tunused\n4\tsky-blue\n6\t\n9\tgrass\n")
    return tmp_path


def test_saiapr_keeps_its_own_regions(home):
    data = saiapr.read(home)
    assert (data.bag_ids, data.label_names) == (["00/25", "01/1000"], ["sky-blue", "label_6", "grass"])
    assert_array_equal(data.labels, [[1, 0, 1], [0, 1, 1]])
    assert_array_equal(data.instance_labels, [2, 0, 2, 1, 2])
    assert_array_equal(data.pixel_counts, 40 * np.eye(3)[data.instance_labels])
    origin = pickle.loads(pickle.dumps(data.origin))
    assert_array_equal(origin.true_map(origin.photos[1])[0], np.repeat([1, 2, -1], 4))
    assert_array_equal(origin.regions.transform(origin.photos).instances, data.bags.instances)


def test_saiapr_folders_can_be_chosen(home):
    data = saiapr.read(home, "histograms", folders=[1])
    assert (data.bag_ids, data.bags.shape) == (["01/1000"], (1, 48))


@pytest.mark.parametrize("name", ["wlist.txt", "25.jpg", "25_2.mat"])
def test_saiapr_says_what_to_put_where(home, name):
    next(home.rglob(name)).unlink()
    with pytest.raises(DataUnavailableError, match=f"{name} is absent.*imageclef"):
        saiapr.read(home)


def test_saiapr_names_a_bad_line(home):
    next(home.rglob("labels.txt")).write_text("25 1 9\n25 2\n")
    with pytest.raises(ValueError, match="labels.txt, line 2"):
        saiapr.read(home)


def test_ten_regions_allow_the_target_accuracy_on_msrc350(real_data):
    data = msrc.read_350(real_data)
    assert (data.bags.instances.shape, data.labels.shape) == ((3450, 400), (345, 18))
    assert data.labels.sum(axis=1).min() == 2
    assert data.pixel_counts.max(axis=1).sum() / data.pixel_counts.sum() >= 0.915
    assert_array_equal(data.instance_labels < 0, data.pixel_counts.sum(axis=1) == 0)
    truth = data.origin.true_map(data.origin.photos[0])
    assert_array_equal(data.pixel_counts[:10].sum(axis=0), np.bincount(truth[truth >= 0], minlength=18))
