"""Passages that several classes' docstrings share."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def fill_docstring(**passages: str) -> Callable[[Class], Class]:
    """A class decorator that replaces each ``<name>`` in the docstring by its passage."""

    def fill(cls: Class) -> Class:
        if cls.__doc__:
            is_indented = "\n    Parameters" in cls.__doc__  # Python 3.13 dedents docstrings
            for name, text in passages.items():
                text = text if is_indented else text.replace("\n    ", "\n")
                cls.__doc__ = cls.__doc__.replace(f"<{name}>", text)
        return cls

    return fill
