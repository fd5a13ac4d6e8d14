"""Running experiments on a named data set, and writing their tables and report."""

from functools import cache
from pathlib import Path

import data_loaders
from cmiml_numba.auto.experiments import checked_report, run_and_report
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.validation import check_count
from cmiml_numba.evaluation.catalogue import EXPERIMENTS
from cmiml_numba.evaluation.comparison import REPEATS
from cmiml_numba.evaluation.experiment import Case, RunSettings
from cmiml_numba.pages.page import Section
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.runtime.extras import check_deep
from data_loaders.named_set import NamedSet
from data_loaders.sources import data_folder


def plan(named: NamedSet, choice: str | None) -> list[tuple[str, NamedSet]]:
    """The experiments that a choice stands for, each with the set that it runs on."""
    names = [choice] if choice else list(named.experiments)
    if choice == "all":
        tasks = {EXPERIMENTS[name].task for name in named.experiments}
        if "alignment" in tasks:
            tasks.add("finding")
        if "localization" in tasks:
            tasks.add("annotation")
        elif named.audits_photos:
            tasks.add("vocabulary")
        names = [name for name, entry in EXPERIMENTS.items() if entry.task in tasks or entry.suits_any_set]

    def source(name: str) -> str:
        if EXPERIMENTS[name].task == "annotation" or EXPERIMENTS[name].suits_any_set:
            return named.name
        if EXPERIMENTS[name].uses_fixed_split:
            return named.unseen_set or named.name
        return named.alignment_set or named.name

    steps = [(name, source(name)) for name in names]
    if choice is None and named.published_set:
        steps.insert(0, ("compare", named.published_set))
    return [(name, data_loaders.describe(set_name)) for name, set_name in steps]


def takes_photos(name: str, source: NamedSet) -> bool:
    """Whether an experiment is given the photos themselves."""
    if EXPERIMENTS[name].may_take_photos:
        return source.audits_photos
    return EXPERIMENTS[name].task in ("localization", "vocabulary")


def reproduce(
    dataset: str,
    experiment: str | None,
    methods: list[str] | None,
    repeats: int | None,
    seed: int,
    jobs: int,
    features: str | None,
    data_home: str | None,
    out: Path | None,
) -> None:
    """Print each experiment's table, and write it beside ``report.html``."""
    check_count("--seed", seed, least=0)
    check_count("--repeats", 1 if repeats is None else repeats)
    named = data_loaders.describe(dataset)
    steps = plan(named, experiment)
    n_splits = repeats
    if experiment is None:
        methods = methods or list(named.methods)
        n_splits = repeats or named.default_splits
    # Only sets of photos get ``features``. If there is none, the first set gets it, and its loader refuses.
    takers = {source.name for _, source in steps if source.takes_features} or {steps[0][1].name}
    on_photos = {name for name, source in steps if takes_photos(name, source)}
    if len(on_photos) == len(steps) and features not in (None, "dinov2"):
        raise ValueError(f"--features {features} does not apply to {steps[0][0]}, which uses dinov2")
    if on_photos:
        check_deep("Models of photos")
    report = checked_report(f"Results on {dataset}", out or Path("results", dataset), dict(steps))
    kinds = {source: features if source.name in takers else None for _, source in steps}

    @cache
    def load(source: NamedSet, as_photos: bool) -> Dataset | MarkedPhotos:
        if as_photos:
            return data_loaders.load_marked(source.name, data_home)
        return data_loaders.load(source.name, data_home, kinds[source])

    if methods:
        # An experiment's methods depend on its data, so those are loaded first; nothing is fitted yet.
        offered = {
            name: EXPERIMENTS[name].method_names(load(source, name in on_photos)) for name, source in steps
        }
        known = dict.fromkeys(method for names in offered.values() for method in names)
        if unknown := [method for method in methods if method not in known]:
            raise ValueError(f"no planned experiment has {', '.join(unknown)}; they have {', '.join(known)}")
        steps = [(name, source) for name, source in steps if set(methods) & set(offered[name])]

    introduced = set()
    for name, source in steps:
        data, is_test = load(source, name in on_photos), None
        if source not in introduced:
            introduced.add(source)
            has_features = source.takes_features and name not in on_photos
            notes = [f"Features: {kinds[source] or 'words'}."] * has_features
            report.add(Section(source.name, [f"{source.summary}.", source.credit, *notes]))
        if EXPERIMENTS[name].uses_fixed_split and source.split:
            is_test = source.split.is_test(data_folder(data_home), list(data.label_frame.index))
            report.add(Section("The split", [source.split.note]))
        cases = [
            Case(variant.title, data_loaders.load(source.name, data_home, **variant.options), variant.flipped)
            for variant in (source.variants if EXPERIMENTS[name].task == "finding" else ())
        ]
        n_runs = n_splits if EXPERIMENTS[name].task == "annotation" else repeats
        settings = RunSettings(n_runs, seed, jobs, methods or (), is_test=is_test, cases=cases)
        run_and_report(report, name, data, settings, source.published_as)
    report.close()
    if n_splits != repeats:
        print(f"These are {n_splits} of the paper's {REPEATS} splits; --repeats {REPEATS} runs them all.")


def print_listing(data_home: str | None) -> None:
    for name, summary, terms, present in data_loaders.listing(data_home).itertuples(index=False):
        print(f"{name} ({'present' if present else 'absent'})\n    {summary}.\n    {terms}")
