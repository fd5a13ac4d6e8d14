"""Documents: a table with a column of text, or a folder of text files. An instance is a passage."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.collection import Collection
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.near_duplicates import content_digests
from cmiml_numba.data.prediction import Prediction
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.formats.files import TABLE_SUFFIXES
from cmiml_numba.formats.options import Input
from cmiml_numba.media.chain import Chain, can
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
)
from cmiml_numba.models.likeness import SearchSpace
from cmiml_numba.models.tag_table.new_tags import with_seeds
from cmiml_numba.pages.gallery import View, instance_view, marked_instances
from cmiml_numba.pages.tables import write_result
from cmiml_numba.pages.writer import Report, say_written
from cmiml_numba.registry import Can
from cmiml_numba.runtime.extras import install_command
from cmiml_numba.runtime.messages import Text
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.text import network
from cmiml_numba.text.collection import Documents, document_copies, passages_of, text_fingerprint
from cmiml_numba.text.finding import DocumentSpace, passage_table
from cmiml_numba.text.folder import SUFFIXES, folder_tags, read_document_folder, text_files
from cmiml_numba.text.passages import WORDS, TextPassages
from cmiml_numba.text.table import documents_and_tags, has_prose, names_text, read_documents

# Each of these options is meant for a table of instances.
_OF_INSTANCES = {"feature_columns", "instance_label_column", "header", "decimal"}
# Of a longer document, a page holds the start and the passages that it marks.
_MOST_CHARACTERS, _SMALL_CHARACTERS = 20_000, 1500


class DocumentReading(Reading):
    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        if path.is_dir():
            return bool(text_files(path))
        if path.suffix.lower() == ".md":
            return True
        if "text_column" in options:
            return True
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return False
        may_be_text = not options.keys() & _OF_INSTANCES
        return is_expected or (may_be_text and has_prose(path, TableSettings.among(options)))

    def files_in(self, folder: Path) -> Iterable[Path]:
        return text_files(folder)

    def holds(self, items: Sequence[Any]) -> bool:
        first = items[0]
        return isinstance(first[0] if isinstance(first, list | tuple) and first else first, str)

    def read(self, path: Path, tags: Path | None, options: Options) -> Documents:
        return read_documents(path, tags, **options)

    def read_new(self, path: Path, options: Options, chain: Chain) -> tuple[Collection | None, list[str]]:
        settings = TableSettings.among(options)
        # A .txt file may be a table, or one document.
        if path.suffix.lower() in SUFFIXES and not settings.text_column and not names_text(path, settings):
            return read_document_folder(path, None, settings), []
        return super().read_new(path, options, chain)

    def has_named_columns(self, path: Path, options: Options) -> bool:
        is_plain = path.suffix.lower() in SUFFIXES and not names_text(path, TableSettings.among(options))
        return super().has_named_columns(path, options) and not is_plain

    def sizes(self, items: Documents) -> np.ndarray:
        return np.array([len(passages) for passages in items.passages])

    def describe(self, items: Documents) -> list[str]:
        sizes = self.sizes(items)
        return [f"{len(items)} documents, {sum(sizes)} passages ({min(sizes)} to {max(sizes)} a document)"]


class DocumentEncoding(Encoding):
    allows_none = aligns_none = True

    def near_duplicates(self, items: Any, n_jobs: int | None) -> np.ndarray | None:
        return document_copies(passages_of(items))

    def digests(self, items: Any) -> np.ndarray:
        return content_digests(map(text_fingerprint, passages_of(items)))

    def encoder(self, options: Options) -> TextPassages:
        default: dict[str, Any] = {} if network.is_installed() else {"encoder": WORDS}
        return TextPassages(**default | among(options, ("encoder", "device", "batch_size", "verbose")))

    def pick(self, encoder: Any, model: Any, options: Options) -> Parts:
        is_chosen = encoder is not None or "encoder" in options or network.is_installed()
        advice = f"A sentence encoder would also know what words mean: {install_command('deep')}"
        return Parts(encoder or self.encoder(options), model, "" if is_chosen else advice)

    def search_space(self, items: Any, options: Options) -> SearchSpace:
        encoder = self.encoder(options)
        return DocumentSpace(encoder, encoder.fit_transform(items))

    def with_seeds(self, encoder: Any, bags: Any, Y: Any) -> Any:
        return with_seeds(Y, lambda: DocumentSpace(encoder, bags)) if isinstance(encoder, TextPassages) else Y


class DocumentShowing(Showing):
    def details(self, items: Any) -> Iterator[dict[str, Any]]:
        return ({"text": passages} for passages in passages_of(items))

    def view(
        self, items: Any, row: int, found: Any, tags: Sequence[int], folder: Path, is_small: bool
    ) -> View:
        probabilities = np.empty((0, 0)) if found is None else found.probabilities
        return document_view(items.passages[row], probabilities, tags, is_small)

    def check_prediction(self, chain: Chain, options: Options) -> dict[str, Text]:
        if "passages" in options and not hasattr(chain.estimator, "predict_instance_proba"):
            return {"passages": f"{chain.method}, which finds none"}
        return super().check_prediction(chain, options)

    def aligned_files(self, parts: Parts) -> list[str]:
        return [*super().aligned_files(parts), "passages.csv"]

    def instance_counts(self, model: Any, data: Dataset) -> np.ndarray:
        """The passages that the gallery marks."""
        counts = np.zeros(len(data.label_names), np.int64)
        by_document = np.split(instance_probabilities(model), data.bags.offsets[1:-1])
        for row, tag in np.argwhere(data.labels == 1):
            counts[tag] += len(marked_instances(by_document[row][:, tag]))
        return counts

    def show_alignment(
        self,
        chain: Chain,
        items: Documents,
        data: Dataset,
        regions: pd.DataFrame,
        report: Report,
        options: Options,
    ) -> pd.DataFrame:
        passages = passage_table(items, instance_probabilities(chain.estimator))
        if not can(chain.estimator, Can.AUDIT):
            passages["probability"] = np.nan
        write_result(passages, report.path("passages.csv"))
        return regions


class DocumentWriting(Writing):
    def write_prediction(
        self, chain: Chain, items: Documents, prediction: Prediction, options: Options
    ) -> None:
        if "passages" in options:
            places = zip(
                self.medium.showing.places(chain, items, prediction), prediction.is_given, strict=True
            )
            probabilities = np.vstack([found.probabilities * is_given for found, is_given in places])
            tags = TagTable(prediction.is_given, prediction.label_names, prediction.bag_ids)
            write_result(passage_table(Documents(items.passages, tags), probabilities), options["passages"])
            say_written(options["passages"])

    def tagged_rows(self, path: Path, tags: Path | None, options: Options) -> tuple[Any, TaggedRows] | None:
        documents: Any
        settings = TableSettings.among(options)
        if not path.is_dir():
            documents, tagged = documents_and_tags(path, tags, settings, builds_labels=False)
        elif tags is not None:
            documents = self.medium.reading.read(path, tags, {**options, "keep_unlisted": True})
            tagged = folder_tags(path, documents.bag_ids, tags, settings).rows
        else:
            return None
        return None if tagged is None else (documents, tagged)

    def plain_table_options(self, path: Path, options: Options) -> dict[str, Any]:
        return {**options, "bag_column" if path.is_dir() else "key_column": "bag"}


DOCUMENTS = Medium(
    "document",
    "a table or a folder of documents",
    reading=DocumentReading,
    encoding=DocumentEncoding,
    showing=DocumentShowing,
    writing=DocumentWriting,
    kind=Input.TEXT,
    takes="text",
    parts="passages",
)


def document_view(
    passages: Sequence[str], probabilities: np.ndarray, tags: Iterable[int], is_small: bool
) -> View:
    """A small view marks only each tag's best passage."""
    view = instance_view(probabilities, tags, 1 if is_small else None)
    length = _SMALL_CHARACTERS if is_small else _MOST_CHARACTERS
    n_first = int((np.cumsum(list(map(len, passages))) <= length).sum())
    shown = set(range(n_first)).union(*view["places"].values()) or {0}
    texts = {k: passages[k][:length] + "…" * (len(passages[k]) > length) for k in sorted(shown)}
    return view | {"size": len(passages), "passages": texts}
