"""Batching and caching around a stand-in for the encoder."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from cmiml_numba.runtime import pretrained
from cmiml_numba.text import network
from tests import fake_encoder

TEXTS = ["The bus was late. Nobody said why.", ["A list stays. As it is."], "Lovely seats!"]


@pytest.fixture
def calls(monkeypatch, tmp_path):
    return fake_encoder.install(monkeypatch, tmp_path)


def test_each_row_is_its_passage_at_length_1(calls):
    documents = [[f"word{k} and {'more ' * j}" for j in range(1 + k % 4)] for k in range(30)]
    bags = cm.TextPassages(batch_size=1).fit_transform(iter(documents))
    counts = np.array([fake_encoder.word_counts(text) for passages in documents for text in passages])
    assert bags.sizes.tolist() == list(map(len, documents))
    assert_allclose(bags.instances, counts / np.linalg.norm(counts, axis=1, keepdims=True), atol=1e-7)
    assert len(calls) > 3


def test_each_document_passes_once(calls):
    first = cm.TextPassages().fit_transform(TEXTS + TEXTS)
    again = cm.TextPassages(batch_size=2).fit_transform(pd.Series(TEXTS[::-1]))
    assert list(map(len, calls)) == [2, 2]
    assert_array_equal(again[2], first[0])


def test_another_encoder_or_an_edited_folder_misses_the_cache(calls, tmp_path):
    for settings in ({}, {"encoder": "other"}, {"max_tokens": 99}, {"encoder": tmp_path}):
        cm.TextPassages(**settings).fit(TEXTS)
    (tmp_path / "vocab.txt").write_text("bus")
    cm.TextPassages(tmp_path).fit(TEXTS)
    assert len(calls) == 5


def test_a_saved_pipeline_keeps_its_encoder_and_answers(calls, tmp_path):
    model = make_pipeline(cm.TextPassages("mine"), cm.CMIML()).fit(TEXTS * 3, [[1, 0], [0, 1], [1, 1]] * 3)
    cm.save_model(model.set_params(textpassages__encoder="next"), tmp_path / "m")
    loaded = cm.load_model(tmp_path / "m")
    assert (loaded[0].recipe_.encoder, loaded[0].n_passage_features_) == ("mine", fake_encoder.WIDTH)
    assert_array_equal(loaded.decision_function(TEXTS), model.decision_function(TEXTS))


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ("One text.", r"pass \[text\]"),
        (pd.DataFrame({"text": ["a"]}), "pass one column"),
        ({"a": "text"}, "not dict"),
        ([], "no documents"),
        (["Fine.", " \n"], "document 1 has no text"),
        (["Fine.", np.nan], "document 1 .* float"),
        ([["Fine.", None]], "document 0 .* NoneType"),
    ],
)
def test_what_is_no_list_of_documents_is_named(calls, documents, message):
    with pytest.raises(ValueError, match=message):
        cm.TextPassages().fit(documents)


@pytest.mark.parametrize("settings", [{"encoder": None}, {"max_tokens": 2}, {"batch_size": 0}])
def test_a_bad_parameter_is_named(calls, settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} must be"):
        cm.TextPassages(**settings).fit(TEXTS)


def test_without_the_extra_one_line_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "torch", None)
    network.load_network.cache_clear()
    with pytest.raises(ImportError, match=r"pip install torch"):
        cm.TextPassages().fit(TEXTS)


@pytest.mark.parametrize(
    "sentences",
    [
        ["It cost 3.50 at example.com.", "Really?!", '"Yes."', "2 more came"],
        ["Dr. J. Smith et al. (2016) saw it, e.g. In Fig. 2.", "So did E. coli."],
        ["1. Open it.", "2. Close it."],
        ["下雨了。", "我们回家！", "好"],
    ],
)
def test_sentences(sentences):
    assert cm.TextPassages().split([" ".join(sentences)]) == [sentences]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_blank_line_or_a_bullet_ends_a_sentence_but_a_wrapped_line_does_not(end):
    text = end.join(["Title", "", "a wrapped", "Line", "- one", "- two"])
    assert cm.TextPassages().split([text]) == [["Title", "a wrapped Line", "- one", "- two"]]


def test_a_model_knows_its_encoder_s_files_or_commit(calls, tmp_path, monkeypatch):
    (tmp_path / "vocab.txt").write_text("bus")
    local, named = cm.TextPassages(tmp_path).fit(TEXTS), cm.TextPassages().fit(TEXTS)
    (tmp_path / "vocab.txt").write_text("train")
    with pytest.raises(ValueError, match="encoder in .* has changed since this model was fitted"):
        local.transform(TEXTS)
    commits = []
    monkeypatch.setattr(pretrained, "hub_commit", lambda *_: "newer")
    monkeypatch.setattr(network, "load_network", lambda encoder, _: commits.append(encoder.commit))
    named.transform(TEXTS)
    cm.TextPassages().fit(TEXTS)
    assert commits == [f"of {network.DEFAULT_ENCODER}", "newer"]
