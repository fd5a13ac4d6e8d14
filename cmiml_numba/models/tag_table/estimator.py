"""What the estimators share that learn through :func:`fit_tag_table`."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from cmiml_numba.models.audit.audited import Audited
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.tag_table.fitting import fit_tag_table
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tag_table.rules import TagRules, rules_of
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import MAY_BE_ABSENT, declared_fields


class TableLearner(Audited):
    """A subclass writes ``_learn_once``, and gives its log odds to ``_scores``."""

    rules_: Annotated[TagRules, MAY_BE_ABSENT]  # Models of releases 0.1.0 and 0.2.0 have none.

    def _learn_once(self, training: Training) -> Learned:
        """A fitted copy, with its held-out scores. It must not change this estimator."""
        raise NotImplementedError

    def _fit_table(self, training: Training, learn: Callable[[Training], Learned] | None = None) -> Self:
        fitted = vars(fit_tag_table(learn or self._learn_once, training))
        names = [field.attribute for field in declared_fields(type(self))]
        return self._replace_fit({name: fitted[name] for name in names if name in fitted})

    def _copy_with(self, fields: Mapping[str, Any]) -> Self:
        return copy(self)._replace_fit(fields)

    def _add_fit(self, fields: Mapping[str, Any]) -> Self:
        for attribute, value in fields.items():
            setattr(self, attribute, value)
        return self

    def _with_table(self, given: Training, rows: np.ndarray, rules: TagRules, audit: Audit) -> Self:
        """Complete a copy that was fitted on these ``rows`` of the ``given`` table."""
        return self._add_fit({"rules_": rules, "audit_": audit})

    def _scores(self, logits: np.ndarray) -> np.ndarray:
        return rules_of(self).scores(logits)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return rules_of(self).probabilities(scores)

    def _described(self, count: str, columns: Mapping[str, Any]) -> pd.DataFrame:
        """The frame of ``describe_tags``: the number of items under ``count``, the ``columns``, and notes."""
        rules = rules_of(self)
        notes = [f"not predicted: {why}" if why else "" for why in rules.why_withheld]
        for tag in np.flatnonzero(rules.only_groups):
            notes[tag] = notes[tag] or "follows from the keywords below it"
        for tag in np.flatnonzero(rules.class_column >= 0):
            notes[tag] = "a class" if rules.has_map[tag] else "a class, and the background"
        n_tagged = rules.n_tagged if "rules_" in vars(self) else self._audit().tags.sum(axis=0)
        frame = {count: n_tagged, **columns, "note": notes}
        return pd.DataFrame(frame, index=pd.Index(self.label_names_, name="label"))
