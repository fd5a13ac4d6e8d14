from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score

from cmiml_numba import annotation_scores
from cmiml_numba.metrics.annotation import chance_scores
from tests.reference import metrics as reference


@given(n_bags=st.integers(1, 12), n_labels=st.integers(2, 7), seed=st.integers(0, 999))
def test_equals_the_definitions(n_bags, n_labels, seed):
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(2, size=(n_bags, n_labels)), rng.normal(size=(n_bags, n_labels))
    assert_allclose(
        annotation_scores(labels, scores), reference.annotation_scores(labels, scores), atol=1e-12
    )
    assert annotation_scores(2 * labels - 1, scores).equals(annotation_scores(labels, scores))


@pytest.mark.parametrize("labels", [[1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 0, 1]])
def test_ties_count_against_the_model(labels):
    assert annotation_scores([labels], np.zeros((1, 4))).to_dict() == pytest.approx(
        {
            "hamming_loss": 0.5,
            "one_error": 1,
            "coverage": 0.75,
            "ranking_loss": 1,
            "average_precision": 5 / 12,
        }
    )


def test_a_single_label_ranks_the_bags():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(2, size=30), rng.normal(size=30)
    result = annotation_scores(labels, scores)
    assert result["average_precision"] == pytest.approx(average_precision_score(labels, scores))
    assert result[["one_error", "coverage", "ranking_loss"]].isna().all()


def test_frames_are_matched_by_name():
    labels = pd.DataFrame({"a": [1], "b": [0]})
    assert annotation_scores(labels, pd.DataFrame({"b": [-1], "a": [1]}))["hamming_loss"] == 0


def hamming_loss(label_columns, score_columns):
    """0 if the scores are matched by position, and 1 if they are swapped."""
    labels = pd.DataFrame([[1, 0], [0, 1]], columns=label_columns)
    return annotation_scores(labels, pd.DataFrame([[1, -1], [-1, 1]], columns=score_columns))["hamming_loss"]


@pytest.mark.parametrize(
    ("labels", "scores", "swapped"),
    [
        (["Dog", "Cat"], ["cat", "dog"], True),
        (["Dog", "Cat"], ["dog", "cat"], False),
        (["a", "A"], ["A", "a"], True),
        (["blue sky", "sea"], ["score_Sea", "score_blue  sky"], True),
        (["score_a", "score_b"], ["score_b", "score_a"], True),
        (["label_0", "label_1"], ["score_label_1", "score_label_0"], True),
        ([1, 0], [0, 1], True),
        (["1", "0"], None, False),
        ([1, 2], None, False),
        (["dog", "cat"], None, False),
        (["dog", "cat"], ["score_label_0", "score_label_1"], False),
        (None, ["dog", "cat"], False),
    ],
)
def test_columns_go_by_name_if_both_sides_have_names(labels, scores, swapped):
    assert hamming_loss(labels, scores) == swapped


@pytest.mark.parametrize("scores", [["chien", "chat"], ["dog", "chat"]])
def test_other_names_go_by_position_with_a_warning(scores):
    with pytest.warns(UserWarning, match="by position.*'cat'") as caught:
        assert hamming_loss(["dog", "cat"], scores) == 0
    assert caught[0].filename == __file__


@pytest.mark.parametrize("scores", [["chat", "Dog"], ["score_chat", "score_dog"]])
def test_another_order_that_cannot_be_matched_is_refused(scores):
    with pytest.raises(ValueError, match="another order"):
        hamming_loss(["dog", "cat"], scores)


@pytest.mark.parametrize(("scores", "message"), [([[0, np.nan]], "bag 0 has a NaN"), ([[0, 1, 2]], "shape")])
def test_bad_scores(scores, message):
    with pytest.raises(ValueError, match=message):
        annotation_scores([[0, 1]], scores)


def test_chance_is_the_mean_over_every_order():
    labels = np.array([[1, 0, 0, 0], [1, 1, 0, np.nan], [0, 1, 1, 1], [0, 0, 0, 0]])
    orders = [annotation_scores(labels, np.tile(order, (4, 1)) - 1.5) for order in permutations(range(4))]
    assert_allclose(chance_scores(labels), np.mean(orders, axis=0))
    assert_allclose(chance_scores(np.eye(3))[["one_error", "average_precision"]], [2 / 3, 11 / 18])
