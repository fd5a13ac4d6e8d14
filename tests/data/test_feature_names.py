import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from cmiml_numba.data.scaling import InstanceScaler


@pytest.fixture
def read(tmp_path):
    rng = np.random.default_rng(0)
    values, tag = rng.normal(size=(60, 4)) * [1, 2, 3, 4], np.arange(60) // 3 % 2

    def read_in_order(names, order):
        table = pd.DataFrame(values + np.outer(tag, [3, 0, 0, 0]), columns=names).iloc[:, order]
        table.insert(0, "bag", np.arange(60) // 3)
        table.assign(tag=tag).to_csv(tmp_path / "a.csv", index=False)
        return cm.read_dataset(tmp_path / "a.csv")

    return read_in_order


@pytest.mark.parametrize("names", [list("abcd"), ["x0", "x1", "x2", "x3"]])
@pytest.mark.parametrize("scaling", [None, "standard", "none"])
def test_features_of_files_are_matched_by_name(read, names, scaling):
    train, turned = read(names, [0, 1, 2, 3]), read(names, [3, 2, 1, 0])
    model = make_pipeline(*[InstanceScaler(scaling)] * bool(scaling), cm.baselines.PooledFeatures())
    scores = model.fit(train.subset(slice(16)).bags, train.labels[:16]).decision_function(train.bags)
    np.testing.assert_array_equal(model.decision_function(turned.bags), scores)
    np.testing.assert_array_equal(model.decision_function(list(train.bags)), scores)


def test_features_of_partitions_are_matched_by_name(read):
    train, turned = read(list("abcd"), [0, 1, 2, 3]), read(list("abcd"), [3, 2, 1, 0])
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=1, **local) as client:
        model = cm.CMIML(n_landmarks=10).fit(cm.Partitions.split(client, train, 2))
        scores = model.decision_function(cm.Partitions.split(client, turned, 2))
    np.testing.assert_allclose(scores, model.decision_function(list(train.bags)))
    np.testing.assert_allclose(scores, model.decision_function(turned.bags))


def test_numbered_names_go_by_position_and_other_names_are_refused(read):
    train = read(list("abcd"), [0, 1, 2, 3])
    scaler = InstanceScaler().fit(train.bags)
    numbered = scaler.transform(read(["x0", "x1", "x2", "x3"], [0, 1, 2, 3]).bags)
    np.testing.assert_array_equal(numbered.instances, scaler.transform(train.bags).instances)
    with pytest.raises(ValueError, match=r"feature names differ .*\['d', 'e'\]"):
        scaler.transform(read(list("abce"), [0, 1, 2, 3]).bags)


@pytest.mark.parametrize("frames", ["neither", "old", "new", "both"])
def test_wholly_other_names_are_refused(read, frames):
    sides = {"old": read(list("abcd"), [0, 1, 2, 3]), "new": read(list("pqrs"), [0, 1, 2, 3])}
    old, new = (
        cm.Dataset([pd.DataFrame(bag, columns=data.feature_names) for bag in data.bags])
        if frames in (side, "both")
        else data
        for side, data in sides.items()
    )
    model = make_pipeline(InstanceScaler(), cm.baselines.MIMLkNN())
    model.fit(old.subset(slice(16)).bags, sides["old"].labels[:16])
    with pytest.raises(ValueError, match="feature names differ"):
        model.decision_function(new.bags)


def test_a_dataset_does_not_rename_the_bags_it_is_given():
    bags = cm.Bags([[[1, 2]]])
    assert cm.Dataset(bags, feature_names="ab").bags.feature_names == ["a", "b"]
    assert bags.feature_names is None and cm.Dataset(bags).subset([0]).bags.feature_names is None
