"""OWL-ViT, a pretrained detector: 576 boxes a photo, each of which can be scored against any name.

    score = σ((box's vector · name's vector + shift) · scale)

It was trained on boxes that people drew on other photos. It imports torch only once it is called.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.special import expit

from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.pixels.reading import read_photo
from cmiml_numba.runtime.cache import FeatureCache, digest
from cmiml_numba.runtime.pretrained import (
    LOADING,
    WEIGHT_FILES,
    ModelSource,
    Role,
    chosen_dtype,
    find_model,
    on_device,
)

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
DETECTOR = Role(
    "detector",
    "Boxes",
    WEIGHT_FILES,
    f"Put the files of https://huggingface.co/{DEFAULT_DETECTOR} in a folder, and give that folder as the "
    "detector; or do without it, by the quick setting",
)
_SIDE = 768
# Each channel's mean and deviation in the photos that it was trained on.
_MEAN = np.array([0.48145466, 0.4578275, 0.40821073], np.float32)
_DEVIATION = np.array([0.26862954, 0.26130258, 0.27577711], np.float32)
# A box that fits any of these holds an object.
_ANY_OBJECT = (
    *("object", "animal", "human", "vehicle", "furniture", "plant", "food", "clothing"),
    *("tool", "device", "container", "toy", "machine", "pet", "instrument", "sign"),
)


class Proposals(NamedTuple):
    """The boxes of one photo that may be objects."""

    corners: np.ndarray  # (n_boxes, 4) left, top, right and bottom, as fractions of the photo
    vectors: np.ndarray  # (n_boxes, d) of length 1
    shifts: np.ndarray  # (n_boxes,)
    scales: np.ndarray  # (n_boxes,)

    def scores(self, names: np.ndarray) -> np.ndarray:
        """(n_boxes, n_names) for the ``names``' vectors (n_names, d)."""
        return expit((self.vectors @ names.T + self.shifts[:, None]) * self.scales[:, None])


@dataclass(frozen=True)
class Detector:
    source: ModelSource
    dtype: str
    device: str

    @classmethod
    def named(cls, place: Any, version: str | None, dtype: str, device: Any) -> "Detector":
        return cls(find_model(DETECTOR, os.fspath(place), version), dtype, str(device))

    def load(self) -> Any:
        with LOADING:
            return load_network(self.source, self.device, self.dtype)

    def proposals(self, photo: Any, key: str) -> Proposals:
        """``key`` is a digest of the picture. The cache keeps the result."""

        def compute() -> dict[str, np.ndarray]:
            found = run_network(self.load(), read_photo(photo, _SIDE))
            return found._replace(vectors=found.vectors.astype(np.float16))._asdict()

        key = digest("boxes", key, self.source.version, self.dtype)
        found = Proposals(**FeatureCache.of_user().cached(key, compute, compress=False))
        return found._replace(vectors=found.vectors.astype(np.float32))

    def words(self, names: Sequence[str]) -> np.ndarray:
        """(n_names, d) of length 1."""

        def vector(name: str) -> np.ndarray:
            text = f"a photo of a {' '.join(name.replace('_', ' ').split()).removeprefix('a ')}"
            key = digest("name", text, self.source.version)
            return FeatureCache.of_user().cached(key, lambda: {"vector": embed_text(self.load(), text)})[
                "vector"
            ]

        return unit(np.array(list(map(vector, names))))

    def any_object(self) -> np.ndarray:
        """Names whose best score says how much a box looks like an object."""
        return self.words(_ANY_OBJECT)


@lru_cache(maxsize=1)
def load_network(source: ModelSource, device: str, dtype: str) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    with source.loading():
        import torch

        config = source.config("owlvit")
        tokenizer = source.tokenizer()
        module = source.weights(config, kind="OwlViTForObjectDetection")
        # The heads stay in float32, since bfloat16 would place a box no finer than 1 in 256.
        module.owlvit.vision_model.to(getattr(torch, chosen_dtype(dtype, device)))
    return on_device(module, device), tokenizer


def run_network(network: tuple[Any, Any], photo: np.ndarray) -> Proposals:
    """The ``photo`` (h, w, 3) is squeezed to the network's square."""
    import torch

    module, _ = network
    side, vision = module.config.vision_config.image_size, module.owlvit.vision_model
    square = np.asarray(Image.fromarray(photo).resize((side, side), Image.Resampling.BICUBIC))
    batch = torch.from_numpy(((square / np.float32(255) - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None])
    with torch.inference_mode():
        batch = batch.to(module.device, vision.post_layernorm.weight.dtype)
        states = vision.post_layernorm(vision(batch).last_hidden_state).float()
        patches = module.layer_norm(states[:, 1:] * states[:, :1])
        head, n_across = module.class_head, round(patches.shape[1] ** 0.5)
        outputs = (
            module.box_predictor(patches, patches.reshape(1, n_across, n_across, -1)),
            head.dense0(patches),
            head.logit_shift(patches)[..., 0],
            head.elu(head.logit_scale(patches))[..., 0] + 1,
        )
        boxes, vectors, shifts, scales = (output[0].cpu().numpy() for output in outputs)
    centres, sizes = np.hsplit(boxes, 2)
    return Proposals(
        np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1), unit(vectors), shifts, scales
    )


def embed_text(network: tuple[Any, Any], text: str) -> np.ndarray:
    import torch

    module, tokenizer = network
    length = module.config.text_config.max_position_embeddings
    tokens = tokenizer([text], padding="max_length", truncation=True, max_length=length, return_tensors="pt")
    with torch.inference_mode():
        states = module.owlvit.text_model(**tokens.to(module.device)).pooler_output
        return module.owlvit.text_projection(states)[0].cpu().numpy()
