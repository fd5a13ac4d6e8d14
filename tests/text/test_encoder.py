"""The real all-MiniLM-L6-v2. Nothing here skips: without the extra or the model, it fails."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cmiml_numba as cm
from cmiml_numba.text.network import DEFAULT_ENCODER

pytestmark = pytest.mark.deep
PASSAGES = ["The train came in more than an hour behind its timetable.", "Tasty soup.", "Our bus was late."]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def parts():
    from transformers import AutoModel, AutoTokenizer

    return AutoTokenizer.from_pretrained(DEFAULT_ENCODER), AutoModel.from_pretrained(DEFAULT_ENCODER)


def test_batches_give_the_mean_of_each_passage_s_own_tokens(parts, capfd):
    tokenizer, model = parts
    states = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in PASSAGES]
    means = np.array([tokens.mean(dim=0).detach().numpy() for tokens in states])
    capfd.readouterr()
    (bag,) = cm.TextPassages(batch_size=2).fit_transform([PASSAGES])
    assert_allclose(bag, means / np.linalg.norm(means, axis=1, keepdims=True), atol=1e-5)
    assert bag[0] @ bag[2] > 0.4 > bag[0] @ bag[1]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("max_tokens", [40, 9999])
def test_the_end_of_a_long_passage_counts_but_for_an_older_model(max_tokens):
    passages = [["so we talked " * 200 + end * 100 for end in ("refund ", "delay ")]]
    text = cm.TextPassages(max_tokens=max_tokens).fit(passages)
    assert np.ptp(text.transform(passages)[0], axis=0).max() > 0.01
    text.recipe_ = replace(text.recipe_, is_whole=False)
    assert np.ptp(text.transform(passages)[0], axis=0).max() < 1e-6


def test_a_folder_s_prompt_and_dense_layer_are_used_and_its_padding_side_is_not(parts, tmp_path):
    from safetensors.numpy import save_file

    weights = np.random.default_rng(0).normal(size=(5, 384)).astype(np.float32)
    for part in parts:
        part.save_pretrained(folder := tmp_path / "copy")
    (folder / "2_Dense").mkdir()
    save_file({"linear.weight": weights}, folder / "2_Dense/model.safetensors")
    for name, content in {
        "tokenizer_config": json.loads((folder / "tokenizer_config.json").read_text())
        | {"padding_side": "left"},
        "modules": [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}],
        "2_Dense/config": {"activation_function": "torch.nn.modules.linear.Identity"},
        "config_sentence_transformers": {"prompts": {"q": "query: "}, "default_prompt_name": "q"},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    expected = cm.TextPassages().fit_transform([["query: " + text for text in PASSAGES]])[0] @ weights.T
    (bag,) = cm.TextPassages(folder).fit_transform([PASSAGES])
    assert_allclose(bag, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-4)


def test_a_folder_needs_its_tokenizer_and_then_gives_the_same_features(parts, tmp_path):
    parts[1].save_pretrained(tmp_path / "copy")
    with pytest.raises(OSError, match=r"^the encoder .*tokenizer files.*$"):
        cm.TextPassages(tmp_path / "copy").fit(PASSAGES)
    parts[0].save_pretrained(tmp_path / "copy")
    local, named = (
        cm.TextPassages(name).fit_transform(PASSAGES) for name in (tmp_path / "copy", DEFAULT_ENCODER)
    )
    assert_allclose(local.instances, named.instances, atol=1e-6)
