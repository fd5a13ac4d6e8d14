import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from skimage.color import rgb2lab

from cmiml_numba.photos.pixels.edges import EdgeSnapping
from tests.reference.photo_tagger import snapped


@pytest.mark.parametrize("shape", [(9, 13), (1, 1), (2, 20)])
def test_against_plain_loops(shape):
    rng, edges = np.random.default_rng(0), EdgeSnapping(reaches=(1, 4), n_rounds=2)
    photo, maps = rng.integers(256, size=(*shape, 3), dtype=np.uint8), rng.random((2, *shape))
    expected = snapped(maps, rgb2lab(photo), edges.shifts(), 2, edges.relative_width, edges.least_width)
    assert_allclose(edges.apply(maps, photo), expected, atol=1e-4)


def test_a_halo_is_drawn_in_to_the_edge():
    inside = np.hypot(*(np.indices((80, 80)) - 37)) < 21
    photo = np.where(inside[..., None], [200, 40, 40], [90, 140, 220]).astype(np.uint8)
    touched = inside.reshape(10, 8, 10, 8).mean(axis=(1, 3), dtype=np.float32) ** 0.25
    plain = np.asarray(Image.fromarray(touched).resize((80, 80), Image.BILINEAR)) > 0.5
    assert (plain != inside).sum() > 300
    assert ((EdgeSnapping().apply(touched[None], photo)[0] > 0.5) != inside).sum() < 10
