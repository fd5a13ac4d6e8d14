"""The public methods of the models that audit their training tags."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import TagClassifier


class Audited(TagClassifier):
    """An estimator that says which of its training tags are wrong."""

    def audit(self, bag_ids: Sequence[Any] | None = None, *, swaps: bool = False) -> pd.DataFrame:
        """Rank the cells of the training tags by how likely they are to be wrong.

        Parameters
        ----------
        bag_ids : (n_bags,) sequence, optional
            What to call the training bags. By default the index of their labels, or else their positions.
        swaps : bool
            Add the column ``swapped_with``: the tag that a given one seems to stand for in its bag, or that
            seems to have taken an absent one's place; else None.

        Returns
        -------
        DataFrame
            The given tags, the most suspect first; then the absent ones likewise, but no more than 200,000 or
            as many as are given. Verified and unknown cells are left out, and so are tags that cannot be
            seen. The columns are ``bag_id``, ``label``,
            ``given``, ``support``, which is the probability that the bag has the tag whether it was given or
            not, and ``suspicion``, the probability that the table is wrong about it. :class:`TagAligner`
            lists only the absent tags with support above ½.
        """
        return self._kept_audit().cells(
            self.label_names_, self._bag_ids() if bag_ids is None else bag_ids, swaps
        )

    def audit_tags(self) -> pd.DataFrame:
        """Say how noisy each tag is.

        Returns
        -------
        DataFrame
            One row a tag, indexed by its name. Of its ``n_given`` bags an expected ``n_false`` lack it, and
            ``n_missing`` others have it. ``false_rate`` is a share of the bags that were given it, and
            ``missing_rate`` of those that have it.
        """
        return self._kept_audit().by_tag(self.label_names_)

    def audit_pairs(self) -> pd.DataFrame:
        """List the pairs of tags that are confused, or that look like two names for one thing.

        Returns
        -------
        DataFrame
            ``label``, ``other``, their ``relation``, and ``n_bags``. If it is ``"confused"``, so many bags
            seem to have ``label`` but were given ``other``. If ``"same thing"``, so many have both, and few
            have one alone. If ``"same spelling"``, the names differ only by case, accents, a plural or one
            letter, and so many were given the rarer.
        """
        return self._kept_audit().pairs(self.label_names_, self._lie_together())

    def _lie_together(self) -> Any:
        """(n_labels, n_labels) mask of the tags that lie in the same places; True if that is unknown."""
        return True

    def _kept_audit(self) -> Audit:
        check_is_fitted(self)
        audit = self._audit()
        if not len(audit.tags):
            raise ValueError(
                "this model was saved without its audit: save it with keep_audit=True, or fit again"
            )
        return audit

    def _audit(self) -> Audit:
        raise NotImplementedError

    def _bag_ids(self) -> list[str | int] | None:
        raise NotImplementedError
