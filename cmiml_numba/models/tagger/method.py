"""Tagger: a logistic regression that stacks three views of a bag, and then what the other tags say.

For bag b and tag l, the evidence e_bl comes from regressions that left the bag out.

    instances   the bag's best instances for the tag, as TagAligner or TagFinder locates it
    pooled      a kernel ridge regression on each feature's minimum, maximum and mean over the bag
    embedding   the same, with a Laplace kernel on the distance between the bags' kernel mean embeddings
    finder      on request, TagFinder's log odds for every tag

    p_bl = σ(w · e_bl + bias_l)                    the first guess
    c_b  = kernel ridge regression of y_b on p_b   the label context, again held out
    P(bag b has tag l) = σ(w' · [e_bl, c_bl] + bias'_l)

The tags that share out their bags have one w and w' between them, and the other tags another.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.models.aligner.accounts import SHARED
from cmiml_numba.models.aligner.fitting import Location, locate, located_by
from cmiml_numba.models.aligner.settings import AlignerSettings, held_bytes
from cmiml_numba.models.defaults import WIDTH
from cmiml_numba.models.finder.fitting import Finding, find_tags
from cmiml_numba.models.tagger.pooled_ridge import PooledFit, fit_pooled
from cmiml_numba.models.tagger.predictor import Mix, Mixing, instance_evidence
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.memory import affordable_landmarks
from cmiml_numba.runtime.messages import item_noun
from cmiml_numba.runtime.threads import blas_threads

_LANDMARK_BAGS = 1500
# The label context has only one feature for each label, and needs fewer.
_CONTEXT_LANDMARKS = 400
_CONTEXT_LANDMARKS_A_LABEL = 4
EMBEDDING_LANDMARKS = 400  # instances, and so the length of a bag's mean embedding
_FLOAT = 8  # bytes
_SQUARE_MATRICES = 14  # the Gram matrix, the penalty, the basis, and the eigensolver's work space
_KERNEL_ROWS = 5000  # a block of the kernel, with its copies in the left-out residuals
_LANDMARK_POOL = 10  # bags among which each landmark's neighbours are sought
_MOST_KEPT_BYTES = 5e8


@dataclass(frozen=True)
class TaggerSettings:
    """:class:`Tagger`'s checked parameters."""

    parts: list[str]
    label_context: bool
    aligner: AlignerSettings


class TaggerFit(NamedTuple):
    location: Location
    pooled: PooledFit | None
    embedded: PooledFit | None
    context: PooledFit | None
    context_bags: Bags | None  # p, on which the context was fitted
    mixing: Mixing
    logits: np.ndarray  # (n_bags, n_labels) held out
    first_logits: np.ndarray | None  # (n_bags, n_labels) of p, if there is a label context


def fit_tagger(training: Training, settings: TaggerSettings, finding: Finding | None = None) -> TaggerFit:
    """With TagFinder's ``finding`` on these bags, every tag is located by it."""
    source = training.bags
    labels = training.labels  # with guesses in the unknown cells; ``training.marks`` has NaN there
    aligner = settings.aligner
    n_landmarks, kept_bytes = within_budget(source, labels.shape[1], _LANDMARK_BAGS, aligner.memory_budget)
    regress = partial(
        fit_pooled,
        labels=labels,
        kept_bytes=kept_bytes,
        random_state=aligner.random_state,
        n_jobs=aligner.n_jobs,
        groups=training.groups,
        shareable=aligner.shareable,
    )

    views = {}
    if finding is not None:
        location = located_by(finding, source, labels, aligner)
    else:
        if "finder" in settings.parts and aligner.finder is not None:
            finding = find_tags(source, training.marks, aligner.finder, groups=training.groups)
            views["finder"] = finding.logits
        location = locate(source, labels, aligner, training.groups, finding)
    is_shared = location.locator.having(SHARED)
    views["instances"] = instance_evidence(location.evidence, location.logits, is_shared)
    pooled = None
    if "pooled" in settings.parts:
        pooled = regress(source, n_landmarks=n_landmarks, scaling=location.locator.aligner.scaling)
        views["pooled"] = pooled.left_out
    embedded = None
    if "embedding" in settings.parts:
        instances = location.locator.aligner
        embedding = _embedding(instances.landmarks, min(n_landmarks, EMBEDDING_LANDMARKS), aligner)
        embedded = regress(source, n_landmarks=n_landmarks, scaling=instances.scaling, embedding=embedding)
        views["embedding"] = embedded.left_out
    evidence = np.dstack([views[part] for part in settings.parts])

    first = first_logits = context = context_bags = None
    if settings.label_context:
        first = Mix.of(evidence, training.marks, is_shared)
        first_logits = first.logits(evidence, is_shared)
        context_bags = first.as_bags(evidence, is_shared)
        fewer = min(n_landmarks, _CONTEXT_LANDMARKS + _CONTEXT_LANDMARKS_A_LABEL * labels.shape[1])
        context = regress(context_bags, n_landmarks=fewer, scaling=Scaling("none"))
        evidence = np.dstack([evidence, context.left_out])

    final = Mix.of(evidence, training.marks, is_shared)
    mixing = Mixing(settings.parts, first, final, largest_bag=None)
    logits = final.logits(evidence, is_shared)
    return TaggerFit(location, pooled, embedded, context, context_bags, mixing, logits, first_logits)


def _embedding(landmarks: LandmarkFeatures, n_landmarks: int, settings: AlignerSettings) -> LandmarkFeatures:
    """φ on some of the aligner's ``landmarks``, so that the model keeps no further instances."""
    gamma = landmarks.gamma * WIDTH / settings.width
    points = landmarks.landmarks + landmarks.centre
    with blas_threads(settings.n_jobs):
        return LandmarkFeatures.of(points, gamma, n_landmarks, n_jobs=settings.n_jobs)


def within_budget(source: Source, n_labels: int, wanted: int, budget: float) -> tuple[int, float]:
    """The number of landmark bags, and the bytes of their kernel that may be kept between passes."""
    n_bags = len(source.sizes)
    held = held_bytes(source, n_labels, budget)

    def need(n_landmarks: int) -> float:
        # One view is held at a time: the minimum, maximum and mean, or the embedding.
        a_pooled_bag = _FLOAT * 3 * source.n_features
        a_summary = max(a_pooled_bag, _FLOAT * min(n_landmarks, EMBEDDING_LANDMARKS))
        # Each is held twice while its parts are joined.
        summaries = 2 * (a_summary * n_bags + a_pooled_bag * (source.sizes.max() + ROWS_AT_ONCE))
        matrices = _FLOAT * _SQUARE_MATRICES * n_landmarks**2
        kernel_block = _FLOAT * _KERNEL_ROWS * n_landmarks
        landmark_pool = a_summary * _LANDMARK_POOL * n_landmarks
        return held + summaries + matrices + kernel_block + landmark_pool

    n_landmarks = affordable_landmarks(wanted, budget, need, n_bags, f"{item_noun()}s")
    spare = max(budget - need(min(n_landmarks, n_bags)), 0)
    return n_landmarks, min(spare, _MOST_KEPT_BYTES)
