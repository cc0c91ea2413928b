"""The regressor with squared error, read as a Gaussian process."""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Kernel
from .._solvers import Solutions, Unbounded
from .._solvers.spectral import is_ridge
from .._solvers.systems import DenseSystem, LowRankSystem
from .._utils.arrays import Floats, Matrix, chunks
from .._utils.memory import require_memory
from .._utils.threads import serial_blas
from .model import Model
from .training import Training


def posterior_state(training: Training, solutions: Solutions) -> dict[str, Any] | None:
    """What the standard deviation needs besides the support vectors, if the fit has one."""
    stack, coef, box = solutions.stack, solutions.coef, solutions.stack.box
    has_rows = training.kernel.function != "precomputed" and training.options.n_basis is None
    if box is None or not (is_ridge(box) and has_rows):
        return None
    # Integrating out a flat prior on b uses up one degree of freedom.
    freedom = max(1, len(coef) - stack.fit_intercept)
    return {
        "amplitude": max(0.0, float(coef @ (stack.y - solutions.intercept[0])) / freedom),
        "fit_intercept": stack.fit_intercept,
        # A row that is fitted exactly has no coefficient, but it was observed all the same.
        "idle_rows": training.X[training.targets.live[coef == 0]],
        "noise": np.concatenate([box.ridge[coef != 0], box.ridge[coef == 0]]),
    }


def posterior_sd(model: Model, state: dict[str, Any] | None, X: Matrix) -> Floats:
    if state is None:
        raise ValueError(
            'return_std needs loss="squared_error", no n_basis, and a kernel that is not '
            "precomputed. predict_interval works for every fit with loo."
        )
    if model.left_out is not None:  # a row's leverage is the variance that the others leave at it
        return np.sqrt(state["amplitude"] * model.left_out.leverage)
    expansion = model.expansion
    stack = sparse.vstack if sparse.issparse(expansion.vectors) else np.concatenate
    observed = stack([expansion.vectors, state["idle_rows"]])
    with serial_blas():
        try:
            variance = _variance(expansion.kernel, observed, X, state, expansion.cache_bytes)
        except Unbounded:
            raise ValueError("return_std needs a positive definite kernel.") from None
    return np.sqrt(state["amplitude"] * variance)


def _variance(
    kernel: Kernel, observed: Matrix, X: Matrix, state: dict[str, Any], cache_bytes: float
) -> Floats:
    gram, noise, fit_intercept = kernel.gram(observed), state["noise"], state["fit_intercept"]
    everything, variance = np.arange(gram.size), np.empty(X.shape[0])
    if gram.features is not None and gram.features.rank < gram.size:
        by_features = LowRankSystem(gram.features, everything, 1 / noise, fit_intercept)
        for rows in chunks(len(variance), gram.features.rows_per_block()):
            block = X[rows].toarray() if sparse.issparse(X) else X[rows]
            variance[rows] = by_features.variance(np.array(block, np.float64, order="C"))
        return variance

    require_memory(9.0 * gram.size**2, f"return_std on {gram.size} rows", "Use predict_interval.")
    by_rows = DenseSystem(gram, everything, noise, fit_intercept)
    for rows, cross in kernel.cross_grams(observed, everything, X, 16 * gram.size, cache_bytes):
        values = cross.matrix(everything, np.arange(rows.stop - rows.start))
        variance[rows] = by_rows.variance(values.T.copy(), kernel.gram(X[rows]).diagonal)
    return variance
