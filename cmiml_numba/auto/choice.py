"""Which model of bags suits the data, judged from the tags alone.

Tags either cover their bags between them, as grass, cow and sky do, or leave most instances untagged, as a
complaint does in a review. A small TagFinder, on a sample of the commonest tags, tells which. It estimates
from held-out bags the fraction s[l] of its bag that each tag covers. An even split among a bag's tags would
give it e[l], the mean of 1 / (the bag's number of tags). With n[l] bags for each tag,

    coverage = Σ n[l] s[l] / Σ n[l] e[l], over the tags that it has learned.

- From the coverage at which Tagger would locate the tags jointly, both models are fitted: Tagger's alignment,
  with room for "none" unless all is covered, and TagFinder. Their held-out likelihoods weigh them, so a
  coverage that misleads, as when some instances have two tags and others none, costs little.
- Otherwise TagFinder finds each tag on its own. If its held-out ranking of the bags is not near perfect,
  Tagger's views of the whole bag are mixed in, provided that they make the held-out bags clearly likelier.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.data.blocks import Blocks, bag_digests
from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.metrics.instances import mean_average_precision
from cmiml_numba.models.aligner.strategies import JOINT, PARTIAL_COVERAGE, held_out_gains
from cmiml_numba.models.finder.estimator import TagFinder
from cmiml_numba.models.finder.fitting import find_tags
from cmiml_numba.models.finder.settings import FOCUSES, FinderSettings
from cmiml_numba.models.refining import refined
from cmiml_numba.models.tag_problems import are_predicted
from cmiml_numba.models.tag_table.fitting import fit_tag_table
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tagger.estimator import ALL_PARTS, Tagger
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.messages import item_noun

_FULL_COVERAGE = 0.95
# Above this held-out average precision, no other model can be better by much.
_ENOUGH_PRECISION = 0.985
# The mixture's weights are fitted on the held-out scores, which by itself gains some of these nats.
_LEAST_GAIN = 12.0
# Bags of this mean size, such as slides, first get a quick fit with few landmarks. Often that is enough.
_LARGE_BAG, _FEWEST_LANDMARKS, _LANDMARKS_A_TAG = 1000, 300, 50
# Files that fit into this fraction of the memory budget are read only once.
_LOADED_FRACTION = 0.25
_PROBED_TAGS, _PROBED_BAGS, _PROBED_INSTANCES, _PROBE_LANDMARKS = 12, 600, 12_000, 400


def choose_and_fit(
    training: Training, memory_budget: float, random_state: Any, n_jobs: int | None
) -> tuple[TagFinder | Tagger, str]:
    """The fitted model, and why it was chosen."""
    n_bytes = 4 * int(training.bags.offsets[-1]) * training.bags.n_features
    if isinstance(training.bags, FileBags) and n_bytes <= _LOADED_FRACTION * memory_budget:
        training = training._replace(bags=training.bags.loaded())
        memory_budget -= training.bags.instances.nbytes
    common = {"memory_budget": memory_budget, "random_state": random_state, "n_jobs": n_jobs}
    has_words = getattr(training.bags, "passages", None) is not None
    model = fit_tag_table(lambda known: refined(_learn_best(known, common), known, has_words), training)
    model._having_seen(bag_digests(training.bags), training.known_cells)
    if JOINT in model._locator().strategies_:
        return model, f"the tags cover most of each {item_noun()}"
    return model, f"a tag covers only a part of its {item_noun()}, and is located on its own"


def _learn_best(training: Training, common: dict[str, Any]) -> Learned:
    """``common`` are the parameters that every model gets."""
    covered = coverage(training, **common)
    if covered >= PARTIAL_COVERAGE:
        # Nothing covers a bag that has no tag.
        allow_none = min(covered, training.labels.any(axis=1).mean()) < _FULL_COVERAGE
        return Tagger(bool(allow_none), parts=ALL_PARTS, **common)._learn_once(training)

    for finder, is_quick in _finders(training, common):
        finding = finder._find(training, is_quick=is_quick)
        if not mean_average_precision(training.marks, finding.logits) < _ENOUGH_PRECISION:
            return finder._learned(training, finding)
    mixed = Tagger(True, **common)._learn_once(training, finding)
    gains = held_out_gains(mixed.held_out, finding.logits, training.labels)
    return mixed if gains.sum() > _LEAST_GAIN else finder._learned(training, finding)


def _finders(training: Training, common: dict[str, Any]) -> Iterator[tuple[TagFinder, bool]]:
    """From the cheapest, each with whether its search is the quick one."""
    full = TagFinder(**common)
    if training.bags.sizes.mean() >= _LARGE_BAG:
        few = _FEWEST_LANDMARKS + _LANDMARKS_A_TAG * len(training.label_names)
        yield TagFinder(n_landmarks=min(few, full.n_landmarks), **common), True
    yield full, False


def coverage(training: Training, memory_budget: float, random_state: Any, n_jobs: int | None) -> float:
    """As above; 0 if no tag was learned."""
    if training.bags.sizes.max() == 1:
        return 1.0
    rng = check_random_state(random_state)
    chosen = np.sort(rng.permutation(len(training.labels))[:_PROBED_BAGS])
    labels = training.labels[chosen]
    tags = np.argsort(-labels.var(axis=0), kind="stable")[:_PROBED_TAGS]
    sample = Blocks(training.bags).bags_at(chosen, _PROBED_INSTANCES // len(chosen))
    groups = None if training.groups is None else training.groups[chosen]
    is_large = training.bags.sizes.mean() >= _LARGE_BAG
    small = FinderSettings(
        ridges=(float(np.median(FinderSettings.ridges)),),
        focuses=FOCUSES[:2],
        n_landmarks=_PROBE_LANDMARKS,
        landmark_pool=FinderSettings.quick_pool if is_large else FinderSettings.landmark_pool,
        memory_budget=memory_budget,
        random_state=rng,
        n_jobs=n_jobs,
    )
    probe = find_tags(sample, training.marks[np.ix_(chosen, tags)], small, groups=groups)
    is_learned = are_predicted(probe.logits, labels[:, tags])
    if not is_learned.any():
        return 0.0
    even_split = labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)
    covered = labels[:, tags].sum(axis=0) * probe.fractions
    return float(covered[is_learned].sum() / even_split[:, tags[is_learned]].sum())
