"""The methods that ours are compared with. They have the same interface."""

from cmiml_numba.baselines.kisar import KISAR
from cmiml_numba.baselines.knn_aligner import KNNAligner
from cmiml_numba.baselines.label_frequency import LabelFrequency
from cmiml_numba.baselines.mimlboost import MIMLBoost
from cmiml_numba.baselines.mimlfast import MIMLfast
from cmiml_numba.baselines.mimlknn import MIMLkNN
from cmiml_numba.baselines.mimlsvm import MIMLSVM
from cmiml_numba.baselines.pooled import PooledFeatures
from cmiml_numba.baselines.random_tag import RandomTag
from cmiml_numba.baselines.rank_loss_sim import RankLossSIM
from cmiml_numba.baselines.tuned import Tuned

__all__ = [
    "KISAR",
    "MIMLSVM",
    "KNNAligner",
    "LabelFrequency",
    "MIMLBoost",
    "MIMLfast",
    "MIMLkNN",
    "PooledFeatures",
    "RandomTag",
    "RankLossSIM",
    "Tuned",
]
