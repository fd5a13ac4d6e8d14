"""Tagger, TagAligner and TagFinder within a memory budget."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cmiml_numba as cm
from cmiml_numba.data.blocks import Blocks, thinned
from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.models.aligner.settings import within_budget
from tests.planted import shared_out

pytestmark = pytest.mark.filterwarnings("ignore:.*exceed memory_budget")


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_blocks_cover_the_bags_and_fetch_samples():
    bags = cm.Bags(
        [
            np.full((size, 1), bag) + np.arange(size)[:, None] / 10
            for bag, size in enumerate([3, 9, 1, 1, 1, 4])
        ]
    )
    blocks = Blocks(bags, 4, n_bags=2)
    assert [block.sizes.tolist() for block in blocks] == [[3, 9], [1, 1], [1, 4]]
    assert_array_equal(blocks.by_instance(lambda block: block.bags.instances), bags.instances)
    assert blocks.total(lambda block, weights: [block.sizes @ weights], np.arange(6)) == [38]
    assert_allclose(blocks.bags_at(np.array([1, 4]), 3).instances[:, 0], [1, 1.3, 1.6, 4])
    assert thinned(bags, 2).sizes.tolist() == [2, 2, 1, 1, 1, 2]


@pytest.mark.parametrize("kind", [cm.Tagger, cm.TagAligner, cm.TagFinder])
@pytest.mark.parametrize(("n_bags", "size", "n_labels"), [(2000, 4, 3), (40, 160, 3), (300, 4, 16)])
def test_the_budget_is_kept_from_a_memory_map(kind, n_bags, size, n_labels, tmp_path):
    (bags, tags, _), (new, _, truth) = (
        shared_out(n_bags, size, n_labels),
        shared_out(50, size, n_labels, seed=1),
    )
    np.save(tmp_path / "instances.npy", bags.instances)
    mapped = cm.Bags.from_instances(np.load(tmp_path / "instances.npy", mmap_mode="r"), bags.offsets)
    budget = 3e7
    kind().fit(bags[:8], tags[:8, :2])  # Compiling takes memory too.
    model, peak = peak_of(lambda: kind(memory_budget=budget, scaling="none").fit(mapped, tags))
    assert peak < budget
    assert peak_of(lambda: model.predict_instance_proba(mapped))[1] < budget
    assert np.mean(model.predict_instance_proba(new).argmax(axis=1) == truth) > 0.9
    assert len(model.instance_labels_) == len(bags.instances)


def test_a_sample_of_wide_instances_leaves_half_of_the_budget():
    def most_rows(n_bags, n_features):
        files = [SimpleNamespace(shape=(100, n_features), dtype=np.dtype("f4"))] * n_bags
        return within_budget(FileBags(files), 2, settings).most_rows

    settings = cm.TagAligner()._settings()
    assert most_rows(10_000, 15) == 150_000
    assert 50_000 < most_rows(10_000, 384) < 2e9 / (4 * 1500 + 32 * 384)
    assert most_rows(1200, 384) >= 120_000  # What fits whole is not sampled.


@pytest.mark.parametrize("kind", [cm.Tagger, cm.TagAligner, cm.TagFinder])
def test_a_budget_that_cannot_be_kept_is_refused_before_allocating(kind):
    bags, tags = cm.Bags.from_instances(np.zeros((200_000, 2)), np.arange(0, 200_001, 100)), np.eye(2000, 100)

    def refused():
        with pytest.raises(ValueError, match=r"raise it to at least 2\.\d+e\+08"):
            kind(memory_budget=1e8).fit(bags, tags)

    assert peak_of(refused)[1] < 1e7
