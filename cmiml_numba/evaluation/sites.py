"""Sites, scanners and batches: whatever has few values and goes with the tags, which a model may learn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from sklearn.model_selection import GroupKFold

from cmiml_numba.data.collection import Collection
from cmiml_numba.data.frames.groups import names_groups
from cmiml_numba.evaluation.splits import Split, apart_from_test
from cmiml_numba.runtime.messages import OptionError, listed, option

NO_SITES = "none"
# With fewer patients or items that have a tag, or that lack it, its figures are mostly luck.
FEWEST_EXAMPLES = 5
_MOST_SITES, _SMALLEST_MEAN_SITE, _MOST_FOLDS = 50, 4, 5
# Groups are sites if they have this many items on average. No more than as many are too few for an interval.
_LARGE_GROUP = 10
# A column goes with the tags if chance is this unlikely among all the tests, and Cramér's V² is this large.
_LEVEL, _LEAST_STRENGTH = 0.05, 0.05


class Sites(NamedTuple):
    titles: list[str]  # of the columns that go with the tags, the strongest first
    names: np.ndarray  # (n_items,) the first column's values
    strata: np.ndarray  # (n_items,) those of all the columns, joined


def group_title(items: Collection) -> str:
    """That of the groups' column. Those that come from the slides' names or rows are patients."""
    titles = (name for name, (role, why) in items.roles.items() if role == "groups" and "patient" not in why)
    return next(titles, "patient" if items.medium == "slides" else "groups")


def group_plural(title: str, noun: str) -> str:
    """What to call the groups from a column with this title, if an item is a ``noun``."""
    return "patients" if "patient" in title.lower() or (noun == "slide" and names_groups(title)) else "groups"


def _groups_are_sites(items: Collection) -> bool:
    """Whether the groups are few and large, are not named as patients, and have items with different tags."""
    most = min(_MOST_SITES, len(items) / _LARGE_GROUP)
    if not 2 <= len(set(items.groups or ())) <= most or names_groups(group_title(items)):
        return False
    return bool((items.label_frame.groupby(np.array(items.groups)).nunique() > 1).any(axis=None))


def patients_of(items: Collection) -> tuple[str, list[str] | None]:
    """The title and the values of the groups; or if those are a few sites, of any column of patients."""
    if not _groups_are_sites(items) or len(set(items.groups or ())) > _LARGE_GROUP:
        return group_title(items), items.groups
    for title in filter(names_groups, items.columns):
        return title, [
            cell or bag_id for cell, bag_id in zip(items.columns[title], items.bag_ids, strict=True)
        ]
    return "", None


def find_sites(items: Collection, patients: np.ndarray, title: str | None = None) -> Sites | None:
    """The column with this ``title``, or else those unused columns and top folders that predict the tags.

    ``patients`` (n_items,) are the groups, or else the items' ids. Each counts once in the test.
    """
    columns = {"top folder": [name.partition("/")[0] * ("/" in name) for name in items.bag_ids]}
    if _groups_are_sites(items):
        columns[group_title(items)] = items.groups or []
        title = title or group_title(items)
    values = {name: _one_spelling(cells) for name, cells in (columns | dict(items.columns)).items()}
    if title in values:
        titles = [title]
    elif title == NO_SITES:
        titles = []
    elif title is not None:
        unused = listed(list(items.columns)) or "none"
        raise OptionError(option("site_column") + f" {title!r} is none of the unused columns: {unused}")
    else:
        titles = _predictive(values, items, patients)
    if not titles:
        return None
    strata = [" / ".join(cells) for cells in zip(*(values[name] for name in titles), strict=True)]
    return Sites(titles, values[titles[0]], np.array(strata, dtype=object))


def _one_spelling(cells: list[str]) -> np.ndarray:
    texts = pd.Series([" ".join(cell.split()) or "(blank)" for cell in cells])
    return texts.groupby(texts.str.casefold()).transform("first").to_numpy(dtype=object)


def _predictive(columns: dict[str, np.ndarray], items: Collection, patients: np.ndarray) -> list[str]:
    """By a χ² test of each column against each class column and each other tag, with Bonferroni's bound."""
    most = min(_MOST_SITES, len(set(patients)) / _SMALLEST_MEAN_SITE)
    tags = {name.rpartition("=")[2].casefold() for name in items.label_names}
    tests = []
    for title, cells in columns.items():
        # Folders or cells that spell the tags are where the tags came from.
        if not 2 <= len(set(cells)) <= most or np.mean([cell.casefold() in tags for cell in cells]) > 0.5:
            continue
        for target in _targets(items):
            rows = pd.DataFrame({"patient": patients, "cell": cells, "target": target}).drop_duplicates()
            counts = rows.groupby(["cell", "target"]).size().unstack(fill_value=0)
            if min(counts.shape) > 1 and (counts.sum() >= FEWEST_EXAMPLES).sum() > 1:
                found = chi2_contingency(counts, correction=False)
                strength = found.statistic / counts.sum().sum() / (min(counts.shape) - 1)
                tests.append((found.pvalue, strength, title))
    passed = [
        title
        for p, strength, title in sorted(tests)
        if p * len(tests) < _LEVEL and strength > _LEAST_STRENGTH
    ]
    return list(dict.fromkeys(passed))


def _targets(items: Collection) -> Iterator[np.ndarray]:
    """(n_items,) a number for each item's class, or a tag's 0 and 1. NaN is unknown."""
    frame = items.label_frame
    for names in items.tags.classes:
        is_class = frame[names].to_numpy() == 1
        yield np.where(is_class.any(axis=1), is_class.argmax(axis=1), np.nan)
    yield from frame.drop(columns=[name for names in items.tags.classes for name in names]).to_numpy().T


def telling_examples(labels: np.ndarray, patients: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """(n_labels,) how many patients with the tag can each be paired with one without it, in one stratum."""
    with_tag, without = (
        pd.DataFrame(labels == mark).groupby([strata, patients]).any().groupby(level=0).sum()
        for mark in (1, 0)
    )
    return np.minimum(with_tag, without).sum().to_numpy()


def site_splits(sites: Sites, labels: np.ndarray, patients: np.ndarray) -> list[Split]:
    """Splits that test each site once, on a model of the others. There are none if that can show nothing."""
    n_folds = min(len(set(sites.names)), _MOST_FOLDS)
    if n_folds < 2 or not telling_examples(labels, patients, sites.names).any():
        return []
    folds = GroupKFold(n_folds).split(labels, groups=sites.names)
    splits = [apart_from_test(train, test, patients) for train, test in folds]
    # Where each patient is at every site, nobody is left to learn from.
    return splits if all(len(train) >= FEWEST_EXAMPLES for train, _ in splits) else []
