"""Birds: each sound recording is a bag of the segments of its spectrogram."""

from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.files import read_dataset
from data_loaders.named_set import NamedSet
from data_loaders.sources import Source, all_found

CREDIT = "Birds: Briggs et al., MLSP 2013; files by the KDIS group. No open licence; cite its creators."
_FOLDER = "https://raw.githubusercontent.com/kdis-lab/MIML/f0e7525becd11e7d3c3d9f5893f06ab11e2063d5/dist/data"
FEATURES = Source(
    "birds/miml_birds.arff",
    f"{_FOLDER}/miml_birds.arff",
    "9d1745ee3085713d0ee7c5bb66f6817774cc04f44d4f372ddb27366517bff17c",
    CREDIT,
)
LABELS = Source(
    "birds/miml_birds.xml",
    f"{_FOLDER}/miml_birds.xml",
    "6ed955862c45ddc280ba2d94379cb8003ccd13e675aff06126985673adfde952",
    CREDIT,
)


def read(home: Path) -> Dataset:
    return read_dataset(FEATURES.fetch(home), LABELS.fetch(home))


SETS = [
    NamedSet(
        "birds",
        read,
        "257 recordings as bags of sound segments, 38 features, 19 species",
        CREDIT,
        is_present=all_found(FEATURES, LABELS),
    )
]
