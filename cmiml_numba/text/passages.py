"""The transformer from documents to bags of passages."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.names import numbered_names
from cmiml_numba.data.near_duplicates import named_groups
from cmiml_numba.data.validation import check_count
from cmiml_numba.kernels.distances import unit
from cmiml_numba.models.words import WordMatrix
from cmiml_numba.runtime.pretrained import find_model
from cmiml_numba.runtime.progress import progress
from cmiml_numba.state.estimator import StoredEstimator
from cmiml_numba.state.fields import MAY_BE_ABSENT, Alias
from cmiml_numba.text.collection import Documents, check_document_rows, document_copies, passages_of
from cmiml_numba.text.network import DEFAULT_ENCODER, ENCODER, Encoder, pooling_of

# The marks of a passage's beginning and end count as tokens, so fewer would leave no room for a word.
_FEWEST_TOKENS = 3
WORDS, _WORD_FEATURES = "words", 384


@dataclass(frozen=True)
class PassageRecipe:
    """All that decides a passage's vector."""

    encoder: str
    max_tokens: int
    n_features: int
    encoder_version: str | None = None
    pooling: Annotated[str, MAY_BE_ABSENT] = "mean"
    is_whole: Annotated[bool, MAY_BE_ABSENT] = False  # see ``Encoder``


class TextPassages(TransformerMixin, StoredEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describe each passage of a document by a sentence encoder, so that a document becomes a bag.

    A document is a list of passages, or one string, which is split into sentences. A passage's features are
    its tokens' states, pooled as the encoder asks and scaled to length 1. They are cached by content.
    An encoder needs the ``deep`` extra.

    Parameters
    ----------
    encoder : str or path
        A model's name on the Hugging Face Hub, or a folder with its configuration, tokenizer and safetensors.
        ``"words"`` needs no network: it hashes the character n-grams of a passage's words.
    max_tokens : int
        A passage that is longer than this, or than the encoder's own limit, is the mean of its pieces.
    device : str
        Where torch runs the encoder, such as "cpu" or "cuda".
    batch_size : int
        Passages that go through the encoder at once. The result depends on it only by rounding.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    n_passage_features_ : int
        The encoder's width.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> text = cm.TextPassages()
    >>> text.split(["Dr. Lee was late. The crew was kind.", ["A list stays. As it is."]])
    [['Dr. Lee was late.', 'The crew was kind.'], ['A list stays. As it is.']]
    >>> text.fit_transform(["Dr. Lee was late. The crew was kind."])  # doctest: +SKIP
    Bags(1 bags, 2 instances, 384 features)
    """

    recipe_: PassageRecipe
    n_passage_features_ = Alias("recipe_.n_features")

    def __init__(
        self,
        encoder: str | os.PathLike[str] = DEFAULT_ENCODER,
        *,
        max_tokens: int = 256,
        device: str = "cpu",
        batch_size: int = 32,
        verbose: int = 0,
    ) -> None:
        self.encoder = encoder
        self.max_tokens = max_tokens
        self.device = device
        self.batch_size = batch_size
        self.verbose = verbose

    def fit(self, documents: Any, Y: Any = None) -> TextPassages:
        """Check the encoder on the first document, and keep its width. Nothing is learned from the text.

        Parameters
        ----------
        documents : Documents, or a list of n_documents strings or lists of strings
            The training documents.
        Y : array or DataFrame, optional
            The tags that a ``Pipeline`` passes. Only the order of a frame's rows is checked.

        Returns
        -------
        self
        """
        if not isinstance(self.encoder, str | os.PathLike) or not self.encoder:
            raise ValueError(f"encoder must be a model's name or a folder, not {self.encoder!r}")
        check_document_rows(documents, Y)
        source = os.fspath(self.encoder)
        max_tokens = check_count("max_tokens", self.max_tokens, least=_FEWEST_TOKENS)
        if source == WORDS:
            return self._replace_fit({"recipe_": PassageRecipe(source, max_tokens, _WORD_FEATURES)})
        encoder = self._encoder(source, None, max_tokens)
        encoder = replace(encoder, pooling=pooling_of(encoder.source))
        (first,) = encoder.embed(passages_of(documents)[:1])
        recipe = PassageRecipe(
            source, max_tokens, first.shape[1], encoder.source.version, encoder.pooling, True
        )
        return self._replace_fit({"recipe_": recipe})

    def transform(self, documents: Any) -> Bags:
        """Describe each passage.

        Parameters
        ----------
        documents : Documents, or a list of n_documents strings or lists of strings
            A string is split into sentences.

        Returns
        -------
        Bags
            One bag a document, of shape (n_passages, n_features).
        """
        check_is_fitted(self)
        recipe, passages = self.recipe_, passages_of(documents)
        # A folder of that name has a version.
        if recipe.encoder == WORDS and recipe.encoder_version is None:
            texts = [text for document in passages for text in document]
            pieces = WordMatrix.of(texts, recipe.n_features, is_signed=True).pieces()
            vectors = np.vstack([unit(piece.toarray()) for piece in pieces])
            bags = Bags.from_instances(vectors, offsets_of(list(map(len, passages))))
        else:
            encoder = self._encoder(recipe.encoder, recipe.encoder_version, recipe.max_tokens)
            embedded = replace(encoder, pooling=recipe.pooling, is_whole=recipe.is_whole).embed(passages)
            bags = Bags(progress(embedded, "passages", self.verbose, total=len(passages), unit="document"))
        bags.passages = passages
        return bags

    def fit_transform(self, documents: Any, Y: Any = None) -> Bags:
        """``fit``, then ``transform``.

        Parameters
        ----------
        documents : Documents, or a list of n_documents strings or lists of strings
            A string is split into sentences.
        Y : array or DataFrame, optional
            The tags that a ``Pipeline`` passes. Only the order of a frame's rows is checked.

        Returns
        -------
        Bags
            One bag a document, of shape (n_passages, n_features).
        """
        check_document_rows(documents, Y)
        passages = passages_of(documents)
        return self.fit(passages).transform(passages)

    def dataset(self, documents: Documents) -> Dataset:
        """Turn tagged documents into labelled bags. Unless this transformer is fitted, a copy of it is.

        Parameters
        ----------
        documents : Documents
            What :func:`read_documents` found.

        Returns
        -------
        Dataset
            One bag a document, for :func:`compare` or :func:`write_dataset`.
        """
        if not isinstance(documents, Documents):
            raise ValueError(f"dataset takes the result of read_documents, not {type(documents).__name__}")
        fitted = self if "recipe_" in self.__dict__ else clone(self).fit(documents)
        return Dataset(
            fitted.transform(documents),
            documents.tags,
            feature_names=fitted.get_feature_names_out(),
            groups=named_groups(documents.groups, document_copies(documents.passages), documents.bag_ids),
        )

    def split(self, documents: Any) -> list[list[str]]:
        """Say which text each instance stands for. This needs no ``fit``.

        Parameters
        ----------
        documents : Documents, or a list of n_documents strings or lists of strings
            A string is split into sentences, and a list stays as it is.

        Returns
        -------
        list of n_documents lists of str
            The passages, in the order of each bag's rows.
        """
        return passages_of(documents)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the bags' columns.

        Parameters
        ----------
        input_features : ignored
            Accepted as scikit-learn asks.

        Returns
        -------
        (n_features,) array of str
            ``text_0``, ``text_1``, ...
        """
        check_is_fitted(self)
        return np.array(numbered_names(self.recipe_.n_features, "text_"), dtype=object)

    def _summary(self) -> str:
        return "their words alone" if self.recipe_.encoder == WORDS else f"the encoder {self.recipe_.encoder}"

    def _encoder(self, source: str, version: str | None, max_tokens: int) -> Encoder:
        batch_size = check_count("batch_size", self.batch_size)
        return Encoder(find_model(ENCODER, source, version), max_tokens, str(self.device), batch_size)
