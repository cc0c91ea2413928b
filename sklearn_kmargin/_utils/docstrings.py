"""Passages that several docstrings share."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

# Whole sections, for the methods that many estimators have.
_SECTIONS = {
    "rows": """Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.""",
    "rows_or_kernel_values": """Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, or their kernel values against the training rows if that is precomputed.""",
    "table_rows": """Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.""",
    "rows_and_targets": """Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their targets. A label that the fit never saw is a margin error.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows in the share.""",
    "confidence_to_interval": """Parameters
        ----------
        confidence : float, default=0.95
            The least probability with which the interval holds the true rate.

        Returns
        -------
        low, high : float
            For classes, `high` bounds the misclassification rate too.""",
    "returns_self": """Returns
        -------
        self : object
            The fitted estimator.""",
    "returns_share": """Returns
        -------
        float
            Between 0 and 1.""",
    "returns_labels": """Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.""",
    "returns_by_class": """Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.""",
}


def _filled(text: str, passages: dict[str, str], indent: str) -> str:
    is_indented = text.endswith(indent)  # Python 3.13 dedents docstrings
    for name, passage in passages.items():
        passage = passage if is_indented else passage.replace(f"\n{indent}", "\n")
        text = text.replace(f"<{name}>", passage)
    return text


def fill_docstring(**passages: str) -> Callable[[Class], Class]:
    """A class decorator that replaces each ``<name>``: in the class's docstring by one of these
    passages, and in those of its methods by a section above."""

    def fill(cls: Class) -> Class:
        cls.__doc__ = cls.__doc__ and _filled(cls.__doc__, passages, " " * 4)
        for member in vars(cls).values():
            if inspect.isfunction(method := inspect.unwrap(member)) and method.__doc__:
                member.__doc__ = method.__doc__ = _filled(method.__doc__, _SECTIONS, " " * 8)
        return cls

    return fill
