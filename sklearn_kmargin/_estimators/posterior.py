"""The regressor with squared error, read as a Gaussian process."""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Kernel
from .._solvers import Solutions, Unbounded
from .._solvers.systems import FeatureSystem, RowSystem
from .._utils.arrays import Floats, Matrix, chunks
from .._utils.memory import require_memory
from .._utils.threads import single_threaded_blas
from .training import Training


def posterior_state(model: Any, training: Training, solutions: Solutions) -> dict[str, Any] | None:
    """What the standard deviation needs besides the support vectors."""
    if model._is_precomputed:
        return None
    task, coef, box = training.tasks, solutions.coef, solutions.stack.box
    assert box is not None
    # Integrating out a flat prior on b uses up one degree of freedom.
    freedom = max(1, len(coef) - bool(model.fit_intercept))
    return {
        "amplitude": max(0.0, float(coef @ (task.y - solutions.intercept[0])) / freedom),
        "fit_intercept": bool(model.fit_intercept),
        # A row that is fitted exactly has no coefficient, but it was observed all the same.
        "idle_rows": training.X[task.rows[coef == 0]],
        "noise": np.concatenate([box.ridge[coef != 0], box.ridge[coef == 0]]),
    }


def posterior_sd(model: Any, X: Matrix) -> Floats:
    state = model._posterior_
    if state is None:
        raise ValueError(
            'return_std needs loss="squared_error", no n_basis, and a kernel that is not '
            "precomputed. predict_interval works for every fit with loo."
        )
    stack = sparse.vstack if sparse.issparse(model.support_vectors_) else np.concatenate
    observed = stack([model.support_vectors_, state["idle_rows"]])
    with single_threaded_blas():
        try:
            variance = _variance(Kernel(**model._kernel_), observed, X, state, model.cache_size)
        except Unbounded:
            raise ValueError("return_std needs a positive definite kernel.") from None
    return np.sqrt(state["amplitude"] * variance)


def _variance(
    kernel: Kernel, observed: Matrix, X: Matrix, state: dict[str, Any], cache_size: float
) -> Floats:
    gram, noise, fit_intercept = kernel.gram(observed), state["noise"], state["fit_intercept"]
    everything, variance = np.arange(gram.size), np.empty(X.shape[0])
    if gram.features is not None and gram.features.rank < gram.size:
        by_features = FeatureSystem(gram.features, everything, 1 / noise, fit_intercept)
        for rows in chunks(len(variance), gram.features.rows_per_block()):
            block = X[rows].toarray() if sparse.issparse(X) else X[rows]
            variance[rows] = by_features.variance(np.array(block, np.float64, order="C"))
        return variance

    require_memory(9.0 * gram.size**2, f"return_std on {gram.size} rows", "Use predict_interval.")
    by_rows = RowSystem(gram, everything, noise, fit_intercept)
    for rows, cross in kernel.cross_grams(
        observed, everything, X, 16 * gram.size, cache_size * 2**20
    ):
        values = cross.matrix(everything, np.arange(rows.stop - rows.start))
        variance[rows] = by_rows.variance(values.T.copy(), kernel.gram(X[rows]).diagonal)
    return variance
