import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score

import cmiml_numba as cm
from benchmarks import auditing
from cmiml_numba.models.audit import findings
from cmiml_numba.models.audit.cells import TagContext
from cmiml_numba.models.audit.findings import alike_names
from cmiml_numba.models.audit.method import AuditSettings, fit_audit
from cmiml_numba.models.audit.noise import Noise, beliefs
from cmiml_numba.models.training import Review
from tests.reference import audit as reference

NAMES = ["cat", "dog", "bird", "boat", "jet", "plane"]
RNG = np.random.default_rng(0)
TRUTH = (RNG.random((800, 5)) < 0.2).astype(int)[:, [0, 1, 2, 3, 4, 4]]
EVIDENCE = (4.5 * TRUTH + RNG.normal(size=TRUTH.shape))[..., None]


def test_beliefs_against_every_story():
    rng = np.random.default_rng(1)
    support, tags = rng.random((12, 4)), rng.random((12, 4)) < 0.5
    noise = Noise(rng.random(4) / 3, rng.random(4) / 5, rng.random((4, 4)) / 5)
    expected = [reference.posterior(*bag, *noise) for bag in zip(support, tags * 1, strict=True)]
    assert_allclose(beliefs(support, tags, np.zeros_like(tags), noise).present, expected)


def test_the_context_never_sees_the_cell():
    present = np.random.default_rng(2).random((9, 4)) ** 2
    evidence = TagContext(present).evidence(present)
    assert_allclose(evidence[..., 0], reference.context(present, 5), atol=1e-12)
    assert_allclose(evidence[:, 0, 1], (1 - present[:, 1:]).prod(axis=1))


@pytest.mark.parametrize("most_cells", [10**6, 2000])
@pytest.mark.parametrize("corrupt", [auditing.added, auditing.dropped, auditing.swapped])
def test_suspicion_is_a_probability(corrupt, most_cells):
    tags = corrupt(TRUTH, np.random.default_rng(0))
    suspicion = fit_audit(EVIDENCE, tags > 0, None, settings=AuditSettings(most_cells=most_cells)).suspicion
    changed = tags != TRUTH
    assert suspicion.sum() == pytest.approx(changed.sum(), rel=0.2)
    assert min(changed[suspicion > 0.5].mean(), (suspicion > 0.5)[changed].mean()) > 0.8


def test_clean_tags_are_left_alone():
    assert (fit_audit(EVIDENCE, TRUTH > 0, None).suspicion > 0.5).sum() < 5


def test_a_tag_that_stands_for_another_is_named():
    tags = TRUTH.copy()
    wrong = np.flatnonzero(TRUTH[:, 0] > TRUTH[:, 1])[:30]
    tags[wrong, :2] = 0, 1
    audit = fit_audit(EVIDENCE, tags > 0, None)
    cells = audit.cells(NAMES, None, swaps=True).query("bag_id in @wrong").set_index("label")["swapped_with"]
    assert (cells["dog"] == "cat").mean() > 0.9 and (cells["cat"] == "dog").mean() > 0.9
    pairs = audit.pairs(NAMES)
    assert pairs.iloc[:, :3].to_numpy().tolist() == [
        ["jet", "plane", "same thing"],
        ["cat", "dog", "confused"],
    ]
    assert pairs["n_bags"][1] == pytest.approx(30, abs=3)
    by_tag = audit.by_tag(NAMES)
    assert (by_tag["false_rate"].idxmax(), by_tag["missing_rate"].idxmax()) == ("dog", "cat")


def test_a_second_name_shows_that_the_first_is_missing():
    evidence, tags = (
        EVIDENCE * [[1], [1], [1], [1], [1], [0]],
        auditing.dropped(TRUTH, np.random.default_rng(0)),
    )
    suspicion, absent = fit_audit(evidence, tags > 0, None).suspicion[:, 5], tags[:, 5] == 0
    assert average_precision_score(TRUTH[absent, 5], suspicion[absent]) > 0.9


def test_a_large_table_lists_only_the_most_suspect_absent_tags(monkeypatch):
    audit = fit_audit(EVIDENCE, auditing.dropped(TRUTH, np.random.default_rng(0)) > 0, None)
    whole = audit.cells(NAMES, None, swaps=False)
    monkeypatch.setattr(findings, "MOST_ABSENT_ROWS", 1000)
    pd.testing.assert_frame_equal(audit.cells(NAMES, None, swaps=False), whole[: audit.tags.sum() + 1000])


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        *[
            (*pair.split("/"), True)
            for pair in ("Café/cafe", "sun set/sunset", "berry/berries", "harbor/harbour")
        ],
        *[(*pair.split("/"), True) for pair in ("bus/buses", "mountain/moutnain", "New_York/new-york")],
        *[
            (*pair.split("/"), False)
            for pair in ("horse/house", "car/cat", "summer 1987/summer 1978", "か/が")
        ],
        *[(*pair.split("/"), False) for pair in ("label_1/label_2", "vitamin A/vitamin C", "mother/brother")],
    ],
)
def test_one_name_spelled_twice(first, second, alike):
    assert alike_names([first, "other", second]) == [(0, 2)] * alike


@pytest.mark.parametrize("model", [cm.Tagger(parts=["pooled"]), cm.TagFinder(n_landmarks=60, scaling="none")])
def test_verified_cells_are_true_and_leave_the_queue(model):
    bags = np.random.default_rng(0).normal(size=(60, 3, 2))
    bags[:30, 0] += 8
    tags = pd.DataFrame(
        {"far": np.arange(60) < 30, "odd": np.arange(60) % 2 == 1}, [f"b{k}" for k in range(60)]
    )
    tags.loc[["b3", "b40"], "far"] = [False, True]
    first = model.fit(bags, tags).audit()  # Nothing shows "odd", so it is not asked about.
    assert list(first) == ["bag_id", "label", "given", "support", "suspicion"] and len(first) == 60
    assert set(first.query("label == 'far'").nlargest(2, "suspicion")["bag_id"]) == {"b3", "b40"}
    verified = (tags & False).assign(far=tags.index == "b40").iloc[::-1, ::-1]
    second = model.fit(bags, tags, verified=verified).audit()
    assert len(second) == 59 and second.nlargest(1, "suspicion")["bag_id"].item() == "b3"
    assert model.suspicion_[40, 0] == 0
    with pytest.raises(ValueError, match="verified must be a mask like the labels: there are 60 bags but 3"):
        model.fit(bags, tags, verified=verified[:3])
    with pytest.raises(ValueError, match="verified must say which"):
        model.fit(bags, tags, original=tags)


def test_after_a_review_the_suspicions_add_up_to_the_faults_that_are_left():
    original = auditing.dropped(TRUTH, np.random.default_rng(0)) > 0
    first = fit_audit(EVIDENCE, original, None).suspicion
    verified = first >= np.sort(first, axis=None)[-200]
    tags = np.where(verified, TRUTH > 0, original)
    informed, uninformed = (fit_audit(EVIDENCE, tags, Review(verified, known)) for known in (original, None))
    n_left = (tags != TRUTH).sum()
    assert informed.suspicion.sum() == pytest.approx(n_left, rel=0.1)
    assert uninformed.suspicion.sum() < informed.suspicion.sum()
    assert_allclose(informed.suspicion[verified], 0, atol=1e-12)


def test_the_corrected_end_of_a_swap_points_to_the_other():
    wrong = np.flatnonzero(TRUTH[:, 0] > TRUTH[:, 1])[:30]
    original, verified, evidence = TRUTH > 0, np.zeros(TRUTH.shape, bool), EVIDENCE.copy()
    original[wrong, :2], verified[wrong, 1] = (False, True), True
    evidence[wrong[:5], 0] = 2.25  # halfway between a cat and none
    tags = original & ~verified
    informed, uninformed = (fit_audit(evidence, tags, Review(verified, known)) for known in (original, None))
    assert informed.suspicion[wrong[:5], 0].min() > 0.5 > uninformed.suspicion[wrong[:5], 0].max()
    assert (informed.partners[wrong, 0] == 1).all()


def test_a_suspicion_is_the_chance_that_the_cell_is_wrong(digits):
    suspicions, are_wrong = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        flipped = rng.random(digits.labels.shape) < np.where(digits.labels == 1, 0.15, 0.04)
        suspicions.append(cm.Tagger().fit(digits.bags, digits.labels ^ flipped).suspicion_)
        are_wrong.append(flipped)
    suspicions, are_wrong = np.ravel(suspicions), np.ravel(are_wrong)
    bands = np.digitize(suspicions, [0.05, 0.5, 0.9])
    for band, tolerance in enumerate([0.01, 0.1, 0.15, 0.05]):
        assert (bands == band).sum() > 50
        assert are_wrong[bands == band].mean() == pytest.approx(
            suspicions[bands == band].mean(), abs=tolerance
        )
