"""AutoTagger with nothing set, against the best of Tagger and TagFinder, on each development set."""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from development_sets import SETS, two_thirds
from sklearn.base import clone

# The experiments are modules of the checkout, and are not installed.
sys.path.append(str(Path(__file__).parents[1]))

import cmiml_numba as cm
import data_loaders
from benchmarks.finding import true_tags
from cmiml_numba.metrics.instances import mean_average_precision

PARTS = cm.Tagger(), cm.Tagger(allow_none=True), cm.TagFinder()


def scores(model: object, train: cm.Dataset, test: cm.Dataset) -> dict[str, float]:
    """The mean over the tags of the average precision, on unseen bags and on their instances."""
    start = time.perf_counter()
    model = clone(model).fit(train)
    row = {"seconds": time.perf_counter() - start}
    row["bags"] = mean_average_precision(test.labels, model.decision_function(test))
    if test.instance_tags is not None or test.instance_labels is not None:
        truth, known = true_tags(test)
        row["instances"] = mean_average_precision(truth[known], model.predict_instance_proba(test)[known])
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*", metavar="NAME", help="named sets to try in place of those")
    others = {
        name: lambda name=name: two_thirds(data_loaders.load(name)) for name in parser.parse_args().others
    }
    rows = {}
    for name, split in (others or SETS).items():
        train, test = split()
        parts = pd.DataFrame(scores(part, train, test) for part in PARTS)
        best = parts.drop(columns="seconds").max().add_prefix("best_")
        rows[name] = {
            **scores(cm.AutoTagger(verbose=0), train, test),
            **best,
            "all_seconds": parts["seconds"].sum(),
        }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    with cm.quiet(), warnings.catch_warnings(action="ignore", category=cm.TagWarning):
        main()
