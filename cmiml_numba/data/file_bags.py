"""Bags that stay in their files until they are needed."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cmiml_numba.data.bags import Bags, bag_key, offsets_of

FEATURE_SUFFIXES = (".h5", ".hdf5", ".npy", ".pt")


class BagFile(Protocol):
    """One bag's file, of which only the header has been read."""

    @property
    def path(self) -> Path: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def features(self) -> np.ndarray: ...
    def coordinates(self) -> np.ndarray | None: ...
    def unit(self) -> str: ...

    def patch_size(self) -> float | None: ...


class FileBags(Bags):
    """Bags with one file each, as :func:`read_dataset` gives for a folder. Nothing is read until it is used.

    ``bags[i]`` reads one file. A slice, a mask or a list of positions reads none, and gives ``FileBags``.
    A pickle holds only the files' paths.

    Parameters
    ----------
    files : list of files of one width
        From the reader.

    Attributes
    ----------
    instances : ndarray of shape (n_instances, n_features)
        Its first use reads every file, and keeps the result for as long as these bags live.

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> np.save("a.npy", np.ones((3, 4)))
    >>> np.save("a_coords.npy", [[0, 0], [256, 0], [0, 256]])
    >>> bags = cm.read_dataset(".").bags
    >>> bags
    FileBags(1 bags, 3 instances, 4 features)
    >>> bags.coordinates(0).tolist()
    [[0, 0], [256, 0], [0, 256]]
    """

    def __init__(self, files: Sequence[BagFile]) -> None:
        self.files = list(files)
        self.offsets = offsets_of([file.shape[0] for file in files])
        self._width = files[0].shape[1]
        # One type for all, so that a bag's values do not depend on which others are read with it.
        self._dtype = np.result_type(*{file.dtype for file in files})

    @cached_property
    def instances(self) -> np.ndarray:  # type: ignore[override]
        return self.loaded().instances

    @property
    def n_features(self) -> int:
        """The number of features of each instance."""
        return self._width

    def loaded(self) -> Bags:
        """Read the files.

        Returns
        -------
        Bags
            Ordinary bags in memory, with their values checked. These bags do not keep them.
        """
        instances = self.__dict__.get("instances")
        if instances is None and len(self) == 1:
            instances = self[0]
        if instances is None:
            instances = np.empty((self.offsets[-1], self._width), self._dtype)
            for start, file in zip(self.offsets, self.files, strict=False):
                instances[start : start + file.shape[0]] = file.features()
        bags = Bags._unchecked(instances, self.offsets)
        bags.feature_names = self.feature_names
        return bags

    def coordinates(self, position: int) -> np.ndarray | None:
        """Read where a bag's instances lie.

        Parameters
        ----------
        position : int
            The bag.

        Returns
        -------
        ndarray of shape (n_instances_i, 2), or None
            Each instance's x and y, as its file has them. None if it has none.
        """
        return self.files[position].coordinates()

    def __getitem__(self, key: Any) -> Any:
        key = bag_key(key)
        if isinstance(key, int | np.integer):
            return self.files[key].features().astype(self._dtype, copy=False)
        part = type(self).__new__(type(self))
        part.__dict__ = self.__getstate__()
        part.files = [self.files[position] for position in np.arange(len(self))[key]]
        part.offsets = offsets_of(self.sizes[key])
        return part

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "instances"}
