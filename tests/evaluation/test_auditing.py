import numpy as np
import pandas as pd
import pytest

import data_loaders
import reproduce
from benchmarks import auditing
from benchmarks.auditing import audit_scores
from benchmarks.own_parts import OWN_EXPERIMENTS
from cmiml_numba.evaluation.experiment import RunSettings

# Tags 0 and 1 occur together, and so do 2 and 3.
LABELS = np.tile(
    [[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]], (25, 1)
)


@pytest.mark.parametrize(
    ("name", "gained", "lost"), [("added", 20, 0), ("dropped", 0, 60), ("swapped", 20, 20)]
)
def test_how_many_cells_change(name, gained, lost):
    noisy = getattr(auditing, name)(LABELS, np.random.default_rng(0))
    assert ((noisy > LABELS).sum(), (noisy < LABELS).sum()) == (gained, lost)


def test_a_tag_is_swapped_for_one_that_occurs_with_it():
    noisy, alone = auditing.swapped(LABELS, np.random.default_rng(0), 0.5), LABELS.sum(axis=1) == 1
    assert (noisy != LABELS)[alone].any()
    assert (noisy[alone].argmax(axis=1) // 2 == LABELS[alone].argmax(axis=1) // 2).all()


def test_each_side_is_scored_apart():
    scores = audit_scores(lambda tags, _: (tags > LABELS) * 1.0, LABELS, 0, 0)
    assert scores == pytest.approx(
        {"added": 1, "dropped": 60 / 460, "swapped_false": 1, "swapped_lost": 20 / 400}
        | {"least_precision": 0, "least_recall": 0}
    )


def test_the_experiment(tmp_path):
    line = "--experiment audit --repeats 1 --method TagFinder --method Plain-regression --jobs 1 --out"
    assert reproduce.main([*line.split(), str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "audit.csv", index_col="method")
    assert (
        table.loc["TagFinder", ["added", "dropped"]] > table.loc["Plain-regression", ["added", "dropped"]]
    ).all()


def test_the_experiments_on_partial_tags_and_on_groups():
    data = data_loaders.load("digits").subset(slice(90))
    settings = RunSettings(repeats=1, only=["TagFinder"], n_jobs=1)
    recalls = OWN_EXPERIMENTS["partial"].run(data, settings).set_index("case")["recall"]
    assert recalls["cells unknown"] > recalls["cells taken as absent"]
    coins = OWN_EXPERIMENTS["groups"].run(data, settings).set_index("case")["coin_auroc"]
    assert coins["groups used"] < 0.7 < coins["groups ignored"]
