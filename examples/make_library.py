"""Draw a synthetic photo library whose keywords are in XMP sidecars, and are as patchy as a real one's.

python examples/make_library.py FOLDER

The last third of the photos have no keywords yet, three others lack one, and no photo has the keyword "ball".
"""

import sys
import tempfile
from pathlib import Path
from shutil import copytree

from make_photos import make_photos

import cmiml_numba as cm

N_PHOTOS, N_KEYWORDED, N_MISTAKES = 90, 60, 3

library = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    make_photos(Path(folder), N_PHOTOS, N_MISTAKES)
    copytree(Path(folder, "photos"), library)
    photos = cm.read(library, Path(folder, "tags.csv")).subset(range(N_KEYWORDED))
cm.write_keywords(photos.paths, photos.label_frame.drop(columns="ball"))
