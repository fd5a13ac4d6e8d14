"""Plot the average precision of ``reproduce.py --experiment compare`` against the time of a fit.

python benchmarks/accuracy_and_time.py results/letter-carroll/compare.csv OUT.png
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

splits = pd.read_csv(sys.argv[1]).query("method != 'LabelFrequency'")
means = splits.groupby("method")[["fit_seconds", "average_precision"]].mean()
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
for method, (seconds, precision) in means.iterrows():
    axes.scatter(seconds, precision, color="firebrick" if method == "Tagger" else "dimgrey")
    # Each name goes on the side away from the nearest other point.
    others = means.drop(method)
    gaps = (
        np.log10(others["fit_seconds"] / seconds) ** 2 + (10 * (others["average_precision"] - precision)) ** 2
    )
    offset = 6 if precision > others["average_precision"][gaps.idxmin()] else -13
    axes.annotate(
        method, (seconds, precision), (0, offset), textcoords="offset points", ha="center", fontsize=9
    )
axes.set(xscale="log", xlabel="seconds for a fit, with its tuning", ylabel="average precision")
axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
axes.xaxis.set_major_formatter("{x:g}")
axes.minorticks_off()
axes.margins(0.12)
figure.savefig(sys.argv[2], dpi=90)
