"""Slides: a folder with one file of patch features each."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.file_bags import BagFile, FileBags
from cmiml_numba.data.names import are_numbered
from cmiml_numba.io.files import read_dataset
from cmiml_numba.io.options import Input
from cmiml_numba.io.slides.folder import (
    encoder_features,
    feature_files_below,
    is_slides,
    list_feature_files,
    open_feature_files,
)
from cmiml_numba.media.chain import Chain
from cmiml_numba.media.medium import Medium, Options, Parts, instance_probabilities
from cmiml_numba.report.slide_folder import CONTENTS, write_heat_maps
from cmiml_numba.report.writer import Report, say_written
from cmiml_numba.runtime.cluster import mapped
from cmiml_numba.runtime.messages import Text
from cmiml_numba.runtime.progress import progress


class SlideMedium(Medium):
    noun = "slide"
    what = "a folder of slides' feature files"
    kind = Input.SLIDES
    allows_none = aligns_none = True
    tag_options = (*Medium.tag_options, "bag_column", "label_columns", "sheet", "encoding")
    map_files = CONTENTS

    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        # For a model that takes bags, photos beside the feature files leave no doubt.
        return bool(feature_files_below(path)) if is_expected and path.is_dir() else is_slides(path)

    def holds(self, items: Sequence[Any]) -> bool:
        return isinstance(items, FileBags)

    def read(self, path: Path, tags: Path | None, options: Options) -> Dataset:
        return read_dataset(path, tags, **options)

    def read_new(self, path: Path, options: Options, chain: Chain) -> tuple[Dataset | None, list[str]]:
        files, failures = open_feature_files(list_feature_files(path), chain.first.n_features_in_)
        if not files:
            return None, failures
        names, own = getattr(chain.first, "feature_names_in_", None), encoder_features(files)
        is_of_encoder = names and names[0].endswith(":0")
        if names and own and is_of_encoder and list(names) != own:
            raise ValueError(
                f"{path} has features from {own[0][:-2]}, but the model's are from {names[0][:-2]}"
            )
        if names and not are_numbered(names) and not is_of_encoder:
            warnings.warn(f"{path}: features are matched by position, since they have no names", stacklevel=1)
        return Dataset(FileBags(list(files.values())), bag_ids=files, name=path.resolve().name), failures

    def unreadable(self, items: Dataset, n_jobs: int | None) -> dict[int, str]:
        failures = {}
        for position, file in enumerate(progress(_bags(items).files, "checking", unit=self.noun)):
            try:
                file.features()
                file.coordinates()
            except ValueError as error:
                failures[position] = str(error)
        return failures

    def describe(self, items: Dataset) -> list[str]:
        n_placed = sum(bool(columns) for columns in self.details(items))
        return [*super().describe(items), f"{n_placed} of the {len(items)} slides have coordinates"]

    def scores(self, chain: Chain, items: Dataset, client: Any) -> np.ndarray:
        """One file at a time, so that any model can."""

        def score(file: BagFile) -> np.ndarray:
            return chain.estimator.decision_function(chain.encoded(FileBags([file]).loaded()))

        rows = mapped(client, score, _bags(items).files)
        return np.vstack(list(progress(rows, "scoring", total=len(items), unit=self.noun)))

    def details(self, items: Any) -> Iterator[dict[str, Any]]:
        for file in _bags(items).files:
            places = file.coordinates()
            yield {} if places is None else {"x": places[:, 0], "y": places[:, 1]}

    def check_folder(self, folder: Path, path: Path, items: Dataset) -> None:
        if path.is_dir() and folder.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"{folder} lies inside {path}, where its pictures would be taken for photos")

    def check_prediction(self, chain: Chain, options: Options) -> dict[str, Text]:
        if "maps" in options and not hasattr(chain.estimator, "predict_instance_proba"):
            return {"maps": f"{chain.method}, which gives patches no probabilities"}
        return {}

    def write_prediction(self, chain: Chain, items: Dataset, chosen: np.ndarray, options: Options) -> None:
        if "maps" in options:
            model, bags = chain.estimator, _bags(items)
            by_slide = [model.predict_instance_proba(chain.encoded(bags[[k]])) for k in range(len(bags))]
            _write_maps(items, model, np.vstack(by_slide), options["maps"])

    def aligned_files(self, parts: Parts) -> list[str]:
        return [*super().aligned_files(parts), *CONTENTS]

    def show_alignment(
        self, model: Any, items: Dataset, data: Dataset, regions: pd.DataFrame, report: Report, n_shown: int
    ) -> pd.DataFrame:
        _write_maps(data, model, instance_probabilities(model), report.path())
        return regions


def _write_maps(items: Dataset, model: Any, probabilities: np.ndarray, folder: Path) -> None:
    """A class such as "normal" gets none."""
    mapped_tags = (
        np.flatnonzero(model._has_map()) if hasattr(model, "_has_map") else range(probabilities.shape[1])
    )
    names = [model.label_names_[tag] for tag in mapped_tags]
    say_written(write_heat_maps(items, probabilities[:, mapped_tags], folder, names))


def _bags(items: Any) -> FileBags:
    return getattr(items, "bags", items)
