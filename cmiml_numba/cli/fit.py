"""``cmiml fit``."""

from __future__ import annotations

import sys
from argparse import Namespace

import pandas as pd
from sklearn.pipeline import make_pipeline

from cmiml_numba.cli.inputs import check_output, estimator, read_bags
from cmiml_numba.persistence import save_model


def run(args: Namespace) -> None:
    check_output(args.model, args)
    data = read_bags(args)
    print(f"Fitting {args.method} on {len(data)} bags", file=sys.stderr)
    model = estimator(args.method, args).fit(data.bags, pd.DataFrame(data.labels, columns=data.label_names))
    if data.origin is None:
        save_model(model, args.model, feature_names=data.feature_names)
    else:
        save_model(make_pipeline(data.origin.regions, model), args.model)
    print(f"Wrote {args.model}")
