"""A fit's outcome as the fitted attributes that both estimators have."""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import BasisFeatures
from .._utils.arrays import Floats, Indices, Mask
from .._utils.memory import require_memory
from .outcome import Outcome
from .training import Training


def store_model(model: Any, training: Training, outcome: Outcome) -> None:
    tasks, solutions = training.tasks, outcome.solutions
    model._has_basis_ = isinstance(training.gram.features, BasisFeatures)
    outputs, rows, coef = _expansions(training, outcome)
    is_used = np.zeros(len(training.y), bool)
    is_used[rows] = True
    model._store_support(training, is_used.nonzero()[0])

    layout, columns = model._layout(), (is_used.cumsum() - 1)[rows]
    model.dual_coef_ = np.zeros((layout.n_rows, len(model.support_)))
    model.dual_coef_[layout.rows_for(outputs, columns), columns] = coef
    model.intercept_ = tasks.constants.copy()
    model.intercept_[tasks.outputs] = solutions.intercept
    model.n_iter_ = np.ones(len(tasks.constants), np.int64)
    model.n_iter_[tasks.outputs] = solutions.n_iter
    model.dual_gap_ = float(outcome.gaps.max())
    if model._kernel_["function"] == "linear":
        model.coef_ = _linear_weights(training, outcome, outputs, rows, coef)
        if training.origin is not None:
            model.intercept_ -= model.coef_ @ training.origin
    if not (np.isfinite(model.dual_coef_).all() and np.isfinite(model.intercept_).all()):
        raise ValueError("The coefficients overflow. Scale the data, or raise lam (lower C).")


def _expansions(training: Training, outcome: Outcome) -> tuple[Indices, Indices, Floats]:
    """The output, training row and coefficient of every term of the model."""
    tasks, features, solutions = training.tasks, training.gram.features, outcome.solutions
    if not isinstance(features, BasisFeatures):
        used = outcome.margins.support
        return tasks.entry_outputs()[used], tasks.rows[used], solutions.coef[used]
    weights = np.array([solutions[index].weights for index in range(len(tasks.outputs))])
    rows = np.tile(training.live[features.basis], len(weights))
    return tasks.outputs.repeat(features.rank), rows, features.expansion(weights.T).T.ravel()


def _linear_weights(
    training: Training, outcome: Outcome, outputs: Indices, rows: Indices, coef: Floats
) -> Floats:
    tasks, X = training.tasks, training.X
    shape = len(tasks.constants), X.shape[1]
    require_memory(8.0 * shape[0] * shape[1], "coef_", "Use fewer features or classes.")
    weights, is_known = np.zeros(shape), np.zeros(shape[0], bool)
    if not isinstance(training.gram.features, BasisFeatures):
        # A solver's own weights stay accurate where the coefficients of the rows cancel.
        for index, solution in outcome.solutions.singles.items():
            if solution.weights is not None:
                weights[tasks.outputs[index]], is_known[tasks.outputs[index]] = (
                    solution.weights,
                    True,
                )
    if (left := ~is_known[outputs]).any():
        terms = sparse.csr_array((coef[left], (outputs[left], rows[left])), (shape[0], X.shape[0]))
        total = terms @ (X if training.origin is None else X - training.origin)
        weights += total.toarray() if sparse.issparse(total) else total
    return weights


def store_margins(model: Any, training: Training, outcome: Outcome) -> None:
    margins, refitted = outcome.margins, outcome.left_out_errors
    left_out = margins.support if refitted is None else refitted
    found = margins.errors, left_out, margins.certain, margins.possible | left_out
    errors, counted, certain, possible = masks = np.zeros((4, len(training.y)), bool)
    for mask, entries in zip(masks, found, strict=True):
        mask[training.tasks.rows[entries]] = True
    weight = training.sample_weight[training.live]

    def share(mask: Mask) -> float:
        return float(weight[mask[training.live]].sum() / weight.sum())

    model.margin_errors_ = errors.nonzero()[0]
    model.train_margin_error_ = share(errors)
    model.loo_margin_error_ = share(counted)
    model.loo_margin_error_bounds_ = share(certain), share(possible)
    # Rows, and the low and high counts; None if the rows' weights differ.
    counts = len(weight), int(np.count_nonzero(certain)), int(np.count_nonzero(possible))
    model._counts_ = counts if weight.min() == weight.max() else None


def left_out_values(model: Any, training: Training, by_entry: Floats) -> Floats:
    """Each row's raw values without it, a column for each output."""
    n, tasks = len(training.y), training.tasks
    n_values = n * len(tasks.constants)
    require_memory(24.0 * n_values, "Leave-one-out for this many classes", "Use cv=5.")
    # A row leaves a problem in which it takes no part as it is.
    is_covered = len(tasks.rows) == n_values
    values = np.empty((n, 1)) if is_covered else model._evaluate(training.X, single=False)
    values[tasks.rows, tasks.entry_outputs()] = by_entry
    return values
