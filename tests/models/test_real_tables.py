"""Our models on tables as they really are."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cmiml_numba as cm

MODELS = [
    cm.AutoTagger(verbose=0),
    cm.TagFinder(n_landmarks=150),
    cm.TagAligner(True, n_landmarks=150),
    cm.Tagger(True),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def planted(tags, seed=0):
    """Bags in which each tag is two far instances."""
    bags = np.random.default_rng(seed).normal(size=(len(tags), 8, 5))
    for bag, tag in np.argwhere(tags):
        bags[bag, 2 * tag : 2 * tag + 2, tag] += 6
    return bags


TAGS = np.random.default_rng(0).random((150, 3)) < 0.45
BAGS, NEW = planted(TAGS), planted(TAGS, 1)


def recall(model):
    return model.predict(NEW)[:, :3][TAGS].mean()


@each_model
def test_unknown_cells_are_not_learned_as_absent(model):
    unknown = np.random.default_rng(1).random(TAGS.shape) < 0.5
    model.fit(BAGS, np.where(unknown, np.nan, TAGS))
    assert (model.predict(NEW) == TAGS).mean() > 0.93
    audit = model.audit()
    assert not unknown[audit["bag_id"], audit["label"].str[-1].astype(int)].any()


def test_a_tag_may_have_only_positives():
    marks = TAGS.astype(float)
    marks[~TAGS[:, 0] | (np.arange(150) % 2 == 0), 0] = np.nan
    assert (cm.AutoTagger(verbose=0).fit(BAGS, marks).predict(NEW) == TAGS)[:, 0].mean() > 0.9


def test_a_paper_s_method_leaves_out_the_bags_that_it_cannot_use():
    marks = TAGS.astype(float)
    marks[100:, 0] = np.nan
    expected = cm.CMIML().fit(BAGS[:100], TAGS[:100]).decision_function(NEW)
    assert_allclose(cm.CMIML().fit(BAGS, marks).decision_function(NEW), expected)


@each_model
@pytest.mark.parametrize("is_marked", [False, True])
def test_rows_that_are_not_tagged_yet_cost_no_recall(model, is_marked):
    untagged = np.arange(150) % 5 < 2
    table = pd.DataFrame(TAGS & ~untagged[:, None], columns=list("abc"))
    model.fit(BAGS, table.assign(Scanned=untagged) if is_marked else table)
    assert recall(model) > 0.9
    assert model.predict(NEW)[:, :3][~TAGS].mean() < 0.1
    if is_marked:
        assert not model.predict(NEW)[:, 3].any() and "Scanned" not in set(model.audit()["label"])
        assert model.describe_tags().loc["Scanned", "note"].startswith("not predicted")


@each_model
def test_a_class_column_gives_exactly_one_class(model):
    kinds = np.arange(90) % 3
    shown = kinds[:, None] == [1, 2]
    model.fit(planted(shown), np.array(["normal", "p", "q"])[kinds])
    new = planted(shown, 1)
    assert_allclose(model.predict_proba(new).sum(axis=1), 1)
    assert_array_equal((model.decision_function(new) > 0).sum(axis=1), 1)
    assert (model.predict(new) == np.array(["normal", "p", "q"])[kinds]).mean() > 0.95
    assert model.predict_instance_proba(new)[:, 0].max() == 0
    assert list(model.describe_tags()["note"]) == [
        "the default class, which gets no map",
        "a class",
        "a class",
    ]


@each_model
def test_a_coin_toss_for_each_patient_gives_no_confidence(model):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 3)
    bags = rng.normal(size=(60, 1, 16))[patients] + rng.normal(size=(180, 6, 16))
    model.fit(bags[:90], patients[:90] % 2, groups=patients[:90])
    assert np.mean(np.abs(model.predict_proba(bags[90:]) - 0.5) > 0.4) <= 0.1
    assert not (model.audit()["suspicion"] > 0.5).any()


def test_a_wrong_tag_on_a_whole_burst_is_found():
    groups = np.repeat(np.arange(60), 4)
    bags = BAGS[groups] + 0.02 * np.random.default_rng(2).normal(size=(240, 8, 5))
    wrong = np.flatnonzero(~TAGS[:60, 0])[0]
    tags = TAGS[groups]
    tags[groups == wrong, 0] = True
    audit = cm.AutoTagger(verbose=0).fit(bags, tags, groups=groups).audit()
    assert set(groups[audit.query("given").nlargest(4, "suspicion")["bag_id"]]) == {wrong}


def test_a_model_file_holds_no_training_item(tmp_path):
    table = pd.DataFrame(TAGS, [f"patient-{number}" for number in range(150)], list("abc"))
    model = cm.AutoTagger(verbose=0).fit(BAGS, table)
    cm.save_model(model, tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert not any(b"patient-" in archive.read(name) for name in archive.namelist())
    loaded = cm.load_model(tmp_path / "m")
    assert_array_equal(loaded.decision_function(NEW), model.decision_function(NEW))
    pd.testing.assert_frame_equal(loaded.describe_tags(), model.describe_tags())
    with pytest.raises(ValueError, match="keep_audit"):
        loaded.audit()
    cm.save_model(model, tmp_path / "m", keep_audit=True)
    pd.testing.assert_frame_equal(cm.load_model(tmp_path / "m").audit(), model.audit())


def test_a_cluster_gives_the_same_answers_with_unknown_cells_and_groups():
    distributed = pytest.importorskip("distributed")
    marks = np.where(np.random.default_rng(1).random(TAGS.shape) < 0.4, np.nan, TAGS)
    data = cm.Dataset(BAGS, marks, groups=np.arange(150) // 2)
    expected = cm.AutoTagger(verbose=0).fit(data).decision_function(NEW)
    with distributed.Client(
        processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as client:
        found = cm.AutoTagger(verbose=0).fit(data, client=client).decision_function(NEW)
    assert_allclose(found, expected, atol=1e-3)
