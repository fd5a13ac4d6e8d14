"""The index: what the networks make of each photo, in about 36 kB, worked out once for each picture.

Part      From     Holds
regions   DINOv2   the patches, joined into 80 regions
summary   DINOv2   the class token beside the mean patch
joint     SigLIP   the whole photo, in the space that it shares with words
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cmiml_numba.data.validation import check_count
from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.encoding import joint_network, network
from cmiml_numba.photos.encoding.network import Backbone
from cmiml_numba.photos.encoding.patches import N_REGIONS, PatchGroups
from cmiml_numba.photos.encoding.signatures import checked_signatures, pixels_of
from cmiml_numba.photos.pixels.files import is_path
from cmiml_numba.photos.pixels.frames import picture_area
from cmiml_numba.photos.pixels.reading import split_pair
from cmiml_numba.runtime.cache import IndexFile, digest
from cmiml_numba.runtime.cluster import mapped
from cmiml_numba.runtime.pretrained import LOADING, ModelSource, find_model, one_thread_a_call
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads, map_on_threads, thread_count

Result = TypeVar("Result")
Rows = Sequence[int] | np.ndarray
_READ_AT_ONCE = 128
_TEXTS_AT_ONCE = 32


@dataclass(frozen=True)
class JointModel:
    """SigLIP, ready to run."""

    source: ModelSource
    dtype: str
    device: str
    batch_size: int

    @classmethod
    def checked(
        cls, source: Any, version: str | None, dtype: str, device: Any, batch_size: Any
    ) -> JointModel:
        """From an estimator's parameters. ``version`` is the one that it was fitted with, if any."""
        if not (is_path(source) and source):
            raise ValueError(f"joint_model must be a model's name or a folder, not {source!r}")
        model = find_model(joint_network.JOINT_MODEL, os.fspath(source), version)
        return cls(model, dtype, str(device), check_count("batch_size", batch_size))

    def load(self) -> joint_network.JointNetwork:
        with LOADING:
            return joint_network.load_network(self.source, self.device, self.dtype)

    def words(self, words: Sequence[str]) -> np.ndarray:
        """(n_words, d) of length 1, for photos that show each name or phrase. The index keeps them too."""
        texts = [f"a photo of {' '.join(word.replace('_', ' ').split())}." for word in words]
        file = IndexFile()
        keys = {text: _key("text", text, self) for text in texts}
        stored = dict(zip(keys, file.get(list(keys.values())), strict=True))
        absent = [text for text in keys if stored[text] is None]
        for start in range(0, len(absent), _TEXTS_AT_ONCE):
            batch = absent[start : start + _TEXTS_AT_ONCE]
            stored.update(
                zip(batch, map(_packed, unit(joint_network.embed_texts(self.load(), batch))), strict=True)
            )
            file.put({keys[text]: stored[text] or b"" for text in batch})
        return _unpacked([stored[text] for text in texts]).astype(np.float32)

    def log_odds(self, cosines: np.ndarray) -> np.ndarray:
        """That a text is a photo's own caption, as the network was trained to judge."""
        file, key = IndexFile(), _key("log odds", "", self)
        [stored] = file.get([key])
        if stored is None:
            file.put({key: (stored := _packed(joint_network.scale_and_bias(self.load())))})
        scale, bias = _unpacked([stored])[0].astype(np.float32)
        return scale * cosines + bias


class Networks(NamedTuple):
    backbone: Backbone | None
    joint: JointModel | None

    @property
    def models(self) -> list[Backbone | JointModel]:
        return [model for model in self if model is not None]


class _Batch(NamedTuple):
    networks: Networks  # those that have not seen these photos
    positions: list[int]
    photos: list[Any]
    keys: list[str]


class PhotoIndex:
    """The index's entries for a list of photos. The networks run for the pictures that it lacks.

    Each batch is stored as soon as it is done, so a run that is killed goes on from there.
    """

    def __init__(
        self, photos: Sequence[Any], networks: Networks, n_jobs: int | None, verbose: int, client: Any = None
    ) -> None:
        """With a Dask ``client``, its workers run the networks. They need the photos at the same paths."""
        self.networks = networks
        self.n_threads = thread_count(n_jobs)
        self.file = IndexFile()
        self.signatures = checked_signatures(photos, n_jobs, verbose)
        batches = self._absent_batches(photos)
        stored = self._stored(batches, self._described(batches, client))
        n_absent = sum(len(batch.keys) for batch in batches)
        for _ in progress(stored, "indexing", verbose * bool(batches), total=n_absent, unit="photo"):
            pass

    def __len__(self) -> int:
        return len(self.signatures)

    def summaries(self, rows: Rows) -> np.ndarray:
        """(n_rows, 2 d) float16: the class token beside the mean patch."""
        return _unpacked(self._entries("summary", self.networks.backbone, rows))

    def joint_vectors(self, rows: Rows) -> np.ndarray:
        """(n_rows, d) float16, of length 1; with no columns if there is no joint model."""
        if self.networks.joint is None:
            return np.zeros((len(rows), 0), np.float16)
        return _unpacked(self._entries("joint", self.networks.joint, rows))

    def regions(self, rows: Rows) -> list[PatchGroups]:
        return list(map(PatchGroups.from_bytes, self._entries("regions", self.networks.backbone, rows)))

    def map_blocks(self, task: Callable[[slice], Result], n_rows: int) -> Iterator[Result]:
        """``task`` of consecutive slices of the rows, so that few photos' regions are in memory."""
        blocks = (slice(start, start + _READ_AT_ONCE) for start in range(0, n_rows, _READ_AT_ONCE))
        # One BLAS thread a block is faster, and gives the same bits for every n_jobs.
        with blas_threads(1):
            yield from map_on_threads(task, blocks, self.n_threads)

    def _keys(self, part: str, model: Any, rows: Rows) -> list[str]:
        suffix = _key(part, "", model)
        return [self.signatures[row].key + suffix for row in rows]

    def _entries(self, part: str, model: Any, rows: Rows) -> list[Any]:
        entries = self.file.get(self._keys(part, model, rows))
        if None in entries:
            raise OSError(f"{self.file.path} was cleared or damaged while it was in use: run again")
        return entries

    def _absent_batches(self, photos: Sequence[Any]) -> list[_Batch]:
        # Copies of one picture go through the networks once.
        rows = list({signature.key: row for row, signature in enumerate(self.signatures)}.values())
        stored = [
            [True] * len(rows) if model is None else self.file.has(self._keys(part, model, rows))
            for part, model in zip(("summary", "joint"), self.networks, strict=True)
        ]
        lacking: dict[Networks, list[int]] = {}
        for row, has_patches, has_joint in zip(rows, *stored, strict=True):
            if not (has_patches and has_joint):
                needed = Networks(
                    None if has_patches else self.networks.backbone,
                    None if has_joint else self.networks.joint,
                )
                lacking.setdefault(needed, []).append(row)
        batches = []
        for needed, absent in lacking.items():
            size = needed.models[0].batch_size
            for positions in (absent[start : start + size] for start in range(0, len(absent), size)):
                keys = [self.signatures[row].key for row in positions]
                batches.append(_Batch(needed, positions, [_absolute(photos[row]) for row in positions], keys))
        return batches

    def _described(self, batches: list[_Batch], client: Any) -> Generator[dict[str, bytes], None, None]:
        if client is not None:
            yield from mapped(client, _describe, batches)
            return
        models = {model for batch in batches for model in batch.networks.models}
        for model in models:
            model.load()
        side_by_side = len(batches) >= self.n_threads and all(model.device == "cpu" for model in models)
        with one_thread_a_call() if side_by_side else nullcontext(), blas_threads(1):
            yield from map_on_threads(_describe, batches, self.n_threads if side_by_side else 1)

    def _stored(
        self, batches: list[_Batch], described: Generator[dict[str, bytes], None, None]
    ) -> Iterator[str]:
        """Each photo's key, once it is stored."""
        with closing(described):
            for batch, entries in zip(batches, described, strict=True):
                self.file.put(entries)
                yield from batch.keys


def _describe(batch: _Batch) -> dict[str, bytes]:
    """The index's entries for some photos, by key."""
    pictures = []
    for position, photo, key in zip(batch.positions, batch.photos, batch.keys, strict=True):
        pixels = pixels_of(photo, position)
        if digest(pixels) != key:
            raise OSError(f"{photo} changed while it was being indexed: run again")
        pictures.append(pixels[picture_area(pixels)])
    backbone, joint = batch.networks
    entries = {}
    if joint is not None:
        vectors = unit(joint_network.embed_photos(joint.load(), pictures))
        for key, vector in zip(batch.keys, vectors, strict=True):
            entries[key + _key("joint", "", joint)] = _packed(vector)
    if backbone is not None:
        outputs = network.run_network(backbone.load(), pictures, network.COARSE)
        for key, (token, grid) in zip(batch.keys, outputs, strict=True):
            patches = PatchGroups.of_each_patch(grid)
            summary = np.r_[unit(token), patches.features.mean(axis=0)]
            entries[key + _key("summary", "", backbone)] = _packed(summary)
            entries[key + _key("regions", "", backbone)] = patches.merged().to_bytes()
    return entries


def _absolute(photo: Any) -> Any:
    """A worker may have another working folder."""
    source = split_pair(photo)[0]
    return Path(source).absolute() if is_path(source) else source


def _key(part: str, text: str, model: Backbone | JointModel) -> str:
    """A digest of all but the picture that decides an entry."""
    return digest(part, text, model.source.version, model.dtype, tuple(network.COARSE), N_REGIONS)


def _packed(vector: np.ndarray) -> bytes:
    return vector.astype("<f2").tobytes()


def _unpacked(entries: Sequence[Any]) -> np.ndarray:
    return np.frombuffer(b"".join(entries), "<f2").reshape(len(entries), -1)
