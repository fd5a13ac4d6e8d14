"""What a pretrained network makes of each photo, computed in batches and kept in the cache."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cmiml_numba.data.validation import check_choice, check_count
from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.patches import Patches
from cmiml_numba.photos.encoding.photo_tasks import Photo, content_key
from cmiml_numba.runtime.cache import PATCHES, digest
from cmiml_numba.runtime.pretrained import ModelSource, find_model

# A Dask worker's threads share one network, and transformers cannot load two at once.
LOADING = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    source: ModelSource
    dtype: str
    own_statistics: bool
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
        own_statistics: bool = True,
    ) -> Backbone:
        """From an estimator's parameters. ``version`` is the one that it was fitted with, if any."""
        dtype = check_choice("backbone_dtype", dtype, network.DTYPES)
        batch_size = check_count("batch_size", batch_size)
        return cls(
            find_model(network.BACKBONE, source, version), dtype, own_statistics, str(device), batch_size
        )

    def load(self) -> network.Network:
        """The network on its device. It stays in memory for the next call."""
        with LOADING:
            return network.load_network(self.source, self.device, self.dtype, self.own_statistics)

    def key_of(self, photo: Photo) -> str:
        """A digest of all that decides a photo's features."""
        resolution = tuple(network.FINE)
        return digest(content_key(photo), self.source.version, self.dtype, self.own_statistics, resolution)

    def patches(self, photos: Sequence[Photo]) -> list[Patches]:
        """Each photo's features. Those that the cache lacks go through the network together."""
        cache, keys = photos[0].settings.cache, [self.key_of(photo) for photo in photos]
        found = {key: arrays for key in keys if (arrays := cache.get(PATCHES, key))}
        absent = {
            key: photo.decoded()[0] for key, photo in zip(keys, photos, strict=True) if key not in found
        }
        if absent:
            outputs = network.run_network(self.load(), list(absent.values()))
            for key, (token, grid) in zip(absent, outputs, strict=True):
                # float16 halves the cache. The first run uses these values too, so cached runs agree with it.
                found[key] = {"class_token": token.astype(np.float16), "grid": grid.astype(np.float16)}
                cache.put(PATCHES, key, found[key], compress=False)
        return [Patches(key, **found[key]) for key in keys]
