"""The saved form of public objects, and fits that change all of an estimator or none of it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

# Raise this when saved state changes, and migrate the older formats in `_upgrade`.
FORMAT = 3
_FORMAT_KEY = "_kmargin_format"


def public(module: str) -> Callable[[Class], Class]:
    """Have pickles name a class by its public path, so that private modules can move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename


def keep_arguments(estimator: object, arguments: dict[str, Any]) -> None:
    """Store a constructor's `locals()` unchanged, each under its name, as scikit-learn requires."""
    for name, value in arguments.items():
        if name != "self":
            setattr(estimator, name, value)


class Saved:
    """State under a format number. It holds arrays, plain values and public objects only."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _FORMAT_KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved_format = state.pop(_FORMAT_KEY, FORMAT)
        if saved_format > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved_format}, but this release "
                f"of sklearn_kmargin reads formats up to {FORMAT}. Upgrade sklearn_kmargin."
            )
        self.__dict__.update(state)
        # A parameter that was added after the object was saved takes its default.
        for cls in type(self).__mro__:
            for name, default in _defaults(vars(cls).get("__init__")).items():
                if not hasattr(self, name):
                    setattr(self, name, default)
        if saved_format < FORMAT:
            self._upgrade(saved_format)

    def _upgrade(self, saved_format: int) -> None:
        """Bring state that was loaded from an older format up to the current one."""


@cache
def _defaults(constructor: Callable[..., None] | None) -> dict[str, Any]:
    parameters = inspect.signature(constructor).parameters.values() if constructor else ()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Clear the last fit's results, and put them back if this fit fails or is interrupted.

    Fitted attributes end in an underscore, private ones too.
    """
    before = estimator.__dict__
    try:
        estimator.__dict__ = {name: value for name, value in before.items() if name[-1] != "_"}
        yield
    except BaseException:
        estimator.__dict__ = before
        raise
