"""``cmiml evaluate``'s report, for a reader who does not know the field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmiml_numba.data.prediction import PROBABILITY_PREFIX, SCORE_PREFIX
from cmiml_numba.evaluation.held_out import (
    FAIR,
    GOOD,
    GOOD_FROM,
    GRADES,
    GUESSING,
    LIKE_SITE,
    POOR,
    POOR_BELOW,
    PREDICTED,
    TOO_FEW,
    TRUTH,
    HeldOut,
    class_calls,
    tag_verdicts,
)
from cmiml_numba.evaluation.sites import FEWEST_EXAMPLES
from cmiml_numba.evaluation.summaries import curve_plot, tag_plot
from cmiml_numba.metrics.annotation import chance_scores, decided_scores
from cmiml_numba.metrics.diagnostic import balanced_accuracy
from cmiml_numba.pages.page import Section
from cmiml_numba.runtime.messages import listed

_MOST_TAGS_SHOWN = 10  # in the curves, and by site
_CURVES, _OVERALL = FOR_SPECIALISTS = "ROC and calibration", "All tags together"
# Each column of the files, with its heading in the report and its meaning.
_COLUMNS = {
    "label": ("tag", ""),
    "verdict": (
        "verdict",
        "The weakest of AP by tag, sensitivity, precision and any AUROC within sites decides. With guessing "
        f"as 0 and perfect as 1, good is {GOOD_FROM} or more, and poor is under {POOR_BELOW}. "
        f"To tell, it takes at least {FEWEST_EXAMPLES} {{patients}} with the tag and as many without, and "
        "more if the result may be either useful or mere chance.",
    ),
    "n_known": ("{noun}s", "The test {noun}s of which it is known whether they have the tag."),
    "n_with": ("with the tag", "The test {noun}s that have the tag."),
    "ap_by_tag": (
        "AP by tag",
        "Average precision: how well the {noun}s with the tag are ranked first. 1 is perfect.",
    ),
    "chance": ("by chance", "The AP by tag of a random order."),
    "sensitivity": ("sensitivity", "Of the {noun}s that have the tag, the fraction that the model gives it."),
    "specificity": (
        "specificity",
        "Of the {noun}s that lack the tag, the fraction that the model leaves it off.",
    ),
    "precision": ("precision", "Of the {noun}s that the model gives the tag, the fraction that have it."),
    "auroc": ("AUROC", "How often a {noun} with the tag is ranked above one without. Chance is 0.5."),
    "auroc_within_sites": ("AUROC within sites", "The same, for two {noun}s of one site."),
    "brier": ("Brier score", "The mean squared error of the probabilities. Lower is better."),
    "calibration_error": (
        "calibration error",
        "How far the probabilities are from how often they come true.",
    ),
    "hamming_loss": (
        "hamming loss",
        "The fraction of all yes-or-no answers that are wrong. With many rare tags it is small even for a "
        "model that gives none.",
    ),
    "one_error": ("one-error", "The fraction of the {noun}s whose likeliest tag is wrong."),
    "coverage": ("coverage", "How far down its ranked tags one must go to reach all that a {noun} has."),
    "ranking_loss": (
        "ranking loss",
        "The fraction of the pairs of a right and a wrong tag in the wrong order.",
    ),
    "average_precision": (
        "AP by item",
        "Average precision: how well a {noun}'s true tags are ranked first. 1 is perfect.",
    ),
}


@dataclass
class Findings:
    """What one method's held-out predictions show."""

    method: str
    held_out: HeldOut
    classes: Sequence[list[str]]  # the tags of each class column
    noun: str  # for an item
    patients: str  # for the groups, or else the items
    are_sites_held_out: bool

    def __post_init__(self) -> None:
        self.diagnostic = self.held_out.diagnostic("method")
        self.verdicts = tag_verdicts(self.held_out, self.diagnostic, self.are_sites_held_out)
        self.judged = list(self.verdicts.index[self.verdicts.isin(GRADES)])
        self.figures = self.diagnostic.set_index(["measure", "label"])

    def summary(self) -> Iterator[str]:
        """A few plain sentences: how good the model is, and for which tags it is not."""
        for verdict, tags in self.verdicts.groupby(self.verdicts, sort=False):
            yield f"{verdict.capitalize()} ({len(tags)}): {listed(list(tags.index))}."
        if LIKE_SITE in self.verdicts.values:
            yield (
                "These data cannot tell whether the model sees such a tag or only the site. That takes "
                f"{self.patients} with and without the tag from the same sites."
            )
        if not self.judged:
            return
        # The tags without a grade are often the hard ones, so leaving them out would flatter.
        ranking = self.figures.loc["ap_by_tag"].dropna(subset="value")
        ranking = ranking[self.verdicts[ranking.index] != LIKE_SITE]
        ours, chance = ranking[["value", "chance"]].mean()
        over = f", averaged over {len(ranking)} tags" * (len(ranking) > 1)
        yield (
            f"At putting the right {self.noun}s first, its AP by tag is {ours:.2f}{over}. Guessing would "
            f"score {chance:.2f}, and a perfect model 1."
        )
        in_classes = [name for names in self.classes for name in names]
        if tags := [name for name in ranking.index if name not in in_classes]:
            truth, given = map(self.held_out._replace(names=tags).block, (TRUTH, PREDICTED))
            hits, misses, false = (np.sum((truth == a) & (given == b)) for a, b in ((1, 1), (1, 0), (0, 1)))
            yield f"It finds {hits} of the {hits + misses} true tags, and gives {false} that are wrong."
        for names in self.classes:
            if set(names) & set(self.judged):
                yield from self._class_sentences(self._calls(names, False), f"{self.noun}s")

    def advice(self) -> Iterator[str]:
        """What to do next."""
        for verdicts, sentence in (
            ([TOO_FEW], f"Tag more {self.noun}s, with and without {{}}, and evaluate again."),
            ([POOR, GUESSING], "Do not rely on {}. cmiml audit looks for mistakes in the given tags."),
            ([FAIR], "Check what the model says of {}. More examples may help."),
            ([GOOD], f"To tag new {self.noun}s like these with {{}}, use cmiml fit and cmiml predict."),
        ):
            if tags := list(self.verdicts.index[self.verdicts.isin(verdicts)]):
                yield sentence.format(listed(tags, 4))

    def sections(self) -> Iterator[Section]:
        yield self._tag_section()
        for names in self.classes:
            yield self._class_section(names, False)
            if "group" in self.held_out.table:
                yield self._class_section(names, True)
        has_both = self.figures.loc["auroc", "value"].dropna().index
        commonest = self.figures.loc["auroc"].loc[has_both, "n_with"].nlargest(_MOST_TAGS_SHOWN).index
        shown = self.held_out._replace(names=[name for name in self.verdicts.index if name in commonest])
        which = [f"These are the {_MOST_TAGS_SHOWN} commonest tags."] * (len(has_both) > _MOST_TAGS_SHOWN)
        if shown.names and "site" in shown.table:
            table = shown.measures("site").sort_values("site", kind="stable")
            columns = ["site", "label", "n_known", "n_with", "sensitivity", "specificity", "auroc"]
            yield self._section("By site", which, table[columns])
        if shown.names:
            table = self._with_intervals("auroc", "auroc_within_sites", "brier", "calibration_error")
            section = self._section(_CURVES, which, table.loc[shown.names].reset_index())
            section.plot = curve_plot(
                shown.names, *map(shown.block, (TRUTH, SCORE_PREFIX, PROBABILITY_PREFIX))
            )
            yield section
        if len(shown.names) > 1:
            yield self._overall_section()

    def _tag_section(self) -> Section:
        ranking = self.figures.loc["ap_by_tag"]
        table = self._with_intervals("ap_by_tag", "sensitivity", "specificity", "precision")
        table = table.reindex(columns=["ap_by_tag", "sensitivity", "specificity", "precision"], fill_value="")
        table.insert(0, "verdict", self.verdicts)
        table.insert(1, "n_with", ranking["n_with"].reindex(table.index, fill_value=0))
        table.insert(3, "chance", ranking["chance"])
        # Without both kinds of example there is nothing to measure.
        table.loc[table["ap_by_tag"] == "", "chance":] = np.nan
        notes = [
            f"The best come first. In brackets is a 95% interval, which more {self.patients} would narrow."
        ]
        section = self._section("Each tag", notes, table.reset_index())
        section.plot = tag_plot(ranking.loc[self.judged]) if self.judged else None
        section.plot_leads = True
        return section

    def _calls(self, names: list[str], by_patient: bool) -> pd.DataFrame:
        return class_calls(self.held_out._replace(names=names), by_patient)

    def _class_sentences(self, calls: pd.DataFrame, plural: str) -> Iterator[str]:
        if calls.empty:
            return
        truth, called = calls["truth"], calls["called"]
        accuracy = _in_brackets(*balanced_accuracy(truth, called, calls["patient"]))
        yield (
            f"{np.sum(truth == called)} of the {len(calls)} {plural} get their true class. The balanced "
            f"accuracy, which weighs the classes alike, is {accuracy}."
        )
        mistakes = calls.loc[truth != called, ["truth", "called"]].value_counts()
        for (true, wrong), count in mistakes.head(1).items():
            n_true = np.sum(truth == true)
            yield f"The commonest mistake: {count} of the {n_true} {true!r} {plural} get {wrong!r}."

    def _class_section(self, names: list[str], by_patient: bool) -> Section:
        calls, plural = self._calls(names, by_patient), self.patients if by_patient else f"{self.noun}s"
        notes = [*self._class_sentences(calls, plural)]
        if by_patient:
            notes.append(f"Each gets the class with the highest mean score over its {self.noun}s.")
            n_mixed = self._calls(names, False)["patient"].nunique() - len(calls)
            if n_mixed:
                notes.append(f"Left out, as their {self.noun}s differ in their true class: {n_mixed}.")
        classes = sorted({*calls["truth"], *calls["called"]})
        counts = pd.crosstab(calls["truth"], calls["called"]).reindex(classes, columns=classes, fill_value=0)
        table = counts.add_prefix("gets ").rename_axis(index="true class", columns=None).reset_index()
        if (self.verdicts[self.verdicts.index.isin(names)] == LIKE_SITE).any():
            notes.append("The model may have these classes from the site alone.")
        return Section(f"Confusion matrix of the {plural}", notes, table if classes else None)

    def _overall_section(self) -> Section:
        truth, scores, decisions = map(self.held_out.block, (TRUTH, SCORE_PREFIX, PREDICTED))
        rows = {self.method: decided_scores(truth, scores, decisions), "Guessing": chance_scores(truth)}
        notes = [
            "The measures that papers report. Lower is better, except for AP by item. “Guessing” is what "
            "random scores get on average."
        ]
        return self._section(_OVERALL, notes, pd.DataFrame(rows).T.reset_index(names="method"), 3)

    def _with_intervals(self, *measures: str) -> pd.DataFrame:
        """One row a tag, and a column for each of these measures that there is."""
        known = self.figures.dropna(subset="value")[["value", "low", "high"]]
        cells = pd.Series([_in_brackets(*row) for row in known.to_numpy()], known.index, dtype=object)
        columns = {name: cells[name] for name in measures if name in cells}
        return pd.DataFrame(columns).reindex(self.verdicts.index).fillna("")

    def _section(self, title: str, notes: list[str], table: pd.DataFrame, n_digits: int = 2) -> Section:
        def worded(text: str) -> str:
            return text.format(noun=self.noun, patients=self.patients)

        def as_text(cell: object) -> object:
            return f"{cell:.{n_digits}f}".replace("nan", "") if isinstance(cell, float) else cell

        headings = {name: worded(_COLUMNS[name][0]) for name in table if name in _COLUMNS}
        meanings = {headings[name]: worded(_COLUMNS[name][1]) for name in headings if _COLUMNS[name][1]}
        return Section(title, notes, table.map(as_text).rename(columns=headings), definitions=meanings)


def _in_brackets(value: float, low: float, high: float) -> str:
    return f"{value:.2f} ({low:.2f} to {high:.2f})"
