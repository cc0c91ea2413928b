"""The regressor with squared error, read as a Gaussian process."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Gram
from .._kernels.centred import CentredGram
from .._solvers import DenseSystem, LowRankSystem, Solutions, Unbounded, is_ridge
from .._utils.arrays import Floats, Matrix, chunks
from .._utils.memory import require_memory
from .._utils.threads import serial_blas
from .expansion import Expansion
from .inspection import checked_gram
from .model import Model
from .training import Training


def posterior_state(training: Training, columns: list[Solutions]) -> dict[str, Any] | None:
    """What the posterior needs besides the support vectors, if the fit has one."""
    stack, box = columns[0].stack, columns[0].stack.box
    has_rows = training.kernel.function != "precomputed" and training.options.n_basis is None
    if box is None or not (has_rows and all(is_ridge(each.stack.box) for each in columns)):
        return None
    # Integrating out a flat prior on b uses up one degree of freedom.
    freedom = max(1, len(stack.y) - stack.fit_intercept)
    squares = [max(0.0, float(each.coef @ (each.stack.y - each.intercept[0]))) for each in columns]
    is_used = np.any([each.coef != 0 for each in columns], axis=0)
    return {
        "amplitude": np.array(squares) / freedom if len(columns) > 1 else squares[0] / freedom,
        "fit_intercept": stack.fit_intercept,
        # A row that is fitted exactly has no coefficient, but it was observed all the same.
        "idle_rows": training.X[training.targets.live[~is_used]],
        "noise": np.concatenate([box.ridge[is_used], box.ridge[~is_used]]),
        "unit_noise": float(box.ridge[0] * stack.weight[0]),
    }


class _Factor:
    """The observed rows with their factorised system. Once built, it is only read."""

    def __init__(self, expansion: Expansion, state: dict[str, Any]) -> None:
        self.kernel, self.observed, idle = expansion.kernel, expansion.vectors, state["idle_rows"]
        if idle.shape[0] and sparse.issparse(idle):
            self.observed = sparse.vstack([self.observed, idle], format="csr")
        elif idle.shape[0]:
            self.observed = np.concatenate([self.observed, idle])
        noise, has_level = state["noise"], state["fit_intercept"]
        if has_level:  # whose flat prior makes the posterior the same from every origin
            self.kernel = self.kernel.centred(self.observed, np.arange(len(noise)))
        gram = self.kernel.gram(self.observed)
        if callable(self.kernel.function):
            gram = checked_gram(gram, has_level)[0]
        self.rows = np.arange(gram.size)
        self.offsets = gram.offsets if isinstance(gram, CentredGram) else 0.0
        self.system: DenseSystem | LowRankSystem
        if gram.features is not None and gram.features.rank < gram.size:
            self.system = LowRankSystem(gram.features, self.rows, 1 / noise, has_level)
            self.n_bytes = 8.0 * gram.features.rank**2
            return
        self.n_bytes = 8.0 * gram.size**2
        purpose = f"The posterior of {gram.size} rows"
        require_memory(1.125 * self.n_bytes, purpose, "Use predict_interval.")
        try:
            self.system = DenseSystem(gram, self.rows, noise, has_level)
        except Unbounded:
            raise ValueError("return_std and return_cov need a positive definite kernel.") from None

    def blocks(self, X: Matrix, cache_bytes: float) -> Iterator[tuple[slice, Floats]]:
        """Pieces of X as the system takes them: as features, or as kernel values."""
        if isinstance(self.system, LowRankSystem):
            for rows in chunks(X.shape[0], min(cache_bytes, 2**26) / (32 * X.shape[1])):
                block = X[rows].toarray() if sparse.issparse(X) else X[rows]
                yield rows, self.kernel.features(block.copy())
            return
        row_bytes = 16 * len(self.rows)
        for rows, cross in self.kernel.cross_grams(
            self.observed, self.rows, X, row_bytes, cache_bytes
        ):
            values = cross.matrix(self.rows, np.arange(rows.stop - rows.start))
            yield rows, np.subtract(values.T, self.offsets, order="C")

    def _prior(self, X: Matrix) -> Gram:
        """New rows are sparse only if they were in the fit, for which the origin was chosen."""
        is_filled = sparse.issparse(X) and not sparse.issparse(self.observed)
        return self.kernel.gram(X.toarray() if is_filled and self.kernel.origin is not None else X)

    def variance(self, X: Matrix, cache_bytes: float) -> Floats:
        out = np.empty(X.shape[0])
        for rows, block in self.blocks(X, cache_bytes):
            if isinstance(self.system, LowRankSystem):
                out[rows] = self.system.variance(block)
            else:
                out[rows] = self.system.variance(block, self._prior(X[rows]).diagonal)
        return out

    def covariance(self, X: Matrix, cache_bytes: float) -> Floats:
        block = np.concatenate([block for _, block in self.blocks(X, cache_bytes)])
        if isinstance(self.system, LowRankSystem):
            if self.system.fit_intercept:
                block = np.column_stack([block, np.ones(len(block))])
            out = block @ self.system.divide_weights(block.T)
        else:
            rows = np.arange(len(block))
            out = self._prior(X).matrix(rows, rows)
            for part in chunks(len(rows), max(16, 2e9 / block.shape[1] ** 2)):
                # A prediction is a weighted sum of the targets, whose weights add to 1.
                weights, levels = self.system.solve_each(block[part], 1.0)
                out[part] -= weights @ block.T + levels[:, None]
        out = (out + out.T) / 2
        np.fill_diagonal(out, np.maximum(out.diagonal(), 0))
        return out


class Posterior:
    """Keeps a fit's factor between calls, if it fits in the cache. It is never saved."""

    def __init__(self) -> None:
        self._factor: _Factor | None = None
        self._lock = threading.Lock()

    def _factor_of(self, expansion: Expansion, state: dict[str, Any]) -> _Factor:
        with self._lock:  # threads that ask at once share one factorisation
            factor = self._factor or _Factor(expansion, state)
            self._factor = factor if factor.n_bytes <= expansion.cache_bytes else None
        return factor

    def spread(
        self, model: Model, state: dict[str, Any] | None, X: Matrix, *, joint: bool, noisy: bool
    ) -> Floats:
        """The standard deviations at X, or if `joint` the covariance, target by target."""
        if state is None:
            raise ValueError(
                f'{"return_cov" if joint else "return_std"} needs loss="squared_error", no '
                "n_basis, and a kernel that is not precomputed. predict_interval works for every "
                "fit with loo."
            )
        if noisy and "unit_noise" not in state:
            raise ValueError("This model was saved without its noise level. Fit it again.")
        noise, amplitude = state["unit_noise"] if noisy else 0.0, state["amplitude"]
        expansion, n = model.expansion, X.shape[0]
        if joint:
            if model.left_out is not None:
                raise ValueError("Rows that are left out one by one have no covariance. Use cv=5.")
            n_bytes = 8.0 * n * (n * (2 + np.size(amplitude)) + 2 * len(state["noise"]))
            require_memory(n_bytes, f"return_cov for {n} rows", "Use return_std, or fewer rows.")
            with serial_blas():
                out = self._factor_of(expansion, state).covariance(X, expansion.cache_bytes)
            out[np.diag_indices(n)] += noise
            return np.multiply.outer(out, amplitude)
        if model.left_out is not None and model.left_out.leverage is not None:
            variance = model.left_out.leverage  # which is what the other rows leave of it
        else:
            with serial_blas():
                variance = self._factor_of(expansion, state).variance(X, expansion.cache_bytes)
        return np.sqrt(np.multiply.outer(variance + noise, amplitude))
