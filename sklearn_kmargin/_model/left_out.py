"""The predictions and probabilities that follow from the entries' left-out values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._calibration import winners
from .._calibration.sigmoids import fit_sigmoids
from .._margins.centring import pair_spreads
from .._solvers import Stack
from .._utils.arrays import Floats, Indices, chunks
from ..losses import LogLoss
from .layout import pair_tables
from .left_out_entries import LeftOutEntries, leave_out, refuse_early
from .model import Model
from .readout import ClassReadout
from .training import Training

__all__ = [
    "LeftOut",
    "LeftOutEntries",
    "LeftOutValues",
    "by_row",
    "leave_out",
    "refuse_early",
    "sigmoids",
]

# The log-odds of a verdict that is not in doubt.
_CERTAIN = 30.0


@dataclass(frozen=True)
class LeftOut:
    """Leave-one-out results, row by row."""

    raw: "Floats | LeftOutValues"
    leverage: Floats | None  # of a regression by the one-step formula
    scores: Floats | None  # the decision function of a classifier
    prediction: Floats
    score: float  # accuracy or R squared

    @cached_property
    def values(self) -> Floats:
        """Raw, with a column for each output."""
        if isinstance(self.raw, LeftOutValues):
            return self.raw.finished(lambda values, _: values, np.arange(len(self.prediction)))
        return self.raw

    @classmethod
    def of_targets(cls, each: Sequence["LeftOut"]) -> "LeftOut":
        values = np.column_stack([one.values for one in each])
        prediction = np.column_stack([one.prediction for one in each])
        score = float(np.mean([one.score for one in each]))
        return cls(values, each[0].leverage, None, prediction, score)


class LeftOutValues:
    """The raw left-out values of all outputs, which for many classes are too many to hold."""

    def __init__(self, training: Training, model: Model, entries: LeftOutEntries) -> None:
        self._X, self._model, self._entries = training.X, model, entries
        parts, n = training.targets.subproblems, len(training.targets.y)
        self._outputs, n_outputs = parts.entry_outputs(), len(parts.constants)
        self._is_complete = len(parts.rows) == n * n_outputs
        self._piece_rows = np.clip(training.options.cache_bytes / 128, 2**16, 2**19) / n_outputs
        self._by_row = np.argsort(parts.rows, kind="stable")
        self._starts = np.append(0, np.bincount(parts.rows, minlength=n).cumsum())

    def _entries_of(self, rows: Indices) -> tuple[Indices, Indices]:
        """The entries of these rows, each with its row's position among them."""
        counts = self._starts[rows + 1] - self._starts[rows]
        owners = np.arange(len(rows)).repeat(counts)
        shifts = self._starts[rows] - (counts.cumsum() - counts)
        return self._by_row[np.arange(len(owners)) + shifts[owners]], owners

    def _at(self, rows: Indices) -> Floats:
        if self._entries.table is not None:
            return self._entries.table.values[rows]
        # A row leaves a problem in which it takes no part as it is.
        values = (
            np.empty((len(rows), 1)) if self._is_complete else self._model.evaluate(self._X[rows])
        )
        entries, owners = self._entries_of(rows)
        values[owners, self._outputs[entries]] = self._entries.values[entries]
        return values

    def unposed(self, rows: Indices) -> tuple[Indices, ...]:
        """The places among these rows' values where there was nothing to fit."""
        if self._entries.table is not None:
            return (~self._entries.table.is_posed[rows]).nonzero()
        entries, owners = self._entries_of(rows)
        is_unposed = ~self._entries.is_posed[entries]
        return owners[is_unposed], self._outputs[entries[is_unposed]]

    def finished(self, finish: Callable[[Floats, Indices], Floats], rows: Indices) -> Floats:
        """`finish` of some rows' values and numbers, applied piece by piece."""
        pieces = (rows[part] for part in chunks(len(rows), self._piece_rows))
        return np.concatenate([finish(self._at(piece), piece) for piece in pieces])


def _reach(training: Training, stack: Stack, coef: Floats) -> Floats:
    """The most that the rows which leave with each entry add to its value, the intercept aside."""
    targets, scheme, parts = training.targets, training.leave_out, training.targets.subproblems
    if scheme.kind == "time":  # new rows will meet a drift of the intercept too
        return np.full(len(coef), np.inf)
    first, second, _ = pair_tables(int(targets.y.max()) + 1)
    rivals = (first + second)[parts.entry_outputs()] - targets.y[parts.rows]
    spreads = pair_spreads(stack.gram, targets.y[targets.live], stack.members, rivals)
    if scheme.labels is None:
        return np.abs(coef) * spreads
    keys = parts.entry_outputs() * (scheme.labels.max() + 1) + scheme.labels[parts.rows]
    together, lengths = np.unique(keys, return_inverse=True)[1], np.sqrt(spreads)
    return lengths * np.bincount(together, np.abs(coef) * lengths)[together]


def sigmoids(training: Training, stack: Stack, entries: LeftOutEntries | None) -> Floats | None:
    """The slope and offset that make log-odds of each pair's values, if there are probabilities."""
    parts, is_fitted = training.targets.subproblems, training.options.probability
    if not (is_fitted or isinstance(stack.loss, LogLoss)):
        return None
    table = np.tile([[_CERTAIN], [0.0]], len(parts.constants))
    table[0, parts.outputs] = 1.0
    if is_fitted and entries is not None:
        used, reach = entries.is_typical, _reach(training, stack, entries.coef)
        by_entry = entries.values, entries.fitted, reach, stack.y, stack.weight
        left_out, fitted, reach, y, weight = (one[used] for one in by_entry)
        lengths = stack.sums(used.astype(np.int64))
        table[:, parts.outputs] = fit_sigmoids(left_out, fitted, reach, y, weight, lengths)
    return table


def by_row(training: Training, model: Model, stack: Stack, entries: LeftOutEntries) -> LeftOut:
    targets, readout, n = training.targets, model.readout, len(training.targets.y)
    raw = LeftOutValues(training, model, entries)
    if isinstance(readout, ClassReadout):

        def scored(values: Floats, rows: Indices) -> Floats:
            calibrated = readout.calibrated(values)
            if readout.sigmoids is not None:
                unposed = raw.unposed(rows)
                calibrated[unposed] = _CERTAIN * values[unposed]
            return readout.combined(calibrated)

        chosen = winners(scores := raw.finished(scored, np.arange(n)))
        accuracy = float(np.average(chosen == targets.y, weights=targets.sample_weight))
        return LeftOut(raw, None, scores, readout.classes[chosen], accuracy)

    values = raw.finished(lambda values, _: values, np.arange(n))
    prediction, live, leverage = readout.predictions(values), targets.live, None
    if entries.leverage is not None:
        leverage = np.zeros(n)
        leverage[live] = entries.leverage
    y, weight = targets.y[live], targets.weight[live]
    error = float(np.average((y - prediction[live]) ** 2, weights=weight))
    variance = float(np.average((y - np.average(y, weights=weight)) ** 2, weights=weight))
    score = 1 - error / variance if np.ptp(y) else float(error == 0)
    return LeftOut(values, leverage, None, prediction, score)
