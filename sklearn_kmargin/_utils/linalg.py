"""Dense factorisations that work in place, use our threads, and can be interrupted.

Symmetric matrices and Cholesky factors live in the lower triangle; the rest is never read. They may
be float32, and then so are the operands that are overwritten.
"""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrtrs, strtrs

from . import _blas
from .arrays import Floats, chunks, row_squares
from .threads import WORK_PER_CALL, thread_count

_PANEL = 192
# Its divide-and-conquer routines are the fastest, but LAPACK counts their workspace in 32 bits.
_LARGEST_WORKSPACE = 2**31 - 1


def _rows_per_call(work_per_row: float) -> float:
    n_threads = thread_count()
    return max(_PANEL * n_threads, 2 * WORK_PER_CALL * n_threads / max(work_per_row, 1))


def add_product(
    out: Floats, a: Floats, b: Floats, scale: float = 1.0, *, transpose_b: bool = False
) -> None:
    """out += scale * a @ b, or a @ b.T."""
    if out.size and b.size:
        for rows in chunks(len(out), _rows_per_call(2 * b.size)):
            n_threads = thread_count(b.size * len(out) / 4)
            _blas.add_product(out[rows], scale, a[rows], b, transpose_b, n_threads)


def add_gram(out: Floats, a: Floats, scale: float = 1.0, *, of_columns: bool = False) -> None:
    """The lower triangle of out += scale * a @ a.T, or a.T @ a."""
    if a.size:
        for rows in chunks(len(out), _rows_per_call(2 * a.size)):
            n_threads = thread_count(a.size * len(out) / 8)
            _blas.add_gram(out, scale, a, of_columns, rows.start, rows.stop, n_threads)


def whiten(rows: Floats, factor: Floats) -> Floats:
    """Overwrite each row v with inv(factor) @ v."""
    if len(rows) == 1 and factor.flags.c_contiguous:  # the matrix routine would copy the factor
        rows[0] = triangular_solve(factor, rows[0])
    elif rows.size:
        for part in chunks(len(rows), _rows_per_call(factor.size)):
            _blas.divide(rows[part], factor, thread_count(factor.size * len(rows) / 8))
    return rows


def cholesky(matrix: Floats) -> bool:
    """Overwrite a matrix with its Cholesky factor; False if it is not positive definite."""
    for panel in chunks(len(matrix), _PANEL if len(matrix) > 2 * _PANEL else len(matrix)):
        rest = slice(panel.stop, None)
        if not _blas.factorise(matrix[panel, panel]):
            return False
        add_gram(matrix[rest, rest], whiten(matrix[rest, panel], matrix[panel, panel]), -1.0)
    return True


def cholesky_solve(factor: Floats, rhs: Floats) -> Floats:
    """inv(factor @ factor.T) @ rhs."""
    size = np.abs(rhs).max(axis=0) + 1e-300 if factor.itemsize == 4 else 1.0  # for its short range
    return size * triangular_solve(factor, triangular_solve(factor, rhs / size), transpose=True)


def triangular_solve(factor: Floats, rhs: Floats, *, transpose: bool = False) -> Floats:
    """inv(factor) @ rhs, or inv(factor).T @ rhs."""
    if not rhs.size:
        return rhs.copy()
    solve = strtrs if factor.itemsize == 4 else dtrtrs
    return solve(factor.T, rhs, lower=False, trans=0 if transpose else 1)[0]


def inverse_diagonal(factor: Floats) -> Floats:
    """The diagonal of inv(factor @ factor.T), without a second square matrix."""
    size, diagonal = len(factor), np.empty(len(factor))
    height = int(min(_PANEL * thread_count(), max(64, size / 6)))
    buffer = np.empty((height, size), factor.dtype)
    for part in chunks(size, height):
        # A unit vector's solution is zero above its own position.
        unit = buffer[: part.stop - part.start, part.start :]
        unit[:] = 0
        np.fill_diagonal(unit, 1)
        diagonal[part] = row_squares(whiten(unit, factor[part.start :, part.start :]))
    return diagonal


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of a whole symmetric matrix, which is overwritten."""
    n = len(matrix)
    driver = "evd" if 1 + 6 * n + 2 * n * n <= _LARGEST_WORKSPACE else "evr"
    return scipy.linalg.eigh(matrix.T, overwrite_a=True, driver=driver)


def svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The thin singular value decomposition of a matrix, which is overwritten."""
    n = min(matrix.shape)
    driver = "gesdd" if 7 * n + 4 * n * n <= _LARGEST_WORKSPACE else "gesvd"
    return scipy.linalg.svd(matrix, full_matrices=False, overwrite_a=True, lapack_driver=driver)


def add_to_diagonal(matrix: Floats, values: Floats | float) -> None:
    np.einsum("ii->i", matrix)[...] += values
