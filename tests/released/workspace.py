"""One small collection of each medium, with stand-ins for the networks."""

from pathlib import Path

import numpy as np

import cmiml_numba as cm
from examples.make_photos import make_photos
from examples.make_reviews import make_reviews
from tests import fake_encoder
from tests.fake_network import install_network
from tests.released.cases import inputs

# Each medium's data with its tags, as release 0.2.0 needed them, and its new data.
MEDIA = {
    "table": ("data.csv", "data.csv"),
    "photos": ("photos --tags tags.csv", "photos"),
    "text": ("reviews.csv --text-column text", "new.csv"),
    "slides": ("slides --tags slides.csv", "slides"),
}


def make_slides(folder, n_slides=16):
    """Patch 7 has the tumour, on every other slide."""
    rng = np.random.default_rng(0)
    (folder / "slides").mkdir()
    for slide in range(n_slides):
        features = rng.normal(size=(20, 4)).astype(np.float32)
        features[7] += 8 * (slide % 2)
        np.save(folder / f"slides/s{slide:02}.npy", features)
        np.save(folder / f"slides/s{slide:02}_coords.npy", 256 * np.indices((5, 4)).reshape(2, -1).T)
    rows = "".join(f"s{slide:02},{slide % 2}\n" for slide in range(n_slides))
    (folder / "slides.csv").write_text("id,tumor\n" + rows)


def make_workspace(monkeypatch, folder):
    monkeypatch.chdir(folder)
    fake_encoder.install(monkeypatch, folder)
    install_network(monkeypatch, folder / "cache")
    cm.write_dataset(cm.Dataset(*inputs("")[:2]), "data.csv")
    make_photos(Path(), 12)
    make_reviews(Path(), 30)
    make_slides(Path())
