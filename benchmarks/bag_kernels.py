"""Three bag kernels: us, the rivals and the machine's limit in one run, with their answers compared."""

from __future__ import annotations

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from measure import best_time, in_new_process, peak_gigabytes
from rivals import blocked_rbf, tiled_torch

import data_loaders
from cmiml_numba import Bags, bag_kernels
from cmiml_numba.data.scaling import InstanceScaler
from cmiml_numba.models.defaults import default_epsilon, default_gamma

RIVALS = {"scikit-learn": blocked_rbf, "PyTorch": tiled_torch}
SHAPES = (2000, 9, 15), (1000, 10, 384)
TURNS = 7
BLOCKS = (64, 128, 256)
# Multiply-adds for the exponential and the pooling of one pair.
OVERHEAD = {np.float64: 20, np.float32: 15}


def random_bags(*shape: int) -> Bags:
    return Bags(np.random.default_rng(0).normal(size=shape))


def settings(bags: Bags) -> tuple[float, tuple]:
    return default_gamma(bags), (0, "mean", default_epsilon(bags))


def multiply_add_rate(dtype: type) -> float:
    left, right = np.random.default_rng(0).normal(size=(2, 2500, 2500)).astype(dtype)
    return 2500**3 / best_time(partial(np.matmul, left, right, out=np.empty_like(left)), 3)[0]


def limit_seconds(bags: Bags, dtype: type) -> float:
    return len(bags.instances) ** 2 / 2 * (bags.n_features + OVERHEAD[dtype]) / multiply_add_rate(dtype)


def contest(bags: Bags, dtype: type) -> dict[str, object]:
    """Each rival runs at its best block size."""
    arguments = (*settings(bags), dtype)
    ours, kernels = best_time(partial(bag_kernels, bags, None, *arguments), 7)
    serial, _ = best_time(partial(bag_kernels, bags, None, *arguments, n_jobs=1), 4)
    limit = limit_seconds(bags, dtype)
    row = {"shape": f"{len(bags)} x {bags.sizes.mean():g} x {bags.n_features}", "type": dtype.__name__}
    row |= {"seconds": ours, "share_of_limit": limit / ours, "threads_gain": serial / ours}
    for name, rival in RIVALS.items():
        timed = [best_time(partial(rival, bags, *arguments, block), 2) for block in BLOCKS]
        seconds, expected = min(timed, key=lambda found: found[0])
        np.testing.assert_allclose(kernels, expected, rtol=1e-9 if dtype is np.float64 else 1e-4, atol=1e-12)
        row[f"times_{name}"] = seconds / ours
    return row


def _use_checkout(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    for name in [name for name in sys.modules if name.partition(".")[0] == "cmiml_numba"]:
        del sys.modules[name]


def _seconds_of_one_call(shape: tuple[int, int, int], arguments: tuple) -> float:
    kernels = import_module("cmiml_numba").bag_kernels
    bags = import_module("cmiml_numba").Bags(np.random.default_rng(0).normal(size=shape))
    return best_time(partial(kernels, bags, None, *arguments), 3)[0]


def beside(other: Path) -> pd.DataFrame:
    """The share of the limit here and in another checkout. They take turns, so both meet the same noise."""
    context = get_context("spawn")
    folders = {"this": Path(__file__).resolve().parents[1], "other": other.resolve()}
    rows = []
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(ProcessPoolExecutor(1, context, _use_checkout, (folder,)))
            for name, folder in folders.items()
        }
        for shape, dtype in product(SHAPES, OVERHEAD):
            bags = random_bags(*shape)
            arguments = (*settings(bags), dtype)
            for _ in range(TURNS):
                limit = limit_seconds(bags, dtype)
                row = {"features": shape[2], "type": dtype.__name__}
                for name, process in processes.items():
                    row[name] = limit / process.submit(_seconds_of_one_call, shape, arguments).result()
                rows.append(row)
    return pd.DataFrame(rows).groupby(["features", "type"], sort=False).median()


def at_size(name: str, n_bags: int) -> dict[str, object]:
    def work(bags: Bags) -> np.ndarray:
        arguments = (*settings(bags), np.float64)
        return RIVALS[name](bags, *arguments, 128) if name in RIVALS else bag_kernels(bags, None, *arguments)

    work(random_bags(40, 9, 15))
    seconds, _ = best_time(partial(work, random_bags(n_bags, 9, 15)), 1)
    return {"method": name, "bags": n_bags, "seconds": seconds, "peak_gigabytes": peak_gigabytes()}


def plot(growth: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("seconds", "peak_gigabytes"), strict=True):
        for name, rows in growth.groupby("method", sort=False):
            axes.plot(rows["bags"], rows[column], marker="o", label=name)
        axes.set(xlabel="bags of 9 x 15", ylabel=column.replace("_", " "), ylim=0)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="only this named data set, whose bags must have one size")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="only compare with that checkout")
    parser.add_argument("--out", type=Path, default=Path("results/bench"))
    args = parser.parse_args()
    if args.dataset:
        print(contest(InstanceScaler().fit_transform(data_loaders.load(args.dataset).bags), np.float64))
        return
    if args.beside:
        print(beside(args.beside).round(3).to_string())
        return
    table = pd.DataFrame(contest(random_bags(*shape), dtype) for shape in SHAPES for dtype in OVERHEAD)
    print(table.round(3).to_string(index=False), flush=True)
    names = "cmiml_numba", *RIVALS
    growth = pd.DataFrame(
        in_new_process(at_size, name, size) for name in names for size in (1000, 2000, 4000)
    )
    print(growth.round(3).to_string(index=False))
    args.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.out / "kernels.csv", index=False)
    growth.to_csv(args.out / "growth.csv", index=False)
    plot(growth, args.out / "growth.png")


if __name__ == "__main__":
    main()
