from cython cimport floating
from libc.stdint cimport int64_t

from sklearn_kmargin._kernels._tiles cimport Block
from sklearn_kmargin._solvers._box cimport Part

cdef enum:
    WORK_ROWS = 8  # `work` holds this many doubles for each padded row of the block

cdef int64_t run(
    floating* work, Block block, Part part, double level, double scale, double goal,
    int64_t max_steps, double max_gain,
) noexcept nogil
