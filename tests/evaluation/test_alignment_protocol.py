import numpy as np

from benchmarks.own_trials import add_false_tags, heuristic_candidates
from cmiml_numba import Dataset
from cmiml_numba.evaluation import catalogue
from cmiml_numba.evaluation.trials import run_trials


def test_false_tags_are_added_and_none_removed(digits):
    added = add_false_tags(digits.labels, 0.2, 3, np.random.default_rng(0)) - digits.labels
    assert added.min() == 0
    assert np.bincount(added.sum(axis=1)).tolist() == [120, 0, 0, 30]


def test_heuristic_sets_hold_the_truth_and_three_others():
    truth = np.array([3, 0, -1, 7])
    candidates = heuristic_candidates(truth, 9, np.random.default_rng(0))
    assert candidates.sum(axis=1).tolist() == [4] * 4
    assert candidates[[0, 1, 3], [3, 0, 7]].all()


def test_the_sift_rows_see_only_sift(digits):
    names = ["sift_0", *(f"colour_{k}" for k in range(63))]
    data = Dataset(digits.bags, digits.labels, instance_labels=digits.instance_labels, feature_names=names)
    trials = [
        trial for trial in catalogue.method_trials(data) if trial.method in ("VSCAligner", "VSCAligner-sift")
    ]
    with_all, with_a_blank_pixel = run_trials(data, trials, 1, n_jobs=1)["region_accuracy"]
    assert with_all > 0.9 > 0.5 > with_a_blank_pixel


def test_rivals_that_cannot_hold_the_data_are_left_out(digits):
    large = Dataset(np.zeros((2, 25_001, 1)), [0, 1])
    few, many = ({trial.method for trial in catalogue.method_trials(data)} for data in (digits, large))
    assert few - many == {"BiLayer", "JSGSC", "MultiEdgeGraph"}
