import numpy as np
import pytest
from sklearn import metrics

from cmiml_numba.metrics.diagnostic import diagnostic_table


def by_measure(labels, scores, groups=None):
    table = diagnostic_table(
        ["t"], labels[:, None], scores[:, None], 1 / (1 + np.exp(-scores[:, None])), groups
    )
    return table.set_index("measure")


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
            "average_precision": metrics.average_precision_score(labels, scores),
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
