"""Scene: 2000 photos of nature, as bags of nine colour blobs, or from the user's copy of the photos."""

from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.reading.photos import read_photos
from data_loaders.named_set import NamedSet
from data_loaders.sources import DataUnavailableError, Source, all_found

CREDIT = "Scene: Zhou and Zhang, NIPS 2006. Academic use, with citation."
FEATURES = Source(
    "scene/miml-image-data.mat",
    "https://raw.githubusercontent.com/sandgh/mtp_stage1/11a94301b076edccf9715715eee0108e7800b8e6"
    "/emnlp_2016/M3MIML/miml-image-data.mat",
    "6967efea30ebad3a33a1d91bf1d0f9cdca9a4b7fc619c360d16d38515c6dda91",
    CREDIT,
)
PHOTO_ARCHIVE = "http://www.lamda.nju.edu.cn/files/miml-image-data.rar"


def read_distributed(home: Path) -> Dataset:
    variables = read_variables(FEATURES.fetch(home))
    names = [cell.item() for cell in variables["class_name"].ravel()]
    return Dataset(variables["bags"].ravel(), variables["targets"].T, names)


def read_corrected(home: Path) -> Dataset:
    """The labels follow 1.jpg to 2000.jpg, but the bags follow the names as strings, in blocks of 400."""
    data = read_distributed(home)
    photos = sorted(range(len(data)), key=lambda index: (index // 400, f"{index + 1}.jpg"))
    return Dataset(data.bags, data.labels[photos], data.label_names, [f"{index + 1}.jpg" for index in photos])


def _images_and_tags(home: Path) -> tuple[Path, Path]:
    folder = (home / "scene-photos").absolute()
    return folder / "images", folder / "miml_labels_1.csv"


def has_photos(home: Path) -> bool:
    images, tags = _images_and_tags(home)
    return images.is_dir() and tags.is_file()


def read_from_photos(home: Path, features: str = "words") -> Dataset:
    images, tags = _images_and_tags(home)
    if not has_photos(home):
        raise DataUnavailableError(
            f"scene-photos is absent and is never downloaded. Put the photos of {PHOTO_ARCHIVE} in {images}, "
            f"and their tags in {tags}, with a column of file names and a 0/1 column for each tag"
        )
    photos = read_photos(images, tags)
    return PhotoRegions(features, verbose=1).dataset(photos)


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
    NamedSet(
        "scene-photos",
        read_from_photos,
        "Scene's 2000 photos, 5 labels, automatic regions; from a local folder",
        CREDIT,
        takes_features=True,
        is_present=has_photos,
    ),
]
