import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import cmiml_numba as cm
import reproduce
from benchmarks import finding
from benchmarks import finding as ceiling
from cmiml_numba.data.synthetic import digit_bags, sparse_digit_bags
from data_loaders import describe
from data_loaders.reproduction import plan


def test_the_shared_logistic_fit_is_one_for_each_tag():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 3)).astype(np.float32)
    tags = features[:, :2] + rng.normal(size=(200, 2)) > 1
    alone = [LogisticRegression(C=1 / 5, tol=1e-8).fit(features, column) for column in tags.T]
    expected = np.array([[*model.coef_[0], *model.intercept_] for model in alone]).T
    assert_allclose(ceiling._logistic(features, tags, 5.0, np.zeros((4, 2))), expected, atol=0.01)


def test_a_method_learns_from_flipped_training_tags_and_is_scored_on_true_ones(digits, monkeypatch):
    seen = []
    monkeypatch.setattr(finding, "score_method", lambda _, *parts: seen.extend(parts) or {})
    is_test = np.arange(150) >= 100
    finding.run_finding([finding.Case("", digits, 0.1)], ["Tagger"], 1, n_jobs=1, is_test=is_test)
    train, test, _ = seen
    assert (train.labels != digits.labels[:100]).sum() == 100
    assert (test.labels == digits.labels[100:]).all()


def test_a_set_without_instance_labels_is_refused(digits):
    with pytest.raises(ValueError, match="no instance labels"):
        finding.run_finding([finding.Case("", cm.Dataset(digits.bags, digits.labels))], ["Tagger"], 1)


def run(folder, *arguments):
    assert reproduce.main([*arguments, "--jobs", "1", "--out", str(folder)]) == 0
    return pd.read_csv(folder / "finding.csv")


def test_every_method_on_single_instance_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("data_loaders.digits.digit_bags", lambda: digit_bags(90))
    results = run(tmp_path, "--experiment", "finding", "--repeats", "1")
    assert {"Tagger", "TagAligner", finding.CEILING} <= set(results["method"])
    assert results[["instance_average_precision", "bag_average_precision"]].min(axis=None) > 0.7


def test_the_curve_of_answers_and_the_rivals_for_text():
    rng = np.random.default_rng(0)
    truth = rng.random((60, 4, 2)) < 0.15
    texts = [
        [f"the bus {'late ' * late}{'rude ' * rude}n{rng.integers(99)}" for late, rude in passages]
        for passages in truth.tolist()
    ]
    data = cm.Dataset(
        cm.TextPassages("words").fit_transform(texts), truth.any(axis=1), instance_tags=np.vstack(truth)
    )
    rival = finding.run_finding([finding.Case("", data)], [finding.TF_IDF], 1, n_jobs=1)
    curve = finding.run_answers(data, ["AutoTagger", finding.TF_IDF_CEILING], 0, None)
    assert curve["answers"].tolist() == ["0", "10", "30", "all", "all"]
    assert pd.concat([rival, curve])["instance_average_precision"].min() > 0.95


def test_sparse_digits_run_once_in_each_form(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "data_loaders.digits.sparse_digit_bags", lambda share=0.05: sparse_digit_bags(share, 9, 6)
    )
    monkeypatch.setattr(ceiling, "_LANDMARKS", 100)
    results = run(tmp_path, "--dataset", "digits-sparse", "--method", finding.CEILING)
    assert results["case"].tolist() == ["1 in 20", "1 in 50", "1 in 200", "1 in 50, a tenth flipped"]
    assert results["instance_average_precision"][0] > max(0.8, results["instance_average_precision"][2])
    assert "different halves" in capsys.readouterr().out


def test_all_includes_it_where_instance_labels_are_known():
    planned = {name: dict(plan(describe(name), "all")) for name in ("hallmarks", "msrc", "birds")}
    assert list(planned["hallmarks"]) == ["finding", "audit", "partial", "groups"]
    assert planned["msrc"]["finding"].name == "msrc-photos"
    assert "finding" not in planned["birds"]
