"""SAIAPR TC-12 from the user's own copy, with its own regions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
from cmiml_numba.photos.encoding.regions import PhotoRegions
from data_loaders.named_set import NamedSet
from data_loaders.photo_dataset import photo_dataset
from data_loaders.sources import DataUnavailableError

CREDIT = "SAIAPR TC-12: Escalante et al., 2010. Keep to the terms that come with the archive."
URL = "http://www.imageclef.org/SIAPRdata"


@dataclass(frozen=True)
class RegionFiles:
    """One photo's mask, stored as a file for each region. Where regions overlap, the later one wins."""

    paths: tuple[Path, ...]
    labels: tuple[int, ...]

    def __call__(self) -> np.ndarray:
        """(h, w) each pixel's position in ``paths``, or -1."""
        insides = [_inside(path) for path in self.paths]
        regions = np.full(insides[0].shape, -1, dtype=np.int32)
        for index, (path, inside) in enumerate(zip(self.paths, insides, strict=True)):
            if inside.shape != regions.shape:
                raise ValueError(f"{path} has shape {inside.shape}, but {self.paths[0]} has {regions.shape}")
            regions[inside] = index
        return regions


def _inside(path: Path) -> np.ndarray:
    variables = read_variables(path)
    if "segimg_t" not in variables:
        raise ValueError(f"{path} has no variable segimg_t")
    return variables["segimg_t"] != -1


def true_map(photo: tuple[Path, RegionFiles]) -> np.ndarray:
    """(h, w) each pixel's label, or -1."""
    files = photo[1]
    return np.array([*files.labels, -1])[files()]


def _required(path: Path, root: Path) -> Path:
    if not path.exists():
        raise DataUnavailableError(
            f"{path} is absent. SAIAPR TC-12 is not downloaded for you: get it from {URL} and unpack it so "
            f"that {root} holds wlist.txt and saiapr_tc-12/00, 01, ..., each with images/, "
            "segmentation_masks/ and labels.txt"
        )
    return path


def _lines(path: Path) -> list[tuple[int, str]]:
    lines = path.read_text(encoding="latin-1").splitlines()
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _label_names(path: Path, ids: list[int]) -> list[str]:
    """The names of ``ids``. An empty or repeated name gets its id added."""
    words = {}
    for number, line in _lines(path):
        label, *name = line.split()
        if not label.isdecimal():
            raise ValueError(f"{path}, line {number}: expected a label id and a name, not {line!r}")
        words[int(label)] = " ".join(name)
    names = [words.get(label, "") for label in ids]
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else f"{name or 'label'}_{label}"
        for label, name in zip(ids, names, strict=True)
    ]


def _region_labels(path: Path) -> dict[str, dict[int, int]]:
    """For each image of one folder, the label id of each region."""
    images: dict[str, dict[int, int]] = defaultdict(dict)
    for number, line in _lines(path):
        fields = line.split()
        if len(fields) != 3 or not all(field.isdecimal() for field in fields):
            raise ValueError(f"{path}, line {number}: expected image, region and label id, not {line!r}")
        images[fields[0]][int(fields[1])] = int(fields[2])
    return images


def is_present(home: Path) -> bool:
    root = home / "saiapr" / "benchmark"
    return (root / "wlist.txt").exists() and any(root.glob("saiapr_tc-12/*/labels.txt"))


def read(home: Path, features: str = "words", folders: Iterable[int | str] | None = None) -> Dataset:
    """The photos of ``folders``, such as ``[0, 1]``, or of all. The labels are those that occur in them."""
    root = home / "saiapr" / "benchmark"
    word_list, top = _required(root / "wlist.txt", root), _required(root / "saiapr_tc-12", root)
    if folders is None:
        folders = sorted(path.name for path in top.glob("[0-9][0-9]"))
    elif isinstance(folders, int | str):
        folders = [folders]
    images = [
        (folder, image, dict(sorted(regions.items())))
        for folder in dict.fromkeys(top / str(name).zfill(2) for name in folders)
        for image, regions in _region_labels(_required(folder / "labels.txt", root)).items()
    ]
    if not images:
        raise DataUnavailableError(f"the chosen folders of {top} list no photos; get them from {URL}")
    ids = sorted({label for _, _, regions in images for label in regions.values()})
    photos = [
        (
            _required(folder / "images" / f"{image}.jpg", root),
            RegionFiles(
                tuple(_required(folder / "segmentation_masks" / f"{image}_{k}.mat", root) for k in regions),
                tuple(ids.index(label) for label in regions.values()),
            ),
        )
        for folder, image, regions in images
    ]
    bag_ids = [f"{folder.name}/{image}" for folder, image, _ in images]
    return photo_dataset(photos, bag_ids, PhotoRegions(features), true_map, _label_names(word_list, ids))


SETS = [
    NamedSet(
        "saiapr",
        read,
        "photos with their own labelled regions, from your copy of the archive",
        CREDIT,
        published_as="SAIAPR TC-12",
        takes_features=True,
        experiments=("alignment",),
        is_present=is_present,
    ),
]
