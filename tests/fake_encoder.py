"""A stand-in for the sentence encoder, whose features are counts of hashed words."""

import re
import zlib
from contextlib import nullcontext

import numpy as np

from cmiml_numba.runtime import pretrained
from cmiml_numba.text import network

WIDTH = 48


def word_counts(text, max_tokens=256):
    words = re.findall(r"\w+", text.lower())[:max_tokens]
    return np.bincount([zlib.crc32(word.encode()) % WIDTH for word in words], minlength=WIDTH)


def install(monkeypatch, folder):
    """Use it, with a cache in ``folder``. The result collects the passages of each call to the network."""
    calls = []

    def run(_, passages, max_tokens, batch_size, pooling):
        calls.append(list(passages))
        was_cut = [len(text.split()) > max_tokens for text in passages]
        return np.array([word_counts(text, max_tokens) for text in passages], dtype=float), np.array(was_cut)

    monkeypatch.setenv("CMIML_CACHE", str(folder / "cache"))
    monkeypatch.setattr(pretrained, "hub_commit", lambda _, name: f"of {name}")
    monkeypatch.setattr(network, "load_network", lambda *_: None)
    monkeypatch.setattr(network, "run_network", run)
    monkeypatch.setattr(network, "loading", nullcontext)
    monkeypatch.setattr(network, "load_json", lambda *_: {})
    return calls
