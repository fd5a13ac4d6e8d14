import os
import threading
from typing import ClassVar

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cmiml_numba as cm
from cmiml_numba import CMIML, Dataset, PhotoRegions, annotation_scores, compare, read_photos
from cmiml_numba.baselines import Tuned
from cmiml_numba.evaluation.catalogue import EXPERIMENTS
from cmiml_numba.evaluation.comparison import with_differences
from cmiml_numba.evaluation.published import quotation
from cmiml_numba.evaluation.splits import random_split
from cmiml_numba.evaluation.workers import affordable_workers
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.pages.writer import as_latex, as_markdown


class Own:
    """A user's estimator that owes nothing to scikit-learn."""

    fits: ClassVar[list] = []
    trouble: ClassVar[dict] = {}

    def fit(self, bags, Y):
        self.fits.append(bags.instances.sum())
        if len(self.fits) in self.trouble:
            raise self.trouble[len(self.fits)]
        self.frequencies = Y.mean(axis=0)

    def predict_proba(self, bags):
        return np.tile(self.frequencies, (len(bags), 1))


class Recorder(Own):
    def fit(self, bags, Y):
        super().fit(bags, Y)
        self.fits[-1] = bags.instances


@pytest.fixture(autouse=True)
def forget():
    Own.fits.clear()
    Own.trouble.clear()


@pytest.mark.parametrize("bad", [{"n_repeats": 0}, {"random_state": -1}, {"random_state": None}])
def test_a_bad_setting_is_named(digits, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        compare([Own()], digits, **bad)


def test_what_cannot_be_compared_is_refused_at_once(digits):
    with pytest.raises(ValueError, match=r"as in CMIML\(\)"):
        compare({"a": CMIML}, digits)
    with pytest.raises(ValueError, match="give grid="):
        Tuned(CMIML()).fit(digits.bags, digits.labels)


def test_photos_get_a_codebook_from_each_split_s_training_part(album):
    photos = read_photos(album / "photos", album / "tags.csv")
    regions = PhotoRegions(segmentation="grid", n_regions=2)
    data = regions.dataset(photos)
    assert (data.bag_ids, data.label_names) == (photos.bag_ids, photos.label_names)
    compare([Recorder()], data, 1, n_jobs=1)
    train = [
        photos.paths[bag] for bag in random_split(len(data), 0, 0, check_groups(data.groups, len(data)))[0]
    ]
    np.testing.assert_array_equal(Own.fits[0], regions.fit_transform(train).instances)


def test_every_method_sees_the_same_splits(digits):
    results = compare([Own(), Own(), CMIML()], digits, 3, n_jobs=1)
    assert results["method"].tolist() == ["Own", "Own-1", "CMIML"] * 3
    assert Own.fits[::2] == Own.fits[1::2]
    assert len(set(Own.fits)) == 3
    assert (results.query("method == 'CMIML'")["difference"] == 0).all()
    assert (results.query("method == 'Own'")["difference_high"] < 0).all()
    assert (results["fit_seconds"] > 0).all()


def test_jobs_change_nothing(digits):
    one, two = (compare([CMIML()], digits, 2, n_jobs=jobs).drop(columns="fit_seconds") for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_a_failure_is_reported_and_costs_nothing_else(digits):
    Own.trouble[2] = RuntimeError("out of\nluck")
    with pytest.warns(UserWarning, match="own failed.*out of luck"):
        results = compare({"own": Own(), "ours": CMIML()}, digits, 2, n_jobs=1)
    assert results["error"].tolist() == ["", "", "RuntimeError: out of luck", ""]
    assert results["average_precision"].isna().tolist() == [False, False, True, False]
    section = EXPERIMENTS["compare"].section(results, digits, quotation("compare", "Scene"))
    assert "own FAILED on splits [1]: RuntimeError: out of luck" in section.notes
    assert section.table["splits"].tolist()[:3] == ["1", "2", ""]
    assert "DBA (quoted)" in section.table["method"].tolist()
    assert any("hamming loss cannot be right" in note for note in section.notes)


def test_an_interrupted_run_resumes_only_on_the_same_data(digits, tmp_path):
    Own.trouble[3] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        compare([Own()], digits, 4, n_jobs=1, save_to=tmp_path)
    resumed = compare([Own()], digits, 4, n_jobs=1, save_to=tmp_path)
    assert len(Own.fits) == 5
    assert resumed["coverage"].equals(compare([Own()], digits, 4, n_jobs=1)["coverage"])
    compare([Own()], Dataset(digits.bags, 1 - digits.labels), 1, n_jobs=1, save_to=tmp_path)
    assert len(Own.fits) == 10


def test_the_interval_is_nadeau_and_bengio_s():
    scores = {"method": ["a"] * 3 + ["b"] * 3, "repeat": [0, 1, 2] * 2}
    row = with_differences(
        pd.DataFrame({**scores, "average_precision": [0.8, 0.7, 0.9, 0.7, 0.5, 0.6]})
    ).iloc[-1]
    margin = stats.t.ppf(0.975, 2) * np.sqrt(0.01 * (1 / 3 + 1 / 2))
    assert row.iloc[-3:].tolist() == pytest.approx([-0.3, -0.2 - margin, -0.2 + margin])


def test_tuning_goes_through_each_setting_in_turn(digits):
    model = Tuned(CMIML(1, gamma=1e-9, scaling="unit"), {"n_concepts": (1, 10), "gamma": (4.0, 1e4)})
    assert model.fit(digits.bags, digits.labels).best_params_["gamma"] == 4
    assert len(model.cv_results_) == 4
    assert model.best_score_ == model.cv_results_["mean_test_score"].max()


def test_markup_is_escaped():
    table = pd.DataFrame({"one_error": ["0.1 ± 0.2"], "method": ["a_b|<c>&"]})
    assert as_markdown(table) == "| one error | method |\n| --- | --- |\n| 0.1 ± 0.2 | a\\_b\\|\\<c>& |\n"
    assert r"0.1 $\pm$ 0.2 & a\_b|\textless{}c\textgreater{}\& \\" in as_latex(table)


def test_a_method_that_mostly_failed_is_not_the_best():
    scores = {"lucky": [0.99, np.nan, np.nan], "good": [0.8, 0.9, 0.7], "poor": [0.7, 0.7, 0.4]}
    long = pd.DataFrame(scores).rename_axis("repeat").reset_index()
    results = with_differences(long.melt("repeat", var_name="method", value_name="average_precision"))
    poor = results.query("method == 'poor'")
    assert poor["difference"].tolist() == pytest.approx([-0.1, -0.2, -0.3])
    assert poor["difference_low"].notna().all()


@pytest.mark.parametrize("verbose", [0, 1])
def test_progress_follows_verbose(digits, capsys, verbose):
    assert compare(Own(), digits, 2, n_jobs=1, verbose=verbose)["method"].tolist() == ["Own", "Own"]
    assert bool(capsys.readouterr().err) == bool(verbose)


def forest(pool):
    return make_pipeline(FunctionTransformer(pool), RandomForestClassifier(5, random_state=0))


def means(bags):
    return np.array([bag.mean(axis=0) for bag in bags])


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("n_labels", [1, 2, 4])
def test_a_pooling_step_and_a_forest(digits, n_labels):
    labels = digits.labels[:, :n_labels].copy()
    labels[:, 2:] = [0, 1][: max(n_labels - 2, 0)]  # The forest sees one class of these.
    [row] = compare([forest(means)], Dataset(digits.bags, labels), 1).to_dict("records")
    train, test = random_split(len(digits), 0, 0)
    chances = forest(means).fit(digits.bags[train], labels[train]).predict_proba(digits.bags[test])
    columns = [own[:, 1] for own in ([chances] if n_labels == 1 else chances[:2])]
    scores = np.column_stack([*columns, labels[test, 2:]]) - 0.5
    expected = annotation_scores(labels[test], scores).dropna().to_dict()
    assert {name: row[name] for name in expected} == expected


def test_a_lambda_is_saved_under_its_own_code(digits, tmp_path):
    def run(pool):
        return compare([forest(pool)], digits, 1, save_to=tmp_path).iloc[0]

    first, again = (run(lambda bags: means(bags)[:, :30]) for _ in range(2))
    assert (first["error"], first["fit_seconds"]) == ("", again["fit_seconds"])
    assert run(lambda bags: means(bags)[:, :3])["coverage"] != first["coverage"]
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be pickled, so its results are not saved"):
        assert run(lambda bags: lock and means(bags))["error"] == ""


def test_a_dead_worker_is_a_row_on_any_backend_of_processes(digits):
    doomed, parent = len(digits.bags[random_split(len(digits), 0, 1)[0]].instances), os.getpid()

    class Dying:
        def fit(self, bags, Y):
            if len(bags.instances) == doomed and os.getpid() != parent:
                os._exit(9)
            self.scores = Y.mean(axis=0)

        def decision_function(self, bags):
            return np.tile(self.scores, (len(bags), 1))

    with joblib.parallel_config("multiprocessing"), pytest.warns(UserWarning, match="dying failed"):
        results = compare(
            {"dying": Dying(), "forest": forest(lambda bags: [bag[0] for bag in bags])}, digits, 2, n_jobs=2
        )
    assert results["method"].tolist() == ["dying", "forest"] * 2
    assert results["average_precision"].isna().tolist() == [False, False, True, False]
    assert results["error"][2].startswith("its worker died")


def test_a_file_of_signed_labels_gives_the_same_scores_and_no_warning(digits, tmp_path):
    cm.write_dataset(digits, tmp_path / "signed.mat")  # which codes them -1/+1
    signed, plain = (
        cm.compare({"ours": cm.CMIML()}, data, n_repeats=1, n_jobs=1)
        for data in (cm.read_dataset(tmp_path / "signed.mat"), digits)
    )
    assert signed["hamming_loss"].tolist() == plain["hamming_loss"].tolist()


def test_the_workers_share_one_memory_budget():
    # 5000 bags of one instance need 1.6 GB for their kernels, and 0.13 GB for landmarks.
    assert affordable_workers([CMIML(), Own()], 5000, 5000, 16) == 2
    assert affordable_workers([Tuned(CMIML(memory_budget=9e9))], 5000, 5000, 16) == 5
    assert affordable_workers([CMIML()], 50_000, 50_000, 16) == 1
    assert affordable_workers([CMIML()], 100, 500, 16) == affordable_workers([Own()], 5000, 5000, 16) == 16


def test_the_user_s_own_splits_are_used(digits):
    is_test = np.arange(len(digits)) % 5 == 0
    [row] = compare([CMIML()], digits, cv=[(~is_test, is_test)], n_jobs=1).to_dict("records")
    train, test = digits.subset(~is_test), digits.subset(is_test)
    expected = annotation_scores(test.labels, CMIML().fit(train).decision_function(test))
    assert [row[name] for name in expected.index] == pytest.approx(expected.tolist())
    assert compare([Own()], digits, cv=KFold(4), n_jobs=1)["repeat"].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="both trains and tests"):
        compare([Own()], digits, cv=[([0, 1, 2], [2, 3])])


def test_an_own_split_cannot_part_a_group(digits):
    data = Dataset(digits.bags, digits.labels, groups=np.arange(len(digits)) // 2)
    with pytest.warns(UserWarning, match=r"tests their group \(1\): '4'"):
        compare([Recorder()], data, cv=[(range(5), range(5, 20))], n_jobs=1)
    np.testing.assert_array_equal(Own.fits[0], data.bags[:4].instances)
    assert len(compare([Own()], data, cv=GroupKFold(3), n_jobs=1)) == 3


class Chances:
    def fit(self, bags, Y):
        self.model = CMIML().fit(bags, Y)

    def decision_function(self, bags):
        return expit(self.model.decision_function(bags))


class Strict(Chances):
    def predict(self, bags):
        return np.zeros((len(bags), 10), dtype=int)


def test_an_own_classifier_s_decisions_are_its_own(digits):
    losses = compare([CMIML(), Chances(), Strict()], digits, 1, n_jobs=1)["hamming_loss"]
    assert losses[0] == losses[1] < 0.1
    assert losses[2] == digits.labels[random_split(len(digits), 0, 0)[1]].mean()


class FirstTag:
    def fit(self, bags, Y):
        pass

    def predict_instances(self, bags, Y):
        return [np.full(len(bag), tags.argmax()) for bag, tags in zip(bags, Y, strict=True)]


def test_aligners_are_scored_on_their_instances(digits):
    results = compare([FirstTag(), cm.TagAligner()], digits, 1, n_jobs=1)
    own, ours = results.to_dict("records")
    test = digits.subset(random_split(len(digits), 0, 0)[1])
    first = test.labels.argmax(axis=1)[test.bags.bag_index]
    assert (own["error"], own["region_accuracy"]) == ("", np.mean(first == test.instance_labels))
    assert min(ours["region_accuracy"], ours["instance_average_precision"], ours["average_precision"]) > 0.9
    assert own["difference"] == own["region_accuracy"] - ours["region_accuracy"]
    with pytest.warns(UserWarning, match="FirstTag failed"):
        unknown = compare([FirstTag()], Dataset(digits.bags, digits.labels), 1, n_jobs=1)
    assert "need data with instance labels" in unknown["error"][0]
