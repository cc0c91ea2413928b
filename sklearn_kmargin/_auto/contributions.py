"""What each input column adds to a model's answers: Shapley values, from one fixed set of paths.

A path turns a background row into the row to explain, one input column at a time, and credits each
column with the change in the answer (Strumbelj and Kononenko, "Explaining prediction models and
individual predictions with feature contributions"). One path is exact for a sum of main effects,
so a few will do if their background rows and their orders are balanced. Gradients along straight
lines cost as much, and are far from Shapley values where the kernel is narrow.

In a wide table only the strongest columns get a step of their own. The rest take one step together,
and share it by their first-order terms, which suit columns that each do little.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, is_classifier

from .._utils.arrays import Floats, Indices, Matrix, chunks
from .._utils.memory import require_memory
from .._utils.threads import serial_blas
from .background import balanced_sample, weighted_sample
from .first_order import Moments, first_order, machines_in
from .paths import BLOCK_VALUES, Answered, Walker, balanced_turns

# One path starts from each background row. Samples are made by halving, so these are powers of two.
_FEWEST_PATHS, _MOST_PATHS = 32, 128
# More paths are taken where their errors would be above this share of the contributions' variance.
_ERROR_SHARE = 0.04
_OWN_STEPS = 32


class Explained(NamedTuple):
    """A fitted model, as it is explained."""

    estimator: BaseEstimator  # a machine with a Matern or rbf kernel, or cells of such
    answer: Callable[[Matrix], Floats]  # of encoded rows: the estimator's own, or calibrated
    sources: Indices  # the input column of each encoded column
    n_features: int

    @property
    def n_vectors(self) -> int:
        """The most support vectors that an answer goes through."""
        return max((len(each.support_) for each in machines_in(self.estimator)), default=0)

    def answers(self, X: Matrix) -> Floats:
        return self.answer(X).reshape(X.shape[0], -1)

    def answered(self, X: Matrix) -> Answered:
        return Answered(X, self.answers(X))

    def walker(self, own: Indices) -> Walker:
        """Each of the `own` input columns is a mover, and all others are the last."""
        movers = np.full(self.n_features, len(own))
        movers[own] = np.arange(len(own))
        return Walker(self.answers, movers[self.sources])

    def first_order(self, rows: Answered, moments: Moments) -> Floats:
        """By row, answer and input column, in the units of the machine's raw values."""
        width = len(self.sources)
        entries = np.ones(width), (np.arange(width), self.sources)
        adder = sparse.csr_array(entries, (width, self.n_features))
        out = np.zeros((*rows.answers.shape, self.n_features))
        for part in chunks(len(out), BLOCK_VALUES / max(width, self.n_vectors)):
            for places, output, terms in first_order(self.estimator, *rows.take(part), moments):
                out[part][places, output] = terms @ adder
        return out


class Reference(NamedTuple):
    """What answers are compared with. It is made once, from the training rows."""

    background: Matrix
    own: Indices  # the input columns that have a step of their own
    # Only if there are others: the `Moments`, and each answer's slope by its first-order terms.
    moments: tuple[Floats, Floats] | None = None
    slope: Floats | None = None

    def terms(self, model: Explained, rows: Answered) -> Floats | None:
        if self.moments is None or self.slope is None:
            return None
        return model.first_order(rows, Moments(*self.moments)) * self.slope[:, None]


def summarise(model: Explained, X: Matrix, weight: Floats) -> tuple[Reference, Floats]:
    """From the encoded training rows: the reference, and each input column's importance.

    The importances sum to 1, or are all 0 if the model is a constant.
    """
    with serial_blas():
        sample = _sample(model, X, weight)
        # In the order of the encoding, so that the order of the caller's columns does not matter.
        inputs = model.sources[np.sort(np.unique(model.sources, return_index=True)[1])]
        own, moments, slope, terms = inputs, None, None, None
        if len(inputs) > _OWN_STEPS:
            terms = model.first_order(sample, moments := Moments.of(X, weight))
            slope = _slope(model, terms.sum(axis=2), sample.answers)
            terms *= slope[:, None]
            own = inputs[np.argsort(-_shares(model, terms)[inputs], kind="stable")[:_OWN_STEPS]]
        changes, error_share = _among_themselves(model, own, _in_single(sample))
        n_paths = _FEWEST_PATHS
        while n_paths < _MOST_PATHS and error_share / n_paths > _ERROR_SHARE:
            n_paths *= 2
        rows = balanced_sample(changes.reshape(len(changes), -1), np.arange(len(changes)), n_paths)
        reference = Reference(sample.X[rows], own, moments and (*moments,), slope)
        return reference, _shares(model, _by_column(model, own, changes, terms))


def contributions(model: Explained, reference: Reference, X: Matrix) -> Floats:
    """Shape (n, n_features + 1), with a middle axis if an answer has several columns.

    The last entry is the mean answer of the background rows, and all sum to the row's answer.
    """
    with serial_blas():
        starts, own = model.answered(reference.background), reference.own
        n_paths, n_answers = starts.answers.shape
        shape = X.shape[0], n_answers, model.n_features + 1
        require_memory(8.0 * math.prod(shape), "Holding these contributions", "Pass fewer rows.")
        out, walker = np.empty(shape), model.walker(own)
        turns = balanced_turns(n_paths, len(own) + 1)
        for part in chunks(len(out), BLOCK_VALUES / n_answers / max(shape[2], turns.size)):
            ends = model.answered(X[part])
            row, path = np.divmod(np.arange(len(ends.answers) * n_paths), n_paths)
            changes = walker.changes(starts, ends, (path, row), turns[path])
            changes = changes.reshape(-1, n_paths, *changes.shape[1:]).mean(axis=1)
            out[part, :, :-1] = _by_column(model, own, changes, reference.terms(model, ends))
    out[..., -1] = starts.answers.mean(axis=0)
    return out[:, 0] if n_answers == 1 else out


def _by_column(model: Explained, own: Indices, changes: Floats, terms: Floats | None) -> Floats:
    """From movers to input columns. The first-order terms are made to sum to the shared step."""
    out = np.zeros((*changes.shape[:2], model.n_features))
    out[..., own] = changes[..., :-1]
    if terms is not None:
        is_shared = np.bincount(model.sources, minlength=model.n_features) > 0
        is_shared[own] = False
        terms = terms[..., is_shared]
        sizes, missing = np.abs(terms) + 1e-300, changes[..., -1] - terms.sum(axis=2)
        out[..., is_shared] = terms + sizes / sizes.sum(axis=2, keepdims=True) * missing[..., None]
    return out


def _sample_size(model: Explained, n_rows: int) -> int:
    """The rows that give the importances: a power of two, which keeps them a small part of a fit.

    A row costs more with many support vectors, pairs of classes, or columns to copy at each step.
    """
    n_classes = len(getattr(model.estimator, "classes_", ()))
    cost = max(n_classes**2 / 64, len(model.sources) * min(model.n_features, _OWN_STEPS) / 2**14)
    size = 512 if n_rows > 4096 and model.n_vectors < 8192 else min(256, 2 ** n_rows.bit_length())
    return max(_FEWEST_PATHS, size >> int(cost).bit_length())


def _sample(model: Explained, X: Matrix, weight: Floats) -> Answered:
    size = _sample_size(model, int(np.count_nonzero(weight)))
    distinct, rows = np.unique(weighted_sample(weight, 4 * size), return_inverse=True)
    pool = model.answered(X[distinct])
    # Neighbours in this order have like answers, so a sample keeps the answers' distribution.
    rows = rows[np.lexsort((pool.answers[rows].max(axis=1), pool.answers[rows].argmax(axis=1)))]
    return pool.take(balanced_sample(_features(model, pool.X), rows, size))


def _in_single(sample: Answered) -> Answered:
    """In float32, which is twice as fast, if that can hold the differences between the answers."""
    spread, size = sample.answers.std(axis=0), np.abs(sample.answers).max(axis=0)
    is_enough = np.all((size < 100 * spread) & (size > 1e-20) & (size < 1e20))
    return sample._replace(X=sample.X.astype(np.float32)) if is_enough else sample


def _features(model: Explained, X: Matrix) -> Matrix:
    """Each column in the unit in which it counts for the kernel."""
    squares = np.zeros(X.shape[1])
    for machine in machines_in(model.estimator)[:1]:
        squares += 2 * machine.gamma_ + np.asarray(machine.linear_weight)
    return X @ sparse.diags_array(np.sqrt(squares))


def _among_themselves(model: Explained, own: Indices, sample: Answered) -> tuple[Floats, float]:
    """Rough contributions by row, answer and mover; and one path's error over their variance.

    A path between two rows tells the difference of their contributions: exactly for main effects,
    and with an error for interactions. So two random tours of the rows serve all, by least squares.
    """
    n, rng, walker = len(sample.answers), np.random.default_rng(0), model.walker(own)
    tours = np.array([rng.permutation(n), rng.permutation(n)])
    paths = tours.ravel(), np.roll(tours, 1, axis=1).ravel()
    turns = balanced_turns(2 * n, len(own) + 1)
    identity = sparse.eye_array(n, format="csr")
    design = identity[paths[1]] - identity[paths[0]]
    inverse = linalg.inv((design.T @ design).toarray() + 1 / n) - 1 / n

    def solved(changes: Floats) -> tuple[Floats, float]:
        values = inverse @ (design.T @ (flat := changes.reshape(2 * n, -1)))
        # The errors would inflate the sizes, by as much as the residuals tell. That is itself an
        # estimate, which must not wipe out a column that only interacts.
        variance, total = ((flat - design @ values) ** 2).sum(axis=0) / (n + 1), (values**2).sum(0)
        real = np.maximum(total - variance * inverse.trace(), total / 10)
        values *= np.sqrt(real / np.where(total, total, 1))
        return values.reshape(n, *changes.shape[1:]), n * variance.sum() / (real.sum() or 1.0)

    values, error_share = solved(changes := walker.changes(sample, sample, paths, turns))
    if error_share / _FEWEST_PATHS > _ERROR_SHARE:  # the reverse orders cancel most of the error
        values, _ = solved((changes + walker.changes(sample, sample, paths, len(own) - turns)) / 2)
    return values, error_share


def _slope(model: Explained, totals: Floats, answers: Floats) -> Floats:
    """By least squares, for each target or one for all classes."""
    totals = totals - totals.mean(axis=0)
    products, squares = (totals * answers).sum(axis=0), (totals**2).sum(axis=0)
    if is_classifier(model.estimator):
        products[:], squares[:] = products.sum(), squares.sum()
    return np.abs(products) / np.where(squares, squares, 1)


def _shares(model: Explained, values: Floats) -> Floats:
    """Each column's share of the mean absolute values. Targets count alike, in any units."""
    sizes = np.abs(values).mean(axis=0)
    if not is_classifier(model.estimator):
        totals = sizes.sum(axis=1, keepdims=True)
        sizes /= np.where(totals, totals, 1)
    return sizes.sum(axis=0) / (sizes.sum() or 1.0)
