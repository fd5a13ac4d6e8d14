"""The CMIML paper's data sets that cannot be downloaded. Their names say how to run a copy of one's own."""

from pathlib import Path
from typing import NoReturn

from data_loaders.named_set import NamedSet
from data_loaders.sources import DataUnavailableError


def _unavailable(name: str, published_as: str, summary: str, credit: str, advice: str) -> NamedSet:
    def read(home: Path) -> NoReturn:
        raise DataUnavailableError(
            f"{published_as} cannot be downloaded. {advice} Put the photos in a folder, and write a table "
            "with a column of file names and a 0/1 column for each label. Then run: "
            f"cmiml evaluate {name}/ --tags {name}.csv --method CMIMLCV --out results/{name}"
        )

    return NamedSet(name, read, summary, credit, published_as, is_present=lambda home: False)


SETS = [
    _unavailable(
        "iaps",
        "IAPS",
        "396 photos, 8 emotions; given out on request only",
        "IAPS: Lang, Bradley and Cuthbert, 1999. On request; keep to the terms that come with it.",
        "Request it from its makers at the University of Florida; the emotion labels are those of Mikels "
        "et al., 2005. The data set abstract-paintings has the same eight emotions and needs no request.",
    ),
    _unavailable(
        "msra-mm",
        "MSRA-MM",
        "web photos, 100 labels; no public copy is known",
        "MSRA-MM 2.0: Li, Wang and Hua, ICDM Workshops 2009. Keep to the terms that come with it.",
        "No public copy is known: ask Microsoft Research Asia for MSRA-MM 2.0. The CMIML paper draws 2000 "
        "of its annotated photos at random.",
    ),
]
