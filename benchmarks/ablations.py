"""Each stage and setting of our models of bags, switched off in turn on the development sets.

A row gives the change in mean average precision, as a mean over the sets, and on the set where it is worst.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial, partialmethod
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from development_sets import SETS, simulated_posts
from front_door import scores
from sklearn.metrics import average_precision_score

# The experiments are modules of the checkout, and are not installed.
sys.path.append(str(Path(__file__).parents[1]))

import cmiml_numba as cm
from benchmarks import auditing
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.assignment import Assignment
from cmiml_numba.models.audit import noise
from cmiml_numba.models.audit.method import AuditSettings
from cmiml_numba.models.finder.settings import FOCUSES, FinderSettings
from cmiml_numba.models.tag_table import fitting

Change = Callable[[], AbstractContextManager[Any]]
Row = tuple[str, str, dict[str, float]]  # the change, the set, and the figures


def default(settings: type, **values: Any) -> Change:
    return lambda: mock.patch.object(settings, "__init__", partialmethod(settings.__init__, **values))


def finder() -> Iterator[Row]:
    changes: dict[str, Change] = {
        "nothing": nullcontext,
        **{
            f"focus {focus.name}": default(FinderSettings, focuses=tuple(f for f in FOCUSES if f != focus))
            for focus in FOCUSES
        },
        "damping": default(FinderSettings, damping=0.0),
        "leave-one-out": default(FinderSettings, most_corrected=0),
        "final rounds": default(FinderSettings, n_final_rounds=0),
        "spread landmarks": default(FinderSettings, n_landmark_batches=1),
        "choice of ridge": lambda: mock.patch.object(FinderSettings, "ridges", (2.0,)),
    }
    names = ["digits-sparse, 1 in 200", "letter-carroll, 8 tags", "msrc, 5 tags", "hallmarks"]
    sets = {name: make for name, make in SETS.items() if name in names or name.startswith("simulated")}
    sets |= {f"word counts {seed}": partial(simulated_posts, seed) for seed in range(8)}
    for name, make in sets.items():
        train, test = make()
        for title, change in changes.items():
            with change():
                yield title, name, scores(cm.TagFinder(), train, test)


def tagger() -> Iterator[Row]:
    changes: dict[str, tuple[Change, dict[str, Any]]] = {
        "nothing": (nullcontext, {}),
        "instances": (nullcontext, {"parts": "pooled"}),
        "pooled": (nullcontext, {"parts": "instances"}),
        "label context": (nullcontext, {"label_context": False}),
        "choice of ridge": (default(AlignerSettings, ridge_rounds=()), {}),
        "trusting rounds": (default(AlignerSettings, n_trusting_rounds=0), {}),
        "rounds with none": (default(AlignerSettings, n_none_rounds=0), {}),
        "least shares": (default(Assignment, n_boosting_rounds=1), {}),
        "final cohesion": (default(Assignment, n_smoothing_rounds=1), {}),
        "share beside none": (default(Assignment, share_beside_none=1.0), {}),
    }
    for name in (
        "digits",
        "letter-carroll",
        "msrc",
        "letter-carroll, 15 tags",
        "msrc, 12 tags",
        "simulated, faint and wide",
    ):
        train, test = SETS[name]()
        for title, (change, parameters) in changes.items():
            with change():
                yield title, name, scores(cm.Tagger(allow_none="," in name, **parameters), train, test)


def audit() -> Iterator[Row]:
    """The audit is run again on the evidence of one fit for each set and each kind of fault."""
    changes: dict[str, Change] = {
        "nothing": nullcontext,
        "steep start": default(AuditSettings, steepening=1.0, n_steep_rounds=0),
        "sharpening": default(AuditSettings, sharpening=1.0),
        "tail regression": default(AuditSettings, tail_weight=1.0),
        "cautious share": default(AuditSettings, cautious_share=0.0),
        "other tags": default(AuditSettings, uses_context=False),
        "small-table margin": lambda: mock.patch.object(noise, "_MARGIN", 0.0),
    }
    for name in (
        "digits",
        "letter-carroll",
        "msrc",
        "hallmarks",
        "simulated reviews",
        "digits-sparse, 1 in 20",
    ):
        train = SETS[name]()[0]
        for corrupt in (auditing.added, auditing.dropped, auditing.swapped):
            tags = corrupt(train.labels, np.random.default_rng(0))
            wrong = (tags != train.labels).ravel()
            with mock.patch.object(fitting, "table_audit", wraps=fitting.table_audit) as recorded:
                cm.AutoTagger(verbose=0).fit(train.bags, tags)
            for title, change in changes.items():
                with change():
                    suspicion = fitting.table_audit(*recorded.call_args.args).suspicion.ravel()
                f1 = 2 * np.sum(wrong & (suspicion > 0.5)) / (wrong.sum() + np.sum(suspicion > 0.5))
                figures = {"ranking": average_precision_score(wrong, suspicion), "f1": f1}
                yield title, f"{name}, {corrupt.__name__}", figures


def main() -> None:
    studies = {"finder": finder, "tagger": tagger, "audit": audit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    for study in parser.parse_args().studies:
        table = pd.DataFrame({(title, name): figures for title, name, figures in studies[study]()}).T
        table = table.drop(columns="seconds", errors="ignore")
        changes = table.sub(table.loc["nothing"], level=1).drop(index="nothing", level=0)
        summary = changes.groupby(level=0, sort=False).agg(["mean", "min"])
        print(f"{study}, without:", summary.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with cm.quiet(), warnings.catch_warnings(action="ignore", category=cm.TagWarning):
        main()
