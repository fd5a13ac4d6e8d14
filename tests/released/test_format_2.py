"""Model files and pickles, as releases 0.2.0 and 0.3.0 wrote them, open with the same answers.

The files in ``fixtures/release_*`` must never be written again.
"""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cmiml_numba as cm
from cmiml_numba.registry import Can, methods_that
from examples.make_photos import draw
from tests.fake_network import install_network
from tests.planted import planted
from tests.released.cases import FIXTURES, answers, inputs

STORED = sorted(path for kind in ("cmiml", "joblib") for path in FIXTURES.glob(f"release_0_[23]_0/*.{kind}"))


def stored_answers(name, model):
    if name == "PhotoTagger":
        photo = np.asarray(draw(np.random.default_rng(100))[0])
        found = next(model.locate([photo]))
        maps = [found.probability(tag)[::10, ::10] for tag in found.tags]
        return {name: np.r_[model.decision_function([photo])[0], np.ravel(maps), model.audit()["suspicion"]]}
    if name == "Tagger-sparse":
        return {name: model.predict_instance_proba(planted([1, 8], 4, 12, seed=1)[0])}
    return answers(name, model)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_model_keeps_its_answers(path, monkeypatch, tmp_path):
    install_network(monkeypatch, tmp_path)
    found = stored_answers(path.stem, cm.load_model(path) if path.suffix == ".cmiml" else joblib.load(path))
    with np.load(path.with_name("answers.npz")) as recorded:
        keys = [key for key in recorded if key.partition(": ")[0] == path.stem]
        assert keys
        for key in keys:
            # PhotoTagger's maps are worked out in float32.
            assert_allclose(
                found[key], recorded[key], atol=1e-3 if key == "PhotoTagger" else 1e-7, rtol=1e-6, err_msg=key
            )


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("release_*/Tagger.*")))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_tagger_with_graphs_can_be_saved_and_fitted_again(path, tmp_path):
    model = cm.load_model(path) if path.suffix == ".cmiml" else joblib.load(path)
    bags, labels = inputs("Tagger")[:2]
    cm.save_model(model, tmp_path / "again")
    assert_allclose(cm.load_model(tmp_path / "again").decision_function(bags), model.decision_function(bags))
    # A model without graphs stored these two settings, and keeps to them.
    parts = {} if model.cmiml_ else {"parts": ("instances", "pooled"), "shareable": False}
    expected = cm.Tagger(**parts).fit(bags, labels).decision_function(bags)
    assert_allclose(model.fit(bags, labels).decision_function(bags), expected)


def test_each_method_that_is_new_in_this_format_is_stored():
    stored = {path.stem.partition("-")[0] for path in FIXTURES.glob("release_*/*.cmiml")}
    assert {entry.name for entry in methods_that(Can.BE_SAVED)} <= stored
