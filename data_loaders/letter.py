"""Letter Carroll: each word of a poem is a bag of its letters."""

from pathlib import Path

import numpy as np

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
from data_loaders.named_set import NamedSet
from data_loaders.sources import Source, all_found

CREDIT = "Letter Carroll: Briggs, Fern and Raich, KDD 2012. No open licence; cite its creators."
FEATURES = Source(
    "letter/letter_carroll.mat",
    "https://raw.githubusercontent.com/maijing274/CEM_AL_VOF/7995538caf4d7dfb57258b49f71d94a8d75ba623"
    "/datasets/letter_carroll.mat",
    "a29b0eed4e38de1c40c731235500ec2f685dcd3994d11673489a36e4952e0069",
    CREDIT,
)


def read(home: Path) -> Dataset:
    """The file does not name its labels, and they are not in a-z order, so they stay numbered."""
    variables = read_variables(FEATURES.fetch(home))
    words = variables["DD.XtB"].ravel()
    order = np.argsort(words, kind="stable")
    bags = Bags.from_instances(variables["DD.X"][order], offsets_of(np.bincount(words)[1:]))
    return Dataset(bags, variables["DD.YB"], instance_labels=variables["DD.YR"][order].argmax(axis=1))


SETS = [
    NamedSet(
        "letter-carroll",
        read,
        "166 words as bags of letters, 16 features, 26 labels of which two are unused",
        CREDIT,
        experiments=("annotation", "alignment"),
        is_present=all_found(FEATURES),
    )
]
