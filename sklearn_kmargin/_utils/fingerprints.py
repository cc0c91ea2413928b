"""A 64-bit number for each row, by which equal rows can be found without keeping them."""

import hashlib
import pickle

import numpy as np
from scipy import sparse

from .arrays import Floats, Indices, Matrix, chunks

_ODD = np.uint64(0x9E3779B97F4A7C15)


def _scrambled(values: Floats, columns: Indices) -> Floats:
    """Zero stays zero, so that dense and sparse rows agree."""
    # A transformer's last bits can depend on the batch, so 16 of them are rounded away.
    bits = (np.add(values, 0.0, dtype=np.float64).view(np.uint64) + np.uint64(2**15)) >> np.uint64(
        16
    )
    bits *= (2 * columns.astype(np.uint64) + np.uint64(1)) * _ODD
    for _ in range(2):
        bits ^= bits >> np.uint64(31)
        bits *= _ODD
    return bits


def _of_object(row: object) -> int:
    try:
        data = pickle.dumps(row)
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(row)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def fingerprints(X: Matrix, y: Floats, rows: Indices) -> Floats:
    """One for each of `rows`, from its features and its numeric targets."""
    targets = y[rows].reshape(len(rows), -1)
    keys = _scrambled(targets, 2**40 + np.arange(targets.shape[1])).sum(axis=1)
    if X.dtype.kind not in "biuf":
        return keys + np.array([_of_object(row) for row in X[rows].tolist()], np.uint64)
    for part in chunks(len(rows), 2**15 * X.shape[0] / max(X.size, 1)):
        block = X[rows[part]]
        if sparse.issparse(block):
            sums = np.append(np.uint64(0), _scrambled(block.data, block.indices).cumsum())
            keys[part] += np.diff(sums[block.indptr])
        else:
            block = block.reshape(len(block), -1)
            keys[part] += _scrambled(block, np.arange(block.shape[1])).sum(axis=1)
    return keys
