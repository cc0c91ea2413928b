"""The classifier's readout as a graph: scores, probabilities and winners from the pairs' values.

Scores have a column for each class. For two classes, the first is the negative of the second.
"""

import numpy as np

from .._calibration.curve import Curve
from .._model import ClassReadout
from .._model.layout import comes_first, pair_tables
from ._graph import Tensor


def combined(values: Tensor, readout: ClassReadout) -> Tensor:
    """As `ClassReadout.combined`."""
    n_classes = len(readout.classes)
    if n_classes == 2:
        return values * np.array([-1.0, 1.0])
    if readout.sigmoids is not None:
        return _coupled(values, n_classes).op("Log")
    is_first = comes_first(n_classes)
    own = values.take(pair_tables(n_classes)[2])
    votes = (own >= 0.0).op("Equal", is_first).cast().sum(axis=2, keepdims=False)
    signs = values.graph.constant(is_first).where(1.0, -1.0)
    return votes + squeezed((own * signs).sum(axis=2, keepdims=False))


def squeezed(total: Tensor) -> Tensor:
    """Summed values within a third of a vote."""
    return total / (3.0 * (abs(total) + 1.0))


def curved(scores: Tensor, curve: Curve, n_classes: int) -> Tensor:
    """As `Curve.scores`."""
    scores = scores.part(1) if n_classes == 2 else scores
    bent = scores * float(curve.slopes[0]) + float(curve.offset)
    for knot, bend in zip(curve.knots, np.diff(curve.slopes), strict=True):
        bent = bent + (scores - float(knot)).clip(0.0, np.inf) * float(bend)
    return bent * np.array([-1.0, 1.0]) if n_classes == 2 else bent.op("LogSoftmax", axis=1)


def probabilities(scores: Tensor, n_classes: int) -> Tensor:
    return _expit(scores) if n_classes == 2 else scores.op("Exp")


def winners(scores: Tensor) -> Tensor:
    """The column of each row's largest score, the first of equals, as a column of float64."""
    return scores.op("ArgMax", axis=1).cast()


def _expit(log_odds: Tensor) -> Tensor:
    # onnxruntime's Sigmoid rounds small probabilities to zero.
    return 1.0 / (1.0 + (-log_odds).op("Exp"))


def _coupled(log_odds: Tensor, n_classes: int) -> Tensor:
    """As `_calibration.sigmoids.couple`."""
    graph, (first, second, _) = log_odds.graph, pair_tables(n_classes)
    log_odds, n_pairs = log_odds.clip(-25.0, 25.0), len(first)
    places = np.full((n_classes, n_classes), 2 * n_pairs, np.int32)
    places[first, second], places[second, first] = np.arange(2 * n_pairs).reshape(2, -1)
    wins = _expit(graph.join([log_odds, -log_odds])).op("Pad", [0, 0, 0, 1]).take(places)
    losses = wins.op("Transpose", perm=[0, 2, 1])
    diagonal = (wins * wins).sum() * graph.constant(np.eye(n_classes, dtype=bool)).cast()
    system = (1.0 - wins * losses + diagonal).op("Pad", [0, 0, 0, 0, 0, 1], 1.0)
    solution = graph.iterate(_eliminate, system, n_classes, ndim=3).reshape(-1, n_classes)
    chances = (solution / solution.sum()).clip(1e-15, np.inf)
    return chances / chances.sum()


def _eliminate(system: Tensor) -> Tensor:
    """A step of Gauss-Jordan elimination on systems [A | b], since ONNX has no linear solve.

    It drops the first column and moves the first row to the end, so after a step for each row
    only the solution is left, in order. A is positive definite, and needs no pivoting.
    """
    column, rest = system.part(0, 1, axis=2), system.part(1, axis=2)
    row = rest.part(0, 1) / column.part(0, 1)
    return system.graph.join([rest.part(1) - column.part(1) * row, row])
