"""A later training table in the columns of an earlier encoder, for a warm start."""

import copy
from contextlib import suppress

import numpy as np

from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import warn
from .._utils.leave_out import LeaveOut
from .._utils.recording import recorded_warnings
from .categories import Category, extended, recognised
from .encoder import TableEncoder
from .folds import Supervision
from .labels import as_labels, places_in
from .layout import AXIS_ROWS
from .reading import MANY_ROWS, Reading, declared_categories, read_table, sparse_matrix
from .scaling import scaled_sparse
from .schema import read_numbers, warn_of_lost_columns
from .tables import Table


def _warn_of_change(name: str, change: str) -> None:
    warn(
        f"Column {name} of X {change}. The encoding that warm_start keeps has no room for that: "
        "fit without warm_start to learn from it."
    )


def _warn_of_ignored_columns(
    encoder: TableEncoder, table: Table, weight: Floats, codes: Floats
) -> None:
    """Of those that a fresh fit would use."""
    if not (ignored := np.flatnonzero(encoder.feature_kinds_ == "ignored").tolist()):
        return
    declared = declared_categories(table, encoder.categorical_features)
    categorical = "from_dtype" if declared is None else declared[ignored]
    used = []
    with recorded_warnings(), suppress(TypeError, ValueError):  # they may hold anything
        used = read_table(Table(table.data[:, ignored]), categorical, weight, codes).used
    for place in used:
        _warn_of_change(table.name(ignored[place]), "was ignored in the first fit, but varies now")


def read_again(encoder: TableEncoder, table: Table, weight: Floats, codes: Floats) -> Reading:
    """A later training table, with each column taken for what it was in the encoder's fit."""
    table, rows = encoder._checked(table), np.arange(table.shape[0])
    names, kinds = getattr(encoder, "feature_names_in_", None), encoder.feature_kinds_
    declared = encoder.categorical_features
    if encoder._sparse_scales_ is not None:
        forms = np.full(len(kinds), "number")
        return Reading(sparse_matrix(table), rows, names, kinds, forms, {}, {}, declared)
    schema, labels = encoder._schema_, {}
    values = read_numbers(table, schema)
    categories = {category["input"]: category for category in encoder._categories_}
    for position in np.flatnonzero(schema["forms"] == "label").tolist():
        found, places = as_labels(table.entries(position))
        if category := categories.get(position):
            known = recognised(category, found)
            found = np.where(known < 0, found, category["labels"][known])
        labels[position], renumbered = np.unique(found, return_inverse=True)
        values[:, position] = np.append(renumbered, np.nan)[places]
    warn_of_lost_columns(table, values, schema)
    _warn_of_ignored_columns(encoder, table, weight, codes)
    has_no_flag = np.isin(kinds, ("number", "date"))
    has_no_flag[encoder.sources_[encoder.column_kinds_ == "missing"]] = False
    for position in np.flatnonzero(has_no_flag).tolist():
        if np.isnan(values[weight > 0, position]).mean() > MANY_ROWS:
            _warn_of_change(table.name(position), "had no gaps in the first fit, but has many now")
    return Reading(values, rows, names, kinds, schema["forms"], schema["zones"], labels, declared)


def _crowded_labels(category: Category, places: Indices) -> int:
    """How many common labels have come since the first fit, if they are too many to learn.

    Without shared columns, new labels borrow the axes of the old. The kept scales may allow no more
    than a linear function of those, which has room for one more effect: that of a label, or a gap.
    """
    if not np.isin(category["code_outputs"], category["axes"]).all():
        return 0
    counts = np.bincount(places % len(category["axes"]), minlength=len(category["axes"]))
    is_crowded = (category["axes"] < 0) & (counts > max(1, len(places) / AXIS_ROWS))
    return int(is_crowded[:-1].sum()) if is_crowded.sum() > 1 else 0


def encode_again(
    encoder: TableEncoder,
    reading: Reading,
    Y: Floats,
    weight: Floats,
    leave_out: LeaveOut,
    rng: np.random.Generator,
) -> tuple[TableEncoder, Matrix]:
    """As `encode`, in the columns of an earlier encoder, which stays as it is."""
    encoder = copy.deepcopy(encoder)
    if encoder._sparse_scales_ is not None:
        X = scaled_sparse(reading.values[reading.rows], encoder.sources_, encoder._sparse_scales_)
        return encoder, X
    for index, category in enumerate(encoder._categories_):
        labels, places = reading.labels[category["input"]], reading.places(category["input"])
        is_text = reading.kinds[category["input"]] == "text"
        every = np.union1d(category["labels"], labels[reading.counts(category["input"]) > is_text])
        places = np.append(places_in(every, labels), -1)[places]
        encoder._categories_[index] = grown = extended(category, every, places)
        if count := _crowded_labels(grown, places):
            name = repr(reading.name(category["input"]))
            _warn_of_change(name, f"has {count} new label{'s' * (count > 1)}")
    return encoder, encoder._training_rows(reading, Supervision.of(Y, weight, leave_out, rng))
