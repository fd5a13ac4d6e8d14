"""PhotoTagger's regressions, its rounds and its smoothing as plain loops."""

import numpy as np


def ridge(rows, targets, penalty, weights=None):
    """The weights and bias that minimise Σ weight (row · w + b - target)² + penalty |w|²."""
    weights = np.ones(len(rows)) if weights is None else weights
    design = np.c_[rows, np.ones(len(rows))]
    pull = np.diag([penalty] * rows.shape[1] + [0])
    solution = np.linalg.solve(design.T * weights @ design + pull, design.T * weights @ targets)
    return solution[:-1], solution[-1]


def kernel_ridge_left_out(points, centres, targets, penalty, groups):
    """With exp(2 (c - 1)) as an intercept, a linear kernel, and the rest projected onto the centres."""

    def rest(cosines):
        return np.exp(2 * (cosines - 1)) - np.exp(-2) * (1 + 2 * cosines)

    own = rest(centres @ centres.T) + 1e-4 * np.eye(len(centres))
    kernel = 2 * np.exp(-2) * points @ points.T + rest(points @ centres.T) @ np.linalg.solve(
        own, rest(centres @ points.T)
    )
    kernel += penalty / 1e-3
    scores = np.empty(targets.shape)
    for group in set(groups):
        held, kept = groups == group, groups != group
        weights = np.linalg.solve(kernel[kept][:, kept] + penalty * np.eye(kept.sum()), targets[kept])
        scores[held] = kernel[held][:, kept] @ weights
    return scores


def region_ridge(photos, targets, penalty, used=None):
    """One function's weights and bias. The covariance is that of all the photos, whichever are ``used``."""
    used = range(len(photos)) if used is None else np.flatnonzero(used)
    everything = np.cov(
        np.vstack([p.features for p in photos]).T,
        aweights=np.concatenate([p.areas for p in photos]),
        bias=True,
    )
    rows = np.vstack([photos[k].features for k in used])
    areas = np.concatenate([photos[k].areas for k in used]) / len(used)
    values = np.concatenate([targets[k] for k in used])
    crossed = (areas * (values - areas @ values)) @ rows
    weights = np.linalg.solve(
        everything + penalty * everything.diagonal().mean() * np.eye(len(crossed)), crossed
    )
    return weights, areas @ values - areas @ rows @ weights


def next_claims(photos, tags, is_thing, claims, saliency, settings):
    """One round of the maps. A photo's ``claims`` are (n_regions, n_labels + 1), and the last is "none"."""
    rules = settings.reading.claims

    def smoothed(photo, function):
        likeness = (
            np.exp(photo.features @ photo.features.T.astype(float) / settings.reading.temperature)
            * photo.areas
        )
        return likeness @ (photo.features @ function[0] + function[1]) / likeness.sum(axis=1)

    maps = [
        region_ridge(photos, [own[:, tag] for own in claims], settings.map_ridge)
        for tag in range(len(is_thing) + 1)
    ]
    untagged_share = np.mean([photo.areas @ own[:, -1] for photo, own in zip(photos, claims, strict=True)])
    on_things = [own[:, :-1][:, is_thing].any(axis=1) for own in claims]
    result = []
    for photo, row, salient in zip(photos, tags, saliency, strict=True):
        heights = np.zeros((len(photo.features), len(row)))
        for tag in np.flatnonzero(row):
            height = np.maximum(smoothed(photo, maps[tag]), 0)
            if is_thing[tag]:
                learned = smoothed(
                    photo, region_ridge(photos, on_things, settings.objectness_ridge, ~tags[:, tag])
                )
                n_examples = np.sum(tags[:, is_thing].any(axis=1) & ~tags[:, tag])
                trust = n_examples / (n_examples + settings.saliency_photos)
                objectness = trust * (learned - learned.min()) / np.ptp(learned) + (1 - trust) * salient[:, 0]
                height *= objectness**settings.objectness_power
            heights[:, tag] = height / max(height.max(), 1e-6)
        bars = np.clip(
            rules.none_weight * untagged_share * smoothed(photo, maps[-1]),
            rules.lowest_bar,
            rules.highest_bar,
        )
        claimed = np.zeros((len(heights), len(row) + 1), dtype=bool)
        for region, (own, bar) in enumerate(zip(heights, bars, strict=True)):
            claimed[region, -1] = own.max() < settings.none_level * bar
            least = max(bar, rules.lowest_lone_bar) if is_thing[row].all() else bar
            for tag in np.flatnonzero(row):
                rivals = own * np.where(is_thing == is_thing[tag], rules.near, 1)
                claimed[region, tag] = own[tag] > max(least, rivals.max())
        result.append(claimed)
    return result


def snapped(maps, lab, shifts, n_rounds, relative_width, least_width):
    """``maps`` (n, h, w) smoothed along the colours ``lab`` (h, w, 3)."""
    height, width = lab.shape[:2]
    for _ in range(n_rounds):
        smoothed = np.zeros(maps.shape)
        for y, x in np.ndindex(height, width):
            near = [(min(max(y + a, 0), height - 1), min(max(x + b, 0), width - 1)) for a, b in shifts]
            distances = np.array([((lab[y, x] - lab[place]) ** 2).sum() for place in near])
            weights = np.exp(-distances / (relative_width * distances.mean() + least_width))
            for (row, column), weight in zip(near, weights / weights.sum(), strict=True):
                smoothed[:, y, x] += weight * maps[:, row, column]
        maps = smoothed
    return maps
