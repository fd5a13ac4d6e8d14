"""Synthetic bags of real handwritten digits, for demos and tests that must not download anything."""

import numpy as np
from sklearn.datasets import load_digits

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset, PhotoOrigin
from cmiml_numba.data.validation import check_count, check_positive

# Digits that tend to appear together, so that there is a label context to learn.
THEMES = ((0, 1, 2, 3), (2, 3, 4, 5), (5, 6, 7), (7, 8, 9, 0))
# The sparse bags: the digits 0, 1 and 2 are the tags, and each is in this fraction of the bags.
_SPARSE_TAGS, _SPARSE_TAG_RATE, _SPARSE_BAG_SIZE = 3, 0.35, 200


class _DigitCells:
    """The regions of a strip of digits, so that a report can show these bags as it shows photos."""

    def masks(self, strips: list[np.ndarray]) -> list[np.ndarray]:
        return [np.tile(np.arange(strip.shape[1]) // 8, (8, 1)) for strip in strips]


def _strip(bag: np.ndarray) -> np.ndarray:
    """(8, 8 n_instances) the digits side by side, dark on white."""
    return (255 - 15 * np.hstack(list(bag.reshape(-1, 8, 8)))).astype(np.uint8)


def digit_bags(n_bags: int = 225, random_state: int = 0) -> Dataset:
    """Bags of 2 to 7 of scikit-learn's 8 × 8 digits, each bag tagged with the digits in it.

    A bag takes a theme, and draws nine in ten of its digits from it. No image is used twice until all of
    that digit's are, which the default size never reaches, so no test bag shares one with training.
    """
    rng = np.random.default_rng(random_state)
    digits = load_digits()
    sizes = rng.integers(2, 8, size=check_count("n_bags", n_bags))
    themes = rng.integers(len(THEMES), size=n_bags)
    classes = np.concatenate(
        [rng.choice(THEMES[theme], size) for theme, size in zip(themes, sizes, strict=True)]
    )
    classes = np.where(rng.random(len(classes)) < 0.1, rng.integers(10, size=len(classes)), classes)
    images = np.empty(len(classes), dtype=np.int64)
    for digit in range(10):
        pool = rng.permutation(np.flatnonzero(digits.target == digit))
        images[classes == digit] = np.resize(pool, np.count_nonzero(classes == digit))
    bags = Bags.from_instances(digits.data[images], offsets_of(sizes))
    labels = np.zeros((n_bags, 10), dtype=np.int64)
    labels[bags.bag_index, classes] = 1
    return Dataset(
        bags,
        labels,
        label_names=map(str, range(10)),
        instance_labels=classes,
        feature_names=digits.feature_names,
        name="digits",
        origin=PhotoOrigin([_strip(bag) for bag in bags], _DigitCells()),
    )


def sparse_digit_bags(
    share: float = 1 / 20, n_train: int = 200, n_test: int = 100, random_state: int = 0
) -> Dataset:
    """Large bags of the digits 3 to 9, in which a few 0s, 1s and 2s are hidden. Those are the tags.

    A bag has 200 instances, or ``1 / share`` if that is more, and each of its tags is on ``share`` of them.
    The training bags come first, with ids ``train_0``, ... They and the test bags are drawn, with repeats,
    from different halves of the images.
    """
    size = max(_SPARSE_BAG_SIZE, round(1 / check_positive("share", share)))
    count = max(1, round(share * size))
    if _SPARSE_TAGS * count > size:
        raise ValueError(
            f"share must be below 1/{_SPARSE_TAGS}, so that a bag can hold every tag, not {share}"
        )
    rng, digits = np.random.default_rng(random_state), load_digits()
    halves = np.array_split(rng.permutation(len(digits.target)), 2)
    n_bags = {"train": check_count("n_train", n_train), "test": check_count("n_test", n_test)}
    images = np.concatenate(
        [
            _sparse_images(half, digits.target[half], (number, size), count, rng)
            for half, number in zip(halves, n_bags.values(), strict=True)
        ]
    )
    tags = digits.target[images][:, :, None] == np.arange(_SPARSE_TAGS)
    return Dataset(
        digits.data[images],
        tags.any(axis=1),
        label_names=map(str, range(_SPARSE_TAGS)),
        bag_ids=[f"{part}_{bag}" for part, number in n_bags.items() for bag in range(number)],
        feature_names=digits.feature_names,
        name="digits-sparse",
        instance_tags=tags.reshape(-1, _SPARSE_TAGS),
    )


def _sparse_images(
    pool: np.ndarray, classes: np.ndarray, shape: tuple[int, int], count: int, rng: np.random.Generator
) -> np.ndarray:
    """(n_bags, size) images from ``pool``, with ``count`` of each tag that a bag has."""
    images = rng.choice(pool[classes >= _SPARSE_TAGS], shape)
    for tag in range(_SPARSE_TAGS):
        tagged = rng.permutation(len(images))[: round(_SPARSE_TAG_RATE * len(images))]
        images[tagged, tag * count : (tag + 1) * count] = rng.choice(
            pool[classes == tag], (len(tagged), count)
        )
    return rng.permuted(images, axis=1)
