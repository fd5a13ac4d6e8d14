"""Microsoft's MSRC v2 archive: finding and checking it, and reading its masks."""

import io
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pooch
from PIL import Image

from cmiml_numba.runtime.storage import cache_folder
from data_loaders import sources
from data_loaders.named_set import FixedSplit
from data_loaders.sources import DataUnavailableError, Source, files_in

CREDIT = (
    "MSRC v2: Microsoft Research Cambridge (Winn, Criminisi and Minka, ICCV 2005). Non-commercial use only."
)
COLOURS = {
    "building": (128, 0, 0),
    "grass": (0, 128, 0),
    "tree": (128, 128, 0),
    "cow": (0, 0, 128),
    "horse": (128, 0, 128),
    "sheep": (0, 128, 128),
    "sky": (128, 128, 128),
    "mountain": (64, 0, 0),
    "aeroplane": (192, 0, 0),
    "water": (64, 128, 0),
    "face": (192, 128, 0),
    "car": (64, 0, 128),
    "bicycle": (192, 0, 128),
    "flower": (64, 128, 128),
    "sign": (192, 128, 128),
    "bird": (0, 64, 0),
    "book": (128, 64, 0),
    "chair": (0, 192, 0),
    "road": (128, 64, 128),
    "cat": (0, 192, 128),
    "dog": (128, 192, 128),
    "body": (64, 64, 0),
    "boat": (192, 64, 0),
}
# Horse and mountain are too rare, and count as void.
CLASSES = [name for name in COLOURS if name not in ("horse", "mountain")]
TEST_LIST = Source(
    "msrc/Test.txt",
    "https://raw.githubusercontent.com/RockStarCoders/alienMarkovNetworks"
    "/c8adba1339444c18cbfb47d7c580afe23a940e62/MSRC_dataSplit_Shotton/Test.txt",
    "de39c68dd0099e6ba4678ed59b7d7963c87e1933aaf21d980a49a4e5a362e6c3",
    "MSRC's split: Shotton, Winn, Rother and Criminisi, ECCV 2006.",
)


def _pictures(names: Iterable[str]) -> dict[str, str]:
    """The photos and masks among a copy's files, from ``Images/1_1_s.bmp`` to the full name."""
    return files_in(names, ("Images", "GroundTruth"), ".bmp")


def content_digest(path: Path) -> str:
    """One digest over the names and contents of the photos and masks, however a copy was packed."""
    if path.is_dir():
        return sources.contents_digest(sources.folder_contents(path.glob("*/*"), _pictures))
    return sources.contents_digest(sources.zip_contents(path, _pictures))


ARCHIVE = Source(
    "msrc/msrc_objcategimagedatabase_v2.zip",
    "https://download.microsoft.com/download/3/3/9/339D8A24-47D7-412F-A1E8-1A415BC48A15"
    "/msrc_objcategimagedatabase_v2.zip",
    "337a3a1f8ede22467bc056683c1b37aead019504f954c7449ef8a681685032f2",
    CREDIT,
    content_digest,
)


def has_archive(home: Path) -> bool:
    """Whether the archive is there, zipped or unpacked."""
    return ARCHIVE.find(home).exists() or any(home.glob("msrc/**/GroundTruth"))


def unpacked(home: Path) -> Path:
    """The checked folder with ``Images`` and ``GroundTruth``: the user's own, or a copy in the cache."""
    archive = ARCHIVE.find(home)
    if not archive.exists():
        for masks in sorted(home.glob("msrc/**/GroundTruth")):
            ARCHIVE.check(masks.parent)
            return masks.parent
        ARCHIVE.download(archive)
    folder = cache_folder() / "unpacked" / pooch.file_hash(str(archive))[:16]
    if not folder.exists():
        ARCHIVE.check(archive)
        sources.unpack(sources.zip_contents(archive, _pictures), folder)
    elif content_digest(folder) != ARCHIVE.sha256:
        raise DataUnavailableError(f"the unpacked copy in {folder} has changed: remove it to unpack it again")
    return folder


def photo_paths(home: Path) -> list[Path]:
    """The 591 photos, sorted as strings by ``R_N``, which is the order of the published features."""
    return sorted(unpacked(home).glob("Images/[0-9]*.bmp"), key=lambda path: path.stem.removesuffix("_s"))


def class_map(photo: Path, classes: list[str]) -> np.ndarray:
    """(h, w) each pixel's position in ``classes``, or -1 for void and for any other class."""
    return _classes_in(photo.parent.parent / "GroundTruth" / f"{photo.stem}_GT.bmp", classes)


def exact_outlines(home: Path, classes: list[str]) -> dict[str, np.ndarray]:
    """By a photo's stem, a map like :func:`class_map` whose edges are exact. A copy may lack them."""
    archive, folder, ending = ARCHIVE.find(home), "SegmentationsGTHighQuality", "_HQGT.bmp"
    select = partial(files_in, folders=[folder], suffix=".bmp")
    if archive.exists():
        contents = sources.zip_contents(archive, select)
    else:
        contents = sources.folder_contents(home.glob(f"msrc/**/{folder}/*"), select)
    return {
        Path(short).name.removesuffix(ending): _classes_in(io.BytesIO(content), classes)
        for short, content in contents
        if short.endswith(ending)
    }


def _classes_in(file: Path | io.BytesIO, classes: list[str]) -> np.ndarray:
    with Image.open(file) as mask:
        levels = np.asarray(mask.convert("RGB")) // 64
    lookup = np.full((4, 4, 4), -1, dtype=np.int16)
    for index, name in enumerate(classes):
        lookup[tuple(channel // 64 for channel in COLOURS[name])] = index
    return lookup[levels[..., 0], levels[..., 1], levels[..., 2]]


def is_test(home: Path, bag_ids: Sequence[str]) -> np.ndarray:
    return np.isin(bag_ids, [Path(name).stem for name in TEST_LIST.fetch(home).read_text().split()])


SPLIT = FixedSplit(
    is_test,
    "The test photos are the 256 of Shotton et al. Two of them are identical to training photos "
    "(1_26_s = 9_10_s, 1_27_s = 9_15_s).",
)
