"""From ``--method`` to an estimator."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import cmiml_numba as cm
from cmiml_numba.cli.parser import BASELINES, RIVALS


def estimator(name: str, args: Namespace) -> Any:
    model = getattr(cm.baselines if name in BASELINES else cm, name)()
    settings = {"random_state": args.seed, "n_jobs": args.jobs}
    model.set_params(**{key: value for key, value in settings.items() if key in model.get_params()})
    return cm.baselines.Tuned(model, random_state=args.seed) if name in RIVALS else model
