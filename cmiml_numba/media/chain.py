"""A fitted model, seen as the steps that make bags and the estimator that tags them."""

from __future__ import annotations

from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from cmiml_numba.registry import Can, entry_of


class Chain(NamedTuple):
    transformers: list[Any]
    estimator: Any

    @classmethod
    def of(cls, model: Any) -> Chain:
        """From a ``Pipeline`` or a lone estimator."""
        steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
        return cls(steps[:-1], steps[-1])

    @property
    def first(self) -> Any:
        """The step that is given the items."""
        return [*self.transformers, self.estimator][0]

    @property
    def encoder(self) -> Any:
        """The step that turns photos or documents into bags, or None."""
        return self.first if self.transformers and takes(self.first) != "bags" else None

    @property
    def method(self) -> str:
        return type(self.estimator).__name__

    def encoded(self, items: Any) -> Any:
        """The items as the estimator takes them."""
        for transformer in self.transformers:
            items = transformer.transform(items)
        return items


def takes(step: Any) -> str:
    """ "bags", "photos" or "text". Another package's estimator is given bags."""
    entry = entry_of(step)
    return "bags" if entry is None else entry.takes


def can(estimator: Any, abilities: Can) -> bool:
    entry = entry_of(estimator)
    return entry is not None and entry.can(abilities)
