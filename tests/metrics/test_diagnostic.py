import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from cmiml_numba.metrics.diagnostic import balanced_accuracy, diagnostic_table


def by_measure(labels, scores, groups=None, sites=None):
    columns = labels, scores, scores > 0, 1 / (1 + np.exp(-scores))
    groups = np.arange(len(labels)) if groups is None else groups
    return diagnostic_table(["t"], *(own[:, None] for own in columns), groups, sites).set_index("measure")


@pytest.mark.parametrize("seed", range(3))
def test_the_measures_are_scikit_learn_s_on_the_known_cells(seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random(80) < 0.3).astype(float)
    scores = np.round(labels + rng.normal(size=80) - 0.5)  # with ties
    found = by_measure(np.r_[labels, np.nan], np.r_[scores, 9])["value"]
    probabilities = 1 / (1 + np.exp(-scores))
    bins = np.floor(10 * probabilities)
    assert found.to_dict() == pytest.approx(
        {
            "auroc": metrics.roc_auc_score(labels, scores),
            "precision": metrics.precision_score(labels, scores > 0),
            "ap_by_tag": metrics.average_precision_score(labels, scores),
            "sensitivity": metrics.recall_score(labels, scores > 0),
            "specificity": metrics.recall_score(labels, scores > 0, pos_label=0),
            "brier": metrics.brier_score_loss(labels, probabilities),
            "calibration_error": sum(abs((probabilities - labels)[bins == own].sum()) for own in set(bins))
            / 80,
        }
    )


def test_copies_within_a_group_do_not_narrow_an_interval():
    labels = np.arange(40) % 2.0
    scores = labels + np.random.default_rng(0).normal(size=40)
    groups = np.repeat(np.arange(40), 9)
    alone, grouped, leaky = (
        table.eval("high - low")["auroc"]
        for table in (
            by_measure(labels, scores),
            *(by_measure(labels[groups], scores[groups], g) for g in (groups, None)),
        )
    )
    assert grouped == pytest.approx(alone) and leaky < alone / 2


def test_twelve_right_of_twelve_have_jeffreys_interval():
    labels = np.arange(24) % 2.0
    found = by_measure(labels, labels - 0.5)
    assert found.loc["sensitivity", "low"] == pytest.approx(stats.beta.ppf(0.025, 12.5, 0.5), abs=0.03)
    assert found.loc["auroc", ["value", "high"]].tolist() == [1, 1] and found.loc["auroc", "low"] < 0.85
    classes = pd.Series(labels)
    value, low, high = balanced_accuracy(classes, classes, pd.Series(range(24)))
    assert value == high == 1 and 0.8 < low < 0.92


def test_small_samples_intervals_hold_the_true_auroc():
    rng, labels = np.random.default_rng(0), np.arange(16) % 2.0
    true = stats.norm.cdf(2.5 / np.sqrt(2))
    found = [by_measure(labels, 2.5 * labels + rng.normal(size=16)).loc["auroc"] for _ in range(30)]
    assert sum(row["value"] == 1 for row in found) > 3
    assert sum(row["low"] <= true <= row["high"] for row in found) >= 28


def test_within_sites_only_the_pairs_of_one_site_count():
    rng = np.random.default_rng(0)
    sites = rng.integers(3, size=90)
    labels = (rng.random(90) < (sites + 1) / 4).astype(float)
    scores = 10.0 * sites + np.round(rng.normal(size=90))
    pairs = np.outer(labels, 1 - labels) * np.equal.outer(sites, sites)
    expected = np.sum(pairs * (np.sign(np.subtract.outer(scores, scores)) + 1) / 2) / pairs.sum()
    assert by_measure(labels, scores, sites=sites).loc["auroc_within_sites", "value"] == pytest.approx(
        expected
    )
