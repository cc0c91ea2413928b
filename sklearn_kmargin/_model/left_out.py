"""The predictions and probabilities that follow from the entries' left-out values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._calibration import winners
from .._calibration.sigmoids import fit_sigmoids
from .._margins.centring import pair_spreads
from .._solvers import Solutions, Stack
from .._utils.arrays import Floats, Indices, Mask, chunks
from ..losses import LogLoss
from .layout import pair_tables
from .left_out_entries import LeftOutEntries
from .model import Model
from .readout import ClassReadout
from .training import Training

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
        return self.raw.whole() if isinstance(self.raw, LeftOutValues) else self.raw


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

    def _at(self, rows: Indices) -> tuple[Floats, Mask]:
        if (table := self._entries.table) is not None:
            return table[0][rows], table[1][rows]
        # A row leaves a problem in which it takes no part as it is.
        is_whole = self._is_complete
        values = np.empty((len(rows), 1)) if is_whole else self._model.evaluate(self._X[rows])
        is_posed, (entries, owners) = np.ones(values.shape, bool), self._entries_of(rows)
        places = owners, self._outputs[entries]
        values[places] = self._entries.values[entries]
        is_posed[places] = self._entries.is_posed[entries]
        return values, is_posed

    def pieces(self, rows: Indices) -> Iterator[tuple[Floats, Mask]]:
        """These rows' values, and whether there was anything to fit for each."""
        return (self._at(rows[part]) for part in chunks(len(rows), self._piece_rows))

    def whole(self) -> Floats:
        return np.concatenate([values for values, _ in self.pieces(np.arange(self._X.shape[0]))])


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


def sigmoids(
    training: Training, solutions: Solutions, entries: LeftOutEntries | None
) -> Floats | None:
    """The slope and offset that make log-odds of each pair's values, if there are probabilities."""
    parts, stack = training.targets.subproblems, solutions.stack
    if not (training.options.probability or isinstance(stack.loss, LogLoss)):
        return None
    table = np.tile([[_CERTAIN], [0.0]], len(parts.constants))
    table[0, parts.outputs] = 1.0
    if training.options.probability and entries is not None:
        used, reach = entries.is_typical, _reach(training, stack, solutions.coef)
        by_entry = entries.values, solutions.fitted, reach, stack.y, stack.weight
        lengths = stack.sums(used.astype(np.int64))
        table[:, parts.outputs] = fit_sigmoids([one[used] for one in by_entry], lengths)
    return table


def of_targets(each: list[LeftOut]) -> LeftOut:
    values = np.column_stack([one.values for one in each])
    prediction = np.column_stack([one.prediction for one in each])
    score = float(np.mean([one.score for one in each]))
    return LeftOut(values, each[0].leverage, None, prediction, score)


def by_row(training: Training, model: Model, entries: LeftOutEntries) -> LeftOut:
    targets, readout, n = training.targets, model.readout, len(training.targets.y)
    raw = LeftOutValues(training, model, entries)
    if isinstance(readout, ClassReadout):

        def scored(values: Floats, is_posed: Mask) -> Floats:
            calibrated = readout.calibrated(values)
            if readout.sigmoids is not None:
                calibrated[~is_posed] = _CERTAIN * values[~is_posed]
            return readout.combined(calibrated)

        scores = np.concatenate([scored(*piece) for piece in raw.pieces(np.arange(n))])
        chosen = winners(scores)
        accuracy = float(np.average(chosen == targets.y, weights=targets.sample_weight))
        return LeftOut(raw, None, scores, readout.classes[chosen], accuracy)

    values = raw.whole()
    prediction, live, leverage = readout.predictions(values), targets.live, None
    if entries.leverage is not None:
        leverage = np.zeros(n)
        leverage[live] = entries.leverage
    y, weight = targets.y[live], targets.weight[live]
    error = float(np.average((y - prediction[live]) ** 2, weights=weight))
    variance = float(np.average((y - np.average(y, weights=weight)) ** 2, weights=weight))
    score = 1 - error / variance if np.ptp(y) else float(error == 0)
    return LeftOut(values, leverage, None, prediction, score)
