"""Threaded drivers for the kernel tiles of tiles.h."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memset

from sklearn_kmargin._utils._openmp cimport team_size

import numpy as np

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")[:widest_isa() + 1]
cdef int active_isa = widest_isa()

cdef enum:
    # A multiple of every instruction set's strip width.
    WIDEST_STRIP = 128


def instruction_set():
    return INSTRUCTION_SETS[active_isa]


def use_instruction_set(name):
    """Switch to a narrower instruction set, so that tests reach every variant."""
    global active_isa
    active_isa = INSTRUCTION_SETS.index(name)


cdef void* address(array) except? NULL:
    cdef const unsigned char[::1] raw
    if array is None or array.size == 0:
        return NULL
    if not array.flags.c_contiguous:
        raise ValueError("Expected a C-contiguous array.")
    raw = array.reshape(-1).view(np.uint8)
    return <void*>&raw[0]


cdef inline char* aligned(void* pointer) noexcept nogil:
    return <char*>((<uintptr_t>pointer + 63) // 64 * 64)


cdef Formula as_formula(tuple fields) except *:
    cdef Formula formula
    formula.metric, formula.link, formula.degree, formula.by_pairs = fields
    return formula


cdef class Points:
    """Shifted and scaled rows in one precision: dense, or CSR if `indptr` is given."""

    cdef readonly object values, offsets, indptr, columns
    cdef readonly int64_t n_features, longest_row
    cdef readonly bint single
    cdef Rows rows

    def __init__(self, values, offsets, n_features, indptr=None, columns=None):
        self.values, self.offsets, self.indptr, self.columns = values, offsets, indptr, columns
        self.n_features = n_features
        self.longest_row = n_features if indptr is None else np.diff(indptr).max(initial=0)
        self.single = values.itemsize == 4
        self.rows.values = address(values)
        self.rows.offsets = address(offsets)
        self.rows.indptr = <int64_t*>address(indptr)
        self.rows.columns = <int64_t*>address(columns)
        self.rows.n_features = n_features

    cdef Rows select(self, const int64_t[::1] index) noexcept:
        cdef Rows rows = self.rows
        rows.index, rows.count = &index[0], index.shape[0]
        return rows


cdef class Errand:
    """A call for one thread to make, before it joins the others at the strips."""

    cdef object call, error

    cdef void run(self) noexcept with gil:
        try:
            self.call()
        except BaseException as error:  # which cannot leave a parallel region
            self.error = error


cdef run(
    Job* job, Points targets, int64_t begin, int64_t end, int n_threads, double* mirror,
    int n_mirrors, Errand errand,
):
    """Deal the strips of targets begin..end to the threads, as each becomes free."""
    cdef int isa = active_isa
    cdef bint single = targets.single
    cdef int64_t width = strip_width[float](isa) if single else strip_width[double](isa)
    cdef int64_t n_slots = min(targets.n_features, width * targets.longest_row) + 2
    cdef int64_t strip_bytes = n_slots * width * (4 if single else 8)
    cdef int64_t stride = strip_bytes + job.n_outputs * width * 8
    cdef unsigned char[::1] memory = np.empty(n_threads * (stride + 64), np.uint8)
    cdef int32_t[:, ::1] slots = np.zeros(
        (n_threads, 1 if targets.indptr is None else targets.n_features + 1), np.int32
    )
    # Each mirror adds up many strips. It gets a fixed share of them, whichever thread runs it,
    # so that the order of the additions, and with it the result, is the same in every run.
    cdef int64_t share, n_shares = n_mirrors if mirror else (end - begin + width - 1) // width
    cdef int64_t first_share = 0 if errand is None else -1
    cdef int team = team_size(n_threads)
    for share in prange(first_share, n_shares, nogil=True, num_threads=team, schedule="dynamic"):
        if share < 0:
            errand.run()
            continue
        run_share(
            job, isa, single, begin + share * width, end, n_shares * width,
            aligned(&memory[threadid() * (stride + 64)]), strip_bytes, &slots[threadid(), 0],
            mirror + share * job.n_outputs * job.sources.count if mirror else NULL,
        )


cdef void run_share(
    Job* job, int isa, bint single, int64_t first, int64_t end, int64_t step,
    char* memory, int64_t strip_bytes, int32_t* slots, double* mirror,
) noexcept nogil:
    cdef Scratch scratch
    scratch.strip, scratch.sums = memory, memory + strip_bytes
    scratch.slots, scratch.mirror = slots, mirror
    while first < end:
        if single:
            run_strip[float](isa, job[0], first, scratch)
        else:
            run_strip[double](isa, job[0], first, scratch)
        first += step


def evaluate(
    tuple formula, Points sources, const int64_t[::1] source_rows,
    Points targets, const int64_t[::1] target_rows, int64_t begin, int64_t end, int n_threads,
    bint symmetric, bint adds, matrix=None, coef=None, product=None, mirror=None,
    meanwhile=None,
):
    """Fill `matrix` with K[sources, targets], or add `coef @ K` to `product`, or both.

    Only the targets begin..end are done; `begin` is a multiple of 128. If `symmetric`, sources
    and targets are the same rows and each pair is computed once. A product then needs a `mirror`,
    with zeros like `product` for each share of the work, and the result is product + sum(mirror).
    If the job `adds`, the values are added to `matrix`, which must be symmetric if the job is.
    One thread calls `meanwhile` first, while the others begin.
    """
    cdef Job job
    job.formula, job.symmetric, job.adds = as_formula(formula), symmetric, adds
    job.sources, job.targets = sources.select(source_rows), targets.select(target_rows)
    job.matrix = address(matrix)
    job.matrix_stride = 0 if matrix is None else matrix.shape[1]
    job.coef, job.product = address(coef), <double*>address(product)
    job.n_outputs = 0 if coef is None else coef.size // job.sources.count
    cdef int n_mirrors = 0 if mirror is None else len(mirror)
    cdef Errand errand = None
    if meanwhile is not None:
        errand = Errand()
        errand.call = meanwhile
    run(&job, targets, begin, end, n_threads, <double*>address(mirror), n_mirrors, errand)
    if errand is not None and errand.error is not None:
        raise errand.error


def evaluate_pairs(
    tuple formula, Points sources, const int64_t[::1] source_rows,
    Points targets, const int64_t[::1] target_rows,
    const double[::1] gamma, double rate, double constant,
):
    """K[sources, targets].T for float64 rows that were neither shifted nor scaled.

    Each feature's term is weighted by `gamma`, which holds one value or one for each feature.
    The link is applied to `rate` times their sum, plus `constant`.
    """
    cdef Job job
    cdef Weights[double] weights
    weights.shared = gamma[0]
    weights.by_feature = &gamma[0] if gamma.shape[0] > 1 else NULL
    job.formula = as_formula(formula)
    job.sources, job.targets = sources.select(source_rows), targets.select(target_rows)
    job.matrix_stride = (job.sources.count // WIDEST_STRIP + 1) * WIDEST_STRIP
    values = np.zeros((job.targets.count, job.matrix_stride))
    job.matrix = address(values)
    # Spreading a sparse target over all columns pays only if they do not far outnumber the values.
    is_spread = sources.indptr is not None and sources.n_features <= 4 * sources.values.size
    zeros = np.zeros(sources.n_features) if is_spread else None
    cdef double* spread = <double*>address(zeros)
    with nogil:
        run_pairs(active_isa, job, weights, rate, constant, spread)
    return values[:, :job.sources.count]


cdef class Block:
    """A square Gram block for the inner solvers, with at least one zero after each row.

    Either the caller fills `values`, or `compute_on_demand` has rows made at their first use.
    """

    def __init__(self, int64_t size, dtype):
        self.size, self.isa = size, active_isa
        self.padded_size = (size // WIDEST_STRIP + 1) * WIDEST_STRIP
        self.single = dtype == np.float32
        self._row_bytes = self.padded_size * (4 if self.single else 8)
        cdef unsigned char[::1] memory = np.empty(size * self._row_bytes + 64, np.uint8)
        self._memory = aligned(&memory[0])
        self.values = np.ndarray(
            (size, self.padded_size), dtype, memory.base, self._memory - <char*>&memory[0]
        )

    def compute_on_demand(self, tuple formula, Points points, const int64_t[::1] rows):
        cdef unsigned char[::1] strips = np.empty(
            (points.n_features + 1) * self._row_bytes + 64, np.uint8
        )
        self._formula = as_formula(formula)
        self._rows = points.select(rows)
        self._owners = points, rows, strips
        self._strips = aligned(&strips[0])
        self._place = np.empty(self.size, np.int64)

    cdef void _pack(self) noexcept nogil:
        """This waits for the first row, when the caller has let go of the interpreter lock."""
        memset(&self._place[0], -1, self.size * sizeof(int64_t))
        if self.single:
            pack_strips[float](self.isa, self._rows, <float*>self._strips)
        else:
            pack_strips[double](self.isa, self._rows, <double*>self._strips)

    cdef void gather(self, const double[:, ::1] matrix, const int64_t[::1] rows) noexcept nogil:
        """Become a square of a stored matrix, no larger than this float64 block was made."""
        cdef int64_t i, j
        cdef double* out
        self.size = rows.shape[0]
        self.padded_size = (self.size // 32 + 1) * 32
        self._row_bytes = self.padded_size * sizeof(double)
        for i in range(self.size):
            out = <double*>self._memory + i * self.padded_size
            for j in range(self.size):
                out[j] = matrix[rows[i], rows[j]]
            memset(out + self.size, 0, (self.padded_size - self.size) * sizeof(double))

    cdef const void* row(self, int64_t i) noexcept nogil:
        if self._strips == NULL:
            return self._memory + i * self._row_bytes
        if not self._n_computed:
            self._pack()
        if self._place[i] >= 0:
            return self._memory + self._place[i] * self._row_bytes
        # Rows are laid down in order of first use, which leaves unused pages untouched.
        cdef char* row = self._memory + self._n_computed * self._row_bytes
        self._place[i] = self._n_computed
        self._n_computed += 1
        if self.single:
            row_from_strips[float](
                self.isa, self._formula, self._rows, i, <float*>self._strips, <float*>row
            )
        else:
            row_from_strips[double](
                self.isa, self._formula, self._rows, i, <double*>self._strips, <double*>row
            )
        cdef int64_t filled = self.size * (4 if self.single else 8)
        memset(row + filled, 0, self._row_bytes - filled)
        return row
