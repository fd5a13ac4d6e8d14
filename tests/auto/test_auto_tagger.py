import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import cmiml_numba as cm
from cmiml_numba.registry import METHODS
from examples.make_reviews import make_reviews
from tests import fake_encoder
from tests.fake_network import install_network
from tests.odd_inputs import BAGS, LABELS, ODD_INPUTS

DATA = cm.Dataset(BAGS, LABELS, ["a", "b", "c"], [f"bag {k}" for k in range(len(BAGS))])


def with_tags(digits, tags):
    truth = digits.instance_labels[:, None] == tags
    return cm.Dataset(digits.bags, digits.labels[:, tags], instance_tags=truth)


@pytest.mark.parametrize(("tags", "shared"), [(np.arange(10), True), (np.arange(3), False)])
def test_tags_are_shared_out_just_where_they_cover_their_bags(digits, tags, shared):
    data = with_tags(digits, tags)
    train, test = data.subset(slice(110)), data.subset(slice(110, None))
    model = cm.AutoTagger().fit(train)
    assert set(model.describe_tags()["account"]) == {"shared" if shared else "own"}
    found, *parts = (
        cm.instance_average_precision(test.instance_tags, one.predict_instance_proba(test))
        for one in (model, cm.Tagger().fit(train), cm.TagFinder().fit(train))
    )
    assert found > max(parts) - 0.01


def test_a_tag_that_no_instance_shows_is_learned_from_the_whole_bag():
    rng = np.random.default_rng(0)
    bags, has_tumor = rng.normal(size=(120, 30, 4)), np.arange(120) % 2
    bags[:, 7, 0] += 8 * has_tumor
    labels = np.c_[has_tumor, 1 - has_tumor]
    model = cm.AutoTagger().fit(bags[:80], labels[:80])
    assert (model.predict(bags[80:]) == labels[80:]).mean() > 0.95


@pytest.mark.parametrize("case", ODD_INPUTS)
def test_odd_input(case):
    bags, labels = ODD_INPUTS[case]
    scores = cm.AutoTagger().fit(bags, labels).decision_function(bags)
    assert scores.shape == np.reshape(labels, (len(bags), -1)).shape
    assert np.isfinite(scores).all()


def test_it_is_a_scikit_learn_estimator():
    model = cm.AutoTagger(verbose=0)
    with pytest.raises(NotFittedError):
        model.predict(BAGS)
    assert cross_val_score(model, BAGS, LABELS, cv=2).min() > 0.9
    scores = model.fit(iter(BAGS), y=LABELS).decision_function(BAGS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(BAGS), scores)
    assert_allclose(clone(model).fit(DATA).decision_function(DATA), scores)
    assert model.set_params(n_jobs=1).model_.n_jobs == 1


def test_given_parts_are_copied_and_a_failed_fit_changes_nothing():
    given = cm.CMIML(2)
    model = cm.AutoTagger(model=given).fit(DATA)
    assert not hasattr(given, "label_names_")
    with pytest.raises(ValueError, match="rows of labels"):
        model.fit(BAGS, LABELS[1:])
    assert_allclose(model.decision_function(BAGS), given.fit(DATA).decision_function(BAGS))
    with pytest.raises(AttributeError, match="CMIML, which has no predict_proba"):
        model.predict_proba(BAGS)


def test_photos_without_torch_get_regions_and_advice(album, capsys):
    photos = cm.read(album / "photos", album / "tags.csv").subset(slice(12))
    model = cm.AutoTagger().fit(photos)
    assert "pip install torch" in capsys.readouterr().err
    model.set_params(verbose=2).fit(photos)
    assert "hand-made regions" in model.choice_ and "pip install torch" in model.choice_
    assert model.choice_ in capsys.readouterr().err
    assert next(model.locate(photos.paths[:1])).shape == (90, 120)
    with pytest.raises(ValueError, match="takes photos, not bags"):
        model.predict(DATA)


def test_plain_lists_of_paths_and_of_texts(album, tmp_path, monkeypatch):
    install_network(monkeypatch, tmp_path)
    fake_encoder.install(monkeypatch, tmp_path)
    make_reviews(tmp_path, 30)
    photos, reviews = cm.read(album / "photos", album / "tags.csv"), cm.read(tmp_path / "reviews.csv")
    model = cm.AutoTagger().fit(list(map(str, photos.paths)), photos.label_frame)
    assert_allclose(model.decision_function(photos), cm.PhotoTagger().fit(photos).decision_function(photos))
    model = cm.AutoTagger().fit([" ".join(passages) for passages in reviews.passages], reviews.label_frame)
    [found] = model.locate(["We sat near the back. The bus was two hours late."])
    frame = found.to_frame()
    assert frame.loc[frame["probability_delay"] > 0.5, "text"].tolist() == ["The bus was two hours late."]
    assert cm.find_passages(model, ["The bus was two hours late."])["tag"].tolist() == ["delay"]


@pytest.mark.parametrize(
    ("items", "Y", "message"),
    [
        ("photos", None, "try read"),
        (cm.Dataset(BAGS), None, "has no tags"),
        (BAGS, None, "Y is None"),
        (DATA, DATA.label_frame[::-1], "in another order"),
        (DATA.label_frame, LABELS, "not DataFrame"),
    ],
)
def test_mistakes(items, Y, message):
    with pytest.raises(ValueError, match=message):
        cm.AutoTagger().fit(items, Y)


@pytest.mark.parametrize("name", [name for name, entry in METHODS.items() if entry.takes == "bags"])
def test_every_estimator_of_bags_takes_a_collection(name):
    model = METHODS[name].load()()
    expected = clone(model).fit(DATA.bags, DATA.labels).decision_function(DATA.bags)
    assert_allclose(model.fit(DATA).decision_function(DATA), expected)
    assert model.label_names_ == DATA.label_names
    assert model.score(DATA) == model.score(BAGS, LABELS)


def test_large_bags_with_a_plain_tag_keep_the_quick_fit():
    bags, tags = np.random.default_rng(0).normal(size=(24, 1000, 4)), np.arange(24) % 2
    bags[tags > 0, :40, 0] += 8
    model = cm.AutoTagger().fit(bags, tags)
    assert model.model_.n_landmarks < cm.TagFinder().n_landmarks
    found = model.predict_instance_proba(bags[1:2])[:, 0]
    assert found[:40].mean() > 0.8 and found[40:].mean() < 0.02
