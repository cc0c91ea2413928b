"""A 64-bit number for each row, by which equal rows can be found without keeping them."""

import hashlib
import pickle

import numpy as np
from scipy import sparse

from . import _hashes
from .arrays import Floats, Indices, Matrix, chunks


def _of_object(row: object) -> int:
    try:
        data = pickle.dumps(row)
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(row)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def fingerprints(X: Matrix, y: Floats, rows: Indices) -> Floats:
    """One for each of `rows`, from its features and its numeric targets."""
    targets = np.asarray(y[rows], np.float64).reshape(len(rows), -1)
    return _hashes.of_dense(targets, 2**40) + feature_fingerprints(X, rows)


def feature_fingerprints(X: Matrix, rows: Indices) -> Floats:
    if X.dtype.kind not in "biuf":
        return np.array([_of_object(row) for row in X[rows].tolist()], np.uint64)
    if sparse.issparse(X):
        X = X.tocsr()
        return _hashes.of_sparse(np.asarray(X.data, np.float64), X.indices, X.indptr, rows)
    keys = np.empty(len(rows), np.uint64)
    for part in chunks(len(rows), 2**17 * len(X) / max(X.size, 1)):
        block = np.asarray(X[rows[part]], np.float64)
        keys[part] = _hashes.of_dense(block.reshape(len(block), -1), 0)
    return keys
