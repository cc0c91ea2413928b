"""The training table, read once: what each column is, and its entries as numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Mask, Matrix, chunks
from .._utils.checks import check_option, warn
from .._utils.leave_out import EARLY_SHARE, LeaveOut
from .._utils.memory import require_memory
from .dates import Zone, as_clock_times, zone_of
from .hashing import entry_hashes
from .labels import as_labels, unread_form
from .numbers import LARGEST, as_numbers, as_seconds, too_large, varies
from .tables import Entries, Table
from .words import is_free_text

# Sparse input stays sparse if it is mostly zeros, and has more columns or entries than this.
_DENSE_COLUMNS = 1000
_DENSE_ENTRIES = 2**27
_DENSE_SHARE = 0.25
# Labels are identifiers if this share of the rows has one that no other row has,
_IDENTIFIER_SHARE = 0.8
# and from this share on their words, if they have some, say more than they do.
_TEXT_SHARE = 0.1
# More than this share of the rows are too many to pass over in silence.
MANY_ROWS = 0.1
# With fewer stretches of time, too few forecasts could be checked to be worth their loss of rows.
FEWEST_STRETCHES = 4
_CURES = {
    "numbers": ("decimal numbers or amounts", "Convert it to numbers, with NaN for the rest"),
    "dates": ("dates", "Convert it to dates, as pandas.to_datetime does"),
}


@dataclass(frozen=True)
class Reading:
    """Some rows of a table. The other fields describe its columns, and go by position."""

    # Of all rows. Times are in seconds, labels are places in `labels`, and gaps are NaN.
    values: Matrix
    rows: Indices
    names: Floats | None
    kinds: Floats  # "number", "category", "text", "date" or "ignored"
    forms: Floats  # what the entries are: "number", "duration", "date" or "label"
    zones: dict[int, Zone]
    labels: dict[int, Floats]
    categorical_features: Any

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.values))

    @property
    def used(self) -> list[int]:
        return np.flatnonzero(self.kinds != "ignored").tolist()

    def take(self, rows: Indices | Mask | slice) -> "Reading":
        return replace(self, rows=self.rows[rows])

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else str(self.names[position])

    def column(self, position: int) -> Floats:
        if self.is_sparse:
            return self.values[:, [position]].toarray()[self.rows, 0]
        return self.values[:, position][self.rows]

    def places(self, position: int) -> Indices:
        """The place of each row's label, or -1."""
        return np.nan_to_num(self.column(position), nan=-1).astype(np.int64)

    def counts(self, position: int, weight: Floats | None = None) -> Floats:
        """How many rows have each label, or how much weight."""
        return np.bincount(self.places(position) + 1, weight, len(self.labels[position]) + 1)[1:]

    def time_column(self, time_feature: Any) -> int | None:
        """The position of the column by which new rows come later than these."""
        if time_feature is None:
            return None
        if isinstance(time_feature, str) and time_feature == "from_dtype":
            return self._ordering_date()
        if isinstance(time_feature, bool) or not isinstance(time_feature, str | Integral):
            raise TypeError(
                "time_feature must be 'from_dtype', None, or the name or position of a column; "
                f"got {time_feature!r}."
            )
        known = _keys(self.names, len(self.kinds), isinstance(time_feature, str))
        if time_feature not in known:
            raise ValueError(f"time_feature is {time_feature!r}, which is not a column of X.")
        position = known.index(time_feature)
        if self.forms[position] == "label":
            raise ValueError(
                f"time_feature is {time_feature!r}, but that column holds labels, which have no "
                "order. Convert it to numbers, or to dates as pandas.to_datetime does."
            )
        if self.kinds[position] == "ignored" or not varies(self.column(position)):
            raise ValueError(
                f"time_feature is {time_feature!r}, but that column has fewer than two distinct "
                "times, so no row is later than another. Pass time_feature=None."
            )
        # Fewer rows without a time fit into the earliest stretches, which are not forecast anyway.
        if (share := np.isnan(self.column(position)).mean()) > EARLY_SHARE:
            warn(
                f"time_feature is {time_feature!r}, but {share:.0%} of the rows have no time. They "
                "count as the earliest, so intervals and probabilities may not hold for rows like "
                "them. Fill in their times, or pass time_feature=None."
            )
        return position

    def _ordering_date(self) -> int | None:
        """The latest of the dates that most rows have, and that tell them apart.

        One with many gaps marks an event, such as a complaint. Rows without it would all count as
        the earliest, and the model would be tuned and calibrated on the others alone.
        """
        ranks = {}
        for position in np.flatnonzero(self.kinds == "date").tolist():
            times = self.column(position)
            if varies(times) and (gaps := np.isnan(times).mean()) <= EARLY_SHARE:
                has_stretches = LeaveOut.of_times(times).n_parts(len(times)) >= FEWEST_STRETCHES
                latest = np.nanmedian(times), np.nanmax(times)
                ranks[position] = has_stretches, gaps <= MANY_ROWS, latest, self.name(position)
        return max(ranks, key=ranks.__getitem__, default=None)


def _keys(names: Floats | None, n_columns: int, by_name: bool) -> Any:
    return ([] if names is None else names.tolist()) if by_name else range(n_columns)


def declared_categories(table: Table, categorical_features: Any) -> Mask | None:
    """The columns that the caller declared categorical; None if their types are to decide."""
    n_columns = table.shape[1]
    if isinstance(categorical_features, str):
        also = "None, or a list of names, indices or booleans"
        check_option("categorical_features", categorical_features, ("from_dtype",), also)
        return None
    given = np.asarray([] if categorical_features is None else categorical_features)
    mask = np.zeros(n_columns, bool)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biuUO"):
        raise ValueError(
            "categorical_features must be a list of names, indices or booleans, got "
            f"{categorical_features!r}."
        )
    if given.dtype.kind == "b":
        if len(given) != n_columns:
            raise ValueError(
                f"categorical_features has {len(given)} booleans, but X has {n_columns} columns."
            )
        return given
    known = _keys(table.names, n_columns, given.dtype.kind in "UO")
    for key in given.tolist():
        if key not in known:
            raise ValueError(f"categorical_features lists {key!r}, which is not a column of X.")
        mask[known.index(key)] = True
    return mask


def number_matrix(table: Table, wanted: list[int]) -> tuple[Floats, list[int]]:
    """A matrix like the table that has those of these columns which are plain numbers; the rest.

    If there is no rest, it may be the caller's own array.
    """
    found, block = table.plain_numbers(wanted)
    for part in chunks(len(block), 2**20 // max(1, len(found))):
        if (is_large := np.abs(block[part]) > LARGEST).any():
            raise too_large(table.name(found[is_large.any(axis=0).argmax()]))
    if len(found) == table.shape[1]:
        return block, []
    values = np.zeros(table.shape, order="F")
    values[:, found] = block
    return values, sorted(set(wanted) - set(found))


def sparse_matrix(table: Table) -> Matrix:
    """CSR, in which a gap is a zero."""
    X = table.data
    if not sparse.issparse(X):
        X, rest = number_matrix(table, list(range(table.shape[1])))
        for position in rest:
            X[:, position] = as_numbers(table.entries(position))
        X = sparse.csr_array(X)
    if (is_large := np.abs(X.data) > LARGEST).any():
        raise too_large(table.name(X.indices[is_large.argmax()]))
    return sparse.csr_array((np.nan_to_num(X.data), X.indices, X.indptr), shape=X.shape)


def as_form(entries: Entries, form: str, zone: Zone) -> Floats:
    """Numbers, durations or dates, as float64."""
    if form == "date":
        return as_clock_times(entries, zone)
    return as_seconds(entries) if form == "duration" else as_numbers(entries)


def _stays_sparse(table: Table, declared: Mask | None) -> bool:
    if not sparse.issparse(table.data) or (declared is not None and declared.any()):
        return False
    size = math.prod(table.shape)
    is_large = table.shape[1] > _DENSE_COLUMNS or size > _DENSE_ENTRIES
    return is_large and table.data.nnz < _DENSE_SHARE * size


def read_table(
    table: Table, categorical_features: Any, weight: Floats, codes: Floats | None = None
) -> Reading:
    """All rows are read, but only those with weight decide what a column is.

    `codes` holds y as numbers, if there is one. It only tells copies from rows that merely agree.
    """
    declared, (n_rows, n_columns) = declared_categories(table, categorical_features), table.shape
    kinds, forms = np.full(n_columns, "ignored", object), np.full(n_columns, "number", object)
    rest: Any = np.arange(n_rows), table.names, kinds, forms, {}, {}, categorical_features
    if _stays_sparse(table, declared):
        reading = Reading(sparse_matrix(table), *rest)
        seen = reading.values[weight > 0]
        kinds[seen.indices[seen.data != 0]] = "number"
    else:
        require_memory(24.0 * n_rows * n_columns, "Reading this table", "Fit on fewer rows.")
        is_category = [
            table.is_categorical(j) if declared is None else declared[j] for j in range(n_columns)
        ]
        values, unread = number_matrix(table, np.flatnonzero(~np.array(is_category)).tolist())
        reading = Reading(values, *rest)
        for position in sorted([*unread, *np.flatnonzero(is_category).tolist()]):
            _read_column(reading, position, table.entries(position), is_category[position])
        y = np.empty((n_rows, 0)) if codes is None else codes.astype(np.float64)
        _decide_kinds(reading, table, declared, y, weight)
    if not reading.used:
        warn(
            "No column of X can be used: each is constant, empty, or holds a different label in "
            "nearly every row. The model will give the same answer for all rows."
        )
    return reading


def _read_column(reading: Reading, position: int, entries: Entries, is_category: bool) -> None:
    forms = entries.forms()
    if is_category or "label" in forms:
        reading.labels[position], places = as_labels(entries)
        reading.forms[position] = "label"
        reading.values[:, position] = np.where(places < 0, np.nan, places)
    elif len(forms) > 1:
        mixed = " and ".join(f"{form}s" for form in sorted(forms))
        raise ValueError(f"Column {entries.name} of X mixes {mixed}. Convert it to one type.")
    elif forms:
        reading.forms[position] = form = forms.pop()
        if form == "date":
            reading.zones[position] = zone_of(entries)
        reading.values[:, position] = as_form(entries, form, reading.zones.get(position))
    else:
        reading.values[:, position] = np.nan


def _decide_kinds(
    reading: Reading, table: Table, declared: Mask | None, y: Floats, weight: Floats
) -> None:
    live, kinds = reading.take(weight > 0), reading.kinds
    for position in np.flatnonzero(reading.forms != "label").tolist():
        kinds[position] = _kind_of_numbers(live.column(position), reading.forms[position])
    for position, counts in _label_counts(live, y[live.rows], weight[live.rows]).items():
        seen = reading.labels[position][counts > 0]
        lone_share = np.sum(counts == 1) / max(1, counts.sum())
        are_identifiers = lone_share > _IDENTIFIER_SHARE
        if declared is None:
            # A categorical type is overruled only where its labels would all be dropped.
            is_open = are_identifiers or not table.is_categorical(position)
        else:
            is_open = not declared[position]
        unread = unread_form(seen, are_identifiers) if is_open else None
        if is_open and not unread and lone_share > _TEXT_SHARE and is_free_text(seen):
            kinds[position] = "text"
        elif is_open and declared is not None:
            del reading.labels[position]
            reading.forms[position] = "number"
            reading.values[:, position] = as_numbers(table.entries(position))
            kinds[position] = _kind_of_numbers(live.column(position), "number")
        else:
            if unread:
                form, cure = _CURES[unread]
                warn(
                    f"Column {table.name(position)} of X holds text, so it is taken as categories, "
                    f"yet most of them read as {form}. {cure}, or name it in categorical_features."
                )
            # New rows will not have the labels that identify a row, so these count as gaps.
            _keep_labels(reading, position, counts > are_identifiers)
            kinds[position] = "category" if np.ptp(live.places(position)) else "ignored"


def _kind_of_numbers(values: Floats, form: str) -> str:
    if varies(values) or 0 < np.isnan(values).sum() < len(values):
        return "date" if form == "date" else "number"
    return "ignored"


def _keep_labels(reading: Reading, position: int, is_kept: Mask) -> None:
    renumbered = np.append(np.where(is_kept, is_kept.cumsum() - 1, np.nan), np.nan)
    reading.values[:, position] = renumbered[reading.places(position)]
    reading.labels[position] = reading.labels[position][is_kept]


def _label_counts(reading: Reading, y: Floats, weight: Floats) -> dict[int, Indices]:
    """For each column of labels, how many rows have each.

    Copies of a row count once, so that they cannot disguise an identifier.
    """
    if not reading.labels:
        return {}

    def hashes(positions: Iterable[int]) -> Floats:
        parts = (entry_hashes(reading.column(position), position) for position in positions)
        return sum(parts, np.zeros(len(weight), np.uint64))

    every = {*reading.used, *reading.labels}
    targets = (entry_hashes(own, len(reading.kinds) + j) for j, own in enumerate(y.T))
    target_hashes = sum(targets, np.zeros(len(weight), np.uint64))
    distinct = np.unique(hashes(every) + target_hashes, return_index=True)[1]
    counts = {position: reading.take(distinct).counts(position) for position in reading.labels}
    lone = {j for j, each in counts.items() if np.sum(each == 1) > _TEXT_SHARE * each.sum()}
    # If little else tells the rows apart, the repeats of a label are bound to look like copies.
    if lone and 2 * len(np.unique(hashes(every - lone))) <= len(distinct):
        for position in lone:
            is_repeated = reading.counts(position, weight) >= 2
            counts[position] = np.maximum(counts[position], 2 * is_repeated)
    return counts
