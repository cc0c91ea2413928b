"""What the OpenMP runtime allows, or one thread in a build without it.

A parallel loop ends with its slowest thread, so a thread that must queue for a core behind another
process stalls them all. Loops therefore cut their work by `n_threads`, which fixes every bit of
the result, and run it on `team_size(n_threads)` threads, which leaves out those that would queue.
"""

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #endif

    #if defined(_OPENMP) && defined(__linux__)
    #include <algorithm>
    #include <cmath>
    #include <cstdio>

    // The time that this thread has queued for a core since it last asked, by the kernel's count.
    static double seconds_queued() {
        static thread_local unsigned long long before = 0;
        unsigned long long total = before;
        if (FILE* file = std::fopen("/proc/thread-self/schedstat", "re")) {
            if (std::fscanf(file, "%*s %llu", &total) != 1) total = before;
            std::fclose(file);
        }
        const double seconds = 1e-9 * (total - before);
        before = total;
        return seconds;
    }

    static int threads_with_a_core(int n_threads) {
        // A window spans a few of the scheduler's time slices.
        constexpr double window = 0.01, longest_rest = 0.64, tolerated = 0.25;
        static thread_local double last_look = 0, rest = 0, rest_end = 0;
        static thread_local int n_resting = 0;
        const double now = omp_get_wtime();
        if (now - last_look >= window) {
            const int team = std::max(1, n_threads - n_resting);
            double queued = 0;
            #pragma omp parallel num_threads(team) reduction(+ : queued)
            queued += seconds_queued();
            const double n_queueing = queued / (now - last_look);
            if (team > 1 && n_queueing > tolerated) {
                // The rest doubles while the crowding lasts, so a brief spell costs little.
                if (n_resting == 0) rest = std::clamp(2 * rest, window, longest_rest);
                n_resting += static_cast<int>(std::ceil(n_queueing - tolerated));
                rest_end = now + rest;
            } else if (n_resting == 0) {
                rest /= 2;
            } else if (now >= rest_end) {
                n_resting = 0;
            }
            last_look = now;
        }
        return std::max(1, n_threads - n_resting);
    }
    #else
    #define threads_with_a_core(n_threads) (n_threads)
    #endif
    """
    int omp_get_max_threads()
    int threads_with_a_core(int n_threads)


def max_threads():
    return omp_get_max_threads()


cpdef int team_size(int n_threads) noexcept nogil:
    return threads_with_a_core(n_threads) if n_threads > 1 else 1
