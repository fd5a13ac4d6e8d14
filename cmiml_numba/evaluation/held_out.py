"""The table of held-out predictions, and what it says of each tag. Every figure of a report comes from it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cmiml_numba.data.prediction import PROBABILITY_PREFIX, SCORE_PREFIX
from cmiml_numba.evaluation.sites import FEWEST_EXAMPLES, telling_examples
from cmiml_numba.evaluation.splits import Outcome
from cmiml_numba.metrics.diagnostic import diagnostic_table

TRUTH, PREDICTED = "truth_", "predicted_"
_FIELDS = {
    TRUTH: "labels",
    SCORE_PREFIX: "scores",
    PREDICTED: "decisions",
    PROBABILITY_PREFIX: "probabilities",
}
# A tag is good if it is this far along the way from chance to perfect, and poor below that.
GOOD_FROM, POOR_BELOW = 0.7, 0.35
# A tag that is not shown to be better than chance is still open while its AUROC may be this high.
_USEFUL_AUROC = 0.8
GOOD, FAIR, POOR, GUESSING = GRADES = "good", "fair", "poor", "no better than guessing"
TOO_FEW, LIKE_SITE = "too few examples to tell", "cannot be told from the site"


class HeldOut(NamedTuple):
    table: pd.DataFrame  # predictions.csv, or some of its rows
    names: list[str]  # the tags

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], names: list[str], items: pd.DataFrame) -> "HeldOut":
        """One row for each method, split and test item. It starts with the columns of ``items``."""
        frames = []
        for outcome in (outcome for outcome in outcomes if not outcome.error):
            tested = items if outcome.rows is None else items.iloc[outcome.rows].reset_index(drop=True)
            keys = pd.DataFrame({"method": outcome.method, "repeat": outcome.repeat}, index=tested.index)
            blocks = [
                pd.DataFrame(values, columns=names).add_prefix(prefix)
                for prefix, field in _FIELDS.items()
                if (values := getattr(outcome, field)) is not None
            ]
            frames.append(pd.concat([keys, tested, *blocks], axis=1))
        return cls(pd.concat(frames, ignore_index=True), names)

    def block(self, prefix: str) -> np.ndarray:
        """(n_rows, n_labels) NaN for a method that has no such values."""
        return self.table.reindex(columns=[prefix + name for name in self.names]).to_numpy(float)

    @property
    def patients(self) -> np.ndarray:
        return self.table.get("group", self.table["bag_id"]).to_numpy()

    @property
    def strata(self) -> np.ndarray | None:
        return self.table["stratum"].to_numpy() if "site" in self.table else None

    def by(self, *keys: str) -> Iterator[tuple[dict[str, object], "HeldOut"]]:
        for values, rows in self.table.groupby(list(keys), sort=False):
            yield dict(zip(keys, values, strict=True)), self._replace(table=rows)

    def diagnostic(self, *keys: str, with_intervals: bool = True) -> pd.DataFrame:
        """The :func:`diagnostic_table` of each set of rows that agree in these columns."""
        tables = []
        for values, part in self.by(*keys):
            truth, scores, decisions, probabilities = map(part.block, _FIELDS)
            table = diagnostic_table(
                self.names,
                truth,
                scores,
                decisions,
                probabilities,
                part.patients,
                part.strata,
                with_intervals,
            )
            tables.append(pd.DataFrame(values, index=table.index).join(table))
        return pd.concat(tables, ignore_index=True)

    def measures(self, *keys: str) -> pd.DataFrame:
        """As :meth:`diagnostic`, with one row a tag, and one column a measure."""
        table = self.diagnostic(*keys, with_intervals=False)
        wide = table.set_index([*keys, "label", "n_known", "n_with", "measure"])["value"].unstack(sort=False)
        return wide.rename_axis(columns=None).reset_index()


def tag_verdicts(held_out: HeldOut, diagnostic: pd.DataFrame, are_sites_held_out: bool) -> pd.Series:
    """One method's verdict on each tag, the best first.

    The grade is that of the worst of its ranking, its sensitivity and its precision.
    """
    value, low, high, chance = (
        diagnostic.pivot(index="label", columns="measure", values=column).reindex(held_out.names)
        for column in ("value", "low", "high", "chance")
    )
    graded = ["ap_by_tag", "auroc_within_sites", "sensitivity", "precision"]
    gain = ((value - chance) / (1 - chance)).filter(graded).min(axis=1)
    truth, strata = held_out.block(TRUTH), held_out.strata
    is_rare = telling_examples(truth, held_out.patients, np.zeros(len(truth))) < FEWEST_EXAMPLES
    if strata is None:
        auroc, is_like_site = "auroc", np.zeros_like(is_rare)
        beats_chance = (low[auroc] > 0.5) | (low["ap_by_tag"] > chance["ap_by_tag"])
    else:
        # What a model has learned of the sites is of no use among the items of one.
        auroc = "auroc_within_sites"
        beats_chance = low[auroc] > 0.5
        is_like_site = telling_examples(truth, held_out.patients, strata) < FEWEST_EXAMPLES
        n_sites = pd.DataFrame(truth == 1).groupby(held_out.table["site"].to_numpy()).any().sum()
        is_like_site |= (n_sites.to_numpy() < 2) & are_sites_held_out
    rules = [
        (is_rare, TOO_FEW),
        (is_like_site, LIKE_SITE),
        (~beats_chance & (high[auroc] >= _USEFUL_AUROC), TOO_FEW),
        (~beats_chance, GUESSING),
        (gain < POOR_BELOW, POOR),
        (gain < GOOD_FROM, FAIR),
    ]
    verdicts = pd.Series(GOOD, index=gain.index).case_when(rules)
    rank = verdicts.map([*GRADES, LIKE_SITE, TOO_FEW].index)
    return verdicts.iloc[np.lexsort((-gain, rank))]


def class_calls(held_out: HeldOut, by_patient: bool) -> pd.DataFrame:
    """The ``truth``, the class that is ``called`` and the ``patient``, where the tags are one class column.

    A lone tag makes two classes. A patient is called the class with the highest mean score, and is left out
    if their items differ in their true class.
    """
    names, truth, scores = held_out.names, held_out.block(TRUTH), held_out.block(SCORE_PREFIX)
    if len(names) == 1:
        names, truth, scores = [f"not {names[0]}", *names], np.c_[1 - truth, truth], np.c_[-scores, scores]
    is_known = (truth == 1).any(axis=1)
    rows = pd.DataFrame({"truth": np.array(names)[(truth == 1).argmax(axis=1)], "patient": held_out.patients})
    rows, leads = rows[is_known], pd.DataFrame(scores, columns=names)[is_known]
    if by_patient:
        leads = leads.groupby(rows["patient"]).transform("mean")
        rows = rows.drop_duplicates().drop_duplicates("patient", keep=False)
    return rows.assign(called=leads.idxmax(axis=1).loc[rows.index])
