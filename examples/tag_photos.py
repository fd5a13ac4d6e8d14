"""From a folder of photos and a table of tags to a saved tagger and a map of each photo's labels.

python examples/tag_photos.py PHOTOS TAGS.csv MODEL
"""

import sys

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm

folder, tag_table, model_file = sys.argv[1:]
photos = cm.read_photos(folder, tags=tag_table)

pipeline = make_pipeline(cm.PhotoRegions(), cm.Tagger()).fit(photos.paths, photos.tags)
cm.save_model(pipeline, model_file)

regions, model = cm.load_model(model_file)
photo = photos.paths[:1]
(mask,) = regions.masks(photo)
label_map = model.predict_instances(regions.transform(photo))[mask]
print("Share of the first photo's pixels:")
print(
    pd.Series(np.array(model.label_names_)[label_map].ravel())
    .value_counts(normalize=True)
    .round(2)
    .to_string()
)
