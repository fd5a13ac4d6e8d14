"""SAM 2.1, a pretrained segmenter, which outlines what a box holds. It imports torch only when called."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from cmiml_numba.photos.encoding.network import IMAGENET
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

DEFAULT_SEGMENTER = "facebook/sam2.1-hiera-tiny"
SEGMENTER = Role(
    "segmenter",
    "Outlines",
    WEIGHT_FILES,
    f"Put config.json and model.safetensors of https://huggingface.co/{DEFAULT_SEGMENTER} in a folder, "
    "and give that folder as the segmenter; or do without it, by the quick setting",
)
# It was trained on twice this side, which takes four times as long.
SIDE = 512


@dataclass(frozen=True)
class Segmenter:
    source: ModelSource
    dtype: str
    device: str

    @classmethod
    def named(cls, place: Any, dtype: str, device: Any) -> "Segmenter":
        return cls(find_model(SEGMENTER, os.fspath(place)), dtype, str(device))

    def load(self) -> Any:
        with LOADING:
            return load_network(self.source, self.device, self.dtype)

    def outlines(self, photo: Any, key: str, corners: np.ndarray) -> np.ndarray:
        """(n_boxes, h, w) log odds over the whole photo, for ``corners`` (n_boxes, 4) as its fractions."""

        def compute() -> dict[str, np.ndarray]:
            return {
                "logits": run_network(self.load(), read_photo(photo, 2 * SIDE), corners).astype(np.float16)
            }

        key = digest("outlines", key, corners, self.source.version, self.dtype, SIDE)
        return FeatureCache.of_user().cached(key, compute)["logits"].astype(np.float32)


@lru_cache(maxsize=1)
def load_network(source: ModelSource, device: str, dtype: str) -> Any:
    with source.loading():
        from transformers import Sam2Config

        config = Sam2Config.from_pretrained(source.location, revision=source.commit)
        config.prompt_encoder_config.image_size = SIDE
        config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
        module = source.weights(config, chosen_dtype(dtype, device), kind="Sam2Model")
    return on_device(module, device)


def run_network(module: Any, photo: np.ndarray, corners: np.ndarray) -> np.ndarray:
    import torch

    square = np.asarray(Image.fromarray(photo).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    batch = ((square / np.float32(255) - IMAGENET[0]) / IMAGENET[1]).transpose(2, 0, 1)[None]
    with torch.inference_mode():
        pixels, boxes = (
            torch.from_numpy(array).to(module.device, module.dtype) for array in (batch, SIDE * corners[None])
        )
        masks = module(pixel_values=pixels, input_boxes=boxes, multimask_output=False).pred_masks
        return masks[0, :, 0].cpu().float().numpy()
