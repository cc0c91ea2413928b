"""One sweep of dual coordinate descent over the rows of a sparse matrix."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from sklearn_kmargin._solvers._box cimport Part, as_part, fall_offset, rise_offset

ctypedef fused index:
    int32_t
    int64_t


def sweep(
    const index[::1] indptr, const index[::1] columns, const double[::1] values, box,
    const double[::1] diagonal, double[::1] coef, double[::1] weights, int64_t[::1] rows,
    double intercept, double penalty, double clearance,
):
    """Improve each of `rows` in turn. The intercept moves by `penalty` times each step.

    Rows that lie `clearance` beyond any wish to move are passed over. The others are brought to the
    front of `rows`. Returns their number, the largest violation met, and the intercept.
    """
    cdef const double[::1] target = box.target
    cdef Part p = as_part(box, diagonal, coef, coef, 0)
    cdef int64_t i, k, row, n_kept = 0
    cdef double a, gradient, urge, bend, free, step, worst = 0
    with nogil:
        for i in range(rows.shape[0]):
            row, a = rows[i], coef[rows[i]]
            gradient = target[row] - p.ridge[row] * a - intercept
            for k in range(indptr[row], indptr[row + 1]):
                gradient -= values[k] * weights[columns[k]]
            urge = max(gradient + rise_offset(a, p.upper[row], p.epsilon),
                       -gradient - fall_offset(a, p.lower[row], p.epsilon))
            if urge < -clearance:
                continue
            rows[n_kept], n_kept, worst = row, n_kept + 1, max(worst, urge)
            if not urge > 0:
                continue
            bend = diagonal[row] + p.ridge[row] + penalty + 1e-100
            free = a + gradient / bend
            free = max(fabs(free) - p.epsilon / bend, 0.0) * (1 if free > 0 else -1)
            coef[row] = min(max(free, p.lower[row]), p.upper[row])
            step = coef[row] - a
            intercept += penalty * step
            for k in range(indptr[row], indptr[row + 1]):
                weights[columns[k]] += step * values[k]
    return n_kept, worst, intercept
