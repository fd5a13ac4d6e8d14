"""The sets on which AutoTagger's choice was developed, each as training and test bags with true instances.

Of a set with a fixed split, only the training part is used.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import chain, compress

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import cmiml_numba as cm
import data_loaders
from data_loaders import hallmarks
from data_loaders.sources import data_folder

Split = tuple[cm.Dataset, cm.Dataset]


def two_thirds(data: cm.Dataset) -> Split:
    order = np.random.default_rng(0).permutation(len(data))
    return data.subset(order[: 2 * len(data) // 3]), data.subset(order[2 * len(data) // 3 :])


def whole(name: str) -> Split:
    return two_thirds(data_loaders.load(name))


def training_part(name: str, **options: object) -> Split:
    return two_thirds(data_loaders.load_split(name, **options)[0])


def some_tags(make: Callable[[], Split], n_tags: int) -> Split:
    """Only the commonest tags are known, so the other instances have none."""
    train, test = make()
    kept = np.sort(np.argsort(-train.labels.sum(axis=0), kind="stable")[:n_tags])
    train, test = (
        cm.Dataset(part.bags, part.labels[:, kept], instance_tags=part.instance_labels[:, None] == kept)
        for part in (train, test)
    )
    return train, test


def simulated(n_bags: int, size: int, shares: list[float], width: int, lift: float) -> Split:
    """Each tag is on two bags in five, and shifts its share of their instances away from six backgrounds."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(6 + len(shares), width)) * lift / width**0.5
    tags = rng.random((n_bags, len(shares))) < 0.4
    truth = np.zeros((n_bags, size, len(shares)), dtype=bool)
    for bag, tag in np.argwhere(tags):
        truth[bag, rng.permutation(size)[: max(round(shares[tag] * size), 1)], tag] = True
    bags = centres[rng.integers(6, size=(n_bags, size))] + truth @ centres[6:]
    bags += rng.normal(size=bags.shape) + 0.1 * rng.normal(size=(n_bags, 1, width))
    return two_thirds(cm.Dataset(bags, tags, instance_tags=truth.reshape(-1, len(shares))))


def simulated_posts(seed: int) -> Split:
    """66 training bags of 40 short posts on 20 topics. Half of the bags hold one post of the first topic."""
    rng = np.random.default_rng(seed)
    topics = 0.6 * rng.dirichlet(np.full(200, 0.5)) + 0.4 * rng.dirichlet(np.full(200, 0.05), 20)
    tags = np.arange(100)[:, None] % 2
    topic_of_post = rng.integers(1, 20, size=(100, 40))
    topic_of_post[tags[:, 0] == 1, 0] = 0
    counts = rng.multinomial(rng.integers(4, 30, size=(100, 40)), topics[topic_of_post])
    bags = counts / np.linalg.norm(counts, axis=2, keepdims=True)
    return two_thirds(cm.Dataset(bags, tags, instance_tags=topic_of_post.reshape(-1, 1) == 0))


def short_documents(longest: int = 6) -> Split:
    """Abstracts of ``hallmarks`` cut into pieces of 2 sentences or more. Many have no tag, or two."""

    def cut(data: cm.Dataset) -> cm.Dataset:
        ends = np.cumsum(rng.integers(2, longest + 1, size=len(data.bags.instances)))
        offsets = np.union1d(data.bags.offsets, ends[ends < data.bags.offsets[-1]])
        tags = np.maximum.reduceat(data.instance_tags, offsets[:-1])
        return cm.Dataset(
            cm.Bags.from_instances(data.bags.instances, offsets), tags, instance_tags=data.instance_tags
        )

    rng = np.random.default_rng(0)
    train, test = training_part("hallmarks")
    return cut(train.subset(slice(400))), cut(test)


def tagged_documents(longest: int) -> Split:
    """As :func:`short_documents`, but without the pieces that have no tag, as in a collection of reviews."""
    train, test = short_documents(longest)
    return train.subset(train.labels.any(axis=1)), test.subset(test.labels.any(axis=1))


def word_counts(tag: str) -> Split:
    """66 training bags of 45 sentences of ``hallmarks``, as sparse counts of 200 words.

    In every other bag, one sentence in 15 has the tag whose name holds this word.
    """
    home = data_folder(None)
    documents, tags = hallmarks.read_abstracts(home)
    is_training = np.repeat(~hallmarks.is_test(home, documents.bag_ids), list(map(len, documents.passages)))
    sentences = list(compress(chain(*documents.passages), is_training))
    has_tag = tags[is_training, next(k for k, name in enumerate(documents.label_names) if tag in name)]
    words = TfidfVectorizer(max_features=200, stop_words="english").fit_transform(sentences).toarray()
    rng = np.random.default_rng(0)
    n_bags = min(2 * (has_tag.sum() // 3), 200)
    rows = rng.permutation(np.flatnonzero(~has_tag))[: n_bags * 45].reshape(n_bags, 45)
    rows[::2, :3] = rng.permutation(np.flatnonzero(has_tag))[: n_bags // 2 * 3].reshape(-1, 3)
    data = cm.Dataset(words[rows], has_tag[rows[:, :1]], instance_tags=has_tag[rows].reshape(-1, 1))
    return data.subset(slice(66)), data.subset(slice(66, None))


SETS: dict[str, Callable[[], Split]] = {
    "digits": partial(whole, "digits"),
    "digits, 8 tags": partial(some_tags, partial(whole, "digits"), 8),
    "digits, 4 tags": partial(some_tags, partial(whole, "digits"), 4),
    "digits, 1 tag": partial(some_tags, partial(whole, "digits"), 1),
    "digits-sparse, 1 in 20": partial(training_part, "digits-sparse", share=1 / 20),
    "digits-sparse, 1 in 200": partial(training_part, "digits-sparse", share=1 / 200),
    "letter-carroll": partial(whole, "letter-carroll"),
    "letter-carroll, 15 tags": partial(some_tags, partial(whole, "letter-carroll"), 15),
    "letter-carroll, 8 tags": partial(some_tags, partial(whole, "letter-carroll"), 8),
    "msrc": partial(training_part, "msrc"),
    "msrc, 12 tags": partial(some_tags, partial(training_part, "msrc"), 12),
    "msrc, 5 tags": partial(some_tags, partial(training_part, "msrc"), 5),
    "hallmarks": partial(training_part, "hallmarks"),
    "hallmarks, short": short_documents,
    "hallmarks, short and all tagged": partial(tagged_documents, 6),
    "hallmarks, pairs and all tagged": partial(tagged_documents, 2),
    **{f"word counts, {tag}": partial(word_counts, tag) for tag in ("death", "angiogenesis", "invasion")},
    "simulated reviews": partial(simulated, 450, 6, [0.15] * 4, 48, 3.5),
    "simulated slides": partial(simulated, 90, 600, [0.03, 0.01], 64, 6.0),
    "simulated, faint and wide": partial(simulated, 240, 30, [0.7, 0.5], 32, 1.0),
    "simulated, large and small": partial(simulated, 240, 40, [0.5, 0.3, 0.03], 32, 4.5),
}
