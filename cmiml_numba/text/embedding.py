"""What a sentence encoder makes of each document, computed in batches and kept in the cache."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmiml_numba.data.bags import offsets_of
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.feature_cache import PASSAGES, FeatureCache
from cmiml_numba.runtime.model_source import ModelSource
from cmiml_numba.text import network

# This many batches are sorted by length together. An interrupted run loses no more than these.
_BATCHES_AT_ONCE = 16


class Embedded(NamedTuple):
    """One document."""

    vectors: np.ndarray  # (n_passages, d) float32, each of length 1
    was_cut: np.ndarray  # (n_passages,) whether the encoder saw only the passage's beginning


@dataclass(frozen=True)
class Encoder:
    source: ModelSource
    max_tokens: int
    device: str
    batch_size: int
    pooling: str = "mean"

    def embed(self, documents: Iterable[list[str]]) -> Iterator[Embedded]:
        """Each document's passages as vectors, in order."""
        group: list[list[str]] = []
        for passages in documents:
            group.append(passages)
            if sum(map(len, group)) >= _BATCHES_AT_ONCE * self.batch_size:
                yield from self._embed_group(group)
                group = []
        yield from self._embed_group(group)

    def _embed_group(self, documents: list[list[str]]) -> list[Embedded]:
        """Those that the cache lacks go through the network together."""
        cache = FeatureCache.of_user()
        version = self.source.version + ("" if self.pooling == "mean" else self.pooling)
        keys = [digest(version, self.max_tokens, passages) for passages in documents]
        found = {key: Embedded(**arrays) for key in keys if (arrays := cache.get(PASSAGES, key))}
        absent = {key: passages for key, passages in zip(keys, documents, strict=True) if key not in found}
        if absent:
            loaded = network.load_network(self.source, self.device)
            texts = [text for passages in absent.values() for text in passages]
            means, was_cut = network.run_network(
                loaded, texts, self.max_tokens, self.batch_size, self.pooling
            )
            vectors = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
            offsets = offsets_of([len(passages) for passages in absent.values()])
            for key, start, stop in zip(absent, offsets[:-1], offsets[1:], strict=True):
                found[key] = Embedded(vectors[start:stop].astype(np.float32), was_cut[start:stop])
                cache.put(PASSAGES, key, found[key]._asdict(), compress=False)
        return [found[key] for key in keys]
