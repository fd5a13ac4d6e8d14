"""Running a sentence encoder. It imports torch and transformers only once it is called."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.bags import offsets_of
from cmiml_numba.runtime.cache import PASSAGES, FeatureCache, digest
from cmiml_numba.runtime.pretrained import (
    WEIGHT_FILES,
    ModelSource,
    Role,
    load_config,
    load_json,
    load_weights,
    loading,
    on_device,
)

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_POOLINGS = ("mean", "cls", "lasttoken", "max")
_TOKENIZER_FILES = ("*token*.json", "vocab*", "merges.txt", "*.model")
ENCODER = Role(
    "encoder",
    "Text features",
    (*WEIGHT_FILES, *_TOKENIZER_FILES),
    "Put a sentence encoder's config.json, model.safetensors and tokenizer files, as at "
    f"https://huggingface.co/{DEFAULT_ENCODER}, in a folder, and give that folder as the encoder",
)
# This many batches are sorted by length together. An interrupted run loses no more than these.
_BATCHES_AT_ONCE = 16


@lru_cache(maxsize=1)
def load_network(encoder: ModelSource, device: str) -> tuple[Any, Any]:
    """The tokenizer and the model."""
    with loading(encoder):
        from transformers import AutoTokenizer

        config = load_config(encoder)
        if config.is_encoder_decoder:
            raise ValueError(f"it is a {config.model_type} model, which has a decoder too")
        tokenizer = AutoTokenizer.from_pretrained(
            encoder.location, revision=encoder.commit, trust_remote_code=False
        )
        # Without its files, transformers makes a tokenizer to which every word is unknown.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("its tokenizer's files are missing")
        if tokenizer.pad_token is None:
            raise ValueError("its tokenizer cannot pad")
        model = load_weights(encoder, config)
    return tokenizer, on_device(model, device)


def pooling_of(encoder: ModelSource) -> str:
    """How sentence-transformers would pool this encoder's states: one of ``_POOLINGS``."""
    if encoder.location == DEFAULT_ENCODER:
        return "mean"
    with loading(encoder):
        settings = load_json(encoder, "1_Pooling/config.json")
        asked = [
            key.removeprefix("pooling_mode_")
            for key, value in settings.items()
            if value is True and "_mode_" in key
        ]
        pooling = settings.get("pooling_mode") or "+".join(
            name.removesuffix("_tokens").removesuffix("_token") for name in asked
        )
        if pooling not in ("", *_POOLINGS):
            raise ValueError(f"it asks for {pooling} pooling, which is none of {', '.join(_POOLINGS)}")
    return pooling or "mean"


def run_network(
    network: tuple[Any, Any], passages: Sequence[str], max_tokens: int, batch_size: int, pooling: str = "mean"
) -> tuple[np.ndarray, np.ndarray]:
    """(n_passages, d) each passage's pooled token states, and (n_passages,) whether it was cut."""
    import torch

    tokenizer, model = network
    limit = min(
        max_tokens, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", max_tokens)
    )
    lengths = np.array([len(ids) for ids in tokenizer(list(passages), verbose=False)["input_ids"]])
    # Passages of like length go together, so that little of a batch is padding.
    order, means = np.argsort(lengths, kind="stable"), []
    for start in range(0, len(order), batch_size):
        texts = [passages[index] for index in order[start : start + batch_size]]
        batch = tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt")
        batch = batch.to(model.device)
        with torch.inference_mode():
            states, mask = model(**batch).last_hidden_state, batch["attention_mask"][:, :, None]
            means.append(_pooled(states, mask, pooling).cpu().numpy())
    return np.concatenate(means)[np.argsort(order)], lengths > limit


def _pooled(states: Any, mask: Any, pooling: str) -> Any:
    """(n_passages, d) from tensors (n_passages, n_tokens, d) and (n_passages, n_tokens, 1)."""
    if pooling == "max":
        return states.masked_fill(mask == 0, -1e9).amax(dim=1)
    if pooling != "mean":
        # The padding may be on either side.
        mask = mask * (mask.cumsum(dim=1) == (1 if pooling == "cls" else mask.sum(dim=1, keepdim=True)))
    return (states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)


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
            loaded = load_network(self.source, self.device)
            texts = [text for passages in absent.values() for text in passages]
            means, was_cut = run_network(loaded, texts, self.max_tokens, self.batch_size, self.pooling)
            vectors = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
            offsets = offsets_of([len(passages) for passages in absent.values()])
            for key, start, stop in zip(absent, offsets[:-1], offsets[1:], strict=True):
                found[key] = Embedded(vectors[start:stop].astype(np.float32), was_cut[start:stop])
                cache.put(PASSAGES, key, found[key]._asdict(), compress=False)
        return [found[key] for key in keys]
