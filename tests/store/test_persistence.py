import dataclasses
import json
import pickle
import zipfile
from pathlib import Path
from typing import Annotated, get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cmiml_numba as cm
from cmiml_numba.data.scaling import InstanceScaler
from cmiml_numba.registry import COMPONENTS, METHODS, Can, methods_that
from cmiml_numba.state.fields import StoredAs, declared_fields, restored_fields, stored_fields
from tests.odd_inputs import BAGS, LABELS

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED_KINDS = """CMIML CMIML-landmarks CMIMLCV Tagger TagAligner VSCAligner VSCAligner-linear Tuned
KISAR KNNAligner LabelFrequency MIMLBoost MIMLSVM MIMLfast MIMLkNN RandomTag RankLossSIM
Photo-histograms Photo-words"""
MODELS = [
    *(entry.load()() for entry in methods_that(Can.BE_SAVED) if entry.takes == "bags"),
    cm.Tagger(allow_none=True),
    cm.baselines.Tuned(cm.CMIML(), {"penalty": (1, 3)}),
    cm.CMIML(0, epsilons=np.array([0, np.inf]), scaling="standard"),
    cm.CMIMLCV(range(2, 4), cv=KFold(2, shuffle=True, random_state=1)),
    cm.VSCAligner(n_landmarks=0, pairwise=0.1, random_state=np.random.RandomState(3)),
    make_pipeline(InstanceScaler("unit"), "passthrough", cm.CMIML()),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_loading_gives_identical_scores(model, tmp_path):
    model = clone(model).fit(BAGS, pd.DataFrame(LABELS, columns=["é", "<b>", "007"]))
    cm.save_model(model, tmp_path / "model", feature_names="abcd")
    loaded = cm.load_model(tmp_path / "model")
    assert_array_equal(loaded.decision_function(BAGS), model.decision_function(BAGS))
    assert loaded.feature_names_in_ == list("abcd")
    if hasattr(model, "label_names_"):
        assert loaded.label_names_ == ["é", "<b>", "007"]
        assert set(vars(loaded)) == {*vars(model), "feature_names_in_"}
    if hasattr(model, "cv_results_"):
        pd.testing.assert_frame_equal(loaded.cv_results_, model.cv_results_)
    if hasattr(model, "predict_instances"):
        assert_array_equal(loaded.predict_instances(BAGS, LABELS), model.predict_instances(BAGS, LABELS))


@pytest.mark.parametrize("kind", STORED_KINDS.split())
def test_version_1_files_keep_their_scores(kind):
    """These files must never be written again: they stand for what users have stored."""
    with np.load(FIXTURES / "model_scores_v1.npz") as stored:
        inputs = list(stored["photos"]) if kind.startswith("Photo") else stored["bags"]
        assert_allclose(
            cm.load_model(FIXTURES / f"{kind}_v1.cmiml").decision_function(inputs), stored[kind], atol=1e-6
        )


def fields(header):
    return header["model"]["fields"]["items"]


def edited(path, edit, folder):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(folder / "edited", "w") as target:
        header = json.loads(source.read("model.json"))
        edit(header)
        for name in source.namelist():
            target.writestr(name, json.dumps(header) if name == "model.json" else source.read(name))
    return folder / "edited"


@pytest.mark.parametrize("field", ["biases_", "aligner_", "label_names_"])
def test_a_version_1_file_that_lacks_a_field_is_refused(field, tmp_path):
    path = edited(FIXTURES / "Tagger_v1.cmiml", lambda header: header["model"]["state"].pop(field), tmp_path)
    with pytest.raises(ValueError, match=f"Tagger lacks its field {field}"):
        cm.load_model(path)


def stored_names(kind, prefix):
    for field in declared_fields(kind):
        yield prefix + field.stored_name
        for inner in filter(dataclasses.is_dataclass, (field.kind, *get_args(field.kind))):
            yield from stored_names(inner, f"{prefix}{field.stored_name}.")


def all_stored_names():
    entries = (METHODS | COMPONENTS).values()
    return {entry.name: sorted(stored_names(entry.load(), "")) for entry in entries}


def test_format_2_keeps_its_field_names():
    """Users' files hold these names. Rename with ``StoredAs``. A new field must be ``MAY_BE_ABSENT``."""
    pinned, today = json.loads((FIXTURES / "format_2_fields.json").read_text()), all_stored_names()
    assert {name: [field for field in today[name] if field in pinned[name]] for name in pinned} == pinned


def test_a_renamed_field_is_stored_under_its_old_name():
    hint = Annotated[int, StoredAs("old")]
    record = dataclasses.make_dataclass("Record", [("new", hint)], frozen=True)
    record.__module__ = "cmiml_numba.registry"
    assert stored_fields(record(3)) == {"old": 3}
    assert restored_fields(record, {"old": 3}, check=True) == {"new": 3}


def test_the_file_says_which_release_wrote_it_and_keeps_its_bag_column(tmp_path):
    cm.save_model(cm.CMIML().fit(BAGS, LABELS), tmp_path / "a", bag_column="slide")
    cm.save_model(cm.load_model(tmp_path / "a"), tmp_path / "b")
    assert pickle.loads(pickle.dumps(cm.load_model(tmp_path / "b"))).bag_column_ == "slide"
    with zipfile.ZipFile(tmp_path / "b") as archive:
        assert json.loads(archive.read("model.json"))["written_by"] == cm.__version__


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    cm.save_model(cm.CMIML().fit(BAGS, LABELS), path)
    return path


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (
            lambda: cm.baselines.PooledFeatures().fit(BAGS, LABELS),
            ValueError,
            "PooledFeatures: use joblib",
        ),
        (
            lambda: make_pipeline(FunctionTransformer(), cm.CMIML()).fit(BAGS, LABELS),
            ValueError,
            "use joblib",
        ),
        (lambda: type("CMIML", (cm.CMIML,), {})().fit(BAGS, LABELS), ValueError, "use joblib"),
        (cm.CMIML, NotFittedError, "not fitted"),
    ],
)
def test_a_refused_model_leaves_the_earlier_file(saved, model, error, message):
    before = saved.read_bytes()
    with pytest.raises(error, match=message):
        cm.save_model(model(), saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header: header.update(version=5, written_by="9.1"), "version 5, which is newer.*to 9.1"),
        (
            lambda header: header["model"].update({"class": "Popen"}),
            "a Popen, which this release does not know",
        ),
        (lambda header: fields(header).update(predict=1), "CMIML has no field predict"),
        (lambda header: fields(header).pop("ridge_"), "CMIML lacks its field ridge_"),
        (lambda header: fields(header).clear(), "not fitted"),
        (lambda header: fields(header)["predictor_"]["items"].pop("concepts"), "lacks its field concepts"),
        (
            lambda header: fields(header)["predictor_"]["items"].update(concepts="x"),
            "concepts .* holds a str",
        ),
        (lambda header: fields(header).update(label_names_=[1, 2, 3]), "label_names_"),
    ],
)
def test_foreign_content_is_refused(saved, tmp_path, edit, message):
    with pytest.raises(ValueError, match=message):
        cm.load_model(edited(saved, edit, tmp_path))


@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_damage_is_refused_or_harmless(saved, place, flip):
    content, damaged = bytearray(saved.read_bytes()), saved.with_name("damaged")
    content[int(place * len(content))] ^= flip
    damaged.write_bytes(content if flip else content[: int(place * len(content))])
    try:
        loaded = cm.load_model(damaged)
    except ValueError as error:
        assert str(error).startswith(f"{damaged} is damaged")
    else:
        assert_array_equal(loaded.decision_function(BAGS), cm.load_model(saved).decision_function(BAGS))


def test_a_bag_column_with_an_empty_name_is_kept(tmp_path):
    cm.save_model(cm.baselines.LabelFrequency().fit(BAGS, LABELS), tmp_path / "a", bag_column="")
    assert cm.load_model(tmp_path / "a").bag_column_ == ""


@pytest.mark.parametrize("kind", [cm.Tagger, cm.TagFinder, cm.TagAligner])
def test_a_file_holds_training_instances_only_on_request(kind, tmp_path):
    bags = np.random.default_rng(0).normal(size=(24, 10, 16))
    bags[::2, :3, 0] += 4
    instances = bags.reshape(-1, 16)

    def n_copies(model):
        cm.save_model(model.fit(bags, np.arange(24) % 2 == 0), tmp_path / "model")
        with np.load(tmp_path / "model") as archive:
            arrays = [archive[name] for name in archive if name != "model.json"]
        held = np.vstack([array for array in arrays if array.shape[1:] == (16,)])
        return (cdist(instances - instances.mean(axis=0), held, "cosine") < 0.01).any(axis=1).sum()

    assert n_copies(kind(scaling="none")) == 0
    assert n_copies(kind(scaling="none", shareable=False)) == 240
