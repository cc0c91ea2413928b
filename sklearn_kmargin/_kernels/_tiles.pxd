from libc.stdint cimport int32_t, int64_t


cdef extern from "tiles.h" namespace "km" nogil:
    cdef struct Formula:
        int metric, link, degree
        bint by_pairs

    cdef cppclass Weights[T]:
        T shared
        const T* by_feature

    cdef struct Rows:
        const void* values
        const void* offsets
        const int64_t* indptr
        const int64_t* columns
        const int64_t* index
        int64_t count, n_features

    cdef struct Job:
        Formula formula
        Rows sources, targets
        void* matrix
        int64_t matrix_stride
        const void* coef
        double* product
        int64_t n_outputs
        bint adds, symmetric

    cdef struct Scratch:
        void* strip
        void* sums
        int32_t* slots
        double* mirror

    int widest_isa()
    int strip_width[T](int isa)
    void run_strip[T](int isa, const Job& job, int64_t first, const Scratch& scratch)
    void pack_strips[T](int isa, const Rows& rows, T* strips)
    void row_from_strips[T](int isa, const Formula& formula, const Rows& rows, int64_t row,
                            const T* strips, T* out)
    void run_pairs(int isa, const Job& job, const Weights[double]& weights, double rate,
                   double constant, double* spread)


cdef class Block:
    cdef readonly int64_t size, padded_size
    cdef readonly bint single
    cdef readonly int isa
    cdef readonly object values
    cdef char* _memory
    cdef int64_t _row_bytes, _n_computed
    cdef int64_t[::1] _place
    cdef Formula _formula
    cdef Rows _rows
    cdef void* _strips
    cdef object _owners

    cdef void _pack(self) noexcept nogil
    cdef void gather(self, const double[:, ::1] matrix, const int64_t[::1] rows) noexcept nogil
    cdef const void* row(self, int64_t i) noexcept nogil
