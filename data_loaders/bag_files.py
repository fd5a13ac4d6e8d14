"""The sets that come as files of bags.

In Birds a sound recording is a bag of the segments of its spectrogram, in Letter Carroll a word of a poem is
a bag of its letters, and in Reuters a news story is a bag of its passages.
"""

from pathlib import Path

import numpy as np

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.files import read_dataset
from cmiml_numba.formats.mat.variables import read_variables
from data_loaders.named_set import NamedSet
from data_loaders.sources import Source, all_found

BIRDS_CREDIT = "Birds: Briggs et al., MLSP 2013; files by the KDIS group. No open licence; cite its creators."
_KDIS = "https://raw.githubusercontent.com/kdis-lab/MIML/f0e7525becd11e7d3c3d9f5893f06ab11e2063d5/dist/data"
BIRDS_FEATURES = Source(
    "birds/miml_birds.arff",
    f"{_KDIS}/miml_birds.arff",
    "9d1745ee3085713d0ee7c5bb66f6817774cc04f44d4f372ddb27366517bff17c",
    BIRDS_CREDIT,
)
BIRDS_LABELS = Source(
    "birds/miml_birds.xml",
    f"{_KDIS}/miml_birds.xml",
    "6ed955862c45ddc280ba2d94379cb8003ccd13e675aff06126985673adfde952",
    BIRDS_CREDIT,
)
LETTER_CREDIT = "Letter Carroll: Briggs, Fern and Raich, KDD 2012. No open licence; cite its creators."
LETTER_FEATURES = Source(
    "letter/letter_carroll.mat",
    "https://raw.githubusercontent.com/maijing274/CEM_AL_VOF/7995538caf4d7dfb57258b49f71d94a8d75ba623"
    "/datasets/letter_carroll.mat",
    "a29b0eed4e38de1c40c731235500ec2f685dcd3994d11673489a36e4952e0069",
    LETTER_CREDIT,
)
REUTERS_CREDIT = "Reuters bags: the LAMDA group, Nanjing University. Academic use, with citation."
REUTERS_FEATURES = Source(
    "reuters/miml-text-data.mat",
    "https://raw.githubusercontent.com/sandgh/mtp_stage1/11a94301b076edccf9715715eee0108e7800b8e6"
    "/emnlp_2016/M3MIML/miml-text-data.mat",
    "180d3043ba610dcb950e5e982512fac8f07f72b8196e509922cf753b18b4f339",
    REUTERS_CREDIT,
)


def read_birds(home: Path) -> Dataset:
    return read_dataset(BIRDS_FEATURES.fetch(home), BIRDS_LABELS.fetch(home))


def read_letter(home: Path) -> Dataset:
    """The file does not name its labels, and they are not in a-z order, so they stay numbered."""
    variables = read_variables(LETTER_FEATURES.fetch(home))
    words = variables["DD.XtB"].ravel()
    order = np.argsort(words, kind="stable")
    bags = Bags.from_instances(variables["DD.X"][order], offsets_of(np.bincount(words)[1:]))
    return Dataset(bags, variables["DD.YB"], instance_labels=variables["DD.YR"][order].argmax(axis=1))


def read_reuters(home: Path) -> Dataset:
    """The file does not name its labels, so they stay numbered."""
    variables = read_variables(REUTERS_FEATURES.fetch(home))
    return Dataset(variables["bags"].ravel(), variables["target"].T)


SETS = [
    NamedSet(
        "birds",
        read_birds,
        "257 recordings as bags of sound segments, 38 features, 19 species",
        BIRDS_CREDIT,
        is_present=all_found(BIRDS_FEATURES, BIRDS_LABELS),
    ),
    NamedSet(
        "letter-carroll",
        read_letter,
        "166 words as bags of letters, 16 features, 26 labels of which two are unused",
        LETTER_CREDIT,
        experiments=("annotation", "alignment"),
        is_present=all_found(LETTER_FEATURES),
    ),
    NamedSet(
        "reuters",
        read_reuters,
        "2000 news stories as bags of passages, 243 features, 7 labels",
        REUTERS_CREDIT,
        is_present=all_found(REUTERS_FEATURES),
    ),
]
