"""Running experiments on a named data set, and writing their tables and report."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import data_loaders
from cmiml_numba.dataset import Dataset
from cmiml_numba.experiments.catalogue import EXPERIMENTS
from cmiml_numba.report.page import Section
from cmiml_numba.report.run import Report
from cmiml_numba.validation import check_count
from data_loaders.named_set import NamedSet


def experiments_of(named: NamedSet, choice: str | None) -> list[str]:
    """The experiments that a choice stands for: one, all that the set serves, or its usual ones."""
    if choice is None:
        return list(named.experiments)
    if choice != "all":
        return [choice]
    aligns = {EXPERIMENTS[name].aligns for name in named.experiments}
    return [name for name, experiment in EXPERIMENTS.items() if experiment.aligns in aligns]


def reproduce(
    dataset: str,
    experiment: str | None,
    repeats: int | None,
    seed: int,
    jobs: int,
    features: str | None,
    data_home: str | None,
    out: Path | None,
) -> None:
    """Print each experiment's table, and write it as CSV beside ``report.html``."""
    named, folder = data_loaders.describe(dataset), out or Path("results", dataset)
    check_count("--seed", seed, least=0)
    check_count("--repeats", 1 if repeats is None else repeats)
    plan = [
        (name, data_loaders.describe(named.alignment_set or dataset) if EXPERIMENTS[name].aligns else named)
        for name in experiments_of(named, experiment)
    ]
    # Features go to the sets that take them; if none does, the loader explains.
    takers = {source.name for _, source in plan if source.takes_features} or {dataset}
    report = Report(f"Results on {dataset}", folder)

    @cache
    def load(source: NamedSet) -> Dataset:
        data = data_loaders.load(source.name, data_home, features if source.name in takers else None)
        report.add(Section(source.name, [f"{source.summary}.", source.credit]))
        return data

    for name, source in plan:
        report.run(name, load(source), source.published_as, repeats, seed, jobs)
    report.close()
