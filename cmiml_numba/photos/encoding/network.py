"""Running a DINOv2 network. It imports torch and transformers only once it is called."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cmiml_numba.data.validation import check_choice, check_count
from cmiml_numba.photos.encoding.patches import Patches
from cmiml_numba.runtime.cache import FeatureCache, digest
from cmiml_numba.runtime.extras import check_deep
from cmiml_numba.runtime.pretrained import (
    LOADING,
    WEIGHT_FILES,
    ModelSource,
    Role,
    chosen_dtype,
    find_model,
    lacks_bfloat16,
    on_device,
)


class Resolution(NamedTuple):
    n_patches: int  # about so many a photo
    least_side: float  # but a patch never stands for fewer pixels a side


FINE = Resolution(600, 7)  # for maps and regions
COARSE = Resolution(256, 10.5)  # for the index
MODEL_TYPES = ("dinov2", "dinov2_with_registers")
DTYPES = ("auto", "float32", "bfloat16")
_PREPROCESSOR, _PROCESSOR = "preprocessor_config.json", "processor_config.json"
BACKBONE = Role(
    "backbone",
    "DINOv2 features",
    (*WEIGHT_FILES, _PREPROCESSOR),
    "Put a DINOv2 model's config.json and model.safetensors, as at "
    "https://huggingface.co/facebook/dinov2-small, in a folder, and give that folder as the backbone",
    later_files=(_PROCESSOR,),
)
# Each channel's mean and deviation in ImageNet. All the models of DINOv2's authors were trained with these.
IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=np.float32)
_BY_ITS_AUTHORS = "facebook/dinov2-"


class Network(NamedTuple):
    module: Any
    statistics: np.ndarray  # (2, 3) each channel's mean and deviation, for pixels from 0 to 1


@dataclass(frozen=True)
class Backbone:
    source: ModelSource
    dtype: str
    uses_model_statistics: bool
    device: str
    batch_size: int

    @classmethod
    def checked(
        cls,
        source: str,
        version: str | None,
        dtype: Any,
        device: Any,
        batch_size: Any,
        uses_model_statistics: bool = True,
    ) -> Backbone:
        """From an estimator's parameters. ``version`` is the one that it was fitted with, if any."""
        dtype = check_choice("backbone_dtype", dtype, DTYPES)
        batch_size = check_count("batch_size", batch_size)
        return cls(
            find_model(BACKBONE, source, version), dtype, uses_model_statistics, str(device), batch_size
        )

    def load(self) -> Network:
        """The network on its device. It stays in memory for the next call."""
        with LOADING:
            return load_network(self.source, self.device, self.dtype, self.uses_model_statistics)

    def patches(
        self, contents: Sequence[str], pixels_at: Callable[[int], np.ndarray], cache: FeatureCache
    ) -> list[Patches]:
        """Each photo's features, given the digests of the photos' ``contents``.

        Those that the cache lacks are decoded, by position, and go through the network together.
        """
        settings = self.source.version, self.dtype, self.uses_model_statistics, tuple(FINE)
        keys = [digest("patches", content, *settings) for content in contents]
        found = {key: arrays for key in keys if (arrays := cache.get(key))}
        absent = {key: pixels_at(position) for position, key in enumerate(keys) if key not in found}
        if absent:
            outputs = run_network(self.load(), list(absent.values()))
            for key, (token, grid) in zip(absent, outputs, strict=True):
                # float16 halves the cache. The first run uses these values too, so cached runs agree with it.
                found[key] = {"class_token": token.astype(np.float16), "grid": grid.astype(np.float16)}
                cache.put(key, found[key], compress=False)
        return [Patches(key, **found[key]) for key in keys]


def patch_grid(height: int, width: int, resolution: Resolution = FINE) -> tuple[int, int]:
    """The rows and columns of patches for a photo of this size."""
    n_patches, least_side = resolution
    side = max((height * width / n_patches) ** 0.5, max(height, width) / n_patches, least_side)
    return max(1, round(height / side)), max(1, round(width / side))


def network_input(
    photo: np.ndarray, patch_size: int, statistics: np.ndarray = IMAGENET, resolution: Resolution = FINE
) -> np.ndarray:
    """(3, rows * patch_size, columns * patch_size) float32 from the whole of a photo (h, w, 3)."""
    rows, columns = patch_grid(photo.shape[0], photo.shape[1], resolution)
    image = Image.fromarray(photo).resize((columns * patch_size, rows * patch_size), Image.Resampling.BICUBIC)
    pixels = np.asarray(image).reshape(image.height, -1)
    # NumPy is several times faster along whole rows than along a pixel's three channels.
    mean, deviation = np.tile(statistics, image.width)
    return ((pixels / np.float32(255) - mean) / deviation).reshape(image.height, -1, 3).transpose(2, 0, 1)


def run_network(
    network: Network, photos: Sequence[np.ndarray], resolution: Resolution = FINE
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each photo (h, w, 3), its class token (d,) and its patch features (rows, columns, d)."""
    import torch

    module, statistics = network
    grids = [patch_grid(photo.shape[0], photo.shape[1], resolution) for photo in photos]
    found = {}
    # Padding would make a photo's features depend on its batch, so only equal grids go together.
    for rows, columns in dict.fromkeys(grids):
        alike = [index for index, grid in enumerate(grids) if grid == (rows, columns)]
        batch = np.stack(
            [
                network_input(photos[index], module.config.patch_size, statistics, resolution)
                for index in alike
            ]
        )
        with torch.inference_mode():
            output = module(torch.from_numpy(batch).to(module.device, module.dtype))
            states = output.last_hidden_state.cpu().float().numpy()
        for index, tokens in zip(alike, states, strict=True):
            found[index] = tokens[0], tokens[-rows * columns :].reshape(rows, columns, -1)
    return [found[index] for index in range(len(photos))]


def check_extra() -> None:
    """Say what to install, without the seconds that importing it takes."""
    check_deep(BACKBONE.purpose)


@lru_cache(maxsize=1)
def load_network(backbone: ModelSource, device: str, dtype: str, uses_model_statistics: bool) -> Network:
    """Without ``uses_model_statistics``, photos are normalised by ImageNet's, whatever the model says."""
    with backbone.loading():
        config = backbone.config(*MODEL_TYPES)
        is_known = backbone.location.startswith(_BY_ITS_AUTHORS)
        preprocessing = backbone.json(_PREPROCESSOR) if uses_model_statistics and not is_known else {}
        if backbone.reads_later_files:
            preprocessing = backbone.json(_PROCESSOR).get("image_processor", preprocessing)
        statistics = channel_statistics(preprocessing)
        module = backbone.weights(config, chosen_dtype(dtype, device))
    module = on_device(module, device)
    if dtype == "bfloat16" and lacks_bfloat16(module.device):
        warnings.warn(
            f"device {device!r} has no bfloat16 instructions, so the backbone will be several times slower "
            "than in float32; for this device, fit with float32",
            stacklevel=1,
        )
    return Network(module, statistics)


def channel_statistics(preprocessing: dict[str, Any]) -> np.ndarray:
    """(2, 3) each channel's mean and deviation for pixels from 0 to 1, from an image processor's settings."""
    given = preprocessing.get("image_mean", IMAGENET[0]), preprocessing.get("image_std", IMAGENET[1])
    mean, deviation = given if preprocessing.get("do_normalize", True) else (0, 1)
    factor = preprocessing.get("rescale_factor", 1 / 255) if preprocessing.get("do_rescale", True) else 1
    statistics = np.array([np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)], float) / (255 * factor)
    if not (np.isfinite(statistics).all() and (statistics[1] > 0).all()):
        raise ValueError(f"its {_PREPROCESSOR} has no usable image_mean and image_std")
    return statistics.astype(np.float32)
