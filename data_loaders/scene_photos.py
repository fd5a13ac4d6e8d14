"""The photos behind Scene, from a folder that the user has unpacked. Nothing is downloaded."""

from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.reading.photos import read_photos
from data_loaders.named_set import NamedSet
from data_loaders.scene import CREDIT
from data_loaders.sources import DataUnavailableError

ARCHIVE = "http://www.lamda.nju.edu.cn/files/miml-image-data.rar"


def _images_and_tags(home: Path) -> tuple[Path, Path]:
    folder = (home / "scene-photos").absolute()
    return folder / "images", folder / "miml_labels_1.csv"


def is_present(home: Path) -> bool:
    images, tags = _images_and_tags(home)
    return images.is_dir() and tags.is_file()


def read(home: Path, features: str = "words") -> Dataset:
    images, tags = _images_and_tags(home)
    if not is_present(home):
        raise DataUnavailableError(
            f"scene-photos is absent and is never downloaded. Put the photos of {ARCHIVE} in {images}, "
            f"and their tags in {tags}, with a column of file names and a 0/1 column for each tag"
        )
    photos = read_photos(images, tags)
    return PhotoRegions(features, verbose=1).dataset(photos)


SETS = [
    NamedSet(
        "scene-photos",
        read,
        "Scene's 2000 photos, 5 labels, automatic regions; from a local folder",
        CREDIT,
        takes_features=True,
        is_present=is_present,
    )
]
