"""Stand-ins for DINOv2 and SigLIP, whose features tell the example photos' colours apart."""

import zlib

import numpy as np
from PIL import Image
from scipy import ndimage

from cmiml_numba.photos.encoding import detector, joint_network, network, segmenter
from cmiml_numba.runtime import pretrained
from examples.make_photos import COLOURS

N_OTHER = 64


def install_network(monkeypatch, cache):
    """The result collects the size of each batch that went through the network."""
    batches = []

    def nearness_to_colours(_, photos, resolution=network.FINE):
        batches.append(len(photos))
        outputs = []
        for photo in photos:
            grid = Image.fromarray(photo).resize(
                network.patch_grid(*photo.shape[:2], resolution)[::-1], Image.BOX
            )
            distances = np.linalg.norm(np.asarray(grid)[:, :, None] - list(COLOURS.values()), axis=3)
            features = 0.3 + np.exp(-((distances / 60) ** 2))
            # Like DINOv2's, the class token dwells on the objects.
            outputs.append((features.max(axis=(0, 1)) * [1, 1, 1, 1, 4, 4], features))
        return outputs

    monkeypatch.setenv("CMIML_CACHE", str(cache))
    monkeypatch.setattr(network, "check_extra", lambda: None)
    monkeypatch.setattr(pretrained, "hub_commit", lambda _, name: f"of {name}")
    monkeypatch.setattr(network, "load_network", lambda *_: None)
    monkeypatch.setattr(network, "run_network", nearness_to_colours)
    install_joint_model(monkeypatch)
    install_detector(monkeypatch)
    return batches


def install_joint_model(monkeypatch):
    """It knows the colours' names. Any other text gets a direction in which no photo varies much."""

    def shares_of_colours(_, photos):
        distances = [
            np.linalg.norm(photo[::2, ::2, None] - np.array([*COLOURS.values()]), axis=3) for photo in photos
        ]
        shares = np.array([(own < 40).mean(axis=(0, 1)) for own in distances])
        noise = [
            np.random.default_rng(zlib.crc32(photo.tobytes())).normal(0, 0.05, N_OTHER) for photo in photos
        ]
        return np.c_[np.sqrt(shares), noise]

    def named_colours(_, texts):
        named = np.array([[name in text for name in COLOURS] for text in texts], dtype=float)
        others = [np.random.default_rng(zlib.crc32(text.encode())).normal(size=N_OTHER) for text in texts]
        return np.c_[named, others * ~named.any(axis=1, keepdims=True)]

    monkeypatch.setattr(joint_network, "load_network", lambda *_: None)
    monkeypatch.setattr(joint_network, "embed_photos", shares_of_colours)
    monkeypatch.setattr(joint_network, "embed_texts", named_colours)
    monkeypatch.setattr(joint_network, "scale_and_bias", lambda _: np.array([40.0, -10.0]))


def install_detector(monkeypatch, palette=COLOURS, known=("ball", "stone")):
    """It boxes each patch of one colour, and knows some names. Returns the photos that it sees."""
    seen, colours = [], np.array([*palette.values()])
    n_kinds = len(colours)

    def nearest_colour(photo):
        return np.linalg.norm(photo[:, :, None] - colours, axis=3).argmin(axis=2)

    def propose(_, photo):
        seen.append(photo)
        kinds, size = nearest_colour(photo), np.tile(photo.shape[1::-1], 2)
        corners, vectors = [[0, 0, 1, 1]], [np.eye(n_kinds + 1)[-1]]
        for kind in range(n_kinds):
            pieces = ndimage.label(ndimage.binary_opening(kinds == kind, iterations=2))[0]
            for rows, columns in ndimage.find_objects(pieces):
                corners.append([columns.start, rows.start, columns.stop, rows.stop] / size)
                vectors.append(np.eye(n_kinds + 1)[kind])
        ones = np.ones(len(corners), np.float32)
        return detector.Proposals(np.float32(corners), np.float32(vectors), -0.7 * ones, 10 * ones)

    def name(_, text):
        named = [kind in known and (kind in text or text.endswith(" object")) for kind in palette]
        return np.float32([*named, -(not any(named))])

    def outline(_, photo, corners):
        kinds = nearest_colour(photo)
        centres = ((corners[:, 1::-1] + corners[:, :1:-1]) / 2 * kinds.shape).astype(int)
        return np.float32([np.where(kinds == kinds[row, column], 9, -9) for row, column in centres])

    for module in (detector, segmenter):
        monkeypatch.setattr(module, "load_network", lambda *_: None)
    monkeypatch.setattr(detector, "run_network", propose)
    monkeypatch.setattr(detector, "embed_text", name)
    monkeypatch.setattr(segmenter, "run_network", outline)
    return seen
