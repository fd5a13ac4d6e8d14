"""Scoring new items once, and writing every file from that one prediction."""

from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.auto.reviewing import write_own_tags
from cmiml_numba.catalogue.answers import Answers
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.prediction import Guesses, Prediction
from cmiml_numba.media.chain import Chain, takes
from cmiml_numba.media.medium import Medium, Options
from cmiml_numba.media.reading import medium_of
from cmiml_numba.models.tag_table.rules import rules_of
from cmiml_numba.pages.gallery import HOW_TO_USE, Gallery
from cmiml_numba.pages.tables import write_result
from cmiml_numba.pages.writer import say_written
from cmiml_numba.runtime.progress import progress
from cmiml_numba.state.estimator import set_live
from cmiml_numba.tables.decisions import rejected_cells


def predict(
    chain: Chain, items: Collection, threshold: float | None, answers: Answers, client: Any
) -> Prediction:
    """No item is given a tag that a reviewer has said no to."""
    model = chain.estimator
    # A typed row may give only the end of its item's path.
    decisions = [*answers.about(items, among_others=True), *answers.unplaced]
    rejected = rejected_cells(decisions, items, model.label_names_)
    answers.keep(items)
    # Only a network is slow enough to show its progress.
    set_live(chain.first, verbose=int(takes(chain.first) != "bags"))
    scores = medium_of(items).encoding.scores(chain, items, client)
    set_live(chain.first, verbose=0)
    rules = rules_of(model)
    probabilities = rules.probabilities(scores) if hasattr(model, "predict_proba") else None
    is_given = rules.chosen(scores, threshold, rejected)
    return Prediction(
        items.bag_ids, model.label_names_, scores, probabilities, is_given, rules.has_map, rules.paths
    )


def write_prediction(
    prediction: Prediction, chain: Chain, items: Collection, table: Path, options: Options
) -> None:
    """The ``table``, and the sidecars, passages, maps and boxes that the ``options`` ask for."""
    medium = medium_of(items)
    counts = pd.Series(prediction.is_given.sum(axis=0), prediction.label_names)
    commonest = ", ".join(f"{tag} {count}" for tag, count in counts[counts > 0].nlargest(5).items())
    n_tagged = prediction.is_given.any(axis=1).sum()
    print(
        f"{n_tagged} of {len(items)} {medium.plural} got a tag" + (commonest and f", most often: {commonest}")
    )
    if not n_tagged and prediction.probabilities is not None:
        print("The table has each tag's probability, and --threshold gives the less likely ones too.")
    write_result(prediction.to_frame(), table)
    say_written(table)
    medium.writing.write_prediction(chain, items, prediction, options)
    if "xmp" in options:
        nothing = np.zeros_like(prediction.is_given)
        guesses = Guesses(
            prediction.label_names, prediction.paths, prediction.is_given, nothing, "xmp_all" in options
        )
        advice = (
            "" if "xmp_all" in options else "Photos that people have keyworded get none without --xmp-all."
        )
        write_own_tags(items, [], guesses, options, advice)
    if not options.keys() & {"maps", "coco"}:
        return
    places = medium.showing.with_side_files(
        chain, items, medium.showing.places(chain, items, prediction), options
    )
    if "maps" in options:
        gallery = _gallery(prediction, items.name, medium)
        say_written(medium.showing.write_gallery(gallery, items, places, options["maps"], options))
    else:
        deque(progress(places, "maps", total=len(items), unit=medium.noun), maxlen=0)


def _gallery(prediction: Prediction, name: str, medium: Medium) -> Gallery:
    noun = medium.noun
    probabilities = prediction.probabilities
    return Gallery(
        f"Tags found in {name}",
        f"A {noun}'s predicted tags are in bold, each with its probability. {HOW_TO_USE.format(noun=noun)}",
        noun,
        prediction.bag_ids,
        prediction.label_names,
        prediction.is_given,
        np.full(prediction.scores.shape, np.nan) if probabilities is None else probabilities,
        prediction.has_map,
        files=medium.showing.map_files,
    )
