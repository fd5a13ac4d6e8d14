"""Tags that are sparse, overlap, or are on every bag."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cmiml_numba as cm
from tests.planted import planted


@pytest.mark.parametrize("model", [cm.TagAligner(True, n_landmarks=300), cm.Tagger(True)], ids=repr)
def test_a_sparse_tag_is_found_on_its_own_beside_a_large_one(model, tmp_path):
    (bags, tags, _), (new, new_tags, truth) = (planted([1, 24], 60, seed=seed) for seed in (0, 1))
    cm.save_model(model.fit(bags, tags), tmp_path / "model")
    described = model.describe_tags()
    assert described["account"].tolist() == ["own", "shared"]
    assert_allclose(described["share"], [1 / 30, 24 / 30], rtol=0.2)
    assert cm.instance_average_precision(truth, model.predict_instance_proba(new)) > 0.97
    assert np.mean(model.predict(new) == new_tags) > 0.97
    assert np.mean(model.predict_instances(new)[truth[:, 0]] == 0) > 0.9
    assert np.mean(model.predict_instances(new)[~truth.any(axis=1)] == -1) > 0.9
    assert_array_equal(
        cm.load_model(tmp_path / "model").predict_instance_proba(new), model.predict_instance_proba(new)
    )


def test_the_aligner_never_gives_an_instance_two_tags():
    bags, tags, _ = planted([1])
    model = cm.TagAligner(True, n_landmarks=200).fit(bags, tags[:, [0, 0]])
    assert 0.9 < model.predict_instance_proba(bags).sum(axis=1).max() <= 1 + 1e-9


@pytest.mark.parametrize("n_without", [0, 8])
@pytest.mark.parametrize("allow_none", [False, True])
def test_a_tag_on_nearly_every_bag_takes_nothing_and_is_named(digits, n_without, allow_none):
    tags = digits.label_frame.assign(scan=1 * (np.arange(len(digits)) >= n_without))
    with pytest.warns(cm.TagWarning, match="all or nearly all bags.*'scan'"):
        model = cm.TagAligner(allow_none, n_landmarks=300).fit(digits.bags, tags)
    plain = cm.TagAligner(allow_none, n_landmarks=300).fit_predict(digits.bags, digits.labels)
    assert (
        np.mean(model.instance_labels_ == digits.instance_labels)
        > np.mean(plain == digits.instance_labels) - 0.02
    )
    assert model.instance_probabilities_[:, -1].max() == 0
    # Bags without the tag show that it cannot be seen.
    assert (model.predict(digits.bags)[:, -1] == (n_without == 0)).all()
    assert model.describe_tags().loc["scan", "account"] == "everywhere"


def test_a_common_tag_that_can_be_seen_is_located_without_a_warning():
    rng = np.random.default_rng(0)
    truth = np.c_[np.where(rng.random(120) < 0.88, 0, 1), rng.integers(1, 3, 120)].repeat(2, axis=1)
    bags = 5 * np.eye(3)[truth] + rng.normal(size=(120, 4, 3))
    with warnings.catch_warnings(action="error"):
        found = cm.TagAligner().fit_predict(bags, np.eye(3)[truth].max(axis=1))
    assert np.mean(found == truth.ravel()) > 0.95


def test_a_second_name_lies_on_the_same_instances_and_not_on_the_others(digits):
    tags = digits.label_frame.assign(three=digits.labels[:, 3])
    with pytest.warns(cm.TagWarning, match="told apart.*'3 [+] three'"):
        model = cm.Tagger().fit(digits.bags, tags)
    assert model.describe_tags()["account"].tolist() == ["shared"] * 10 + ["overlapping"]
    both, is_three = model.predict_instance_proba(digits.bags)[:, [3, 10]] > 0.5, digits.instance_labels == 3
    assert both[is_three].all(axis=1).mean() > 0.85
    assert both[~is_three].any(axis=1).mean() < 0.03


def test_a_narrow_name_overlaps_its_broad_one(digits):
    tags = digits.label_frame.drop(columns="7").assign(odd=digits.labels[:, [1, 7]].max(axis=1))
    model = cm.Tagger().fit(digits.bags, tags)
    assert model.describe_tags().loc[["1", "odd"], "account"].tolist() == ["overlapping", "shared"]
    found = pd.DataFrame(model.instance_probabilities_ > 0.5, columns=tags.columns)
    assert found.loc[digits.instance_labels == 1, ["1", "odd"]].all(axis=1).mean() > 0.8


def test_a_tag_on_one_bag_is_named(digits):
    with pytest.warns(cm.TagWarning, match="one bag only.*'lone'"):
        cm.TagAligner(n_landmarks=50).fit(digits.bags, digits.label_frame.assign(lone=np.eye(len(digits))[0]))
