"""A fitted model changes only through a fit that succeeds."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

import cmiml_numba as cm
from cmiml_numba.registry import METHODS
from cmiml_numba.state.estimator import LIVE_SETTINGS, set_live
from cmiml_numba.state.fields import declared_fields, restored_fields, stored_fields
from tests.odd_inputs import BAGS, LABELS
from tests.released.cases import MODELS, answers, inputs

CASES = {name: entry.load()() for name, entry in METHODS.items() if entry.takes == "bags"} | MODELS


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A case's name, its pickled fit and its answers."""
    model = clone(CASES[request.param]).fit(*inputs(request.param)[:2])
    return request.param, pickle.dumps(model), answers(request.param, model)


def steps(model):
    return [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]


def test_no_parameter_but_the_live_ones_acts_before_the_next_fit(case):
    name, stored, expected = case
    model = pickle.loads(stored)
    for step in steps(model):
        step.set_params(
            **{key: "nonsense" for key in step.get_params(deep=False) if key not in LIVE_SETTINGS}
        )
    assert_equal(answers(name, model), expected)


def test_a_refused_or_interrupted_fit_leaves_the_model_as_it_was(case, monkeypatch):
    model = steps(pickle.loads(case[1]))[-1]
    before, (bags, tags, _, _) = dict(vars(model)), inputs("bags")
    with pytest.raises(ValueError, match="rows of labels"):
        model.fit(BAGS, LABELS[1:])

    def interrupt(*arguments):
        raise KeyboardInterrupt

    # The last step of a fit, so that all before it is shown to write nothing.
    monkeypatch.setattr(model.__class__, "_replace_fit", interrupt)
    fresh = clone(model)
    for attempt in (model, fresh):
        with pytest.raises(KeyboardInterrupt):
            attempt.fit(bags[1:], tags.iloc[1:, 1:])
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[key] is value for key, value in before.items())
    with pytest.raises(NotFittedError):
        fresh.decision_function(BAGS)


def test_a_failed_fit_leaves_a_transformer_as_it_was(tmp_path):
    photos = inputs("Photo")[0]
    regions = cm.PhotoRegions("histograms", segmentation="grid").fit(photos)
    expected = regions.transform(photos).instances
    with pytest.raises(FileNotFoundError):
        regions.set_params(features="words").fit([tmp_path / "absent.png"])
    assert_equal(regions.transform(photos).instances, expected)


def test_a_fit_sets_just_the_declared_fields(case):
    for step in steps(pickle.loads(case[1])):
        declared = {field.attribute for field in declared_fields(type(step))}
        assert {name for name in vars(step) if name.endswith("_")} <= declared
        restored_fields(type(step), stored_fields(step), check=True)


def test_live_settings_reach_the_parts():
    tagger = cm.Tagger().fit(BAGS, LABELS).set_params(n_jobs=1, verbose=2)
    assert [part.n_jobs for part in (tagger.aligner_, tagger.pooled_, tagger.context_)] == [1, 1, 1]
    assert tagger.aligner_.verbose == 2
    assert cm.CMIMLCV(scaling="none").fit(BAGS, LABELS).set_params(n_jobs=1).best_estimator_.n_jobs == 1
    tuned = cm.baselines.Tuned(cm.CMIML(), {"penalty": (1,)}).fit(BAGS, LABELS)
    assert tuned.set_params(estimator__n_jobs=1).best_estimator_.n_jobs == 1
    pipeline = Pipeline([("regions", cm.PhotoRegions()), ("model", tuned)])
    set_live(pipeline, n_jobs=2, device="cuda")
    assert (pipeline[0].device, pipeline[0].n_jobs, tuned.best_estimator_.n_jobs) == ("cuda", 2, 2)


def test_a_documented_attribute_can_still_be_set():
    model = cm.Tagger().fit(BAGS, LABELS)
    before = model.decision_function(BAGS)
    model.biases_ = model.biases_ + np.array([1, 0, 0])
    assert_allclose(model.decision_function(BAGS) - before, np.tile([1, 0, 0], (len(BAGS), 1)), atol=1e-12)
