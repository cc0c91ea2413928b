"""What the OpenMP runtime allows, or one thread in a build without it."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #endif
    """
    int omp_get_max_threads()


def max_threads():
    return omp_get_max_threads()
