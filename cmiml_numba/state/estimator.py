"""The base of every estimator: how it keeps a fit, is pickled, and takes new settings."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from sklearn.base import BaseEstimator

from cmiml_numba.registry import entry_of
from cmiml_numba.state.fields import MAY_BE_ABSENT, declared_fields, restored_fields, stored_fields
from cmiml_numba.state.migration import current_parameters, migrated

# These say how to run, not what to compute. Every other parameter waits for the next ``fit``.
LIVE_SETTINGS = ("n_jobs", "verbose", "device", "batch_size")
# Where a pickle holds the declared fields. Those of release 0.1.0 have no such entry.
_FIELDS = "fields in format 2"


class StoredEstimator(BaseEstimator):
    """An estimator whose fitted state is the fields that its class declares."""

    feature_names_in_: Annotated[list[str], MAY_BE_ABSENT]

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next ``fit``.

        Parameters
        ----------
        **params : values by name
            Only ``n_jobs``, ``verbose``, ``device`` and ``batch_size`` act on a fitted model, and on its
            parts.

        Returns
        -------
        self
        """
        super().set_params(**params)
        by_last_name = {key.rpartition("__")[2]: value for key, value in params.items()}
        for part in self._fitted_parts():
            set_live(part, **{name: by_last_name[name] for name in LIVE_SETTINGS if name in by_last_name})
        return self

    def _fitted_parts(self) -> Iterable[Any]:
        """The fitted estimators within this one; none before ``fit``."""
        return ()

    def _replace_fit(self, fields: Mapping[str, Any]) -> Self:
        """Drop the last fit and keep this one. Call it last, so that a failed fit changes nothing."""
        for field in declared_fields(type(self)):
            self.__dict__.pop(field.attribute, None)
        self.__dict__.update(fields)
        return self

    def __getstate__(self) -> dict[str, Any]:
        declared = {field.attribute for field in declared_fields(type(self))}
        state = {name: value for name, value in super().__getstate__().items() if name not in declared}
        return state | {_FIELDS: stored_fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the pickle takes its default.
        parameters = inspect.signature(type(self)).parameters.values()
        state = {item.name: item.default for item in parameters if item.default is not item.empty} | state
        entry = entry_of(self)
        if entry:
            state = current_parameters(entry.name, state)
        if entry and _FIELDS not in state:
            state = migrated(entry.name, state, state)
            names = {field.stored_name for field in declared_fields(type(self))}
            state[_FIELDS] = {name: state.pop(name) for name in names & set(state)}
        fields = restored_fields(type(self), state.pop(_FIELDS, {}), check=False)
        super().__setstate__(state | fields)


def set_live(model: Any, **settings: Any) -> None:
    """Give ``LIVE_SETTINGS`` to a model or ``Pipeline`` and to its fitted parts, wherever they apply."""
    from sklearn.pipeline import Pipeline

    if isinstance(model, Pipeline):
        for _, step in model.steps:
            set_live(step, **settings)
    elif isinstance(model, StoredEstimator):
        for name in settings.keys() & model.get_params(deep=False).keys():
            setattr(model, name, settings[name])
        for part in model._fitted_parts():
            set_live(part, **settings)
