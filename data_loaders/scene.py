"""Scene: 2000 photos of nature, each a bag of nine colour blobs."""

from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
from data_loaders.named_set import NamedSet
from data_loaders.sources import Source, all_found

CREDIT = "Scene: Zhou and Zhang, NIPS 2006. Academic use, with citation."
FEATURES = Source(
    "scene/miml-image-data.mat",
    "https://raw.githubusercontent.com/sandgh/mtp_stage1/11a94301b076edccf9715715eee0108e7800b8e6"
    "/emnlp_2016/M3MIML/miml-image-data.mat",
    "6967efea30ebad3a33a1d91bf1d0f9cdca9a4b7fc619c360d16d38515c6dda91",
    CREDIT,
)


def read_distributed(home: Path) -> Dataset:
    variables = read_variables(FEATURES.fetch(home))
    names = [cell.item() for cell in variables["class_name"].ravel()]
    return Dataset(variables["bags"].ravel(), variables["targets"].T, names)


def read_corrected(home: Path) -> Dataset:
    """The labels follow 1.jpg to 2000.jpg, but the bags follow the names as strings, in blocks of 400."""
    data = read_distributed(home)
    photos = sorted(range(len(data)), key=lambda index: (index // 400, f"{index + 1}.jpg"))
    return Dataset(data.bags, data.labels[photos], data.label_names, [f"{index + 1}.jpg" for index in photos])


SETS = [
    NamedSet(
        "scene",
        read_distributed,
        "2000 bags of 9 × 15, 5 labels, as distributed: 217 bags carry another photo's secondary labels",
        CREDIT,
        published_as="Scene",
        is_present=all_found(FEATURES),
    ),
    NamedSet(
        "scene-corrected",
        read_corrected,
        "Scene with every bag given its own photo's labels; not comparable with published figures",
        CREDIT,
        is_present=all_found(FEATURES),
    ),
]
