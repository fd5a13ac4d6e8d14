"""The sections of ``cmiml evaluate``'s report, for a reader who does not know the field."""

import numpy as np
import pandas as pd

from cmiml_numba.evaluation.report.summaries import failure_notes, summary_table, tag_plot
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS
from cmiml_numba.pages.page import Section
from cmiml_numba.runtime.messages import listed

# With fewer test items that have a tag, or that lack it, its figures are mostly luck.
FEWEST_EXAMPLES = 5
# A tag is good if its average precision is this far along the way from guessing to perfect, and
# poor below that.
_GOOD, _POOR = 0.7, 0.35
GOOD, FAIR, POOR, GUESSING, TOO_FEW = "good", "fair", "poor", "no better than guessing", "too few examples"

_MEASURES = {
    "hamming_loss": "The share of all yes-or-no answers that are wrong. Lower is better. With many rare "
    "tags it is small even for a model that gives none.",
    "one_error": "The share of the {noun}s whose likeliest tag is wrong. Lower is better.",
    "coverage": "How far down the ranked tags one must go to reach all that a {noun} has, as a share of the "
    "list. Lower is better.",
    "ranking_loss": "The share of the pairs of a right and a wrong tag that are ranked the wrong way round. "
    "Lower is better.",
    "average_precision": "Going down a {noun}'s ranked tags, the share that are right, averaged over "
    "its right ones. With only one tag, the {noun}s are ranked instead. 1 is perfect.",
}
_BY_TAG = {
    "verdict": f"Good from {_GOOD:.0%} of the way from guessing to perfect, and poor below {_POOR:.0%}. "
    f"It takes {FEWEST_EXAMPLES} test {{noun}}s with the tag, and as many without, to tell.",
    "examples": "The test {noun}s that have the tag.",
    "average_precision": "Going down the {noun}s from the likeliest, the share that have the tag, "
    "averaged over those that do. 1 is perfect.",
    "guessing": "The average precision of a random order: the share of the {noun}s that have the tag.",
    "precision": "Of the {noun}s that the model gives the tag, the share that have it.",
    "recall": "Of the {noun}s that have the tag, the share that the model gives it.",
    "f1": "One figure for both, their harmonic mean.",
}
_AS_A_TEST = {
    "auroc": "How often a {noun} with the tag is ranked above one without. 1 is perfect.",
    "average_precision": _BY_TAG["average_precision"],
    "sensitivity": _BY_TAG["recall"],
    "specificity": "Of the {noun}s that lack the tag, the share that the model leaves it off.",
    "brier": "The mean squared error of the probabilities. Lower is better.",
    "calibration_error": "How far the probabilities are from how often they come true. Lower is better.",
}


def tag_verdicts(diagnostic: pd.DataFrame, by_label: pd.DataFrame) -> pd.DataFrame:
    """One row for each method and tag, the best first, from ``diagnostic_table``s and ``label_table``."""
    keys = ["method", "label"]
    ranking = diagnostic[diagnostic["measure"] == "average_precision"].set_index(keys)
    auroc = diagnostic[diagnostic["measure"] == "auroc"].set_index(keys)
    table = by_label.groupby(keys, sort=False)[["precision", "recall", "f1"]].mean()
    table.insert(0, "examples", ranking["n_with"].reindex(table.index, fill_value=0))
    table.insert(1, "average_precision", ranking["value"])
    table.insert(2, "guessing", ranking["chance"])
    n_without = ranking["n_known"].reindex(table.index, fill_value=0) - table["examples"]
    has_enough = np.minimum(table["examples"], n_without) >= FEWEST_EXAMPLES
    gain = (table["average_precision"] - table["guessing"]) / (1 - table["guessing"])
    is_like_guessing = auroc["low"].reindex(table.index) <= 0.5
    conditions = [~has_enough, is_like_guessing, gain < _POOR, gain < _GOOD]
    table.insert(0, "verdict", np.select(conditions, [TOO_FEW, GUESSING, POOR, FAIR], GOOD))
    # Without both kinds of example there is nothing to measure.
    table.loc[(table["examples"] == 0) | (n_without == 0), "average_precision":] = np.nan
    order = pd.DataFrame({"has_enough": has_enough, "gain": gain}).sort_values(
        ["has_enough", "gain"], ascending=False, kind="stable"
    )
    return table.loc[order.index].reset_index()


def summary_section(verdicts: pd.DataFrame, protocol: str, noun: str) -> Section:
    """A few plain sentences: what was tested, how good each model is, and which tags are not."""
    notes = [protocol]
    for method, rows in verdicts.groupby("method", sort=False):
        judged = rows[rows["verdict"] != TOO_FEW]
        if len(judged):
            ours, guessing = judged[["average_precision", "guessing"]].mean()
            over = f", averaged over {len(judged)} tags" * (len(judged) > 1)
            notes.append(
                f"When {method} ranks the {noun}s for a tag, it scores {ours:.2f}{over}. "
                f"Guessing would score {guessing:.2f}, and a perfect model 1."
            )
            recall, precision = judged[["recall", "precision"]].mean()
            right = (
                "" if np.isnan(precision) else f", and is right {precision:.0%} of the times that it gives it"
            )
            notes.append(f"It gives a tag to {recall:.0%} of the {noun}s that have it{right}.")
        else:
            notes.append(f"No tag has examples enough to tell how good {method} is.")
        for verdict in (GOOD, FAIR, POOR, GUESSING, TOO_FEW):
            names = rows.loc[rows["verdict"] == verdict, "label"].tolist()
            # The worst of the poor ones matter most.
            names = names[::-1] if verdict in (POOR, GUESSING) else names
            to_tell = " to tell" * (verdict == TOO_FEW)
            notes += [f"{verdict.capitalize()}{to_tell} ({len(names)}): {listed(names)}."] * bool(names)
    return Section("In short", notes)


def label_section(verdicts: pd.DataFrame, noun: str) -> Section:
    table = verdicts.copy()
    for column in table.loc[:, "average_precision":]:
        table[column] = [f"{value:.2f}".replace("nan", "") for value in table[column]]
    judged = verdicts[verdicts["verdict"] != TOO_FEW]
    plot = tag_plot(judged) if len(judged) else None
    notes = ["The best tags come first."]
    return Section("Each tag", notes, table, plot, definitions=_worded(_BY_TAG, table, noun), plot_leads=True)


def overall_section(results: pd.DataFrame, guessing: dict[str, float], noun: str) -> Section:
    """``guessing`` has the measures of a model that knows only how often each tag is given."""
    table = summary_table(results, ANNOTATION_METRICS, pd.DataFrame([{"method": "Guessing", **guessing}]))
    notes = [
        "The measures that papers report, as a mean ± its standard deviation if there are several splits. "
        "“Guessing” ranks the commonest tags first, whatever it is shown.",
        *failure_notes(results),
    ]
    return Section("All tags together", notes, table, definitions=_worded(_MEASURES, table, noun))


def diagnostic_section(
    diagnostic: pd.DataFrame, verdicts: pd.DataFrame, resampled: str, noun: str
) -> Section:
    """The tags that have examples of both kinds, in the order of the ``verdicts``."""
    cells = [
        "" if np.isnan(row.value) else f"{row.value:.2f} ({row.low:.2f} to {row.high:.2f}; {row.chance:.2f})"
        for row in diagnostic.itertuples()
    ]
    keys = ["method", "label"]
    wide = diagnostic.assign(cell=cells).pivot_table("cell", keys, "measure", "first", sort=False)
    table = verdicts.dropna(subset="average_precision")[keys].join(wide.rename_axis(columns=None), on=keys)
    notes = [
        f"In brackets: a 95% interval from resampling the {resampled}, and then what guessing gets. "
        "predictions.csv has every answer."
    ]
    return Section(
        "Each tag as a diagnostic test", notes, table, definitions=_worded(_AS_A_TEST, table, noun)
    )


def _worded(meanings: dict[str, str], table: pd.DataFrame, noun: str) -> dict[str, str]:
    return {column: meanings[column].format(noun=noun) for column in table if column in meanings}
