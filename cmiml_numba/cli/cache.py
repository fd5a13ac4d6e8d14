"""``cmiml cache``."""

import math
from argparse import Namespace

from cmiml_numba.runtime.cache import LIMIT_VARIABLE, SECTIONS, Entry, FeatureCache, size_text
from cmiml_numba.runtime.index_file import IndexFile

# The named data sets keep their downloads here, and users may have put their own copies there.
_DATA_FOLDERS = ("data", "unpacked")


def run(args: Namespace) -> None:
    cache = FeatureCache.of_user()
    index = IndexFile()
    if args.clear:
        deleted = cache.clear()
        print(f"Deleted {len(deleted)} entries, {_size(deleted)}, and an index of {size_text(index.size())}")
        index.delete()
    print(f"Cache: {cache.root}")
    sections = {section: cache.entries(section) for section in SECTIONS}
    sections["total"] = [entry for entries in sections.values() for entry in entries]
    for name, entries in sections.items():
        print(f"  {name:<17}{len(entries):>9} entries{_size(entries):>11}")
    print(f"Limit: {'none' if cache.limit == math.inf else size_text(cache.limit)}; {LIMIT_VARIABLE} sets it")
    print(f"Index of photos, which has no limit: {size_text(index.size())}")
    for folder in (cache.root / name for name in _DATA_FOLDERS):
        if folder.is_dir():
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            print(f"Data sets, neither counted nor cleared: {size_text(size)} in {folder}")


def _size(entries: list[Entry]) -> str:
    return size_text(sum(entry.size for entry in entries))
