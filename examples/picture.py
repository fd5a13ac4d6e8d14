"""The README's picture: synthetic photos, tagged only as a whole, with a few tags wrong.

python examples/picture.py OUT.png
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import ndimage

import cmiml_numba as cm

draw = runpy.run_path(str(Path(__file__).with_name("make_photos.py")))["draw"]
rng = np.random.default_rng(1)
drawn = [draw(rng) for _ in range(80)]
photos, tags = [np.asarray(photo) for photo, _ in drawn], [given for _, given in drawn]
names = sorted({name for given in tags for name in given})
for given in tags[1::5]:
    given += rng.permutation([name for name in names if name not in given])[:2].tolist()
labels = pd.Series(["|".join(given) for given in tags]).str.get_dummies()

regions = cm.PhotoRegions("histograms")
bags = regions.fit_transform(photos)
model = cm.TagAligner().fit(bags, labels)

figure = Figure(figsize=(10, 2.4), layout="constrained")
for bag, (axes, mask) in enumerate(zip(figure.subplots(1, 4), regions.masks(photos[:4]), strict=True)):
    found = model.instance_labels_[bags.bag_index == bag][mask]
    axes.imshow(photos[bag])
    for label in np.unique(found):
        depth = ndimage.distance_transform_edt(np.pad(found == label, 1))
        down, across = np.unravel_index(depth.argmax(), depth.shape)
        axes.contour(found == label, [0.5], colors="white", linewidths=1)
        axes.text(across, down, labels.columns[label], ha="center", va="center", backgroundcolor="white")
    doubted = ", ".join(labels.columns[model.suspicion_[bag] > 0.5])
    axes.set_title("tags: " + ", ".join(tags[bag]), fontsize=10)
    axes.set_xlabel(f"found to be false: {doubted}" if doubted else " ", color="firebrick")
    axes.set(xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=80)
