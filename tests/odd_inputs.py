"""Unusual training sets that every estimator must simply accept."""

import numpy as np

rng = np.random.default_rng(0)
LABELS = np.eye(3, dtype=int)[np.arange(24) % 3] | (rng.random((24, 3)) < 0.2)
BAGS = [np.repeat(4 * np.eye(3, 4)[row > 0], 2, axis=0) + rng.random((2 * row.sum(), 4)) for row in LABELS]


def _with_rows(labels, rows, value):
    labels = labels.copy()
    labels[rows] = value
    return labels


ODD_INPUTS = {
    "one-instance bags": ([bag[:1] for bag in BAGS], LABELS),
    "identical instances": ([np.full((3, 4), 0.1)] * 24, LABELS),
    "duplicate bags": (BAGS[:12] * 2, np.tile(LABELS[:12], (2, 1))),
    "some all-zero instances": ([np.vstack([bag, np.zeros(4)]) for bag in BAGS], LABELS),
    "only zeros": ([np.zeros((2, 4))] * 24, LABELS),
    "constant feature": ([np.c_[bag, np.full(len(bag), 7.0)] for bag in BAGS], LABELS),
    "one feature": ([bag[:, :1] for bag in BAGS], LABELS),
    "offset": ([bag + 1e6 for bag in BAGS], LABELS),
    "uint8": ([(bag * 50).astype(np.uint8) for bag in BAGS], LABELS),
    "float32 3-D array": (np.array([bag[:2] for bag in BAGS], dtype=np.float32), LABELS),
    "one label": (BAGS, LABELS[:, 0]),
    "labels never and always on": (BAGS, np.c_[LABELS, np.zeros(24), np.ones(24)]),
    "bags with no label": (BAGS, _with_rows(LABELS, slice(4), 0)),
    "no label at all": (BAGS, 0 * LABELS),
    "fewer bags than labels": (BAGS[:4], rng.integers(2, size=(4, 9))),
    "two bags": (BAGS[:2], LABELS[:2]),
}
