"""Photos: a folder, or one file. They are tagged from a network's patches, or as bags of regions."""

from __future__ import annotations

import filecmp
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.pipeline import make_pipeline

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.photos import PHOTO_SUFFIXES, Photos
from cmiml_numba.images import network
from cmiml_numba.images.bursts import photo_bursts
from cmiml_numba.images.locating import locate_tags, region_labeller
from cmiml_numba.images.maps import PhotoMaps
from cmiml_numba.images.photo_lists import listed_photos
from cmiml_numba.images.regions import PhotoRegions
from cmiml_numba.images.unreadable import unreadable_photos
from cmiml_numba.io.document_folder import text_files
from cmiml_numba.io.options import Input
from cmiml_numba.io.photo_folder import has_photos
from cmiml_numba.io.photo_tags import photo_tags
from cmiml_numba.io.photos import UnsettledTags, read_photos
from cmiml_numba.io.slides.folder import feature_files_below
from cmiml_numba.io.tables.retagging import TaggedRows
from cmiml_numba.io.tables.settings import TableSettings
from cmiml_numba.media.chain import Chain, takes
from cmiml_numba.media.medium import Medium, Options, Parts, among
from cmiml_numba.media.photo_keywords import add_predictions, apply_decisions, keywords_of
from cmiml_numba.models.photo_tagger.estimator import PhotoTagger
from cmiml_numba.report.coco import coco_file
from cmiml_numba.report.map_folder import CONTENTS, MASKS, OVERLAYS, MapFolder
from cmiml_numba.report.masks import mask_legend, write_masks
from cmiml_numba.report.review.evidence import Evidence
from cmiml_numba.report.review.photos import PICTURES, photo_evidence
from cmiml_numba.report.review.questions import Questions
from cmiml_numba.report.sections import gallery_section, map_section, suspect_sections, tag_section
from cmiml_numba.report.writer import Report, say_written
from cmiml_numba.runtime.extras import install_command
from cmiml_numba.runtime.messages import Text, option
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import check_place

_CUTTING = ("features", "segmentation", "n_regions")
_NETWORK = ("backbone", "backbone_dtype", "device", "batch_size")
_KINDS = ("things", "backdrops")
_RUNNING = ("random_state", "n_jobs", "verbose")

# A folder with so many text files, and so many for each photo, holds documents.
_FEWEST_DOCUMENTS, _TEXTS_A_PHOTO = 6, 4
_OF_OTHER_MEDIA = (".txt", ".md", ".h5", ".hdf5", ".npy")


class PhotoMedium(Medium):
    noun = "photo"
    what = "a folder of photos"
    kind = Input.PHOTOS
    takes = "photos"
    aligns_none = True
    tag_options = (
        *Medium.tag_options,
        "bag_column",
        "label_columns",
        "sheet",
        "keywords",
        "folders",
        "min_count",
    )
    id_column = "photo"
    map_files = CONTENTS
    review_files = (PICTURES,)

    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        if not path.is_dir():
            return path.suffix.lower() in PHOTO_SUFFIXES
        # Of a folder with nothing to read, the reader of photos says best what is there.
        texts = text_files(path)
        if not has_photos(path):
            return not (feature_files_below(path) or texts)
        if is_expected or len(texts) < _FEWEST_DOCUMENTS:
            return True
        # A logo among documents does not make them photos.
        return _TEXTS_A_PHOTO * sum(file.suffix.lower() in PHOTO_SUFFIXES for file in path.rglob("*")) > len(
            texts
        )

    def holds(self, items: Sequence[Any]) -> bool:
        photo = items[0][0] if isinstance(items[0], tuple) and items[0] else items[0]
        if isinstance(photo, str | os.PathLike) and Path(photo).suffix.lower() in _OF_OTHER_MEDIA:
            return False
        if isinstance(photo, str):
            is_prose = " " in photo and not re.search(r"[/\\]", photo)
            return os.path.isfile(photo) or (photo.lower().endswith(PHOTO_SUFFIXES) and not is_prose)  # noqa: PTH113
        return isinstance(photo, os.PathLike | Image.Image) or getattr(photo, "ndim", 0) == 3

    def read(self, path: Path, tags: Path | None, options: Options) -> Photos:
        if (n_files := len(feature_files_below(path))) > 1:
            advice = "for those, name a folder with no photos"
            warnings.warn(
                f"{path}: its photos are read, not its {n_files} feature files; {advice}", stacklevel=1
            )
        # Listing the photos opens none, so the unreadable ones are found later.
        listing = {name: value for name, value in options.items() if name != "skip_unreadable"}
        try:
            return read_photos(path, tags, **listing)
        except UnsettledTags as question:
            # New photos need no tags, so the question waits until a model is to learn from these.
            return question.photos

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

    def near_duplicates(self, items: Any, n_jobs: int | None) -> np.ndarray | None:
        photos = listed_photos(items)
        return photo_bursts(photos, np.ones(len(photos), dtype=bool), n_jobs)

    def encoder(self, options: Options) -> PhotoRegions:
        return PhotoRegions(**among(options, (*_CUTTING, *_NETWORK, *_RUNNING)))

    def pick(self, encoder: Any, model: Any, options: Options) -> Parts:
        advice = ""
        if encoder is None and model is None and not among(options, _CUTTING):
            if _has_network() or among(options, ("backbone", "backbone_dtype", *_KINDS)):
                model = PhotoTagger(**among(options, _RUNNING))
            else:
                advice = f"PhotoTagger would be far better, and needs torch: {install_command('deep')}"
        if takes(model) != "photos":
            return Parts(encoder or self.encoder(options), model, advice)
        if encoder is not None:
            raise ValueError(f"{type(model).__name__} takes the photos themselves, and so no encoder")
        return Parts(None, model.set_params(**among(options, (*_NETWORK, *_KINDS, "verbose"))))

    def unused(self, options: Options, parts: Parts) -> dict[str, Text]:
        if parts.encoder is None:
            return dict.fromkeys(among(options, _CUTTING), "PhotoTagger, which cuts no regions")
        unused: dict[str, Text] = {}
        for name in among(options, _KINDS):
            unused[name] = "a model of regions: it needs " + option("method", "PhotoTagger")
        for name in () if _uses_network(parts.encoder) else among(options, _NETWORK):
            unused[name] = "hand-made regions: it needs " + option("features", "dinov2")
        return unused

    def check_parts(self, chain: Chain) -> None:
        if isinstance(chain.first, PhotoTagger):
            network.check_extra()
            chain.first._checked_backbone()

    def locate(self, chain: Chain, items: Any, Y: Any) -> Iterator[PhotoMaps]:
        return locate_tags(_joined(chain), items, Y)

    def evidence(self, chain: Chain, items: Photos, questions: Questions, folder: Path) -> Evidence:
        maps: Any = ()
        if questions.bags:
            maps = self.locate(chain, items.subset(questions.bags), questions.tags_to_locate())
        return photo_evidence(questions, items, maps, folder, chain.first.n_jobs)

    def check_folder(self, folder: Path, path: Path, items: Photos) -> None:
        places = [(folder / name).resolve() for name in (MASKS, OVERLAYS)]
        for photo in items.paths:
            # A link may lead there.
            if any(map(photo.resolve().is_relative_to, places)):
                raise ValueError(f"{folder} holds an input, {photo}: choose another name for the output")

    def check_prediction(self, chain: Chain, options: Options) -> dict[str, Text]:
        if chain.encoder is None:
            return {}
        if among(options, ("maps", "coco")):
            region_labeller(_joined(chain))  # It refuses a model that cannot say where its tags are.
        return {} if _uses_network(chain.encoder.recipe_) else super().check_prediction(chain, options)

    def check_items(self, items: Photos, options: Options) -> None:
        if "xmp" in options:
            for folder in dict.fromkeys(photo.parent for photo in items.paths):
                check_place(folder)
            keywords_of(items, options)  # It finds a damaged sidecar.

    def write_prediction(self, chain: Chain, items: Photos, chosen: np.ndarray, options: Options) -> None:
        names = chain.estimator.label_names_
        if "xmp" in options:
            rules = vars(chain.estimator).get("rules_")
            paths = rules.paths if rules else [""] * len(names)
            add_predictions(items, chosen, names, dict(zip(names, paths, strict=True)), options)
        if among(options, ("maps", "coco")):
            folder = MapFolder(options["maps"], items, names) if "maps" in options else None
            # The scoring has left each photo's features in the cache, so the network does not run again.
            self._write_maps(chain, items, None, folder, options.get("coco"))
            if folder is not None:
                say_written(folder.close(f"Tags found in {items.name}"))

    def aligned_files(self, parts: Parts) -> list[str]:
        if parts.encoder is None:
            return [*CONTENTS, "audit.csv", "report.html"]
        return [*super().aligned_files(parts), MASKS, "mask_legend.csv"]

    def write_alignment(self, chain: Chain, items: Photos, report: Report, n_shown: int) -> None:
        if chain.encoder is not None:
            return super().write_alignment(chain, items, report, n_shown)
        audit = chain.estimator.audit(items.bag_ids)
        report.add(tag_section(chain.estimator.describe_tags(), self.noun), audit=audit)
        folder = MapFolder(report.path(), items, items.label_names)
        self._write_maps(chain, items, items.label_frame, folder, None)
        say_written(folder.close(f"Maps of {items.name}"))
        for section in suspect_sections(audit, items.bag_ids, folder.pictures, self.plural):
            report.add(section)
        report.add(map_section(chain.method, len(items), folder.pictures, n_shown))

    def show_alignment(
        self, model: Any, items: Photos, data: Dataset, regions: pd.DataFrame, report: Report, n_shown: int
    ) -> pd.DataFrame:
        section = gallery_section(data, type(model).__name__, model.instance_labels_, n_shown)
        report.add(section, mask_legend=mask_legend(data.label_names))
        return regions.assign(pixels=write_masks(data, model.instance_labels_, report.path(MASKS)))

    def tagged_rows(
        self, path: Path, tags: Path | None, options: Options
    ) -> tuple[Photos, TaggedRows] | None:
        if tags is None:
            return None
        photos, settings = read_photos(path, labelled=False), TableSettings.among(options)
        table, photo_of_row = photo_tags(path, photos.bag_ids, tags, settings)
        return photos, TaggedRows.of(table, photo_of_row, photos.bag_ids, settings.tag_separator)

    def plain_table_options(self, path: Path, options: Options) -> dict[str, Any]:
        return {}

    def correct_own_tags(self, items: Photos, decisions: Sequence[Path], options: Options) -> None:
        # Keywords on a few photos would take the place of the other tags.
        if items.tag_source not in ("keywords", ""):
            raise ValueError(
                f"--xmp corrects the photos' own keywords, but the tags are from {items.tag_source}"
            )
        apply_decisions(items, decisions, options)

    def _write_maps(
        self, chain: Chain, photos: Photos, Y: Any, folder: MapFolder | None, coco: Path | None
    ) -> None:
        located = progress(self.locate(chain, photos, Y), "maps", total=len(photos), unit=self.noun)
        with coco_file(coco, chain.estimator.label_names_) if coco else nullcontext() as annotations:
            for position, found in enumerate(located):
                if folder is not None:
                    folder.add(position, found)
                if annotations is not None:
                    annotations.add(photos.bag_ids[position], found)
        if coco:
            say_written(coco)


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
