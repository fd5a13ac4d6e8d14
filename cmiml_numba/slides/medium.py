"""Slides: a folder with one file of patch features each."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.file_bags import BagFile, FileBags
from cmiml_numba.data.names import are_numbered
from cmiml_numba.formats.files import read_dataset
from cmiml_numba.formats.options import Input
from cmiml_numba.media.chain import Chain
from cmiml_numba.media.medium import Encoding, Medium, Options, Reading, Showing, Writing, among
from cmiml_numba.models.base import score_table
from cmiml_numba.pages.gallery import HEAT, Gallery, View
from cmiml_numba.runtime.cluster import mapped
from cmiml_numba.runtime.progress import progress
from cmiml_numba.slides.folder import (
    encoder_features,
    feature_files_below,
    is_slides,
    list_feature_files,
    open_feature_files,
)
from cmiml_numba.slides.heat_maps import patch_side, slide_view
from cmiml_numba.slides.map_folder import CONTENTS, write_slide_folder
from cmiml_numba.slides.regions import read_regions
from cmiml_numba.tables.bag_labels import read_bag_labels
from cmiml_numba.tables.decisions import Decision
from cmiml_numba.tables.retagging import TaggedRows


class SlideReading(Reading):
    tag_options = (*Reading.tag_options, "bag_column", "label_columns", "sheet", "encoding")

    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        # For a model that takes bags, photos beside the feature files leave no doubt.
        return bool(feature_files_below(path)) if is_expected and path.is_dir() else is_slides(path)

    def files_in(self, folder: Path) -> Iterable[Path]:
        return feature_files_below(folder)

    def holds(self, items: Sequence[Any]) -> bool:
        return isinstance(items, FileBags)

    def read(self, path: Path, tags: Path | None, options: Options) -> Dataset:
        return read_dataset(path, tags, **options)

    def read_new(self, path: Path, options: Options, chain: Chain) -> tuple[Dataset | None, list[str]]:
        paths = list_feature_files(path, options.get("exclude"))
        files, failures = open_feature_files(paths, chain.first.n_features_in_)
        if not files:
            return None, failures
        names, found = getattr(chain.first, "feature_names_in_", None), encoder_features(files)
        is_of_encoder = names and names[0].endswith(":0")
        if names and found and is_of_encoder and list(names) != found:
            raise ValueError(
                f"{path} has features from {found[0][:-2]}, but the model's are from {names[0][:-2]}"
            )
        if names and not are_numbered(names) and not is_of_encoder:
            warnings.warn(f"{path}: features are matched by position, since they have no names", stacklevel=1)
        return Dataset(FileBags(list(files.values())), bag_ids=files, name=path.resolve().name), failures

    def drawn_answers(self, folder: Path, items: Dataset) -> list[Decision]:
        return read_regions(folder, items)

    def unreadable(self, items: Dataset, n_jobs: int | None) -> dict[int, str]:
        failures = {}
        for position, file in enumerate(progress(_bags(items).files, "checking", unit=self.medium.noun)):
            try:
                file.features()
                file.coordinates()
            except ValueError as error:
                failures[position] = str(error)
        return failures

    def describe(self, items: Dataset) -> list[str]:
        n_placed = sum(bool(columns) for columns in self.medium.showing.details(items))
        return [*super().describe(items), f"{n_placed} of the {len(items)} slides have coordinates"]


class SlideEncoding(Encoding):
    allows_none = aligns_none = True

    def scores(self, chain: Chain, items: Dataset, client: Any) -> np.ndarray:
        """One file at a time, so that any model can."""

        def score(file: BagFile) -> np.ndarray:
            return score_table(chain.estimator, chain.encoded(FileBags([file]).loaded()))

        rows = mapped(client, score, _bags(items).files)
        return np.vstack(list(progress(rows, "scoring", total=len(items), unit=self.medium.noun)))


class SlideShowing(Showing):
    review_files = (HEAT,)
    map_files = CONTENTS

    def details(self, items: Any) -> Iterator[dict[str, Any]]:
        for file in _bags(items).files:
            places = file.coordinates()
            yield {} if places is None else {"x": places[:, 0], "y": places[:, 1]}

    def check_folder(self, folder: Path, path: Path, items: Dataset) -> None:
        if path.is_dir() and folder.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"{folder} lies inside {path}, where its pictures would be taken for photos")

    def view(
        self, items: Any, row: int, found: Any, tags: Sequence[int], folder: Path, is_small: bool
    ) -> View:
        probabilities = found.probabilities if found else np.empty((_bags(items).sizes[row], 0))
        return slide_view(_bags(items).coordinates(row), probabilities, tags, folder)

    def patches(self, items: Any, row: int) -> View:
        coordinates = _bags(items).coordinates(row)
        if coordinates is None:
            return {}
        corners = coordinates - coordinates.min(axis=0)
        return {"patches": corners.tolist(), "side": patch_side(coordinates)}

    def write_gallery(
        self, gallery: Gallery, items: Any, located: Iterable[Any], folder: Path, options: Options
    ) -> Path:
        return write_slide_folder(gallery, _bags(items), (found.probabilities for found in located), folder)


class SlideWriting(Writing):
    def tagged_rows(self, path: Path, tags: Path | None, options: Options) -> tuple[Any, TaggedRows] | None:
        if tags is None:
            return None
        files = list_feature_files(path, options.get("exclude"))
        table = among(options, self.medium.reading.tag_options)
        rows = read_bag_labels(tags, list(files), "slide", files=list(files.values()), **table).rows
        if rows is None:
            return None
        return self.medium.reading.read(path, tags, {**options, "keep_unlisted": True}), rows


SLIDES = Medium(
    "slide",
    "a folder of slides' feature files",
    reading=SlideReading,
    encoding=SlideEncoding,
    showing=SlideShowing,
    writing=SlideWriting,
    kind=Input.SLIDES,
    parts="patches",
)


def _bags(items: Any) -> FileBags:
    return getattr(items, "bags", items)
