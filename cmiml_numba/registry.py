"""Which media and methods exist, and what each method can do.

The package's exports, the command line, ``compare``'s rivals, the model file and the shared tests all read
this list. It names classes by path and imports only the standard library, so that ``--help`` stays quick.
"""

from dataclasses import dataclass
from enum import Flag, auto
from importlib import import_module
from typing import Any


class Can(Flag):
    """What a method offers."""

    TAG_BAGS = auto()  # it is meant to predict the tags of new bags: ``cmiml fit`` and ``evaluate`` offer it
    LABEL_INSTANCES = auto()  # it has ``fit_predict``, ``predict_instances`` and ``instance_labels_``
    ALIGN = auto()  # ``cmiml align`` offers it
    ANSWER_NONE = auto()  # it has the parameter ``allow_none``
    AUDIT = auto()  # it has ``audit``, and on bags ``instance_probabilities_``
    VERIFY = auto()  # its ``fit`` takes ``verified``, and its audit ranks every cell
    USE_CLUSTER = auto()  # it fits on ``Partitions``
    BE_TUNED = auto()  # it has a ``search_grid``, and is tuned on it wherever it serves as a rival
    BE_A_FLOOR = auto()  # it reads no feature, and only shows what chance gives
    BE_SAVED = auto()  # ``save_model`` stores it
    OVERLAP = auto()  # an instance may have several tags: a row of its probabilities may sum to more than 1


@dataclass(frozen=True)
class Entry:
    """One estimator."""

    name: str  # of its class
    module: str  # below ``cmiml_numba``
    abilities: Can = Can.BE_SAVED
    takes: str = "bags"  # or "photos", or "text"

    @property
    def is_baseline(self) -> bool:
        """Whether it is exported by ``cmiml_numba.baselines``, and not by ``cmiml_numba``."""
        return self.module.startswith("baselines.")

    @property
    def takes_photos(self) -> bool:
        """Whether it is given the photos themselves, and not bags of their regions."""
        return self.takes == "photos"

    def can(self, abilities: Can) -> bool:
        """Whether it has all of these abilities."""
        return abilities in self.abilities

    def load(self) -> Any:
        """Import its class."""
        return getattr(import_module(f"cmiml_numba.{self.module}"), self.name)


def _by_name(*entries: Entry) -> dict[str, Entry]:
    return {entry.name: entry for entry in entries}


_CLASSIFIER = Can.TAG_BAGS | Can.BE_SAVED
_ALIGNER = Can.LABEL_INSTANCES | Can.BE_SAVED
_LOCATOR = _CLASSIFIER | _ALIGNER | Can.ALIGN | Can.AUDIT | Can.USE_CLUSTER
_RIVAL = _CLASSIFIER | Can.BE_TUNED

# Each kind of data, by the name that its collections give. The first that recognises a path reads it.
MEDIA = {
    "slides": "cmiml_numba.slides.medium:SLIDES",
    "photos": "cmiml_numba.photos.medium:PHOTOS",
    "text": "cmiml_numba.text.medium:DOCUMENTS",
    "table": "cmiml_numba.media.table:BAGS",
}

# Every command's default. It takes any medium, and picks among the methods below.
AUTO = Entry("AutoTagger", "auto.tagger")
METHODS = _by_name(
    Entry("Tagger", "models.tagger.estimator", _LOCATOR | Can.ANSWER_NONE | Can.OVERLAP | Can.VERIFY),
    Entry("CMIML", "models.cmiml.estimator", _CLASSIFIER | Can.USE_CLUSTER),
    Entry("CMIMLCV", "models.cmiml.search", _CLASSIFIER),
    Entry("TagAligner", "models.aligner.estimator", _LOCATOR | Can.ANSWER_NONE),
    Entry("TagFinder", "models.finder.estimator", _LOCATOR | Can.OVERLAP | Can.VERIFY),
    Entry(
        "PhotoTagger",
        "photos.tagger.estimator",
        _CLASSIFIER | Can.ALIGN | Can.AUDIT | Can.OVERLAP | Can.VERIFY,
        takes="photos",
    ),
    Entry("VSCAligner", "models.vsc.estimator", _CLASSIFIER | _ALIGNER | Can.ALIGN),
    Entry("MIMLfast", "baselines.mimlfast", _RIVAL | _ALIGNER),
    Entry("KISAR", "baselines.kisar", _RIVAL),
    Entry("MIMLkNN", "baselines.mimlknn", _RIVAL),
    Entry("MIMLSVM", "baselines.mimlsvm", _RIVAL),
    Entry("RankLossSIM", "baselines.rank_loss_sim", _RIVAL | _ALIGNER),
    Entry("MIMLBoost", "baselines.mimlboost", _RIVAL),
    Entry("DBA", "baselines.dba", _RIVAL),
    Entry("PooledFeatures", "baselines.pooled", Can.TAG_BAGS),  # It holds another package's estimators.
    Entry("LabelFrequency", "baselines.floors", _CLASSIFIER | Can.BE_A_FLOOR),
    Entry("KNNAligner", "baselines.knn_aligner", _ALIGNER),
    Entry("BiLayer", "baselines.bi_layer", _ALIGNER),
    Entry("JSGSC", "baselines.jsgsc", _ALIGNER),
    Entry("MultiEdgeGraph", "baselines.multi_edge_graph", _ALIGNER),
    Entry("RandomTag", "baselines.floors", _ALIGNER | Can.BE_A_FLOOR),
)
# Estimators that are no method of their own: they wrap one, feed one, or are part of one.
COMPONENTS = _by_name(
    AUTO,
    Entry("Tuned", "baselines.tuned"),
    Entry("PhotoRegions", "photos.encoding.regions", takes="photos"),
    Entry("TextPassages", "text.passages", takes="text"),
    Entry("InstanceScaler", "data.scaling"),
    Entry("PooledRidge", "models.tagger.pooled_ridge"),
)


def methods_that(abilities: Can) -> list[Entry]:
    """The methods with all of these abilities, in the list's order."""
    return [entry for entry in METHODS.values() if entry.can(abilities)]


def entry_of(estimator: object) -> Entry | None:
    """The entry of an estimator's class or of its nearest listed base, or None for another package's."""
    for base in type(estimator).__mro__:
        entry = METHODS.get(base.__name__) or COMPONENTS.get(base.__name__)
        if entry is not None and base.__module__ == f"cmiml_numba.{entry.module}":
            return entry
    return None
