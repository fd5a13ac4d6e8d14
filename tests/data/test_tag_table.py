"""One value holds what is known of the tags, and no way of handing them over turns a guess into a fact."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_predict, cross_val_score

import cmiml_numba as cm
from cmiml_numba.data.collection import tags_of
from cmiml_numba.data.tag_table import Source, joined, with_guesses

NAN = np.nan


@pytest.fixture
def guessed():
    """People tagged 16 bags. A model has put the wrong tag on 8 more."""
    is_high = np.arange(24) % 2
    bags = np.random.default_rng(0).normal(size=(24, 3, 2)) + 5 * is_high[:, None, None]
    cells = np.c_[1 - is_high, is_high]
    cells[16:] = 1 - cells[16:]
    table = cm.TagTable(cells, ["low", "high"], [f"b{bag}" for bag in range(24)])
    guesses = [[]] * 16 + [["low", "high"]] * 8
    return cm.Dataset(bags, with_guesses(table, guesses, [None] * 16 + [[]] * 8))


FORMS = {
    "own": lambda data: None,
    "table": lambda data: data.tags,
    "array": lambda data: data.labels,
    "array of the table": lambda data: np.asarray(data.tags),
    "numbered rows": lambda data: data.label_frame.reset_index(drop=True),
    "renamed": lambda data: data.label_frame.rename(columns=str.upper),
    "joined": lambda data: pd.concat([data.subset(rows).label_frame for rows in (slice(9), slice(9, None))]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_guess_is_never_learned_from_or_scored_on(guessed, form):
    model = cm.TagFinder().fit(guessed, FORMS[form](guessed))
    assert model.describe_tags()["n_bags"].tolist() == [8, 8]
    assert model.score(guessed, FORMS[form](guessed)) == 1


@pytest.mark.filterwarnings("ignore:.*cells read as unknown")
@pytest.mark.parametrize("suffix", ["csv", "arff", "npz"])
def test_a_guess_is_no_fact_in_a_converted_file(guessed, tmp_path, suffix):
    cm.write_dataset(guessed, tmp_path / f"data.{suffix}")
    again = cm.read_dataset(tmp_path / f"data.{suffix}")
    assert_array_equal(again.labels, guessed.labels)
    assert np.isnan(again.labels[16:]).all()
    assert again.tags.having(Source.GUESSED).sum() == (8 if suffix == "npz" else 0)


def test_subsets_joins_and_choices_of_tags_keep_each_cell_s_source(guessed):
    answers = np.full((24, 2), NAN)
    answers[[0, 17], 0] = 0, 1
    table = guessed.tags.corrected(answers)
    again = joined([table.subset(slice(17, None)), table.subset(slice(17))]).with_labels(["new", "low"])
    assert again.bag_ids[:2] == ["b17", "b18"]
    assert np.argwhere(again.having(Source.CONFIRMED)).tolist() == [[0, 1], [7, 1]]
    assert again.having(Source.GUESSED).sum() == 3
    # The answer about a guess found no fault, and the other did.
    assert again.original[[0, 7], 1].tolist() == [True, True]
    assert again.cells[[0, 7], 1].tolist() == [1, 0]
    assert np.isnan(again.cells[:, 0]).all()
    assert again.ignored == ["high"]


def test_a_plain_frame_takes_from_its_collection_what_it_cannot_say():
    cells = np.array([[1, 0, 1], [0, 1, 1], [0, 1, 0]])
    notes = {"classes": [["a", "b"]], "withheld": {"Rome": "a place"}, "branches": {"Rome": ["Places|Rome"]}}
    data = cm.Dataset(np.zeros((3, 1, 1)), cm.TagTable(cells, ["a", "b", "Rome"], **notes))
    assert vars(tags_of(data, data.label_frame[["Rome", "b", "a"]])).items() >= notes.items()
    renamed = tags_of(data, data.labels)
    assert (renamed.classes, renamed.withheld) == ([["label_0", "label_1"]], {"label_2": "a place"})
    # Two classes on one item show that they are none.
    assert not tags_of(data, data.label_frame.assign(a=1)).classes


def test_one_tag_for_every_item_is_a_class_column_unless_its_collection_says_otherwise():
    bags, cells = np.zeros((4, 1, 1)), np.array([[1, 0], [0, 1], [NAN, NAN], [1, 0]])
    assert tags_of(bags, cells).classes == [["label_0", "label_1"]]
    assert not tags_of(bags, np.nan_to_num(cells)).classes
    assert not tags_of(cm.Dataset(bags, cells), cells).classes
    assert not tags_of(cm.Dataset(bags, cells), 1 - cells).classes
    assert not tags_of(bags, cm.TagTable(cells, ["a", "b"])).classes


@pytest.mark.parametrize("model", [cm.TagAligner(), cm.CMIML()])
def test_a_model_that_makes_no_use_of_checked_cells_refuses_them(guessed, model):
    with pytest.raises(ValueError, match="makes no use of verified"):
        cm.AutoTagger(model=model).fit(guessed, verified=guessed.labels == 1)


def test_a_table_s_checked_cells_leave_any_model_s_audit(guessed):
    data = guessed.subset(slice(16))
    table = replace(data.tags, cells=np.r_[[[1, 1]], data.labels[1:]])
    is_checked = np.arange(32).reshape(16, 2) == 1
    for model in (cm.TagAligner(), cm.TagFinder()):
        for tags, is_asked in ((table, True), (table.with_checked(is_checked), False)):
            audit = model.fit(data, tags).audit()
            assert ((audit["bag_id"] == "b0") & (audit["label"] == "high")).any() == is_asked


def classed(values):
    y = np.array(values * 8)
    shifts = 4 * (np.arange(len(y)) % len(values))
    return np.random.default_rng(0).normal(size=(len(y), 3, 4)) + shifts[:, None, None], y


MODELS = [cm.AutoTagger(model=cm.TagFinder(), verbose=0), cm.Tagger(), cm.CMIML()]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("values", [["tumor", "normal"], ["b", "c", "a"], [10, 2, 3]])
def test_a_column_of_classes_is_answered_in_its_own_values(model, values, tmp_path):
    bags, y = classed(values)
    for scoring in ("accuracy", "f1_macro", *["roc_auc"] * (len(values) == 2)):
        assert cross_val_score(model, bags, y, cv=2, scoring=scoring, error_score="raise").min() > 0.9
    cm.save_model(model.fit(bags, y), tmp_path / "model")
    loaded = cm.load_model(tmp_path / "model")
    assert loaded.classes_.tolist() == sorted(values)
    assert_array_equal(loaded.predict(bags), y)
    assert loaded.score(bags[:1], y[:1]) == 1


def test_the_probabilities_of_classes_are_cross_validated():
    bags, y = classed(["b", "c", "a"])
    probabilities = cross_val_predict(MODELS[0], bags, y, cv=2, method="predict_proba")
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(np.array(["a", "b", "c"])[probabilities.argmax(axis=1)], y)
    assert cross_val_score(MODELS[0], *classed(["yes", "no"]), cv=2, scoring="neg_log_loss").min() > -0.3


@pytest.mark.parametrize("cells", [[[1, NAN], [NAN, 1]], [[1, NAN], [0, 1]], [[1, 0], [0, NAN]]])
def test_a_partly_known_row_may_hide_a_second_tag(cells):
    assert not tags_of([], np.array(cells)).classes


def test_a_class_is_matched_by_name_or_refused():
    bags, y = classed(["cat", "dog"])
    model = cm.CMIML().fit(bags, y)
    assert model.score(bags, np.char.upper(y)) == 1
    assert cm.annotation_scores(pd.get_dummies(y), model.decision_function(bags))["hamming_loss"] == 0
    for other in (np.where(y == "dog", "wolf", y), y == "dog"):
        with pytest.raises(ValueError, match="none of the classes 'cat', 'dog'"):
            model.score(bags, other)


def test_a_guess_in_a_table_built_by_hand_is_unknown():
    table = cm.TagTable(np.array([[1], [1]]), ["cat"], sources=np.array([[0], [2]]))
    assert_array_equal(tags_of([], table).cells, [[1], [NAN]])


def test_joined_tables_do_not_depend_on_their_order():
    first = cm.TagTable(np.eye(2), ["a", "b"], classes=[["a", "b"]])
    second = cm.TagTable(np.ones((1, 2)), ["a", "b"], withheld={"a": "a place"}).corrected([[0, NAN]])
    for both in (joined([first, second]), joined([second, first])):
        assert (both.classes, both.withheld) == ([], {"a": "a place"})
        assert (both.original != both.cells).sum() == 1


def test_classes_follow_a_renaming():
    data = cm.Dataset(*classed(["cat", "dog"]))
    data.label_names = ["x", "y"]
    assert data.tags.classes == [["x", "y"]]
