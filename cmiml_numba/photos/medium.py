"""Photos: a folder, or one file. They are tagged from a network's patches, or as bags of regions."""

import filecmp
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.pipeline import make_pipeline

from cmiml_numba.catalogue.entries import Entry
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.prediction import Guesses, Prediction
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.formats.options import Input
from cmiml_numba.media.chain import Chain, takes
from cmiml_numba.media.medium import (
    Encoding,
    Medium,
    Options,
    Parts,
    Reading,
    Showing,
    Writing,
    among,
    instance_probabilities,
    medium_named,
)
from cmiml_numba.models.likeness import SearchSpace
from cmiml_numba.pages.gallery import PICTURES, Gallery, View
from cmiml_numba.pages.tables import write_result
from cmiml_numba.pages.writer import Report, say_written
from cmiml_numba.photos.collection import Photos, listed_photos, photo_digests
from cmiml_numba.photos.drawing.coco import coco_file
from cmiml_numba.photos.drawing.map_folder import CONTENTS, MASKS, OVERLAYS, MapFolder
from cmiml_numba.photos.drawing.region_labels import mask_legend, write_masks
from cmiml_numba.photos.drawing.views import photo_view
from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.glances import photo_bursts, unreadable_photos
from cmiml_numba.photos.encoding.locating import locate_in_regions, locate_tags, region_labeller, region_maps
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.photos.keywords.history import follow_moves
from cmiml_numba.photos.keywords.planning import checked_names
from cmiml_numba.photos.keywords.reading import keyword_labels, tags_of_photos
from cmiml_numba.photos.keywords.results import keywords_of, plan_keywords
from cmiml_numba.photos.pixels.files import PHOTO_SUFFIXES, RAW_SUFFIXES
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.photos.reading.folder import photos_below
from cmiml_numba.photos.reading.photos import UnsettledTags, read_photos
from cmiml_numba.photos.reading.tag_rows import photo_tags
from cmiml_numba.photos.tagger.estimator import PhotoTagger
from cmiml_numba.runtime.extras import install_command
from cmiml_numba.runtime.messages import Text, option
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import check_place
from cmiml_numba.runtime.threads import map_on_threads
from cmiml_numba.tables.decisions import Decision
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings

_CUTTING = ("features", "segmentation", "n_regions")
_NETWORK = ("backbone", "backbone_dtype", "device", "batch_size")
_JOINT = ("joint_model", "detector", "segmenter", "quick")
# These are PhotoTagger's alone.
_OF_MAPS = ("things", "backdrops", *_JOINT)
_RUNNING = ("random_state", "n_jobs", "verbose")

# A folder with so many text files, and so many for each photo, holds documents.
_FEWEST_DOCUMENTS, _TEXTS_A_PHOTO = 6, 4
_OF_OTHER_MEDIA = (".txt", ".md", ".h5", ".hdf5", ".npy")


class PhotoReading(Reading):
    tag_options = (
        *Reading.tag_options,
        "bag_column",
        "label_columns",
        "sheet",
        "keywords",
        "folders",
        "min_count",
    )

    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        if not path.is_dir():
            return path.suffix.lower() in (*PHOTO_SUFFIXES, *RAW_SUFFIXES)
        # Of a folder with nothing to read, the reader of photos says best what is there.
        texts = list(medium_named("text").reading.files_in(path))
        if not any(photos_below(path)):
            return not (_feature_files(path) or texts)
        if is_expected or len(texts) < _FEWEST_DOCUMENTS:
            return True
        # A logo among documents does not make them photos.
        return _TEXTS_A_PHOTO * sum(file.suffix.lower() in PHOTO_SUFFIXES for file in path.rglob("*")) > len(
            texts
        )

    def files_in(self, folder: Path) -> Iterable[Path]:
        return photos_below(folder)

    def holds(self, items: Sequence[Any]) -> bool:
        photo = items[0][0] if isinstance(items[0], tuple) and items[0] else items[0]
        if isinstance(photo, str | os.PathLike) and Path(photo).suffix.lower() in _OF_OTHER_MEDIA:
            return False
        if isinstance(photo, str):
            is_prose = " " in photo and not re.search(r"[/\\]", photo)
            return os.path.isfile(photo) or (photo.lower().endswith(PHOTO_SUFFIXES) and not is_prose)  # noqa: PTH113
        return isinstance(photo, os.PathLike | Image.Image) or getattr(photo, "ndim", 0) == 3

    def read(self, path: Path, tags: Path | None, options: Options) -> Photos:
        if (n_files := len(_feature_files(path))) > 1:
            advice = "for those, name a folder with no photos"
            warnings.warn(
                f"{path}: its photos are read, not its {n_files} feature files; {advice}", stacklevel=1
            )
        # Listing the photos opens none, so the unreadable ones are found later.
        listing = {name: value for name, value in options.items() if name != "skip_unreadable"}
        if listing.pop("own_tags", False):
            # A library's tags stay its keywords, however few there are and whatever its folders are called.
            photos = read_photos(path, labelled=False, exclude=options.get("exclude"))
            table = keyword_labels(path, photos.bag_ids, options.get("encoding", "utf-8-sig"), (ValueError,))
            return replace(photos, tags=table, tag_source="keywords")
        try:
            return read_photos(path, tags, **listing)
        except UnsettledTags as question:
            # New photos need no tags, so the question waits until a model is to learn from these.
            return question.photos

    def tags(self, items: Any, Y: Any, verified: Any, original: Any) -> TagTable:
        return tags_of_photos(items, Y, verified, original)

    def unreadable(self, items: Photos, n_jobs: int | None) -> dict[int, str]:
        return unreadable_photos(items.paths, n_jobs=n_jobs, verbose=1)

    def describe(self, items: Photos) -> list[str]:
        return [f"{len(items)} photos" + f", tagged by {items.tag_source}" * bool(items.tag_source)]

    def clashes(self, train: Photos, test: Photos, path: Path) -> list[str]:
        return [
            str(photo)
            for row, photo in test.path_of_row.items()
            if row in train.path_of_row and not filecmp.cmp(photo, train.path_of_row[row], shallow=False)
        ]


class PhotoEncoding(Encoding):
    aligns_none = True

    def near_duplicates(self, items: Any, n_jobs: int | None) -> np.ndarray | None:
        return photo_bursts(listed_photos(items), n_jobs)

    def digests(self, items: Any) -> np.ndarray:
        return photo_digests(listed_photos(items))

    def encoder(self, options: Options) -> PhotoRegions:
        return PhotoRegions(**among(options, (*_CUTTING, *_NETWORK, *_RUNNING)))

    def pick(self, encoder: Any, model: Any, options: Options) -> Parts:
        advice = ""
        if encoder is None and model is None and not among(options, _CUTTING):
            if _has_network() or among(options, ("backbone", "backbone_dtype", *_OF_MAPS)):
                model = PhotoTagger(**among(options, _RUNNING))
            else:
                advice = f"PhotoTagger would be far better, and needs torch: {install_command('deep')}"
        if takes(model) != "photos":
            return Parts(encoder or self.encoder(options), model, advice)
        if encoder is not None:
            raise ValueError(f"{type(model).__name__} takes the photos themselves, and so no encoder")
        return Parts(None, model.set_params(**among(options, (*_NETWORK, *_OF_MAPS, "verbose"))))

    def unused(self, options: Options, parts: Parts) -> dict[str, Text]:
        if parts.encoder is None:
            return dict.fromkeys(among(options, _CUTTING), "PhotoTagger, which cuts no regions")
        unused: dict[str, Text] = {}
        for name in among(options, (*_OF_MAPS, "new_tags")):
            unused[name] = "a model of regions: it needs " + option("method", "PhotoTagger")
        for name in () if _uses_network(parts.encoder) else among(options, _NETWORK):
            unused[name] = "hand-made regions: it needs " + option("features", "dinov2")
        return unused

    def check_parts(self, chain: Chain) -> None:
        if isinstance(chain.first, PhotoTagger):
            network.check_extra()
            chain.first._networks()

    def scores(self, chain: Chain, items: Any, client: Any) -> np.ndarray:
        if client is not None:
            chain.estimator._index(listed_photos(items), client)
        return super().scores(chain, items, None)

    def search_space(self, items: Any, options: Options) -> SearchSpace:
        return PhotoTagger(**among(options, (*_NETWORK, *_JOINT, *_RUNNING)))._search_space(
            listed_photos(items), options.get("client")
        )


class PhotoShowing(Showing):
    map_files = CONTENTS
    review_files = (PICTURES,)

    def locate(self, chain: Chain, items: Any, Y: Any) -> Iterator[PhotoMaps]:
        return locate_tags(_joined(chain), items, Y)

    def places(self, chain: Chain, items: Photos, prediction: Prediction) -> Iterator[PhotoMaps]:
        if chain.encoder is None:
            return chain.estimator._maps_of(items.paths, prediction.is_given, prediction.probabilities)
        return locate_in_regions(_joined(chain), items.paths, prediction.told, prediction.is_given)

    def view(
        self, items: Any, row: int, found: Any, tags: Sequence[int], folder: Path, is_small: bool
    ) -> View:
        return photo_view(items.paths[row], found, tags, folder, is_small)

    def views(self, chain: Chain, items: Any, Y: pd.DataFrame, folder: Path, is_small: bool) -> list[View]:
        """A small view has no outline, which would take the network."""
        located = repeat(None, len(items)) if is_small else self.locate(chain, items, Y)
        tags = [np.flatnonzero(row).tolist() for row in Y.to_numpy()]
        return [
            view
            for _, view in self._viewed(
                items, located, tags.__getitem__, folder, is_small, chain.first.n_jobs
            )
        ]

    def write_gallery(
        self, gallery: Gallery, items: Photos, located: Iterable[Any], folder: Path, options: Options
    ) -> Path:
        files = MapFolder(folder, items.bag_ids, gallery.label_names, bool(options.get("masks")))
        views = []
        for row, (found, view) in enumerate(
            self._viewed(items, located, gallery.drawn, folder, False, options.get("n_jobs"))
        ):
            views.append(view)
            if found is not None:
                files.add(row, found, view["picture"])
        if gallery.has_map.any():
            files.close()
        return gallery.write(views, folder)

    def check_folder(self, folder: Path, path: Path, items: Photos) -> None:
        places = [(folder / name).resolve() for name in (MASKS, OVERLAYS, PICTURES)]
        for photo in items.paths:
            # A link may lead there.
            if any(map(photo.resolve().is_relative_to, places)):
                raise ValueError(f"{folder} holds an input, {photo}: choose another name for the output")

    def check_prediction(self, chain: Chain, options: Options) -> dict[str, Text]:
        if chain.encoder is None:
            return {}
        if among(options, ("maps", "coco")):
            region_labeller(_joined(chain))  # It refuses a model that cannot say where its tags are.
        idle = () if _uses_network(chain.encoder.recipe_) else among(options, ("device", "batch_size"))
        return dict.fromkeys(idle, "a model that has no backbone")

    def with_side_files(
        self, chain: Chain, items: Photos, located: Iterable[Any], options: Options
    ) -> Iterator[Any]:
        if "coco" not in options:
            yield from located
            return
        with coco_file(options["coco"], chain.estimator.label_names_) as annotations:
            for bag_id, found in zip(items.bag_ids, located, strict=True):
                annotations.add(bag_id, found)
                yield found
        say_written(options["coco"])

    def aligned_files(self, parts: Parts) -> list[str]:
        if parts.encoder is None:
            return [*CONTENTS, "audit.csv", "report.html"]
        return [*super().aligned_files(parts), "mask_legend.csv"]

    def write_alignment(
        self, chain: Chain, items: Photos, gallery: Gallery, report: Report, options: Options
    ) -> None:
        if chain.encoder is not None:
            return super().write_alignment(chain, items, gallery, report, options)
        located = self.locate(chain, items, items.label_frame)
        return say_written(self.write_gallery(gallery, items, located, report.path(), options))

    def aligned(self, chain: Chain, items: Photos, data: Dataset) -> Iterable[PhotoMaps]:
        by_bag = np.split(instance_probabilities(chain.estimator), data.bags.offsets[1:-1])
        for path, row, probabilities in zip(items.paths, items.labels, by_bag, strict=True):
            yield region_maps(chain.encoder, path, items.label_names, np.flatnonzero(row == 1), probabilities)

    def show_alignment(
        self,
        chain: Chain,
        items: Photos,
        data: Dataset,
        regions: pd.DataFrame,
        report: Report,
        options: Options,
    ) -> pd.DataFrame:
        write_result(mask_legend(data.label_names), report.path("mask_legend.csv"))
        return regions.assign(pixels=write_masks(data, chain.estimator.instance_labels_, report.path(MASKS)))

    def _viewed(
        self,
        items: Photos,
        located: Iterable[Any],
        tags_of: Callable[[int], Sequence[int]],
        folder: Path,
        is_small: bool,
        n_jobs: int | None,
    ) -> Iterable[tuple[Any, View]]:
        """Each photo's maps, with its view."""

        def viewed(numbered: tuple[int, Any]) -> tuple[Any, View]:
            row, found = numbered
            return found, self.view(items, row, found, tags_of(row), folder, is_small)

        results = map_on_threads(viewed, enumerate(located), n_jobs)
        return progress(results, "pictures", total=len(items), unit=self.medium.noun)


class PhotoWriting(Writing):
    id_column = "photo"

    def check_items(self, items: Photos, options: Options) -> None:
        if "xmp" in options:
            for folder in dict.fromkeys(photo.parent for photo in items.paths):
                check_place(folder)
            keywords_of(items, options)  # It finds a damaged sidecar.

    def tagged_rows(
        self, path: Path, tags: Path | None, options: Options
    ) -> tuple[Photos, TaggedRows] | None:
        if tags is None:
            return None
        settings = TableSettings.among(options)
        photos = read_photos(path, labelled=False, exclude=settings.exclude)
        table, photo_of_row = photo_tags(path, photos.bag_ids, tags, settings)
        return photos, TaggedRows.of(table, photo_of_row, photos.bag_ids, settings.tag_separator)

    def plain_table_options(self, path: Path, options: Options) -> dict[str, Any]:
        return among(options, ["exclude"])

    def check_name(self, tag: str) -> None:
        super().check_name(tag)
        checked_names([tag])

    def holds_own_tags(self, items: Photos) -> bool:
        # Otherwise keywords on a few photos would take the place of the other tags.
        return items.tag_source in ("keywords", "")

    def plan_own_tags(
        self, items: Photos, answers: Sequence[Decision], guesses: Guesses | None, options: Options
    ) -> list[Entry]:
        return plan_keywords(items, answers, guesses, options)

    def follow_moves(self, entries: Sequence[Entry], folder: Path) -> None:
        follow_moves(entries, folder)


PHOTOS = Medium(
    "photo",
    "a folder of photos",
    reading=PhotoReading,
    encoding=PhotoEncoding,
    showing=PhotoShowing,
    writing=PhotoWriting,
    kind=Input.PHOTOS,
    takes="photos",
    parts="regions",
)


def _feature_files(folder: Path) -> list[Path]:
    return list(medium_named("slides").reading.files_in(folder))


def _has_network() -> bool:
    try:
        network.check_extra()
    except ImportError:
        return False
    return True


def _uses_network(regions: Any) -> bool:
    """Of a ``PhotoRegions``, or of its fitted recipe."""
    return regions.features == "dinov2" or regions.segmentation == "patches"


def _joined(chain: Chain) -> Any:
    return make_pipeline(*chain.transformers, chain.estimator) if chain.transformers else chain.estimator
