"""``cmiml cache``."""

import math
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from cmiml_numba.runtime.cache import LIMIT_VARIABLE, FeatureCache, IndexFile, delete_database, size_text

# The named data sets keep their downloads here, and users may have put their own copies there.
_DATA_FOLDERS = ("data", "unpacked")
# Earlier releases kept a file for each entry.
_OLD_ENTRIES = [f"{folder}/??/{'[0-9a-f]' * 32}.npz" for folder in ("photos/*", "passages")]


def run(args: Namespace) -> None:
    features = FeatureCache.of_user()
    root, index = features.path.parent, IndexFile().path
    old = [path for pattern in _OLD_ENTRIES for path in root.glob(pattern)]
    if args.clear:
        print(f"Deleted {_size([features.path, *old])} of features, and an index of {_size([index])}")
        for path in (features.path, index, *old):
            delete_database(path)
    limit = "none" if features.limit == math.inf else size_text(features.limit)
    print(f"Cache: {root}")
    print(f"Features: {_size([features.path, *old])}")
    print(f"Limit: {limit}; {LIMIT_VARIABLE} sets it")
    print(f"Index of photos, which has no limit: {_size([index])}")
    for folder in (root / name for name in _DATA_FOLDERS):
        if folder.is_dir():
            print(f"Data sets, neither counted nor cleared: {_size(folder.rglob('*'))} in {folder}")


def _size(paths: Iterable[Path]) -> str:
    return size_text(sum(path.stat().st_size for path in paths if path.is_file()))
