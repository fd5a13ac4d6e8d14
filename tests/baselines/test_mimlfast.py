import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmiml_numba.baselines.mimlfast import MIMLfast
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.rivals import sampled_ranking_epoch
from cmiml_numba.data.bags import Bags
from tests.odd_inputs import BAGS, LABELS
from tests.reference.ranking_rivals import mimlfast_step


@pytest.mark.parametrize("max_norm", [1.0, 100.0])
def test_an_epoch_matches_the_plain_steps(max_norm):
    rng = np.random.default_rng(0)
    bags = Bags([rng.normal(size=(size, 4)) for size in rng.integers(1, 5, 12)])
    labels = rng.integers(2, size=(12, 6))
    labels[0], labels[1] = 0, 1
    visits = rng.permutation(np.argwhere(np.c_[labels, np.ones(12)]))
    seeds, steps = rng.integers(1, 2**31 - 1, len(visits)), rng.uniform(0.01, 0.05, len(visits))
    shared, heads = rng.normal(size=(4, 3)), rng.normal(size=(7, 2, 3))
    expected = shared.T, heads
    for (bag, label), seed, step in zip(visits, seeds, steps, strict=True):
        expected = mimlfast_step(bags[bag], labels[bag], label, int(seed), step, max_norm, *expected)
    arrays = [frozen(array, np.int64) for array in (bags.offsets, labels, visits)]
    sampled_ranking_epoch(frozen(bags.instances), *arrays, seeds, steps, max_norm, shared, heads)
    assert_allclose(shared.T, expected[0])
    assert_allclose(heads, expected[1])


def test_subconcepts_learn_labels_that_no_line_separates():
    points = np.tile([[1.0, 1], [-1, -1], [1, -1], [-1, 1]], (10, 1))
    bags, labels = points[:, None], np.eye(2, dtype=int)[(points.prod(axis=1) > 0).astype(int)]
    assert MIMLfast(5, scaling="none").fit(bags, labels).score(bags, labels) == 1
    assert MIMLfast(1, scaling="none").fit(bags, labels).score(bags, labels) < 0.9


def test_the_dummy_label_parts_present_from_absent(digits):
    model = MIMLfast(scaling="unit").fit(digits.bags, digits.labels)
    assert np.mean(model.predict(digits.bags) == digits.labels) > 0.95


@pytest.mark.parametrize("name", ["n_subconcepts", "n_components", "max_norm", "step_size", "n_epochs"])
def test_a_bad_setting_is_named(name):
    with pytest.raises(ValueError, match=name):
        MIMLfast(**{name: 0}).fit(BAGS, LABELS)
