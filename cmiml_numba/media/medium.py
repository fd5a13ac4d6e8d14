"""What a kind of data must say of itself. The defaults suit any whose items are bags of features already."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmiml_numba.catalogue.entries import Entry
from cmiml_numba.data.blocks import Blocks, bag_digests
from cmiml_numba.data.collection import Collection, tags_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.labels import bag_ids_of_frame
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.prediction import FoundInstances, Guesses, Prediction
from cmiml_numba.data.tag_table import TagTable, show_answers
from cmiml_numba.data.validation import check_bags
from cmiml_numba.formats.files import TABLE_SUFFIXES
from cmiml_numba.formats.options import Input
from cmiml_numba.media.chain import Chain, can
from cmiml_numba.models.base import score_table
from cmiml_numba.models.likeness import BagSpace, SearchSpace
from cmiml_numba.pages.gallery import PAGE, Gallery, View, answer_view, instance_view
from cmiml_numba.pages.sections import region_section
from cmiml_numba.pages.tables import probability_columns, region_table
from cmiml_numba.pages.writer import Report, say_written
from cmiml_numba.registry import MEDIA, Can
from cmiml_numba.runtime.messages import Text
from cmiml_numba.tables.decisions import Decision
from cmiml_numba.tables.retagging import TaggedRows

# Keyword arguments by name, or the command's flags under those names. Only those that were given are there.
Options = Mapping[str, Any]


class Parts(NamedTuple):
    """What is to be fitted."""

    encoder: Any  # from items to bags; None if the model takes the items themselves
    model: Any  # None leaves it to the evidence
    advice: str = ""  # what would be better


class _Part:
    def __init__(self, medium: Medium) -> None:
        self.medium = medium


class Reading(_Part):
    """From a path to a collection. ``cm.read`` and the commands call it."""

    # Options that serve only to read tags, and so do nothing for new items.
    tag_options: Sequence[str] = (
        "labels",
        "tag_separator",
        "uncertain",
        "key_column",
        "labels_sheet",
        "group_column",
    )

    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        """Whether ``path`` is of this medium. If a model needs it, it ``is_expected``, and less will do."""
        raise NotImplementedError

    def files_in(self, folder: Path) -> Iterable[Path]:
        """The files of this medium in and below a folder, which may also hold those of others."""
        return ()

    def holds(self, items: Sequence[Any]) -> bool:
        """Whether a user's plain list is of this medium."""
        return False

    def read(self, path: Path, tags: Path | None, options: Options) -> Collection:
        raise NotImplementedError

    def read_new(self, path: Path, options: Options, chain: Chain) -> tuple[Collection | None, list[str]]:
        """The items that a model can score, or None; and a line on each file that it cannot."""
        return self.read(path, None, {**options, "labelled": False}), []

    def tags(self, items: Any, Y: Any, verified: Any, original: Any) -> TagTable:
        """The table that the arguments of a fit stand for."""
        return tags_of(items, Y, verified, original)

    def drawn_answers(self, folder: Path, items: Any) -> list[Decision]:
        """The answers about instances that the regions in a folder stand for."""
        raise NotImplementedError

    def has_named_columns(self, path: Path, options: Options) -> bool:
        """Whether the items' ids stand in a column with a name, which a model may remember."""
        return path.suffix.lower() in TABLE_SUFFIXES and options.get("header", True)

    def unreadable(self, items: Any, n_jobs: int | None) -> dict[int, str]:
        """By position, a line on each item that would stop a fit."""
        return {}

    def sizes(self, items: Any) -> np.ndarray:
        """(n_items,) how many instances each has."""
        return items.bags.sizes

    def describe(self, items: Any) -> list[str]:
        """Some lines on what was read, but for the tags."""
        sizes, names = items.bags.sizes, items.feature_names
        shown = names if len(names) < 9 else [*names[:4], "...", *names[-3:]]
        span = f"{sizes.min()} to {sizes.max()} a {self.medium.noun}"
        lines = [
            f"{len(items)} {self.medium.plural}, {sizes.sum()} {self.medium.parts} ({span})",
            f"{len(names)} features: {', '.join(shown)}",
        ]
        if items.instance_labels is not None:
            lines.append(f"{np.count_nonzero(items.instance_labels >= 0)} instances have a known label")
        if items.instance_tags is not None:
            lines.append(f"{items.instance_tags.any(axis=1).sum()} instances are known to have a tag")
        return lines

    def like(self, test: Any, train: Any, path: Path) -> Any:
        """The items read from ``path``, as a model of ``train`` takes them."""
        return test

    def clashes(self, train: Any, test: Any, path: Path) -> list[str]:
        """The test items whose row in a shared table of tags also serves a different training item."""
        digests = self.medium.encoding.digests
        known = dict(zip(map(str.strip, train.bag_ids), digests(train), strict=True))
        return [
            f"{self.medium.noun} {name!r} of {path}"
            for name, digest in zip(map(str.strip, test.bag_ids), digests(test), strict=True)
            if known.get(name, digest) != digest
        ]


class Encoding(_Part):
    """From items to what a model takes. ``AutoTagger``, the evaluation and search call it."""

    allows_none = False  # whether a named method may leave instances untagged
    aligns_none = False  # and whether it may when it is asked only for the instances

    def near_duplicates(self, items: Any, n_jobs: int | None) -> np.ndarray | None:
        """(n_items,) a number that near-identical items share; None if there are none."""
        return None

    def digests(self, items: Any) -> np.ndarray:
        """(n_items,) a number by which each is known again, under any name."""
        return bag_digests(check_bags(items))

    def encoder(self, options: Options) -> Any:
        """An unfitted transformer from items to bags, or None if they are bags."""
        return None

    def pick(self, encoder: Any, model: Any, options: Options) -> Parts:
        """The given parts, with the best of this medium in place of a None."""
        return Parts(encoder or self.encoder(options), model)

    def unused(self, options: Options, parts: Parts) -> dict[str, Text]:
        """Those ``options`` that do nothing for these parts, each with what it does not apply to."""
        return {}

    def check_parts(self, chain: Chain) -> None:
        """Name a missing extra before any long work."""

    def as_bags(self, items: Any, encoder: Any) -> Dataset:
        """An unfitted encoder is left so: a copy is fitted on these items."""
        if encoder is None:
            return items
        data = encoder.dataset(items)
        data.name = items.name
        return data

    def scores(self, chain: Chain, items: Any, client: Any) -> np.ndarray:
        """(n_items, n_labels), from a Dask ``client``'s workers if there is one."""
        if client is None:
            return score_table(chain.estimator, chain.encoded(items))
        parts = Partitions._spread(client, Dataset(items.bags))
        return parts.stack(lambda bags: score_table(chain.estimator, chain.encoded(bags)))

    def search_space(self, items: Any, options: Options) -> SearchSpace:
        return BagSpace(items.bags)

    def with_seeds(self, encoder: Any, bags: Any, Y: Any) -> Any:
        """``Y``, with a first guess at each new tag, if the fitted ``encoder`` knows words."""
        return Y


class Showing(_Part):
    """Where the tags lie, for ``locate``, the galleries and the review page."""

    # The files and folders that --maps writes, and that the review page needs beside it.
    map_files: Sequence[str] = (PAGE,)
    review_files: Sequence[str] = ()

    def locate(self, chain: Chain, items: Any, Y: Any) -> Iterator[Any]:
        """One result an item, for the tags ``Y`` or else the predicted ones."""
        return self._found(chain, items, Y, None)

    def places(self, chain: Chain, items: Any, prediction: Prediction) -> Iterator[Any]:
        """As :meth:`locate`, for the tags that the ``prediction`` gives, and no others."""
        return self._found(chain, items, prediction.told, prediction.is_given)

    def _found(self, chain: Chain, items: Any, Y: Any, shown: np.ndarray | None) -> Iterator[FoundInstances]:
        model = chain.estimator
        if not hasattr(model, "predict_instance_proba"):
            raise ValueError(f"{chain.method} gives instances no probabilities, so it locates no tags")
        bags = check_bags(chain.encoded(items))
        given = model._given_tags(Y, len(bags))
        ids = items.bag_ids if isinstance(items, Collection) else bag_ids_of_frame(Y) or range(len(bags))
        details = self.details(items)
        evidence = iter(items.tags.evidence if isinstance(items, Collection) else ())

        def results() -> Iterator[FoundInstances]:
            for block in Blocks(bags):
                block_tags = given[block.run]
                tags = (
                    model._given_or_predicted(block.bags, block_tags) if shown is None else shown[block.run]
                )
                by_bag = np.split(model.predict_instance_proba(block.bags, block_tags), block.offsets[1:-1])
                for bag_id, row, probabilities in zip(ids[block.run], tags, by_bag, strict=True):
                    show_answers(probabilities, next(evidence, {}), model.label_names_)
                    names = list(compress(model.label_names_, row))
                    yield FoundInstances(bag_id, model.label_names_, names, probabilities, next(details, {}))

        return results()

    def details(self, items: Any) -> Iterator[dict[str, Any]]:
        """For each item, columns that say what its instances are."""
        return iter(())

    def view(
        self, items: Any, row: int, found: Any, tags: Sequence[int], folder: Path, is_small: bool
    ) -> View:
        """What a page in ``folder`` needs to draw these ``tags`` on an item.

        ``found`` is from :meth:`locate`, or None if there are no ``tags``.
        """
        return instance_view(found.probabilities if found else items.bags[row][:, :0], tags)

    def patches(self, items: Any, row: int) -> View:
        """What a view needs besides, so that a click on its picture finds an instance."""
        return {}

    def views(self, chain: Chain, items: Any, Y: pd.DataFrame, folder: Path, is_small: bool) -> list[View]:
        """Each item's view of its tags in ``Y``, whether or not it truly has them."""
        tags = [np.flatnonzero(row).tolist() for row in Y.to_numpy()]
        located = enumerate(self.locate(chain, items, Y))
        return [
            self.view(items, row, found, tags[row], folder, is_small) | answer_view(items.tags, row, list(Y))
            for row, found in located
        ]

    def write_gallery(
        self, gallery: Gallery, items: Any, located: Iterable[Any], folder: Path, options: Options
    ) -> Path:
        """The page, and whatever else this medium puts beside it."""
        views = [
            self.view(items, row, found, gallery.drawn(row), folder, False)
            | answer_view(items.tags, row, gallery.label_names)
            for row, found in enumerate(located)
        ]
        return gallery.write(views, folder)

    def check_folder(self, folder: Path, path: Path, items: Any) -> None:
        """Refuse to write pictures into ``folder`` if they could be mixed with the items at ``path``."""

    def check_prediction(self, chain: Chain, options: Options) -> dict[str, Text]:
        """Those ``options`` of ``cmiml predict`` that this model cannot serve, as in :meth:`unused`."""
        unused: dict[str, Text] = {}
        if "maps" in options and not hasattr(chain.estimator, "predict_instance_proba"):
            unused["maps"] = f"{chain.method}, which gives instances no probabilities"
        if chain.encoder is None:
            unused |= dict.fromkeys(among(options, ("device", "batch_size")), "a model that has no backbone")
        return unused

    def with_side_files(
        self, chain: Chain, items: Any, located: Iterable[Any], options: Options
    ) -> Iterator[Any]:
        """The results of :meth:`locate`, which are written to the files in ``options`` as they pass."""
        return iter(located)

    def aligned_files(self, parts: Parts) -> list[str]:
        return ["regions.csv", "audit.csv", "report.html", *self.map_files]

    def write_alignment(
        self, chain: Chain, items: Any, gallery: Gallery, report: Report, options: Options
    ) -> None:
        """The gallery and the tables of what the fit found in its own training ``items``."""
        model = chain.estimator
        data = self.medium.encoding.as_bags(items, chain.encoder)
        regions = region_table(data, model.instance_labels_)
        if can(model, Can.AUDIT):
            overlap = can(model, Can.OVERLAP)
            regions = regions.join(
                probability_columns(data, model.instance_labels_, model.instance_probabilities_, overlap)
            )
        regions = self.show_alignment(chain, items, data, regions, report, options)
        counts = self.instance_counts(model, data)
        section = region_section(data, model.instance_labels_, counts, self.medium.plural, self.medium.parts)
        report.add(section, regions=regions)
        say_written(
            self.write_gallery(gallery, items, self.aligned(chain, items, data), report.path(), options)
        )

    def instance_counts(self, model: Any, data: Dataset) -> np.ndarray:
        """(n_labels,) how many of the training instances have each tag."""
        return np.bincount(model.instance_labels_ + 1, minlength=len(data.label_names) + 1)[1:]

    def aligned(self, chain: Chain, items: Any, data: Dataset) -> Iterable[Any]:
        """As :meth:`locate`, for the training ``items``, whose bags are ``data``."""
        by_bag = np.split(instance_probabilities(chain.estimator), data.bags.offsets[1:-1])
        return (
            FoundInstances(bag_id, data.label_names, [], probabilities)
            for bag_id, probabilities in zip(data.bag_ids, by_bag, strict=True)
        )

    def show_alignment(
        self, chain: Chain, items: Any, data: Dataset, regions: pd.DataFrame, report: Report, options: Options
    ) -> pd.DataFrame:
        """Write this medium's own files of the instances. Returns ``regions``, perhaps with more columns."""
        return regions


class Writing(_Part):
    """Predictions and corrections, written to the user's own kinds of file."""

    id_column = "bag"  # of a new table of tags

    def check_items(self, items: Any, options: Options) -> None:
        """Refuse now what :meth:`write_prediction` would refuse after the long work."""

    def write_prediction(self, chain: Chain, items: Any, prediction: Prediction, options: Options) -> None:
        """Write what the ``options`` ask for beside the table."""

    def tagged_rows(self, path: Path, tags: Path | None, options: Options) -> tuple[Any, TaggedRows] | None:
        """The items without their labels, and where those stand in the user's table, if it has one."""
        return None

    def is_written_whole(self, path: Path, tags: Path | None) -> bool:
        """Whether corrected tags go into a new data file, and not into a new table of tags."""
        return False

    def plain_table_options(self, path: Path, options: Options) -> dict[str, Any]:
        """How the items are read beside a new table of tags, whose ids are in ``id_column``."""
        return {**options, "bag_column": "bag"}

    def check_name(self, tag: str) -> None:
        """Refuse a new tag that the user's files could not hold."""
        if not (tag.strip() and tag.isprintable() and len(tag) <= 200):
            raise ValueError("a tag needs a name of at most 200 printable characters")

    def holds_own_tags(self, items: Any) -> bool:
        """Whether the tags are stored with each item, as a photo's keywords are, and not in a table."""
        return False

    def plan_own_tags(
        self, items: Any, answers: Sequence[Decision], guesses: Guesses | None, options: Options
    ) -> list[Entry]:
        """The changes to those tags. Nothing is written."""
        raise NotImplementedError

    def follow_moves(self, entries: Sequence[Entry], folder: Path) -> None:
        """Point the recorded changes of moved items at their new places within the ``folder``."""


class Medium:
    """A kind of data, as four parts. Only its ``reading`` must be its own. List it in ``registry.MEDIA``."""

    def __init__(
        self,
        noun: str,
        what: str,
        reading: type[Reading],
        encoding: type[Encoding] = Encoding,
        showing: type[Showing] = Showing,
        writing: type[Writing] = Writing,
        kind: Input = Input.FILE,
        takes: str = "bags",
        parts: str = "instances",
    ) -> None:
        self.noun = noun
        self.plural = noun + "s"
        self.parts = parts  # what its users call the instances
        self.what = what  # for messages
        self.kind = kind  # selects the options that apply
        self.takes = takes  # as in ``registry.Entry``
        self.reading = reading(self)
        self.encoding = encoding(self)
        self.showing = showing(self)
        self.writing = writing(self)


def among(options: Options, names: Sequence[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def instance_probabilities(model: Any) -> np.ndarray:
    """(n_instances, n_labels) of the training instances; 0 and 1 from a method that has no probabilities."""
    if can(model, Can.AUDIT):
        return model.instance_probabilities_
    return (model.instance_labels_[:, None] == np.arange(len(model.label_names_))).astype(float)


def medium_named(name: str) -> Medium:
    """By its name in the registry, so that no medium imports another."""
    return resolve_name(MEDIA[name])
