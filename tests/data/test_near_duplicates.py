import numpy as np
from scipy import ndimage

from cmiml_numba.data.near_duplicates import named_groups
from cmiml_numba.photos.encoding.signatures import photo_bursts
from cmiml_numba.text.collection import document_copies


def test_frames_of_a_burst_share_a_group():
    rng = np.random.default_rng(0)
    scenes = ndimage.gaussian_filter(rng.normal(size=(8, 100, 100, 3)), (0, 5, 5, 0))
    scenes = np.clip(128 + 900 * scenes, 0, 255).astype(np.uint8)
    photos = [scene[:96, :96] for scene in scenes] + [scenes[0, 2:98, 1:97]]
    groups = photo_bursts(photos, 1)
    assert groups[8] == groups[0] and len(set(groups)) == 8


def test_edited_copies_of_a_document_join_their_groups():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.integers(500, size=60)) for _ in range(8)]
    alike = document_copies([[text] for text in [*texts, texts[2].upper() + " sent again"]])
    assert named_groups(list("abcdefghh"), alike, []) == list("abcdefgcc")
    assert document_copies([[text] for text in texts]) is None
