"""What users stored with release 0.1.0 opens with the same answers.

That release wrote the files in ``fixtures/release_0_1_0``. They must never be written again.
"""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cmiml_numba as cm
import data_loaders
from tests.released.cases import FIXTURES, MODELS, answers, inputs

STORED = FIXTURES / "release_0_1_0"
FILES = sorted([*STORED.glob("*.cmiml"), *STORED.glob("*.joblib")])


def skip_before(package, version):
    """Another package's pickled objects do not open in its older releases."""
    pytest.importorskip(package, version)


def assert_released_answers(name, model):
    found = answers(name, model)
    with np.load(STORED / "answers.npz") as recorded:
        keys = [key for key in recorded if key.startswith(f"{name}: ")]
        assert keys
        for key in keys:
            assert_allclose(found[key], recorded[key], atol=1e-8, rtol=1e-6, err_msg=key)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_stored_model_keeps_its_answers_also_when_stored_again(path, tmp_path):
    if path.name in ("CMIMLCV.joblib", "Tuned.joblib"):
        pytest.importorskip("pyarrow", reason="pandas pickled the text in cv_results_ as Arrow strings")
        skip_before("pandas", "3.0")
    if path.name == "PooledFeatures-linear.joblib":
        skip_before("sklearn", "1.8")
    model = cm.load_model(path) if path.suffix == ".cmiml" else joblib.load(path)
    assert repr(model) == repr(MODELS[path.stem])
    assert_released_answers(path.stem, model)
    assert_released_answers(path.stem, pickle.loads(pickle.dumps(model)))
    if path.with_suffix(".cmiml").exists():
        cm.save_model(model, tmp_path / "again", keep_audit=True)
        assert_released_answers(path.stem, cm.load_model(tmp_path / "again"))


def test_every_kind_of_model_is_stored():
    # A pickled forest opens only in the scikit-learn that wrote it.
    assert {path.stem for path in FILES if path.suffix == ".joblib"} == set(MODELS) - {"PooledFeatures"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_data_and_unfitted_estimators_open():
    skip_before("sklearn", "1.8")
    stored = pickle.loads((STORED / "others.pickle").read_bytes())
    expected = data_loaders.load("digits").subset(slice(3))
    assert_array_equal(stored["dataset"].bags.instances, expected.bags.instances)
    assert stored["dataset"].subset([1]).label_frame.equals(expected.label_frame.iloc[[1]])
    assert stored["dataset"].origin.regions.masks(stored["dataset"].origin.photos)[0].shape[0] == 8
    assert stored["photos"].label_frame.shape == (
        len(stored["photos"].paths),
        len(stored["photos"].label_names),
    )
    assert repr(stored["unfitted"]) == repr(MODELS)
    assert clone(stored["unfitted"]["CMIML"]).fit(*inputs("CMIML")[:2]).converged_
