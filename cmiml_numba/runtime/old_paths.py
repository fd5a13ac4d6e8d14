"""The modules that pickles of earlier releases name, and that have moved since."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "cmiml_numba."
# Each old module, and the one that now holds its classes. A folder that is gone has none.
_MOVED = {
    "alignment": None,
    "alignment.tag_aligner": "models.aligner.estimator",
    "alignment.vsc": "models.vsc.estimator",
    "bags": "data.bags",
    "baselines.label_frequency": "baselines.floors",
    "baselines.random_tag": "baselines.floors",
    "cmiml": None,
    "cmiml.estimator": "models.cmiml.estimator",
    "cmiml.kernel": "models.cmiml.kernel",
    "cmiml.search": "models.cmiml.search",
    "data.documents": "text.collection",
    "data.photos": "photos.collection",
    "data.unchecked": None,
    "dataset": "data.dataset",
    "images": None,
    "images.regions": "photos.encoding.regions",
    "io": None,
    "io.photos": "photos.collection",
    "io.slides": None,
    "io.slides.feature_file": "slides.feature_file",
    "models.photo_tagger": None,
    "models.photo_tagger.estimator": "photos.tagger.estimator",
    "preprocessing": "data.scaling",
    "synthetic": "data.synthetic",
    "tagger": None,
    "tagger.estimator": "models.tagger.estimator",
    "tagger.pooled_ridge": "models.tagger.pooled_ridge",
}
# The classes that are gone, and whose pickles a built-in type can hold.
_NOW_PLAIN = {"Unchecked": dict}


class _OldPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        old = name.removeprefix(_PACKAGE)
        if old == name or old not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=_MOVED[old] is None)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_NOW_PLAIN)
        if home := _MOVED[module.__name__.removeprefix(_PACKAGE)]:
            contents = vars(import_module(_PACKAGE + home))
            vars(module).update({name: item for name, item in contents.items() if isinstance(item, type)})


def serve_old_paths() -> None:
    """Ask the table before the file system, where an earlier install may have left a folder behind."""
    if not any(isinstance(finder, _OldPaths) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OldPaths())
