"""Later tables, held to what the fit saw: their names, their types and their labels."""

from typing import Any, TypeAlias

import numpy as np
from scipy.special import bdtrc

from .._utils.arrays import Floats, Indices
from .._utils.checks import warn
from .._utils.leave_out import LeaveOut
from .categories import Category, recognised, unit_counts
from .labels import Labelled, folded, places_in
from .numbers import sampled
from .reading import MANY_ROWS, Reading, as_form, number_matrix
from .tables import Entries, Table

# Arrays and plain values, as they are saved, with an entry for each column:
#   forms      as in a Reading, but "ignored" for a column that is not read at all
#   zones      by position, for dates
#   lost       the share of new rows that can be expected to have a gap or an unseen label
#   is_fine    whether float32 is too coarse for the column
Schema: TypeAlias = dict[str, Any]

# A column is lost if its gaps are far too many for a rate as in the fit, or MANY_ROWS if greater.
_BY_CHANCE = 5e-5
# A label is missed if so many rows should have had it.
_EXPECTED_ROWS = 2.5
_HELD = {"number": "numbers", "date": "times (dates)", "duration": "times (durations)"}


def schema_of(reading: Reading, leave_out: LeaveOut) -> Schema:
    forms = np.where(reading.kinds == "ignored", "ignored", reading.forms)
    lost, is_fine = np.zeros(len(forms)), np.zeros(len(forms), bool)
    for position in reading.used:
        values = reading.column(position)
        lost[position] = 1 - np.count_nonzero(~np.isnan(values)) / len(values)
        if reading.kinds[position] == "category":
            # Good's estimate: labels that only one row or group has would be new without it.
            places = reading.places(position)
            counts = unit_counts(places, len(reading.labels[position]), leave_out)
            lost[position] += np.sum(counts[places[places >= 0]] == 1) / len(values)
        elif forms[position] == "number" and lost[position] < 1:
            known = (some := sampled(values))[~np.isnan(some)]
            with np.errstate(over="ignore"):
                rounding = np.abs(known.astype(np.float32) - known).max()
            is_fine[position] = rounding > 0.01 * np.ptp(known) > 0
    return {"forms": forms.astype(str), "zones": reading.zones, "lost": lost, "is_fine": is_fine}


def check_columns(table: Table, names: Floats | None, n_columns: int, owner: str) -> None:
    """With the messages of scikit-learn, whose older releases cannot see every frame's names."""
    if names is None and table.names is not None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif names is not None and table.names is None:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    elif names is not None and table.names is not None and not np.array_equal(names, table.names):
        changes = {
            "unseen at fit time": sorted(set(table.names) - set(names)),
            "seen at fit time, yet now missing": sorted(set(names) - set(table.names)),
        }
        details = "".join(
            f"Feature names {what}:\n"
            + "".join(f"- {name}\n" for name in (each if len(each) < 6 else [*each[:5], "..."]))
            for what, each in changes.items()
            if each
        )
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (details or "Feature names must be in the same order as they were in fit.\n")
        )
    if table.shape[1] != n_columns:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {n_columns} features as "
            "input."
        )


def read_column(entries: Entries, form: str, zone: Any) -> Floats:
    """As float64, if the column still holds what it did, or text that plainly stands for that."""
    forms = entries.forms()
    if not forms:
        return np.full(len(entries.values), np.nan)
    if other := sorted(forms - {form, "label"}):
        raise ValueError(
            f"Column {entries.name} of X holds {_HELD[other[0]]}, but held {_HELD[form]} in the "
            f"fit. Convert it to {form}s."
        )
    return as_form(entries, form, zone)


def read_numbers(table: Table, schema: Schema) -> Floats:
    """A matrix like the table, with all the columns in use that hold no labels."""
    forms = schema["forms"]
    values, rest = number_matrix(table, np.flatnonzero(forms == "number").tolist())
    for position in [*rest, *np.flatnonzero((forms == "date") | (forms == "duration")).tolist()]:
        zone = schema["zones"].get(position)
        values[:, position] = read_column(table.entries(position), forms[position], zone)
    for position in np.flatnonzero(schema["is_fine"]).tolist():
        if table.is_single_precision(position):
            warn(
                f"Column {table.name(position)} of X is float32, which is too coarse for values "
                "that vary so little for their size. Keep it in float64."
            )
    return values


def _blurred(entries: Entries, labels: Floats, places: Indices, category: Category) -> Floats:
    """The labels that are numbers now, and could stand for more than one."""
    if len(category["keys"]) < len(category["labels"]) and "label" not in entries.forms():
        keys = np.array([folded(label) for label in labels], object)
        owners = np.append(category["key_places"], 0)[places_in(category["keys"], keys)]
        if (owners < 0).any():
            return labels[owners < 0]
    if entries.values.dtype.kind != "f":
        return labels[:0]
    unseen = labels[places < 0]
    return unseen[np.abs(unseen.astype(float)) >= 2 ** (np.finfo(entries.values.dtype).nmant + 1)]


def read_places(entries: Entries, found: Labelled, category: Category) -> Indices:
    """The place of each row's label among the category's, or -1."""
    places = recognised(category, found.labels)
    if len(blurred := _blurred(entries, found.labels, places, category)):
        warn(
            f"Column {entries.name} of X holds numbers that have lost what told its labels apart, "
            f"such as leading zeros or last digits: {blurred[0]} is one. Read it as text."
        )
    for word, share in category["gap_words"].items() if (found.places < 0).any() else ():
        is_missed = not category["has_gaps"] or share * len(found.places) >= _EXPECTED_ROWS
        if is_missed and word not in found.labels:
            warn(
                f"Column {entries.name} of X has gaps, but not the label {word!r} that it had in "
                "the fit. If a CSV reader took that for a gap, pass it keep_default_na=False."
            )
    return np.append(places, -1)[found.places]


def warn_of_lost_columns(table: Table, values: Floats, schema: Schema) -> None:
    """`values` is NaN for a gap and for an unseen label."""
    counts, n_rows, usual = np.isnan(values).sum(axis=0), len(values), schema["lost"]
    is_lost = (2 * counts > n_rows * (1 + usual)) & (schema["forms"] != "ignored")
    for position in np.flatnonzero(is_lost).tolist():
        if bdtrc(counts[position] - 1, n_rows, max(usual[position], MANY_ROWS)) < _BY_CHANCE:
            is_label = schema["forms"][position] == "label"
            what = "is missing or has an unseen label" if is_label else "is missing"
            warn(
                f"Column {table.name(position)} of X {what} in {counts[position]} of {n_rows} "
                "rows, far more than in the fit. These rows are predicted without it, and less "
                "surely than their intervals or probabilities say. Check how it was read, or refit."
            )
