"""Time the ARFF reader against SciPy's on relational files of growing size, and check that they agree."""

from __future__ import annotations

import argparse
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff

from cmiml_numba.io.files import read_dataset

N_INSTANCES, N_FEATURES, N_LABELS = 9, 15, 5
BYTES_A_VALUE = 9.7


def write_sample(path: Path, megabytes: float) -> None:
    """Bags shaped like Scene's, in the plain spelling that SciPy can read."""
    random = np.random.default_rng(0)
    n_bags = round(megabytes * 1e6 / (N_INSTANCES * N_FEATURES * BYTES_A_VALUE))
    lines = [
        "@relation sample",
        f"@attribute id {{{','.join(f'b{k}' for k in range(n_bags))}}}",
        "@attribute bag relational",
        *(f"@attribute f{k} numeric" for k in range(N_FEATURES)),
        "@end bag",
        *(f"@attribute label{k} {{0,1}}" for k in range(N_LABELS)),
        "@data",
    ]
    for k, bag in enumerate(random.normal(size=(n_bags, N_INSTANCES, N_FEATURES))):
        instances = "\\n".join(",".join(f"{value:.6f}" for value in row) for row in bag)
        lines.append(f'b{k},"{instances}",' + ",".join(map(str, random.integers(2, size=N_LABELS))))
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[4, 16])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sample.arff"
        for megabytes in arguments.megabytes:
            write_sample(path, megabytes)
            expected = np.concatenate(arff.loadarff(path)[0]["bag"]).tolist()
            np.testing.assert_array_equal(read_dataset(path).bags.instances, expected)
            ours, theirs = (
                min(
                    timeit.repeat(
                        partial(read, path), timer=time.process_time, number=1, repeat=arguments.repeats
                    )
                )
                for read in (read_dataset, arff.loadarff)
            )
            rows.append((path.stat().st_size / 1e6, ours, theirs, theirs / ours))
    table = pd.DataFrame(rows, columns=["megabytes", "cpu_seconds", "scipy_cpu_seconds", "speed_up"])
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
