"""The commands on slides of patients."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.evaluation.splits import random_splits


def cmiml(line):
    return main([*line.split(), "--quiet"])


def cohort(folder, patients):
    """ "tumor" can be seen. "coin" is tossed for each patient, and a fifth of "tumor" is unknown."""
    Path(folder).mkdir()
    rows = []
    for patient in patients:
        rng = np.random.default_rng(patient)
        own = rng.normal(size=16)
        for number in range(3):
            bag = own + rng.normal(size=(10, 16))
            bag[:3, 0] += 9 * (patient % 2)
            np.save(f"{folder}/p{patient}_{number}.npy", bag)
        rows.append((f"p{patient}", "?" if patient % 5 == 0 else patient % 2, patient // 2 % 2))
    pd.DataFrame(rows, columns=["patient", "tumor", "coin"]).to_csv(f"{folder}.csv", index=False)


@pytest.fixture(autouse=True)
def cohorts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort("a", range(36))
    cohort("b", range(30, 50))


def aurocs(folder):
    return pd.read_csv(f"{folder}/diagnostic.csv").query("measure == 'auroc'").set_index("label")


def test_an_evaluation_holds_patients_out_whole():
    assert cmiml("evaluate a --tags a.csv --out e --repeats 3 --jobs 1") == 0
    found = aurocs("e")
    assert found.loc["tumor", "value"] > 0.99 and found.loc["coin", "low"] < 0.5
    assert found["n_groups"].to_dict() == {"tumor": 28, "coin": 36}
    predictions = pd.read_csv("e/predictions.csv")
    assert len(predictions) == predictions["bag_id"].nunique() == 108
    assert predictions.groupby("group")["repeat"].nunique().max() == 1


def test_a_saved_model_is_scored_on_another_cohort(capsys):
    assert cmiml("fit a --tags a.csv --ignore coin --model m") == 0
    assert cm.load_model("m").label_names_ == ["tumor"]
    assert cmiml("evaluate b --tags b.csv --model m --out e") == 0
    assert aurocs("e").loc["tumor", "value"] > 0.9
    assert cmiml("evaluate b --tags b.csv --model m --method CMIML --out e") == 2
    assert "--method does not apply to a saved model" in capsys.readouterr().err


def test_patients_of_the_training_cohort_are_not_tested():
    assert cmiml("evaluate a --tags a.csv --test b --test-tags b.csv --method LabelFrequency --out e") == 0
    assert set(pd.read_csv("e/predictions.csv")["group"]) == {f"p{patient}" for patient in range(36, 50)}


@pytest.mark.parametrize("line", ["info", "audit --out o", "align --out o", "fit --method CMIML --model m"])
def test_every_command_takes_unknown_cells(line):
    assert cmiml(f"{line} a --tags a.csv") == 0


@pytest.mark.filterwarnings("ignore:.*read as unknown")
def test_compare_holds_patients_out_whole():
    data = cm.read("a", "a.csv", ignore="tumor")
    assert cm.compare([cm.CMIML()], data, 3, n_jobs=1, verbose=0)["average_precision"].mean() < 0.75


def test_no_third_is_empty_however_large_a_group():
    groups = np.r_[np.zeros(50, dtype=int), 1, 2]
    tested = [set(groups[test]) for _, test in random_splits(52, 0, 3, groups, rotates=True)]
    assert sorted(map(list, tested)) == [[0], [1], [2]]


def test_a_tag_that_a_cohort_lacks_is_not_scored():
    assert cmiml("fit a --tags a.csv --method CMIML --model m") == 0
    assert cmiml("evaluate b --tags b.csv --label-columns tumor --model m --out e") == 0
    assert list(aurocs("e").index) == ["tumor"]
