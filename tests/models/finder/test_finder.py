from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import cmiml_numba as cm
from cmiml_numba.compiled import witnesses
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.data.bags import offsets_of
from cmiml_numba.data.blocks import Blocks
from cmiml_numba.linear.bounded_logistic import Priors, fit_bounded_logistic
from cmiml_numba.models.finder.fitting import find_tags, fit_fold_models
from cmiml_numba.models.finder.method import Problem
from cmiml_numba.models.finder.settings import FOCUSES, FinderSettings
from tests.odd_inputs import BAGS, LABELS
from tests.planted import planted
from tests.reference import finder as reference


@given(
    sizes=st.lists(st.integers(1, 6), min_size=1, max_size=5),
    n_jobs=st.sampled_from([1, 2]),
    seed=st.integers(0, 99),
)
def test_a_bag_s_weight_is_dealt_as_by_the_naive_twin(sizes, n_jobs, seed):
    rng, offsets = np.random.default_rng(seed), frozen(offsets_of(sizes), np.int64)
    logits, weights = 5 * rng.normal(size=(sum(sizes), 3)), rng.normal(size=(len(sizes), 3))
    expected = reference.dealt_weights(np.split(logits, offsets[1:-1]), weights)
    launch(witnesses.witness_weights, logits, offsets, weights, work=1e9, n_jobs=n_jobs)
    assert_allclose(logits, np.vstack(expected), rtol=1e-9)


def test_the_held_out_scores_equal_their_naive_twin():
    bags = cm.Bags(BAGS)
    # Several blocks, none of them kept, and the columns in several turns.
    settings = FinderSettings(ridges=(0.5, 2.5), n_landmarks=12, n_rounds=3, kept_bytes=0, columns_at_once=3)
    blocks = Blocks(bags, 20)
    problem = Problem(blocks, LABELS[:, 1:2], None, "none", settings, seed=0)
    models = fit_fold_models(problem, [(focus, 2.5) for focus in FOCUSES])
    scores = blocks.stack(models.scores, problem.folds)

    explicit = blocks.stack(problem.features.centred.of) @ problem.features.basis
    assert_allclose(explicit.T @ explicit, np.diag(problem.features.values), atol=1e-8)
    assert explicit.var(axis=0).sum() == pytest.approx(1)
    for column, (_, slope, level, contrast) in enumerate(FOCUSES):
        for fold in range(5):
            learns = problem.folds != fold
            expected = reference.naive_rounds(
                explicit, bags.sizes, LABELS[:, 1] > 0, learns, 2.5, slope, level, contrast, 3
            )
            is_held_out = ~learns[bags.bag_index]
            assert_allclose(scores[is_held_out, column], expected[is_held_out], atol=1e-6)


def test_the_bounded_logistic_regression_recovers_what_made_the_marks():
    rng = np.random.default_rng(0)
    features, floor, ceiling = rng.normal(size=(40_000, 2, 2)), np.array([0.1, 0.02]), np.array([0.8, 0.95])
    truly = expit(features @ [4.0, -0.5] - [1, 2])
    marks = 1.0 * (rng.random(truly.shape) < floor + (ceiling - floor) * truly)
    found = fit_bounded_logistic(features, marks, 1 - marks, Priors(0.05, 0.9, 1, 1, 1, 0.01, 0), 400)
    assert_allclose([found.floor, found.ceiling], [floor, ceiling], atol=0.015)
    assert_allclose(found.weights, [[4, 0], [4, 0]], rtol=0.12)
    assert_allclose(found.biases, [-1, -2], rtol=0.12)


@pytest.mark.parametrize("count", [1, 5, 25, 50])
def test_it_finds_a_tag_of_any_share_and_says_how_large_it_is(count):
    (bags, tags, _), (new, _, truth) = planted([count], size=50, seed=0), planted([count], size=50, seed=1)
    model = cm.TagFinder(n_landmarks=200).fit(bags, tags)
    found = model.predict_instance_proba(new) > 0.5
    assert (found & truth).sum() / (found | truth).sum() > 0.9
    assert_array_equal(model.predict_instances(new) == 0, found[:, 0])
    assert model.describe_tags()["share"].item() == pytest.approx(count / 50, rel=0.15)


def test_false_and_missing_tags_are_tolerated_and_found():
    (bags, tags, _), (new, _, truth) = planted([2, 2], n_bags=150), planted([2, 2], seed=1)
    flipped = np.random.default_rng(5).random(tags.shape) < 0.1
    model = cm.TagFinder(n_landmarks=200).fit(bags, tags ^ flipped)
    assert cm.instance_average_precision(truth, model.predict_instance_proba(new)) > 0.95
    doubted = model.audit().query("suspicion > 0.5")
    found = np.zeros_like(flipped)
    found[doubted["bag_id"], doubted["label"].str[-1].astype(int)] = True
    assert (found & flipped).sum() / (found | flipped).sum() > 0.8


def test_two_names_share_their_instances_and_given_tags_rule_others_out():
    (bags, tags, _), (new, new_tags, truth) = planted([3, 3]), planted([3, 3], seed=1)
    with pytest.warns(cm.TagWarning, match="told apart.*'cat [+] tiger'"):
        model = cm.TagFinder(n_landmarks=200).fit(
            bags, pd.DataFrame(tags[:, [0, 0, 1]], columns=["cat", "tiger", "dog"])
        )
    assert np.mean(model.predict_instance_proba(new)[truth[:, 0], :2].min(axis=1) > 0.5) > 0.95
    only_dogs = model.predict_instance_proba(new, np.tile([0, 0, 1], (len(new_tags), 1)))
    assert only_dogs[:, :2].max() == 0
    assert only_dogs[truth[:, 1], 2].mean() > 0.9


def test_neither_the_budget_nor_the_threads_change_the_result():
    bags, tags, _ = planted([3])
    settings = (
        FinderSettings(n_landmarks=50, n_jobs=1),
        FinderSettings(n_landmarks=50, kept_bytes=0, columns_at_once=25),
    )
    assert_allclose(*(find_tags(cm.Bags(bags), tags, own).probabilities for own in settings), atol=1e-8)


def test_the_ways_for_large_data_find_the_tags_too():
    (bags, tags, _), (new, _, truth) = planted([1, 10, 2]), planted([1, 10, 2], seed=1)
    large = {"search_cells": 1000, "fewest_search_bags": 40, "most_corrected": 0, "most_float64_values": 0}
    found = find_tags(cm.Bags(bags), tags, replace(FinderSettings(n_landmarks=200), **large))
    assert cm.instance_average_precision(truth, found.predictor.instance_scores(cm.Bags(new), None)) > 0.97


@pytest.mark.parametrize(
    "bad", [{"ridge": 0}, {"n_landmarks": 0}, {"n_rounds": 0}, {"scaling": "x"}, {"memory_budget": -1}]
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        cm.TagFinder(**bad).fit(BAGS, LABELS)
