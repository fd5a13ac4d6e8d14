"""A fresh fit gives the recorded answers.

After a change that is meant to alter a method's fits, record that method again, and say why in the commit:
``python -m tests.released.test_fresh_fits NAME ...``.
"""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from tests.released.cases import FIXTURES, MODELS, NEWER_MODELS, answers, inputs

CASES = MODELS | NEWER_MODELS
FITS = FIXTURES / "fresh_fits.npz"


def fresh_answers(name):
    return answers(name, clone(CASES[name]).fit(*inputs(name)[:2]))


@pytest.mark.parametrize("name", CASES)
def test_a_fresh_fit_gives_the_recorded_answers(name):
    found = fresh_answers(name)
    with np.load(FITS) as recorded:
        assert set(found) == {key for key in recorded if key.startswith(f"{name}: ")}
        for key, value in found.items():
            assert_allclose(value, recorded[key], atol=1e-6, rtol=1e-6, err_msg=key)


def record(names):
    kept = dict(np.load(FITS)) if FITS.exists() else {}
    kept = {key: value for key, value in kept.items() if key.partition(": ")[0] not in names}
    for name in names:
        kept |= fresh_answers(name)
    np.savez_compressed(FITS, **kept)


if __name__ == "__main__":
    record(sys.argv[1:])
