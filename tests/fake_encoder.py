"""A stand-in for the sentence encoder, whose features are counts of hashed words."""

import re
import zlib
from contextlib import nullcontext

import numpy as np

from cmiml_numba.runtime import pretrained
from cmiml_numba.text import network

WIDTH = 48


def word_counts(text):
    words = re.findall(r"\w+", text.lower())
    return np.bincount([zlib.crc32(word.encode()) % WIDTH for word in words], minlength=WIDTH)


def install(monkeypatch, folder):
    """Use it, with a cache in ``folder``. The result collects the passages of each call to the network."""
    calls = []

    def run(_, passages, encoder):
        calls.append(list(passages))
        return np.array([word_counts(text) for text in passages], dtype=float)

    monkeypatch.setenv("CMIML_CACHE", str(folder / "cache"))
    monkeypatch.setattr(pretrained, "hub_commit", lambda _, name: f"of {name}")
    monkeypatch.setattr(network, "is_installed", lambda: True)
    monkeypatch.setattr(network, "load_network", lambda *_: None)
    monkeypatch.setattr(network, "run_network", run)
    monkeypatch.setattr(pretrained.ModelSource, "loading", lambda _: nullcontext())
    monkeypatch.setattr(pretrained.ModelSource, "json", lambda *_: {})
    return calls
