"""Reuters: each news story is a bag of its passages."""

from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
from data_loaders.named_set import NamedSet
from data_loaders.sources import Source, all_found

CREDIT = "Reuters bags: the LAMDA group, Nanjing University. Academic use, with citation."
FEATURES = Source(
    "reuters/miml-text-data.mat",
    "https://raw.githubusercontent.com/sandgh/mtp_stage1/11a94301b076edccf9715715eee0108e7800b8e6"
    "/emnlp_2016/M3MIML/miml-text-data.mat",
    "180d3043ba610dcb950e5e982512fac8f07f72b8196e509922cf753b18b4f339",
    CREDIT,
)


def read(home: Path) -> Dataset:
    """The file does not name its labels, so they stay numbered."""
    variables = read_variables(FEATURES.fetch(home))
    return Dataset(variables["bags"].ravel(), variables["target"].T)


SETS = [
    NamedSet(
        "reuters",
        read,
        "2000 news stories as bags of passages, 243 features, 7 labels",
        CREDIT,
        is_present=all_found(FEATURES),
    )
]
