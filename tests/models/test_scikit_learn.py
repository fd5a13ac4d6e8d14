"""scikit-learn's scorers, splitters and metadata routing."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, brier_score_loss, get_scorer, log_loss, make_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from cmiml_numba.baselines import LabelFrequency, Tuned
from cmiml_numba.data.scaling import InstanceScaler
from cmiml_numba.linear.folds import check_groups, make_folds
from cmiml_numba.metrics.annotation import average_precision
from tests.odd_inputs import BAGS, LABELS

GROUPS = [f"patient {bag // 3}" for bag in range(len(BAGS))]


def test_predict_warns_after_signed_labels_and_still_answers_0_or_1(tmp_path):
    model = cm.CMIML().fit(BAGS, 2 * LABELS - 1)
    cm.save_model(model, tmp_path / "model")
    for signed in (model, cm.load_model(tmp_path / "model")):
        with pytest.warns(UserWarning, match=r"answers 0/1, but the training labels were -1/\+1"):
            predicted = signed.predict(BAGS)
    assert_array_equal(predicted, model.fit(BAGS, LABELS).predict(BAGS))


@pytest.mark.filterwarnings("ignore:The y_pr.* values do not sum to one")
def test_scorers_get_both_columns_of_two_labels(tmp_path):
    labels = LABELS[:, :2]
    cm.save_model(cm.TagAligner().fit(BAGS, labels), tmp_path / "model")
    model = cm.load_model(tmp_path / "model")
    assert model.classes_.tolist() == [0, 1]
    assert get_scorer("neg_log_loss")(model, BAGS, labels) == -log_loss(labels, model.predict_proba(BAGS))
    assert cross_val_predict(model, BAGS, labels, cv=2, method="predict_proba").shape == labels.shape


@pytest.mark.parametrize("coding", [(0, 1), (-1, 1), ("normal", "tumour")])
def test_one_tag_is_a_binary_classifier(coding):
    y, folds = np.array(coding)[LABELS[:, 0]], KFold(2)
    model = cm.OneTag(cm.TagAligner())
    chances = cross_val_predict(cm.TagAligner(), BAGS, LABELS[:, 0], cv=folds, method="predict_proba")
    assert_allclose(cross_val_predict(model, BAGS, y, cv=folds, method="predict_proba")[:, 1:], chances)
    expected = [-log_loss(y[out], chances[out]) for _, out in folds.split(y)]
    assert_allclose(cross_val_score(model, BAGS, y, cv=folds, scoring="neg_log_loss"), expected)
    assert (TunedThresholdClassifierCV(model, cv=2).fit(BAGS, y).predict(BAGS) == y).mean() > 0.9
    assert not hasattr(cm.OneTag(cm.CMIML()), "predict_proba")


def test_without_one_tag_scikit_learn_names_the_shape():
    model = cm.TagAligner().fit(BAGS, LABELS[:, 0])
    with pytest.raises(ValueError, match=r"predict_proba of shape \(\d+, 1\)"):
        make_scorer(brier_score_loss, response_method="predict_proba")(model, BAGS, LABELS[:, 0])
    with pytest.raises(ValueError, match="two different values, not 1"):
        cm.OneTag(cm.CMIML()).fit(BAGS, np.zeros(len(BAGS)))


@pytest.mark.parametrize("kind", [LabelFrequency, cm.CMIML, cm.TagFinder, cm.VSCAligner])
def test_labels_may_be_called_y(kind):
    assert kind().fit(BAGS, y=LABELS).score(BAGS, y=LABELS) == kind().fit(BAGS, LABELS).score(BAGS, LABELS)
    with pytest.raises(ValueError, match="not as both"):
        kind().fit(BAGS, LABELS, y=LABELS)


class OwnFit(LabelFrequency):
    def fit(self, bags, Y):
        return super().fit(bags, Y)


@pytest.mark.parametrize("model", [cm.CMIML(), OwnFit()])
def test_metadata_routing_changes_no_score(model):
    pipeline = make_pipeline(InstanceScaler(), model)
    expected = cross_val_score(pipeline, BAGS, LABELS, cv=GroupKFold(2), groups=GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(pipeline, BAGS, LABELS, cv=GroupKFold(2), params={"groups": GROUPS})
    assert_array_equal(routed, expected)


@pytest.mark.parametrize("make", [cm.CMIMLCV, lambda cv: Tuned(cm.CMIML(), {}, cv=cv)])
def test_inner_folds_take_groups(make):
    given = list(GroupKFold(2).split(LABELS, groups=GROUPS))
    model = make(cv=GroupKFold(2)).fit(BAGS, LABELS, groups=GROUPS)
    expected = make(cv=given).fit(BAGS, LABELS, groups=GROUPS)
    assert_array_equal(model.decision_function(BAGS), expected.decision_function(BAGS))
    with pytest.raises(ValueError, match=r"GroupKFold\(\) needs each bag's group"):
        model.fit(BAGS, LABELS)


def test_routing_brings_the_groups_to_nested_folds():
    model = Tuned(Tuned(cm.CMIML(), {}, cv=GroupKFold(2)), {}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, BAGS, LABELS, cv=GroupKFold(3), params={"groups": GROUPS})
    assert found["test_score"].min() > 0.5


def test_a_number_of_folds_keeps_groups_whole():
    groups = check_groups(GROUPS, len(BAGS))
    folds = make_folds(3, LABELS, 0, groups)
    assert sorted(np.concatenate([out for _, out in folds])) == list(range(len(BAGS)))
    assert not any(set(groups[fit]) & set(groups[out]) for fit, out in folds)
    with pytest.raises(ValueError, match="bag 1 has no group"):
        check_groups(["a", None], 2)
    with pytest.raises(ValueError, match="one value for each of 3 bags"):
        check_groups(["a", "b"], 3)


def test_weights_count_bags():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=LABELS.shape), rng.integers(0, 4, len(LABELS))
    repeated = average_precision(LABELS.repeat(weights, axis=0), scores.repeat(weights, axis=0))
    assert average_precision(LABELS, scores, weights) == pytest.approx(repeated)
    expected = average_precision_score(LABELS[:, 0], scores[:, 0], sample_weight=weights)
    assert average_precision(LABELS[:, :1], scores[:, :1], weights) == pytest.approx(expected)
