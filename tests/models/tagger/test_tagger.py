import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_val_predict

from cmiml_numba import CMIML, Tagger, annotation_scores
from cmiml_numba.data.synthetic import digit_bags
from cmiml_numba.linear.left_out import RIDGES
from tests.odd_inputs import BAGS, LABELS


def test_it_beats_cmiml_and_its_probabilities_are_calibrated():
    data = digit_bags()
    train, test = data.subset(slice(70)), data.subset(slice(70, None))
    model, rival = Tagger().fit(train.bags, train.labels), CMIML().fit(train.bags, train.labels)
    ours, theirs = (annotation_scores(test.labels, m.decision_function(test.bags)) for m in (model, rival))
    assert ours["average_precision"] > theirs["average_precision"]
    assert ours["hamming_loss"] < theirs["hamming_loss"] / 2
    probabilities = model.predict_proba(test.bags)
    assert_array_equal(probabilities > 0.5, model.predict(test.bags))
    for low, high in ((0, 0.1), (0.1, 0.9), (0.9, 1)):
        chosen = (probabilities >= low) & (probabilities <= high)
        assert test.labels[chosen].mean() == pytest.approx(probabilities[chosen].mean(), abs=0.08)


def test_random_tags_get_no_confidence(digits):
    labels = np.random.default_rng(0).random((150, 5)) < 0.3
    probabilities = Tagger().fit(digits.bags, labels).predict_proba(digits.bags)
    assert 0.05 < probabilities.min() < probabilities.max() < 0.7


def test_held_out_scores_equal_refitting(digits):
    model, folds = CMIML(0, scaling="unit", gamma=2.0, epsilons="mean"), KFold(3)
    expected = cross_val_predict(model, digits.bags, digits.labels, cv=folds, method="decision_function")
    assert_allclose(
        model.fit_held_out(digits.bags, digits.labels, list(folds.split(digits.labels))), expected, atol=1e-9
    )


def test_the_pooled_part_is_kernel_ridge_regression():
    pooled = np.array([np.r_[bag.min(axis=0), bag.max(axis=0), bag.mean(axis=0)] for bag in BAGS])
    distances, targets, n = np.abs(pooled[:, None] - pooled).sum(axis=2), 2.0 * LABELS - 1, len(BAGS)
    kernel = np.exp(-distances / (distances.sum() / (n * (n - 1))))

    def scores(ridge, kept):
        return kernel[:, kept] @ np.linalg.solve(
            kernel[kept][:, kept] + ridge * np.eye(kept.sum()), targets[kept]
        )

    left_out = {r: np.array([scores(r, np.arange(n) != bag)[bag] for bag in range(n)]) for r in RIDGES}
    ridge = min(RIDGES, key=lambda r: np.mean((left_out[r] - targets) ** 2))
    model = Tagger(parts="pooled", scaling="none", shareable=False).fit(BAGS, LABELS).pooled_
    assert_allclose(model.left_out_scores_, left_out[ridge], atol=1e-4)
    assert_allclose(model.decision_function(BAGS), scores(ridge, np.ones(n, dtype=bool)), atol=1e-4)


def test_one_part_alone_ranks_as_that_part_does(digits):
    model = Tagger(parts="pooled", label_context=False).fit(digits.bags, digits.labels)
    expected = model.pooled_.decision_function(digits.bags) * model.mix_ + model.biases_
    assert_allclose(model.decision_function(digits.bags), expected)


@pytest.mark.parametrize("bad", [{"parts": ()}, {"parts": ["forest"]}, {"parts": "graphs"}])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Tagger(**bad).fit(BAGS, LABELS)


def test_the_embedding_sees_what_pooled_features_cannot():
    # Each feature has the same values in both kinds of bag. Only the way they are paired differs.
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(120, 1))
    first = rng.normal(size=(120, 10))
    first = np.c_[first, -first]
    bags = np.dstack([first, first * (2 * labels - 1)])
    accuracy = {
        part: np.mean(
            Tagger(parts=part, scaling="none").fit(bags[:80], labels[:80]).predict(bags[80:]) == labels[80:]
        )
        for part in ("embedding", "pooled")
    }
    assert accuracy["embedding"] == 1
    assert accuracy["pooled"] < 0.75
