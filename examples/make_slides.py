"""Simulate the feature files of 48 slides of 24 patients, with a table of their diagnoses.

python examples/make_slides.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SIDE, N_FEATURES, PATCH_PIXELS = 12, 16, 256

folder = Path(sys.argv[1])
(folder / "slides").mkdir(parents=True)
rng = np.random.default_rng(0)
places = np.indices((SIDE, SIDE)).reshape(2, -1).T
tumour = 1.5 * rng.normal(size=N_FEATURES)
rows = []
for patient in range(24):
    stain = 0.3 * rng.normal(size=N_FEATURES)
    label = ["normal", "tumor"][patient % 2]
    for block in "ab":
        features = stain + rng.normal(size=(len(places), N_FEATURES))
        if label == "tumor":
            features[np.hypot(*(places - rng.integers(SIDE, size=2)).T) < 2.5] += tumour
        slide = f"P{patient:02}{block}"
        np.save(folder / f"slides/{slide}.npy", features.astype(np.float32))
        np.save(folder / f"slides/{slide}_coords.npy", PATCH_PIXELS * places)
        rows.append({"slide_id": slide, "patient": f"P{patient:02}", "label": label})
pd.DataFrame(rows).to_csv(folder / "slides.csv", index=False)
