"""From the caller's table to a fitted preprocessor and the encoded rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, TargetEncoder
from sklearn.utils import _safe_indexing

from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.memory import require_memory
from .columns import Column, Table, as_numbers, categorical_mask, read_columns
from .merging import Merged, merge_rows, without_identifiers
from .transformers import CategoryReader, NumberScaler
from .warps import Warp, bent_warp, straight_warp

# Sparse input stays sparse if it is mostly zeros, and has more columns or entries than this.
_DENSE_COLUMNS = 1000
_DENSE_ENTRIES = 2**27
_DENSE_SHARE = 0.25
# No scaled value is larger, so that one wild entry cannot cut its row off from all others.
_LIMIT = 12.0
# The most columns that one feature's categories get, and the most that they get on many rows.
_ONE_HOT_COLUMNS = 128
_FEWEST_ONE_HOT_COLUMNS = 16
_ONE_HOT_ENTRIES = 2**23
# Further categories are told apart by their mean target, shrunk as by this many average rows.
_SMOOTHING = 4.0
_ENCODED_TARGETS = 8
_ENCODING_FOLDS = 10


class Encoded(NamedTuple):
    preprocessor: Pipeline
    X: Matrix
    # For each column of X: the caller's column that it comes from, and the number of its scale.
    sources: Indices
    groups: Indices


class Reading(NamedTuple):
    """The caller's table, its columns (none if it stays sparse), and its distinct rows."""

    table: Table
    columns: list[Column]
    merged: Merged


class _Branch(NamedTuple):
    name: str
    steps: list[tuple[str, Any]]
    inputs: list[int]
    sources: list[int]  # of each output
    shares_scale: bool = False
    # What the training rows get in place of the steps' output.
    training_values: Floats | None = None


def read_table(table: Table, categorical_features: Any, y: Floats, weight: Floats) -> Reading:
    declared = categorical_mask(table, categorical_features)
    if _stays_sparse(table, declared):
        return Reading(table, [], merge_rows(_fingerprints(table, weight), y, weight))
    require_memory(40.0 * math.prod(table.shape), "Encoding this table", "Fit on fewer rows.")
    read = read_columns(table, declared)
    merged = merge_rows(read, y, weight)
    columns = [without_identifiers(column, merged.rows) for column in read]
    if any(column is not before for column, before in zip(columns, read, strict=True)):
        merged = merge_rows(columns, y, weight)  # rows that differed by an identifier alone
    return Reading(table, columns, merged)


def _stays_sparse(table: Table, declared: Mask | None) -> bool:
    if not sparse.issparse(table) or (declared is not None and declared.any()):
        return False
    size = math.prod(table.shape)
    is_large = table.shape[1] > _DENSE_COLUMNS or size > _DENSE_ENTRIES
    return is_large and table.nnz < _DENSE_SHARE * size


def check_sparse_entries(X: Matrix) -> None:
    for place in np.isinf(X.data).nonzero()[0][:1]:
        as_numbers(X.data[place : place + 1], str(X.indices[place]))


def _sparse_preprocessor() -> Pipeline:
    """Centring would fill the matrix, and unit variance would blow up the rarest columns."""
    return Pipeline([("scale", MaxAbsScaler()), ("fill", _zero_filler())])


def _fingerprints(X: Matrix, weight: Floats) -> list[Column]:
    """Two random mixtures of the scaled columns, in which only equal rows agree."""
    scaled = _sparse_preprocessor().set_output(transform="default").fit(X[weight > 0]).transform(X)
    mixtures = scaled @ np.random.default_rng(0).standard_normal((X.shape[1], 2))
    return [Column("", values) for values in mixtures.T]


def encode(reading: Reading, Y: Floats, rng: np.random.Generator) -> Encoded:
    """`Y` holds the standardised targets of the merged rows."""
    table, columns, merged = reading
    rows = _safe_indexing(table, merged.rows)
    if not columns:
        preprocessor = _sparse_preprocessor().set_output(transform="default")
        X = preprocessor.fit_transform(rows).tocsr()
        return Encoded(preprocessor, X, np.arange(X.shape[1]), np.zeros(X.shape[1], np.int64))

    branches = _number_branches(columns, merged.rows)
    for index, column in enumerate(columns):
        if column.labels is not None and len(column.labels):
            branches += _category_branches(index, column, merged.rows, Y, rng)
    branches = branches or [_one_hot(0, columns[0], np.array([""], object))]
    parts = [(branch.name, Pipeline(branch.steps), branch.inputs) for branch in branches]
    joined = ColumnTransformer(parts, sparse_threshold=0)
    preprocessor = Pipeline([("columns", joined)]).set_output(transform="default")
    X = np.ascontiguousarray(preprocessor.fit_transform(rows))

    groups = np.arange(X.shape[1])
    for branch in branches:
        outputs = joined.output_indices_[branch.name]
        if branch.shares_scale:
            groups[outputs] = outputs.start
        if branch.training_values is not None:
            X[:, outputs] = branch.training_values
    sources = np.concatenate([branch.sources for branch in branches])
    return Encoded(preprocessor, X, sources, groups)


def _zero_filler(add_indicator: bool = False) -> SimpleImputer:
    return SimpleImputer(
        strategy="constant", fill_value=0.0, add_indicator=add_indicator, keep_empty_features=True
    )


def _number_branches(columns: Sequence[Column], rows: Indices) -> list[_Branch]:
    """Each column as it is, and a skewed one bent as well: the tuning chooses between the two.

    A missing value becomes the mean, and sets a flag that has a scale of its own.
    """
    straight: dict[int, Warp] = {}
    bent: dict[int, Warp] = {}
    gapped = []
    for index, column in enumerate(columns):
        if column.labels is None:
            values = column.values[rows]
            values = np.sort(values[~np.isnan(values)])
            straight[index] = straight_warp(values)
            if warp := bent_warp(values):
                # Together the two count as one column.
                for warps, one in ((straight, straight[index]), (bent, warp)):
                    warps[index] = one._replace(factor=one.factor * math.sqrt(0.5))
            if len(values) < len(rows):
                gapped.append(index)

    def branch(name: str, warps: dict[int, Warp], flagged: list[int]) -> _Branch:
        scaler = NumberScaler(
            *np.array(list(warps.values())).T.copy(),
            bent=warps is bent,
            limit=_LIMIT,
            is_time=np.array([columns[index].is_time for index in warps]),
            names=[columns[index].name for index in warps],
        )
        steps = [("scale", scaler), ("fill", _zero_filler(add_indicator=bool(flagged)))]
        return _Branch(name, steps, list(warps), [*warps, *flagged])

    plans = [("numbers", straight, gapped), ("bent", bent, [])]
    return [branch(*plan) for plan in plans if plan[1]]


def _reader(column: Column, labels: Floats) -> tuple[str, CategoryReader]:
    return "read", CategoryReader(text=labels.dtype.kind == "O", names=[column.name])


def _one_hot(index: int, column: Column, labels: Floats) -> _Branch:
    """Any other label, and a missing one, is all zeros."""
    encoder = OneHotEncoder(categories=[labels], handle_unknown="ignore", sparse_output=False)
    steps = [_reader(column, labels), ("encode", encoder)]
    return _Branch(f"categories{index}", steps, [index], [index] * len(labels), True)


def _category_branches(
    index: int, column: Column, rows: Indices, Y: Floats, rng: np.random.Generator
) -> list[_Branch]:
    labels, codes = column.labels, column.values[rows]
    assert labels is not None
    n_columns = np.clip(_ONE_HOT_ENTRIES // len(rows), _FEWEST_ONE_HOT_COLUMNS, _ONE_HOT_COLUMNS)
    if len(labels) <= n_columns:
        return [_one_hot(index, column, labels)]
    is_known = ~np.isnan(codes)
    counts = np.bincount(codes[is_known].astype(np.int64), minlength=len(labels))
    is_common = counts > 2 * len(rows) / n_columns
    branches = [_one_hot(index, column, labels[is_common])] if is_common.any() else []

    given = np.full((len(rows), 1), None if labels.dtype.kind == "O" else np.nan)
    given[is_known, 0] = labels[codes[is_known].astype(np.int64)]
    encoder = TargetEncoder(categories=[labels], target_type="continuous", smooth=_SMOOTHING)
    folds = rng.permutation(len(rows)) % _ENCODING_FOLDS
    for target in np.argsort(-Y.var(axis=0).round(9), kind="stable")[:_ENCODED_TARGETS]:
        fitted = FrozenEstimator(_fitted_encoder(encoder, given, Y[:, target]))
        steps = [_reader(column, labels), ("encode", fitted)]
        values = _cross_fitted(codes, len(labels), Y[:, target], folds)
        branches.append(_Branch(f"means{index}_{target}", steps, [index], [index], True, values))
    return branches


def _fitted_encoder(encoder: TargetEncoder, X: Floats, y: Floats) -> TargetEncoder:
    return clone(encoder).set_output(transform="default").fit(X, y)


def _cross_fitted(codes: Floats, n_labels: int, y: Floats, folds: Indices) -> Floats:
    """Each row's encoding by the other folds, since its own target would give the answer away.

    TargetEncoder's own cross-fitting cannot be seeded alike in all releases of scikit-learn.
    """
    encoder = TargetEncoder(
        categories=[np.arange(n_labels)], target_type="continuous", smooth=_SMOOTHING
    )
    X, values = np.nan_to_num(codes, nan=-1)[:, None], np.empty((len(y), 1))
    for fold in range(_ENCODING_FOLDS):
        held = folds == fold
        values[held] = _fitted_encoder(encoder, X[~held], y[~held]).transform(X[held])
    return values
