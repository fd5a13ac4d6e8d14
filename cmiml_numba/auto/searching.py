"""Search: by words, by examples, or by the tags that a model knows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import log_expit

from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.names import match_names
from cmiml_numba.data.validation import check_count
from cmiml_numba.media.medium import Options
from cmiml_numba.media.reading import medium_of
from cmiml_numba.models.base import score_table
from cmiml_numba.models.likeness import WORD_WEIGHT, SearchSpace, example_scores, n_standing_out, standardised
from cmiml_numba.pages.gallery import Gallery
from cmiml_numba.pages.tables import write_result
from cmiml_numba.pages.writer import say_written
from cmiml_numba.runtime.messages import OptionError, listed, option

TABLE = "search.csv"
_OPTIONS = [
    "backbone",
    "backbone_dtype",
    "batch_size",
    "client",
    "device",
    "encoder",
    "joint_model",
    "n_jobs",
    "quick",
    "verbose",
]
# A collection is loaded for its first search, and stays so for as long as it lives.
_spaces: WeakKeyDictionary[Collection, tuple[Options, SearchSpace]] = WeakKeyDictionary()


def search(
    items: Collection,
    query: str | None = None,
    like: Any = None,
    top: int | None = 50,
    *,
    model: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Find the photos or documents that fit some words, look like some examples, or have a model's tags.

    The items need no tags. Words and examples may be given together.

    Parameters
    ----------
    items : Photos or Documents
        What :func:`read` returns. With a ``model``, any collection that it takes.
    query : str, optional
        Any words, in English for the default networks.
    like : an id or a file's path, or a list of them, optional
        Examples, from the collection or from elsewhere. Those from the collection are left out of the result.
    top : int or None
        The number of results. None ranks all the items.
    model : fitted estimator, optional
        Then ``query`` is one of its tags, or several with commas between them. Items are ranked by the
        probability of having them all, whether or not they were given them.
    **options
        ``encoder`` for documents; :class:`PhotoTagger`'s ``backbone``, ``joint_model``, ``quick`` and
        ``backbone_dtype`` for photos; ``device``, ``batch_size``, ``n_jobs`` and ``verbose``.

    Returns
    -------
    DataFrame, the best first
        ``bag_id`` and ``score``. That is the probability for a model's tags alone. Otherwise it counts the
        standard deviations above the collection's mean.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> cm.search(cm.read("photos"), "foals in snow", top=3)  # doctest: +SKIP
    """
    if not isinstance(items, Collection):
        raise ValueError(f"search takes what read returns, not {type(items).__name__}")
    if unknown := options.keys() - set(_OPTIONS):
        raise TypeError(f"there is no option {min(unknown)!r}; there are {', '.join(_OPTIONS)}")
    count = len(items) if top is None else check_count(option("top"), top)
    if not isinstance(query, str | None):
        raise ValueError(f"the query must be text, not {type(query).__name__}")
    words = (query or "").strip()
    examples = [like] if isinstance(like, str | os.PathLike) else list(() if like is None else like)
    if not (words or (examples and model is None)):
        raise OptionError(
            "give the model's tags to search for"
            if model
            else "give words to search for, or " + option("like")
        )

    scores = np.zeros(len(items))
    if model is not None:
        tagger = AutoTagger._around(model)
        log_probabilities = log_expit(score_table(tagger, items)[:, _tags_in(words, tagger)]).sum(axis=1)
        scores = standardised(np.exp(log_probabilities)) if examples else np.exp(log_probabilities)
    elif words:
        if medium_of(items).takes == "bags":
            plural = medium_of(items).plural
            raise ValueError(
                f"{plural} can be searched only by the tags of a model or by likeness, not by words"
            )
        if not _space(items, options).knows_words:
            raise OptionError(
                option("quick", True) + " knows no words, so it can only search with " + option("like")
            )
        scores += standardised(_space(items, options).word_scores([words])[:, 0])
    rows, files = _examples(items, examples)
    if examples:
        space = _space(items, options)
        points = np.vstack([space.points[rows], *([space.points_of(files)] if files else [])])
        scores = standardised(WORD_WEIGHT * scores + example_scores(space.points, points))
    order = np.argsort(-scores, kind="stable")
    best = order[~np.isin(order, rows)][:count]
    return pd.DataFrame({"bag_id": [items.bag_ids[row] for row in best], "score": scores[best]})


def write_search(
    items: Collection,
    ranking: pd.DataFrame,
    top: int,
    query: str | None,
    model: AutoTagger | None,
    folder: Path,
    options: Options,
) -> None:
    """The table and the gallery of the ``top`` of :func:`search`'s ``ranking`` of all the items."""
    results = ranking.head(top)
    write_result(results, folder / TABLE)
    medium = medium_of(items)
    rows = pd.Index(items.bag_ids).get_indexer(results["bag_id"]).tolist()
    best = items.subset(rows)
    names = [query or ""]
    probabilities = np.full((len(rows), 1), np.nan)
    has_tag = np.zeros(probabilities.shape, bool)
    n_good = n_standing_out(ranking["score"].to_numpy()) if rows else 0
    meaning = "A score counts the standard deviations above the collection's mean."
    if model is not None and rows:
        names = model.label_names_
        probabilities = model.predict_proba(best)
        has_tag = probabilities > 0.5
        is_sought = np.isin(np.arange(len(names)), _tags_in(query or "", model))
        sought = pd.DataFrame([is_sought] * len(rows), columns=names)
        views = medium.showing.views(model._chain(), best, sought, folder, False)
        # With examples too, the scores are standardised.
        if ranking["score"].between(0, 1).all():
            n_good = int((ranking["score"] > 0.5).sum())
            meaning = "A score is the probability of the tags that were searched for."
    else:
        space = _space(items, options)
        places = (space.places(row, query) if query else None for row in rows)
        views = [
            medium.showing.view(best, k, found, [0] * bool(found), folder, False) | {"chances": {}}
            for k, found in enumerate(places)
        ]
    title = f"“{query}” in {items.name}" if query else f"Like the examples, in {items.name}"
    explanation = f"The {len(rows)} best of {len(items)} {medium.plural}, the best first. {meaning}"
    has_map = np.ones(len(names), dtype=bool)
    gallery = Gallery(
        title,
        explanation,
        medium.noun,
        best.bag_ids,
        names,
        has_tag,
        probabilities,
        has_map,
        scores=results["score"].to_numpy(),
        n_good=n_good,
    )
    say_written(gallery.write(views, folder))


def _space(items: Collection, options: Options) -> SearchSpace:
    if items not in _spaces or _spaces[items][0] != options:
        _spaces[items] = options, medium_of(items).encoding.search_space(items, {"verbose": 1, **options})
    return _spaces[items][1]


def _tags_in(query: str, model: AutoTagger) -> list[int]:
    """A tag's own name may have a comma."""
    for names in ([query], [name for name in query.split(",") if name.strip()]):
        tags = match_names(names, model.label_names_)
        if tags and None not in tags:
            return [tag for tag in tags if tag is not None]
    unknown = [name for name, tag in zip(names, tags, strict=True) if tag is None] or [query]
    raise OptionError(
        f"the model has no tag {listed(unknown)}, but {listed(model.label_names_)}; without "
        + option("model")
        + ", any words will do"
    )


def _examples(items: Collection, examples: Sequence[Any]) -> tuple[list[int], list[Any]]:
    """The rows of those that are in the collection, and the files of the others."""
    rows, files = [], []
    for example in examples:
        is_file = isinstance(example, str | os.PathLike) and os.path.isfile(example)  # noqa: PTH113
        name = Path(example).as_posix() if isinstance(example, os.PathLike) else str(example)
        same = [
            row
            for row, path in enumerate(getattr(items, "paths", ()))
            if is_file and path.name == Path(example).name and path.samefile(example)
        ]
        if same or (name in items.bag_ids and not is_file):
            rows.append(same[0] if same else items.bag_ids.index(name))
        elif is_file:
            files.append(example)
        else:
            raise OptionError(
                option("like")
                + f" names {name!r}, which is no file, and none of the ids {listed(items.bag_ids, 3)}"
            )
    return rows, files
