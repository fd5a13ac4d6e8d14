"""Multi-instance multi-label learning: which tags a bag has, and which instance each belongs to."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cmiml_numba import baselines
    from cmiml_numba.alignment.tag_aligner import TagAligner
    from cmiml_numba.alignment.vsc import VSCAligner
    from cmiml_numba.bags import Bags
    from cmiml_numba.cmiml.estimator import CMIML
    from cmiml_numba.cmiml.search import CMIMLCV
    from cmiml_numba.dataset import Dataset
    from cmiml_numba.experiments.comparison import compare
    from cmiml_numba.images.regions import PhotoRegions
    from cmiml_numba.io.files import read_dataset, write_dataset
    from cmiml_numba.io.photos import read_photos
    from cmiml_numba.kernels.bag_kernel import bag_kernels
    from cmiml_numba.metrics.alignment import alignment_scores
    from cmiml_numba.metrics.annotation import annotation_scores
    from cmiml_numba.partitions import Partitions
    from cmiml_numba.persistence import load_model, save_model
    from cmiml_numba.tagger.estimator import Tagger

__version__ = "0.1.0"

__all__ = [
    "CMIML",
    "CMIMLCV",
    "Bags",
    "Dataset",
    "Partitions",
    "PhotoRegions",
    "TagAligner",
    "Tagger",
    "VSCAligner",
    "alignment_scores",
    "annotation_scores",
    "bag_kernels",
    "baselines",
    "compare",
    "load_model",
    "read_dataset",
    "read_photos",
    "save_model",
    "write_dataset",
]

# Names resolve on first use, so that importing the package loads neither Numba nor scikit-learn.
_HOMES = {
    "Bags": "bags",
    "CMIML": "cmiml.estimator",
    "CMIMLCV": "cmiml.search",
    "Dataset": "dataset",
    "Partitions": "partitions",
    "PhotoRegions": "images.regions",
    "TagAligner": "alignment.tag_aligner",
    "Tagger": "tagger.estimator",
    "VSCAligner": "alignment.vsc",
    "alignment_scores": "metrics.alignment",
    "annotation_scores": "metrics.annotation",
    "bag_kernels": "kernels.bag_kernel",
    "compare": "experiments.comparison",
    "load_model": "persistence",
    "read_dataset": "io.files",
    "read_photos": "io.photos",
    "save_model": "persistence",
    "write_dataset": "io.files",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
