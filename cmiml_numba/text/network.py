"""Running a sentence encoder. It imports torch and transformers only once it is called."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from cmiml_numba.data.bags import offsets_of
from cmiml_numba.runtime.cache import FeatureCache, digest
from cmiml_numba.runtime.pretrained import WEIGHT_FILES, ModelSource, Role, on_device

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_POOLINGS = ("mean", "cls", "lasttoken", "max")
_TOKENIZER_FILES = ("*token*.json", "vocab*", "merges.txt", "*.model")
ENCODER = Role(
    "encoder",
    "Text features",
    (*WEIGHT_FILES, *_TOKENIZER_FILES),
    "Put a sentence encoder's config.json, model.safetensors and tokenizer files, as at "
    f"https://huggingface.co/{DEFAULT_ENCODER}, in a folder, and give that folder as the encoder",
    later_files=("config_sentence_transformers.json", "2_Dense/model.safetensors"),
)
# This many batches are sorted by length together. An interrupted run loses no more than these.
_BATCHES_AT_ONCE = 16


def is_installed() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


@lru_cache(maxsize=1)
def load_network(encoder: ModelSource, device: str) -> tuple[Any, Any]:
    """The tokenizer and the model."""
    with encoder.loading():
        config = encoder.config()
        if config.is_encoder_decoder:
            raise ValueError(f"it is a {config.model_type} model, which has a decoder too")
        tokenizer = encoder.tokenizer()
        # Without its files, transformers makes a tokenizer to which every word is unknown.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("its tokenizer's files are missing")
        if tokenizer.pad_token is None:
            raise ValueError("its tokenizer cannot pad")
        model = encoder.weights(config)
    return tokenizer, on_device(model, device)


def pooling_of(encoder: ModelSource) -> str:
    """How sentence-transformers would pool this encoder's states: one of ``_POOLINGS``."""
    if encoder.location == DEFAULT_ENCODER:
        return "mean"
    with encoder.loading():
        settings = encoder.json("1_Pooling/config.json")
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


def run_network(network: tuple[Any, Any], passages: Sequence[str], encoder: Encoder) -> np.ndarray:
    """(n_passages, d) each passage's pooled token states; of a long one, the mean over its pieces' tokens."""
    import torch

    tokenizer, model = network
    positions = getattr(model.config, "max_position_embeddings", encoder.max_tokens)
    limit = min(encoder.max_tokens, tokenizer.model_max_length, positions)
    pieces = [_pieces(tokenizer, text, limit) if encoder.is_whole else [text] for text in passages]
    texts = [text for passage in pieces for text in passage]
    lengths = np.array([len(ids) for ids in tokenizer(texts, verbose=False)["input_ids"]])
    # Most encoders count positions from the first column, so padding on the left would shift them.
    side = "right" if encoder.is_whole else None
    # Pieces of like length go together, so that little of a batch is padding.
    order, means = np.argsort(lengths, kind="stable"), []
    for start in range(0, len(order), encoder.batch_size):
        chosen = [texts[index] for index in order[start : start + encoder.batch_size]]
        batch = tokenizer(
            chosen, padding=True, padding_side=side, truncation=True, max_length=limit, return_tensors="pt"
        )
        batch = batch.to(model.device)
        with torch.inference_mode():
            states, mask = model(**batch).last_hidden_state, batch["attention_mask"][:, :, None]
            means.append(_pooled(states, mask, encoder.pooling).cpu().numpy())
    starts = offsets_of(list(map(len, pieces)))[:-1]
    sums = np.add.reduceat(np.concatenate(means)[np.argsort(order)] * lengths[:, None], starts)
    return sums / np.add.reduceat(lengths, starts)[:, None]


def _pieces(tokenizer: Any, text: str, limit: int) -> list[str]:
    """Halves, and halves of those, until each fits. They are cut at a space if there is one near."""
    if len(text) < 2 or len(tokenizer(text, verbose=False)["input_ids"]) <= limit:
        return [text]
    middle = len(text) // 2
    cut = space if (space := text.rfind(" ", middle // 2 + 1, middle + 1)) > 0 else middle
    return _pieces(tokenizer, text[:cut], limit) + _pieces(tokenizer, text[cut:], limit)


@lru_cache(maxsize=1)
def _prompt_and_layers(encoder: ModelSource) -> tuple[str, list[tuple[np.ndarray, np.ndarray, bool]]]:
    """What sentence-transformers puts before a text; and each Dense layer's weights, bias and tanh."""
    if encoder.location == DEFAULT_ENCODER:
        return "", []
    with encoder.loading():
        settings, layers = encoder.json("config_sentence_transformers.json"), []
        for folder in (
            module["path"] for module in encoder.json("modules.json") if module["type"].endswith("Dense")
        ):
            from safetensors.numpy import load_file

            activation = encoder.json(f"{folder}/config.json").get("activation_function", "Tanh")
            file = encoder.file(f"{folder}/model.safetensors")
            if file is None or not activation.endswith(("Tanh", "Identity")):
                raise ValueError(f"its layer {folder} needs model.safetensors, and tanh or no activation")
            weights = load_file(file)
            layers.append(
                (
                    weights["linear.weight"],
                    weights.get("linear.bias", np.zeros(1)),
                    activation.endswith("Tanh"),
                )
            )
    return (settings.get("prompts") or {}).get(settings.get("default_prompt_name"), ""), layers


def _pooled(states: Any, mask: Any, pooling: str) -> Any:
    """(n_passages, d) from tensors (n_passages, n_tokens, d) and (n_passages, n_tokens, 1)."""
    if pooling == "max":
        return states.masked_fill(mask == 0, -1e9).amax(dim=1)
    if pooling != "mean":
        # The padding may be on either side.
        mask = mask * (mask.cumsum(dim=1) == (1 if pooling == "cls" else mask.sum(dim=1, keepdim=True)))
    return (states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)


@dataclass(frozen=True)
class Encoder:
    source: ModelSource
    max_tokens: int
    device: str
    batch_size: int
    pooling: str = "mean"
    # Releases before 0.4.0 cut a long passage, and knew no prompt or Dense layer. Their models still do.
    is_whole: bool = True

    def embed(self, documents: Iterable[list[str]]) -> Iterator[np.ndarray]:
        """For each document (n_passages, d) float32 vectors of length 1."""
        group: list[list[str]] = []
        for passages in documents:
            group.append(passages)
            if sum(map(len, group)) >= _BATCHES_AT_ONCE * self.batch_size:
                yield from self._embed_group(group)
                group = []
        yield from self._embed_group(group)

    def _embed_group(self, documents: list[list[str]]) -> list[np.ndarray]:
        """Those that the cache lacks go through the network together."""
        cache = FeatureCache.of_user()
        version = (
            self.source.version + ("" if self.pooling == "mean" else self.pooling) + "whole" * self.is_whole
        )
        keys = [digest("passages", version, self.max_tokens, passages) for passages in documents]
        found = {key: arrays["vectors"] for key in keys if (arrays := cache.get(key))}
        absent = {key: passages for key, passages in zip(keys, documents, strict=True) if key not in found}
        if absent:
            loaded = load_network(self.source, self.device)
            prompt, layers = _prompt_and_layers(self.source) if self.is_whole else ("", [])
            means = run_network(
                loaded, [prompt + text for document in absent.values() for text in document], self
            )
            for weights, bias, has_tanh in layers:
                means = np.tanh(means @ weights.T + bias) if has_tanh else means @ weights.T + bias
            vectors = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
            offsets = offsets_of([len(passages) for passages in absent.values()])
            for key, start, stop in zip(absent, offsets[:-1], offsets[1:], strict=True):
                found[key] = vectors[start:stop].astype(np.float32)
                cache.put(key, {"vectors": found[key]}, compress=False)
        return [found[key] for key in keys]
