"""The answers of a cellwise model: each row goes down the tree of cuts to its cell's machine."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from .._cells.classes import CellClasses
from .._cells.partition import Partition, _whole_direction
from .._estimators.access import machine_in
from ..cells import CellwiseClassifier, CellwiseRegressor
from ..kernel_ridge import KernelRidge
from ._graph import INT64, Tensor
from ._machines import has_probabilities, machine_answers, scores_pairs
from ._readout import squeezed

Cells = CellwiseClassifier | CellwiseRegressor


def answer_width(cells: Cells) -> int:
    return 1 + len(cells.classes_) if is_classifier(cells) else vars(cells)["_constants_"][0].size


def cell_answers(x: Tensor, cells: Cells, raw: bool) -> Tensor:
    """In the form of `machine_answers`."""
    partition, n_features = Partition(**vars(cells)["_partition_"]), cells.n_features_in_

    def answer(rows: Tensor, node: int) -> Tensor:
        if node < 0:
            return _cell_answers(rows, cells, ~node, raw)
        cut = partition.tilt, partition.columns[node], partition.weights[node]
        heights = rows.dot_rows(_whole_direction(n_features, *cut)[None]).reshape(-1)
        is_above = heights > partition.thresholds[node]
        sides = [side.op("NonZero").take(0, axis=0) for side in (is_above.op("Not"), is_above)]
        parts = [
            answer(rows.take(side, axis=0), int(child))
            for side, child in zip(sides, partition.children[node], strict=True)
        ]
        # The two sides' answers go back to the places that their rows came from.
        joined = x.graph.join(parts, axis=0)
        return joined.op("ScatterND", x.graph.join(sides, axis=0).unsqueeze(1), joined)

    root = 0 if len(partition.thresholds) else ~0
    return x.graph.in_blocks(lambda rows: answer(rows, root), x, answer_width(cells), n_features)


def _machine_of(clone: BaseEstimator) -> BaseEstimator:
    while hasattr(clone, "best_estimator_"):
        clone = clone.best_estimator_
    if machine_in(clone) is None and not isinstance(clone, KernelRidge):
        raise NotImplementedError(
            f"Cells that hold a {type(clone).__name__} cannot be exported to ONNX. They may hold "
            "this package's machines and drop-ins, or searches over them. Put any transformers "
            "in a Pipeline before the cells."
        )
    return clone


def _cell_answers(x: Tensor, cells: Cells, cell: int, raw: bool) -> Tensor:
    state, clone = vars(cells), cells.estimators_[cell]
    constant = state["_constants_"][cell : cell + 1]
    if not is_classifier(cells):
        if clone is None:
            return x.repeated(constant.ravel())
        return machine_answers(x, _machine_of(clone), raw)

    seen = cells.classes_.searchsorted(constant if clone is None else clone.classes_)
    view = CellClasses(seen, state["_is_live_"], state["_n_used_"][cell])
    by_chances = has_probabilities(cells)
    if clone is None:
        if by_chances and not raw:
            return x.repeated(np.append(seen, view.probabilities(np.ones((1, 1)))))
        scores = view.settled(1, by_chances)[0]
        return x.repeated(np.append(seen, scores if scores.ndim else [-scores, scores]))

    machine = _machine_of(clone)
    wants_scores = not by_chances or (raw and view.is_complete)
    if scores_pairs(machine, wants_scores):
        raise NotImplementedError(
            'Cells with decision_function_shape="ovo" cannot be exported to ONNX. Use "ovr".'
        )
    own = machine_answers(x, machine, wants_scores)
    if view.is_complete:
        return own
    chosen = own.part(0, 1).cast(INT64).pick(seen.astype(np.float64))
    scores = (_among_all_chances if by_chances else _among_all_votes)(own.part(1), view)
    if by_chances and raw:
        scores = scores.clip(np.finfo(float).tiny, np.inf).op("Log")
    return x.graph.join([chosen, scores])


def _spread(own: Tensor, other: Tensor, view: CellClasses) -> Tensor:
    """A column for every class: its own if the cell saw it, and otherwise the column `other`."""
    columns = np.full(len(view.is_live), len(view.seen))
    columns[view.seen] = np.arange(len(view.seen))
    return own.graph.join([own, other]).take(columns)


def _among_all_chances(own: Tensor, view: CellClasses) -> Tensor:
    """As `CellClasses.probabilities`."""
    unseen = view.probabilities(np.zeros((1, len(view.seen))))[0]
    return _spread(own * (1 - unseen.sum()), own.repeated(np.zeros(1)), view) + unseen


def _among_all_votes(own: Tensor, view: CellClasses) -> Tensor:
    """As `CellClasses.votes`."""
    if len(view.seen) == 2:
        wins = own.part(1) > 0.0
        own = own.graph.join([wins.op("Not"), wins]).cast() + squeezed(own)
    own = own + float(len(view.is_live) - len(view.seen))
    return _spread(own, -(-own).row_maxima().op("Max", 0.0) - 1.0, view)
