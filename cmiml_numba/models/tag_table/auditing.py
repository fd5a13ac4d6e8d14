"""The audit of a table as it really is, which asks only about known cells of tags that can be seen."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.data.keyword_tree import descendants, implied
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.audit.method import AuditSettings, fit_audit
from cmiml_numba.models.base import score_table
from cmiml_numba.models.tag_table.learned import Fit, Signal
from cmiml_numba.models.tag_table.rules import TagRules
from cmiml_numba.models.training import Review, Training

_SUPPORT_WEIGHT = 0.3
_LEAST_CHANCE_OF_ANY = 0.1


def table_audit(fit: Fit, given: Training, rules: TagRules, untagged: np.ndarray) -> Audit:
    """Of all the table's known cells. The tags that ``untagged`` rows seem to lack are among its doubts."""
    model, held_out, evidence = fit.learned[:3]
    review = fit.training.review or Review(np.zeros(held_out.shape, dtype=bool), None)
    unknown = ~given.known_cells[fit.rows]
    tags = np.where(unknown, fit.training.labels, given.labels[fit.rows]) > 0
    log_odds = rules.log_odds(held_out) if given.classes else held_out
    if given.classes:
        # An item's other classes would give each cell away.
        audit = fit_audit(log_odds[..., None], tags, review, unknown, None, AuditSettings(uses_context=False))
    elif evidence is None:
        audit = model._audit()
        # These two are changed below.
        audit = replace(audit, support=audit.support.copy(), suspicion=audit.suspicion.copy())
    else:
        audit = fit_audit(evidence, tags, review, unknown, fit.training.groups)

    # A new tag has no known cell to calibrate on, but its scores still rank the items.
    audit.support[:, list(given.seeds)] = expit(held_out[:, list(given.seeds)])
    audit = audit.within(given.labels > 0, fit.rows)
    if len(untagged):
        logits_of = fit.learned.logits_of or partial(score_table, model)
        support = expit(logits_of(given.rows(untagged).bags))
        # They were judged to hide some tag.
        support = support / np.maximum(1 - np.prod(1 - support, axis=1, keepdims=True), _LEAST_CHANCE_OF_ANY)
        audit.support[untagged] = support
        audit.suspicion[untagged] = np.where(audit.tags[untagged], 0, support)
    signal = Signal.of(log_odds, tags, ~unknown, fit.training.group_codes)
    is_asked = given.known_cells & ~rules.is_withheld
    if given.review is not None:
        is_asked &= ~given.review.verified
    is_asked[:, list(given.seeds)] = False  # The user has just chosen a new tag's examples.
    # A parent follows from its children.
    is_asked &= ~rules.only_groups & ~implied(given.labels > 0, descendants(given.label_names, rules.paths))
    if evidence is not None:
        _reorder(audit)
    signal.temper(audit.suspicion)
    audit.suspicion[~is_asked] = 0
    return replace(audit, verified=audit.verified | ~is_asked)


def _reorder(audit: Audit) -> None:
    """Hand the given tags their suspicions again, in an order with more regard to their own support.

    In a table that lacks many tags, a right tag beside a missing one looks like a swap, and would rank too
    high.
    """
    is_given = audit.tags & ~audit.verified
    suspicions = audit.suspicion[is_given]
    doubts = logit(np.array([suspicions, 1 - audit.support[is_given]], np.float64).clip(1e-9, 1 - 1e-9))
    order = np.argsort(
        np.average(doubts, axis=0, weights=[1 - _SUPPORT_WEIGHT, _SUPPORT_WEIGHT]), kind="stable"
    )
    audit.suspicion[is_given] = np.sort(suspicions)[np.argsort(order)]
