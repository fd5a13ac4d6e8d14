import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmiml_numba.photos.encoding import descriptors
from cmiml_numba.photos.encoding.regions import PhotoRegions
from tests.reference import images as reference


@pytest.mark.parametrize(("shape", "step", "top"), [((13, 11), 3, 256), ((9, 10), 2, 6), ((1, 5), 4, 256)])
def test_dense_sift_equals_the_loops(shape, step, top):
    photo = np.random.default_rng(0).integers(top, size=(*shape, 3), dtype=np.uint8)
    expected = reference.dense_sift(photo, step, descriptors.FULL_CONTRAST)
    assert_allclose(descriptors.dense_sift(photo, step), expected, atol=1e-5)


def test_bags_count_each_pixels_nearest_word():
    rng = np.random.default_rng(0)
    photo, mask = rng.integers(256, size=(95, 97, 3), dtype=np.uint8), rng.integers(-1, 3, (95, 97))
    fitted = PhotoRegions().fit([photo[::-1]])
    expected = [
        reference.word_histograms(kind.local_descriptors(photo, kind.step), kind.step, codebook, mask, size)
        for kind, codebook, size in [
            (descriptors.SIFT_WORDS, fitted.sift_word_codebook_, 300),
            (descriptors.COLOUR_WORDS, fitted.colour_word_codebook_, 100),
        ]
    ]
    assert_allclose(fitted.transform([(photo, mask)])[0], np.hstack(expected))


def test_a_codebook_finds_the_centres_or_keeps_the_few_distinct_samples():
    samples = np.repeat(np.float32([[0], [0.125], [4], [4.125]]), 5, axis=0)
    assert_allclose(np.sort(descriptors.learn_codebook(samples, 2, 0), axis=0), [[0.0625], [4.0625]])
    assert_array_equal(descriptors.learn_codebook(samples, 9, 0), samples[::5])
