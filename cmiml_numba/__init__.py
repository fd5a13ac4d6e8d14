"""Multi-instance multi-label learning: which tags a bag has, and which instance each belongs to."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cmiml_numba.registry import AUTO, METHODS
from cmiml_numba.runtime.old_paths import serve_old_paths
from cmiml_numba.runtime.version import VERSION

# For editors and type checkers only. A name that is missing here works all the same.
if TYPE_CHECKING:
    from cmiml_numba import baselines as baselines
    from cmiml_numba.auto.searching import search as search
    from cmiml_numba.auto.tagger import AutoTagger as AutoTagger
    from cmiml_numba.data.bags import Bags as Bags
    from cmiml_numba.data.dataset import Dataset as Dataset
    from cmiml_numba.data.file_bags import FileBags as FileBags
    from cmiml_numba.data.partitions import Partitions as Partitions
    from cmiml_numba.data.prediction import FoundInstances as FoundInstances
    from cmiml_numba.data.tag_table import TagTable as TagTable
    from cmiml_numba.evaluation.comparison import compare as compare
    from cmiml_numba.formats.files import read_dataset as read_dataset
    from cmiml_numba.formats.files import write_dataset as write_dataset
    from cmiml_numba.kernels.bag_kernel import bag_kernels as bag_kernels
    from cmiml_numba.kernels.distances import pairwise_distances as pairwise_distances
    from cmiml_numba.kernels.graphs import graph_degrees as graph_degrees
    from cmiml_numba.media.corrections import correct_tags as correct_tags
    from cmiml_numba.media.reading import read as read
    from cmiml_numba.metrics.annotation import annotation_scores as annotation_scores
    from cmiml_numba.metrics.instances import alignment_scores as alignment_scores
    from cmiml_numba.metrics.instances import instance_average_precision as instance_average_precision
    from cmiml_numba.metrics.localization import corloc as corloc
    from cmiml_numba.metrics.localization import in_box_share as in_box_share
    from cmiml_numba.metrics.localization import mean_iou as mean_iou
    from cmiml_numba.metrics.localization import pixel_accuracy as pixel_accuracy
    from cmiml_numba.models.aligner.estimator import TagAligner as TagAligner
    from cmiml_numba.models.cmiml.estimator import CMIML as CMIML
    from cmiml_numba.models.cmiml.search import CMIMLCV as CMIMLCV
    from cmiml_numba.models.finder.estimator import TagFinder as TagFinder
    from cmiml_numba.models.one_tag import OneTag as OneTag
    from cmiml_numba.models.tag_problems import TagWarning as TagWarning
    from cmiml_numba.models.tagger.estimator import Tagger as Tagger
    from cmiml_numba.models.vsc.estimator import VSCAligner as VSCAligner
    from cmiml_numba.photos.encoding.locating import locate_tags as locate_tags
    from cmiml_numba.photos.encoding.regions import PhotoRegions as PhotoRegions
    from cmiml_numba.photos.keywords.writing import undo_keywords as undo_keywords
    from cmiml_numba.photos.keywords.writing import write_keywords as write_keywords
    from cmiml_numba.photos.pixels.maps import PhotoMaps as PhotoMaps
    from cmiml_numba.photos.reading.photos import read_photos as read_photos
    from cmiml_numba.photos.tagger.estimator import PhotoTagger as PhotoTagger
    from cmiml_numba.runtime.progress import quiet as quiet
    from cmiml_numba.slides.map_folder import write_heat_maps as write_heat_maps
    from cmiml_numba.store.model_file import load_model as load_model
    from cmiml_numba.store.model_file import save_model as save_model
    from cmiml_numba.tables.decisions import read_decisions as read_decisions
    from cmiml_numba.text.finding import find_passages as find_passages
    from cmiml_numba.text.passages import TextPassages as TextPassages
    from cmiml_numba.text.table import read_documents as read_documents

__version__ = VERSION

# Names resolve on first use, so that importing the package loads neither Numba nor scikit-learn.
_HOMES = {
    **{entry.name: entry.module for entry in METHODS.values() if not entry.is_baseline},
    AUTO.name: AUTO.module,
    "Bags": "data.bags",
    "FoundInstances": "data.prediction",
    "Dataset": "data.dataset",
    "OneTag": "models.one_tag",
    "FileBags": "data.file_bags",
    "Partitions": "data.partitions",
    "PhotoMaps": "photos.pixels.maps",
    "PhotoRegions": "photos.encoding.regions",
    "TextPassages": "text.passages",
    "TagTable": "data.tag_table",
    "TagWarning": "models.tag_problems",
    "alignment_scores": "metrics.instances",
    "annotation_scores": "metrics.annotation",
    "bag_kernels": "kernels.bag_kernel",
    "compare": "evaluation.comparison",
    "corloc": "metrics.localization",
    "correct_tags": "media.corrections",
    "find_passages": "text.finding",
    "graph_degrees": "kernels.graphs",
    "in_box_share": "metrics.localization",
    "instance_average_precision": "metrics.instances",
    "load_model": "store.model_file",
    "locate_tags": "photos.encoding.locating",
    "mean_iou": "metrics.localization",
    "pairwise_distances": "kernels.distances",
    "pixel_accuracy": "metrics.localization",
    "quiet": "runtime.progress",
    "read": "media.reading",
    "read_dataset": "formats.files",
    "read_decisions": "tables.decisions",
    "read_documents": "text.table",
    "read_photos": "photos.reading.photos",
    "search": "auto.searching",
    "save_model": "store.model_file",
    "write_dataset": "formats.files",
    "write_heat_maps": "slides.map_folder",
    "undo_keywords": "photos.keywords.writing",
    "write_keywords": "photos.keywords.writing",
}
__all__ = sorted([*_HOMES, "baselines"])

serve_old_paths()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
