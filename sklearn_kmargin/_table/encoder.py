"""The fitted transformer, and the training rows' encoding."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import label_binarize, scale
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from .._utils.arrays import Floats, Indices, Matrix, chunks
from .._utils.checks import check_fitted
from .._utils.leave_out import LeaveOut
from .._utils.memory import require_memory
from .._utils.saving import Saved, all_or_nothing, public
from .categories import LOOKUPS, target_means
from .folds import Supervision
from .formulas import computed
from .labels import as_labels, places_in
from .layout import LINEAR_ONLY, Output, lay_out
from .reading import Reading, read_table, sparse_matrix
from .scaling import scaled_sparse, sparse_scales
from .schema import (
    check_columns,
    read_column,
    read_numbers,
    read_places,
    schema_of,
    warn_of_lost_columns,
)
from .tables import Table, as_table
from .words import lone_share, tf_idf, word_columns, word_model

# Rows are encoded in pieces of so many values, which stay in the processor's cache.
_PIECE = 2**17
# The TF-IDF rows of a column's distinct texts, and the place of each row's text among them.
_Words: TypeAlias = tuple[Matrix, Indices]


@public("sklearn_kmargin.preprocessing")
class TableEncoder(Saved, TransformerMixin, BaseEstimator):
    """Turn a raw table into numbers, and hold every later table to what the fit saw.

    This is the first step of the self-tuning estimators. How it encodes may improve between
    releases, but a fitted encoder keeps its results. See :doc:`/tables`.

    Parameters
    ----------
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The names, positions or a mask of the columns that hold categories. ``"from_dtype"`` takes
        the categorical columns, and the strings that are not free text.

    Attributes
    ----------
    feature_kinds_ : ndarray of shape (n_features,)
        How each column was read: "number", "category", "text", "date" or "ignored".
    sources_ : ndarray of shape (n_features_out,)
        For each encoded column, the position of the column that it comes from.
    column_kinds_ : ndarray of shape (n_features_out,)
        What each is: "number", "bent", "missing", "step", "jump", "level", "mean", "frequency",
        "cycle", "harmonic" or "word".
    joint_groups_, linear_groups_ : ndarray of shape (n_features_out,)
        Encoded columns with the same number share a `gamma`, or a `linear_weight`. Those with -1
        get none.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn_kmargin.preprocessing import TableEncoder
    >>> encoder = TableEncoder().fit([[1.0, "red"], [3.0, "blue"], [1.0, "red"], [3.0, "red"]])
    >>> encoder.feature_kinds_.tolist()
    ['number', 'category']
    >>> names = encoder.get_feature_names_out(["size", "colour"])
    >>> sorted(zip(names, encoder.transform([[3.0, " RED"]])[0].tolist()))
    [('colour_blue', 0.0), ('colour_red', 1.0), ('size', 1.0)]
    """

    def __init__(self, categorical_features: Any = "from_dtype") -> None:
        self.categorical_features = categorical_features

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Learn what each column is, and how to encode it.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Classes or targets. With them, text and large categories get their mean target too,
            and numbers the thresholds at which the target jumps.

        Returns
        -------
        self : object
            This transformer.
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: ArrayLike | None = None) -> Matrix:
        """Fit, and encode the training rows, with mean targets that leave out each row's own.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Classes or targets.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
            float64. It is sparse only for wide sparse input.
        """
        with all_or_nothing(self):
            table = as_table(X)
            weight, rng = np.ones(table.shape[0]), np.random.default_rng(0)
            Y = None if y is None else _as_columns(y)
            check_consistent_length(weight, Y)
            reading = read_table(table, self.categorical_features, weight, Y)
            supervision = None if Y is None else Supervision.of(Y, weight, LeaveOut(), rng)
            return self._fit(reading, supervision, type(self).__name__)

    def transform(self, X: Any) -> Matrix:
        """Encode new rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows with the columns of the fit, in any container.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
            float64. It is sparse only if the fit had wide sparse input.
        """
        table = self._checked(X)
        if self._sparse_scales_ is not None:
            return scaled_sparse(sparse_matrix(table), self.sources_, self._sparse_scales_)
        values = read_numbers(table, self._schema_)
        places, texts = self._read_labels(table, values)
        warn_of_lost_columns(table, values, self._schema_)
        return self._rows(values, None, places, texts)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Floats:
        """The names of the encoded columns. Each begins with that of its source.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns; by default those of the fit, or ``x0``, ``x1`` and so on.

        Returns
        -------
        ndarray of str
            One for each encoded column.
        """
        check_is_fitted(self)
        if input_features is None and not hasattr(self, "feature_names_in_"):
            # Sparse input may have far too many columns to name them all.
            return np.array([f"x{j}" for j in self.sources_], object) + self._suffixes_
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return names[self.sources_] + self._suffixes_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "sources_")

    def _checked(self, X: Any) -> Table:
        check_fitted(self)
        table, names = as_table(X), getattr(self, "feature_names_in_", None)
        check_columns(table, names, self.n_features_in_, self._owner_)
        return table

    def _read_labels(self, table: Table, values: Floats) -> tuple[list[Indices], list[_Words]]:
        """The places of each category's labels, and each text's words. Gaps go into `values`."""
        found, places, texts = {}, [], []
        for part in (*self._categories_, *self._texts_):
            if part["input"] not in found:
                entries = table.entries(part["input"])
                found[part["input"]] = entries, as_labels(entries)
        for category in self._categories_:
            places.append(read_places(*found[category["input"]], category))
            values[places[-1] < 0, category["input"]] = np.nan
        for text in self._texts_:
            labels, own = found[text["input"]][1]
            texts.append((words := tf_idf(text, labels), own))
            values[:, text["input"]] = np.where(np.diff(words.indptr)[own] > 0, 0.0, np.nan)
        return places, texts

    def _rows(
        self, values: Floats, rows: Indices | None, places: list[Indices], texts: list[_Words]
    ) -> Floats:
        """The encoding of these rows of `values`, or of all."""
        shape = len(values if rows is None else rows), len(self.sources_)
        require_memory(8.0 * shape[0] * shape[1], "Encoding this table", "Pass fewer rows at once.")
        X = np.zeros(shape)
        for piece in chunks(shape[0], _PIECE // shape[1]):
            out, numbers = X[piece], values[piece if rows is None else rows[piece]]
            for way, terms in self._formulas_.items():
                out[:, terms["output"]] = computed(way, numbers, terms)
            for category, own in zip(self._categories_, places, strict=True):
                for name in LOOKUPS:
                    if len(outputs := category[f"{name}_outputs"]):
                        out[:, outputs] = category[name][own[piece]]
                axes = category["axes"][own[piece]]
                out[axes >= 0, axes[axes >= 0]] = 1.0
            for text, (words, own) in zip(self._texts_, texts, strict=True):
                words = words[own[piece]]
                out[:, text["word_outputs"]] = word_columns(text, words)
                out[:, text["mean_outputs"]] = words @ text["slopes"]
        return X

    def _fit(self, reading: Reading, supervision: Supervision | None, owner: str) -> Matrix:
        self.n_features_in_, self.feature_kinds_ = len(reading.kinds), reading.kinds.copy()
        if reading.names is not None:
            self.feature_names_in_ = reading.names
        self._owner_ = owner
        self._sparse_scales_: Floats | None = None
        if reading.is_sparse:
            X = reading.values[reading.rows]
            self.sources_, self._sparse_scales_ = sparse_scales(X)
            self.column_kinds_ = np.full(len(self.sources_), "number")
            self.joint_groups_, self.linear_groups_ = np.zeros((2, len(self.sources_)), np.int64)
            self._suffixes_: Any = ""
            return scaled_sparse(X, self.sources_, self._sparse_scales_)

        outputs, self._formulas_, self._categories_, self._texts_ = lay_out(reading, supervision)
        self._schema_ = schema_of(reading, supervision.leave_out if supervision else LeaveOut())
        self.sources_ = np.array([output.source for output in outputs])
        self.column_kinds_ = np.array([output.kind for output in outputs])
        self._suffixes_ = np.array([output.suffix for output in outputs], object)
        X = self._training_rows(reading, supervision)
        varies = np.ptp(X, axis=0) > 1e-9  # a sine of whole turns is not quite 0
        is_joint = ~np.isin(self.column_kinds_, LINEAR_ONLY)
        self.joint_groups_ = _groups(outputs, varies & is_joint)
        self.linear_groups_ = _groups(outputs, varies)
        return X

    def _training_rows(self, reading: Reading, supervision: Supervision | None) -> Floats:
        """Learn what depends on the targets, and give each row what the others say of it."""
        places, texts, cross_fitted = [], [], []
        for category in self._categories_:
            labels, own = reading.labels[category["input"]], reading.places(category["input"])
            places.append(np.append(places_in(category["labels"], labels), -1)[own])
            if supervision and len(outputs := category["mean_outputs"]):
                shape = len(category["labels"]), len(outputs)
                category["mean"], means = target_means(places[-1], *shape, supervision)
                cross_fitted.append((outputs, means))
        for text in self._texts_:
            words = tf_idf(text, reading.labels[text["input"]])
            texts.append((words, own := reading.places(text["input"])))
            self._schema_["lost"][text["input"]] = lone_share(words, own)
            if supervision and len(outputs := text["mean_outputs"]):
                has_levels = any(each["input"] == text["input"] for each in self._categories_)
                text["slopes"], means = word_model(
                    words, own, len(outputs), supervision, has_levels
                )
                cross_fitted.append((outputs, means))
        X = self._rows(reading.values, reading.rows, places, texts)
        for outputs, means in cross_fitted:
            X[:, outputs] = means
        return X


def _as_columns(y: Any) -> Floats:
    """A column for each target, or for each class if y holds labels or a few integers."""
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    classes, places = np.unique(y, return_inverse=True)
    if y.ndim == 1 and y.dtype.kind != "f" and (y.dtype.kind in "OSU" or len(classes) <= 32):
        return label_binarize(places, classes=np.arange(len(classes)))
    return scale(y.reshape(len(y), -1).astype(np.float64))


def _groups(outputs: list[Output], is_used: Floats) -> Indices:
    numbers: dict[tuple[Any, ...], int] = {}
    pairs = zip(outputs, is_used, strict=True)
    return np.array([numbers.setdefault(o[:3], len(numbers)) if used else -1 for o, used in pairs])


def encode(
    reading: Reading,
    Y: Floats,
    weight: Floats,
    leave_out: LeaveOut,
    rng: np.random.Generator,
    owner: str = "TableEncoder",
) -> tuple[TableEncoder, Matrix]:
    """Fit an encoder on the merged rows. Its messages will speak of `owner`."""
    encoder = TableEncoder(reading.categorical_features).set_output(transform="default")
    return encoder, encoder._fit(reading, Supervision.of(Y, weight, leave_out, rng), owner)


def times_of(encoder: TableEncoder, table: Table, position: int) -> Floats:
    """A column of new rows, as `Reading.column` gave it. `transform` checks the rest."""
    if encoder._sparse_scales_ is not None:
        return sparse_matrix(table)[:, [position]].toarray()[:, 0]
    form, zone = encoder._schema_["forms"][position], encoder._schema_["zones"].get(position)
    return read_column(table.entries(position), form, zone)
