"""Photo descriptors and cuts as plain loops."""

import itertools
import math

import numpy as np


def dense_sift(photo, step, full_contrast):
    grey = photo @ np.array([0.299, 0.587, 0.114])
    height, width = grey.shape
    padded = np.pad(grey, 1, mode="edge")
    out = np.zeros((math.ceil(height / step), math.ceil(width / step), 128))
    for i, j in np.ndindex(out.shape[:2]):
        window = np.zeros((4, 4, 8))
        for y, x in np.ndindex(height, width):
            down = (padded[y + 2, x + 1] - padded[y, x + 1]) / 2
            across = (padded[y + 1, x + 2] - padded[y + 1, x]) / 2
            turn = math.atan2(down, across) / (math.pi / 4)
            by_row = [max(0, 1 - abs((y + 0.5) / step - (i + a - 1))) for a in range(4)]
            by_column = [max(0, 1 - abs((x + 0.5) / step - (j + b - 1))) for b in range(4)]
            by_direction = [max(0, 1 - abs((turn - k + 4) % 8 - 4)) for k in range(8)]
            shares = np.einsum("a,b,k->abk", by_row, by_column, by_direction)
            window += math.hypot(down, across) * shares / step**2
        norm = np.linalg.norm(window)
        if norm > 0:
            clipped = np.minimum(window.ravel() / norm, 0.2)
            out[i, j] = clipped / np.linalg.norm(clipped) * min(1, norm / full_contrast)
    return out


def word_histograms(descriptors, step, codebook, regions, n_words):
    counts = np.zeros((regions.max() + 1, n_words))
    for y, x in np.ndindex(regions.shape):
        if regions[y, x] >= 0:
            distances = ((codebook.astype(float) - descriptors[y // step, x // step]) ** 2).sum(axis=1)
            counts[regions[y, x], distances.argmin()] += 1
    return counts / counts.sum(axis=1, keepdims=True)


def shared_borders(regions):
    lengths = np.zeros((regions.max() + 1,) * 2)
    for here, there in itertools.permutations(np.ndindex(regions.shape), 2):
        if math.dist(here, there) == 1 and regions[here] != regions[there]:
            lengths[regions[here], regions[there]] += 1
    return lengths


def cut_cost(W, groups):
    return sum(W[groups == g][:, groups != g].sum() / W[groups == g].sum() for g in set(groups))


def least_cut_cost(W, n_groups):
    labellings = itertools.product(range(n_groups), repeat=len(W))
    return min(cut_cost(W, np.array(groups)) for groups in labellings if len(set(groups)) == n_groups)
