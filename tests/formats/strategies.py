"""Data sets with awkward names and values, and damaged copies of files."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.files import read_dataset

AWKWARD = [
    "",
    " ",
    "?",
    "id",
    "bag",
    "007",
    "a b ",
    "\\n",
    "a\nb\r",
    "'\"",
    "%{,}",
    ": -C 2",
    "=1+1",
    "é雪🌲",
]
NAMES = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)


@st.composite
def datasets(draw):
    def names(count):
        return draw(st.lists(NAMES, min_size=count, max_size=count, unique=True))

    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    n_features, n_labels = draw(st.integers(1, 3)), draw(st.integers(0, 4))
    floats = draw(
        st.sampled_from(
            [
                (np.float64, st.floats(-1e150, 1e150)),
                (np.float32, st.floats(width=32, allow_nan=False, allow_infinity=False)),
            ]
        )
    )
    bags = [draw(arrays(floats[0], (size, n_features), elements=floats[1])) for size in sizes]
    labels = draw(arrays(np.int64, (len(sizes), n_labels), elements=st.integers(0, 1)))
    truth = pixels = None
    if n_labels and draw(st.booleans()):
        truth = draw(arrays(np.int64, sum(sizes), elements=st.integers(-1, n_labels - 1)))
        pixels = draw(arrays(np.int64, (sum(sizes), n_labels), elements=st.integers(0, 99)))
    return Dataset(
        bags, labels, names(n_labels), names(len(sizes)), truth, names(n_features), draw(NAMES), pixels
    )


def small_dataset():
    bags = [[[0.1, -2.0], [3.0, 4.5]], [[5.0, 1e-9]], [[7.0, 8.0]]]
    pixels = [[9, 0], [1, 5], [0, 0], [0, 3]]
    labels = [[1, 1], [0, 0], [0, 1]]
    return Dataset(
        bags, labels, ["sky", "雪"], ["007", "NA", "c"], [0, 1, -1, 1], ["u", "v"], "small", pixels
    )


def assert_same(read, written):
    assert read.bags.instances.tobytes() == written.bags.instances.astype(read.bags.instances.dtype).tobytes()
    assert read.bags.instances.tolist() == written.bags.instances.tolist()
    assert read.bags.offsets.tolist() == written.bags.offsets.tolist()
    assert read.labels.tolist() == written.labels.tolist()
    assert read.label_names == written.label_names
    assert read.bag_ids == written.bag_ids
    assert read.feature_names == written.feature_names


def read_damaged(path, n_copies=150, seed=0):
    """What can still be read of cut and flipped copies. The rest must fail in one line with the name."""
    random, whole = np.random.default_rng(seed), path.read_bytes()
    for copy in range(n_copies):
        content = bytearray(whole)
        if copy % 4 == 0:
            del content[random.integers(len(whole)) :]
        else:
            content[random.integers(len(whole))] ^= 1 << int(random.integers(8))
        path.write_bytes(content)
        try:
            yield read_dataset(path)
        except ValueError as error:
            assert str(path) in str(error)
            assert "\n" not in str(error)
