"""The README's picture: PhotoTagger learns from tagged crops of sample photos, and maps the whole photos.

python examples/picture.py OUT.png [LIBRARY]

The photos come with scikit-image, and are in the public domain or under CC0. It needs the ``deep`` extra.
LIBRARY gets the crops, half of them with keywords. The README shows ``cmiml review`` on that folder.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from skimage import data

import cmiml_numba as cm
from cmiml_numba.photos.drawing.outlines import draw_masks

# A crop gets a tag if it holds one of the tag's points (across, down), which are model-labelled.
POINTS = {
    "astronaut": {"person": [(0.45, 0.2), (0.4, 0.6), (0.2, 0.7)], "flag": [(0.08, 0.1), (0.08, 0.35)]},
    "chelsea": {"cat": [(0.3, 0.3), (0.55, 0.7), (0.7, 0.4)]},
    "coffee": {
        "cup": [(0.4, 0.3), (0.58, 0.3), (0.45, 0.6)],
        "table": [(0.1, 0.2), (0.9, 0.2), (0.9, 0.8), (0.07, 0.7)],
    },
    "rocket": {
        "rocket": [(0.5, 0.4), (0.5, 0.8)],
        "sky": [(0.3, 0.15), (0.7, 0.15), (0.4, 0.5), (0.63, 0.5)],
    },
}
HEIGHT, GAP = 240, 6

rng, crops, tags = np.random.default_rng(0), [], []
photos = [getattr(data, name)() for name in POINTS]
for photo, points in zip(photos, POINTS.values(), strict=True):
    for _ in range(30):
        size = rng.uniform(0.25, 0.9)
        corner = np.clip(rng.uniform(-0.1, 1.1 - size, 2), 0, 1 - size)
        (left, top), (right, bottom) = (np.array([corner, corner + size]) * photo.shape[1::-1]).astype(int)
        crops.append(photo[top:bottom, left:right])
        inside = {
            tag: (np.abs(np.array(at) - corner - size / 2) < size / 2).all(axis=1)
            for tag, at in points.items()
        }
        tags.append({tag: held.any() for tag, held in inside.items()})

labels = pd.DataFrame(tags).eq(True)
model = cm.PhotoTagger(verbose=1).fit(crops, labels)

shown = [
    np.asarray(Image.fromarray(photo).resize((HEIGHT * photo.shape[1] // photo.shape[0], HEIGHT)))
    for photo in photos
]
strips = []
for photo, found in zip(shown, model.locate(shown), strict=True):
    masks = {found.label_names.index(tag): found.mask(tag) for tag in found.tags}
    strips += [
        np.asarray(draw_masks(photo, masks, found.label_names)),
        np.full((HEIGHT, GAP, 3), 255, np.uint8),
    ]
Image.fromarray(np.hstack(strips[:-1])).save(sys.argv[1])

for library in map(Path, sys.argv[2:]):
    library.mkdir()
    paths = [library / f"{number:03}.jpg" for number in range(len(crops))]
    for crop, path in zip(crops, paths, strict=True):
        Image.fromarray(crop).save(path)
    cm.write_keywords(paths[::2], labels[::2].to_numpy(), label_names=list(labels))
