"""The methods that ours are compared with. They have the same interface."""

from typing import TYPE_CHECKING, Any

from cmiml_numba.registry import COMPONENTS, METHODS

# For editors and type checkers only. A name that is missing here works all the same.
if TYPE_CHECKING:
    from cmiml_numba.baselines.bi_layer import BiLayer as BiLayer
    from cmiml_numba.baselines.dba import DBA as DBA
    from cmiml_numba.baselines.floors import LabelFrequency as LabelFrequency
    from cmiml_numba.baselines.floors import RandomTag as RandomTag
    from cmiml_numba.baselines.jsgsc import JSGSC as JSGSC
    from cmiml_numba.baselines.kisar import KISAR as KISAR
    from cmiml_numba.baselines.knn_aligner import KNNAligner as KNNAligner
    from cmiml_numba.baselines.mimlboost import MIMLBoost as MIMLBoost
    from cmiml_numba.baselines.mimlfast import MIMLfast as MIMLfast
    from cmiml_numba.baselines.mimlknn import MIMLkNN as MIMLkNN
    from cmiml_numba.baselines.mimlsvm import MIMLSVM as MIMLSVM
    from cmiml_numba.baselines.multi_edge_graph import MultiEdgeGraph as MultiEdgeGraph
    from cmiml_numba.baselines.pooled import PooledFeatures as PooledFeatures
    from cmiml_numba.baselines.rank_loss_sim import RankLossSIM as RankLossSIM
    from cmiml_numba.baselines.tuned import Tuned as Tuned

_ENTRIES = {name: entry for name, entry in (METHODS | COMPONENTS).items() if entry.is_baseline}
__all__ = sorted(_ENTRIES)


def __getattr__(name: str) -> Any:
    if name in _ENTRIES:
        return _ENTRIES[name].load()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
