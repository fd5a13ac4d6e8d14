"""Which sidecars belong to a photo, and what a new one is called."""

from __future__ import annotations

import unicodedata
from collections import Counter
from pathlib import Path

from cmiml_numba.data.photos import PHOTO_SUFFIXES
from cmiml_numba.data.raw_files import RAW_SUFFIXES


class Folder:
    """The photos and sidecars of one folder, listed once."""

    def __init__(self, path: Path) -> None:
        files = sorted(path.iterdir(), reverse=True)  # a.xmp before a.XMP
        photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
        # A RAW file beside a photo of its name is the same shot, and the photo stands for both.
        developed = {_folded(photo.stem) for photo in photos}
        photos += [
            file
            for file in files
            if file.suffix.lower() in RAW_SUFFIXES and _folded(file.stem) not in developed
        ]
        self.spellings = {name for photo in photos for name in (photo.name, photo.stem)}
        self.names = {_folded(photo.name) for photo in photos}
        self.stems = Counter(_folded(photo.stem) for photo in photos)
        self.sidecars: dict[str, list[Path]] = {}
        for file in files:
            if file.suffix.lower() == ".xmp":
                self.sidecars.setdefault(_folded(file.stem), []).append(file)
        by_stem, by_name = (len(self.sidecars.keys() & names) for names in (self.stems.keys(), self.names))
        self.usual_naming = "stem" if by_stem > by_name else "full"

    def read_for(self, photo: Path) -> list[Path]:
        """The photo's sidecars, the one that prevails first."""
        # a.jpg.xmp belongs to a.jpg, and not to a.jpg.png.
        by_stem = [] if _folded(photo.stem) in self.names else self._called(photo.stem)
        return self._called(photo.name) + by_stem

    def owned_by(self, photo: Path) -> list[Path]:
        """Those of its sidecars that no other photo reads."""
        return self.read_for(photo) if self._has_own_stem(photo) else self._called(photo.name)

    def of_raw_file(self, photo: Path) -> list[Path]:
        """Such as a.NEF.xmp for a.jpg, which is the same shot."""
        suffixes = RAW_SUFFIXES if self._has_own_stem(photo) else ()
        others = [suffix for suffix in suffixes if suffix != photo.suffix.lower()]
        return [path for suffix in others for path in self._called(photo.stem + suffix)]

    def new_for(self, photo: Path, naming: str) -> Path:
        by_stem = (self.usual_naming if naming == "auto" else naming) == "stem" and self._has_own_stem(photo)
        by_stem &= not self._called(photo.stem)  # That one is a raw file's.
        return photo.with_name(f"{photo.stem if by_stem else photo.name}.xmp")

    def _has_own_stem(self, photo: Path) -> bool:
        others = self.stems[_folded(photo.stem)] - (_folded(photo.name) in self.names)
        return others < 1 and _folded(photo.stem) not in self.names

    def _called(self, name: str) -> list[Path]:
        """In any letter case, unless that spelling is another photo's."""
        found = self.sidecars.get(_folded(name), [])
        return [file for file in found if file.stem == name or file.stem not in self.spellings]


def _folded(name: str) -> str:
    # macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).casefold()
