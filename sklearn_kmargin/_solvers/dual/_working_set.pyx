"""Which rows the next round of decomposition works on.

Half are free rows drawn at random, because the correction that a smooth cost needs is spread over
all of them. The rest are violators, and of those only a few are the worst: the worst lie close
together, so that a block of them is put right by moving very few.
"""

from libc.stdint cimport int64_t, uint64_t
from libcpp.algorithm cimport nth_element, partial_sort
from libcpp.pair cimport pair

import numpy as np

ctypedef pair[double, int64_t] Candidate

cdef enum:
    ONE_WORST_IN = 6


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """A linear congruential generator, without its weak low bits."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return state[0] >> 24


cdef void shuffle_front(
    Candidate* pool, size_t begin, size_t stop, size_t end, uint64_t* state
) noexcept nogil:
    """Fill begin..stop with a random choice from begin..end."""
    cdef size_t i, j
    for i in range(begin, stop):
        j = i + next_random(state) % (end - i)
        pool[i], pool[j] = pool[j], pool[i]


cdef size_t choose_side(
    Candidate* pool, const double[::1] slope, double sign, double level, double other_end,
    const unsigned char[::1] chosen, size_t quota, uint64_t* state,
) noexcept nogil:
    """Bring at most `quota` rows that would rise (sign 1) or fall (-1) to the pool's front."""
    cdef size_t i, n = slope.shape[0], n_violators = 0, n_worst = quota // ONE_WORST_IN + 1, count
    cdef double key
    # Every row is written and only some are kept, since a branch here is mispredicted throughout.
    for i in range(n):
        key = sign * (level - slope[i])
        pool[n_violators] = Candidate(key, i)
        n_violators += (key < 0) & (chosen[i] == 0)
    if n_violators > quota:
        partial_sort(pool, pool + n_worst, pool + n_violators)  # the fastest way to so few
        shuffle_front(pool, n_worst, quota, n_violators, state)
        return quota

    # Then the rows that violate only together with one from the other side.
    count = n_violators
    for i in range(n):
        key = sign * (level - slope[i])
        pool[count] = Candidate(key, i)
        count += (key >= 0) & (sign * slope[i] > sign * other_end) & (chosen[i] == 0)
    if count > quota:
        nth_element(pool + n_violators, pool + quota, pool + count)
    return min(count, quota)


def choose(
    const double[::1] rise, const double[::1] fall, double top, double bottom, double level,
    size_t size, uint64_t seed,
):
    """A mask of at most `size` rows, and the number of rows that are free."""
    cdef int64_t i, n = rise.shape[0]
    cdef unsigned char[::1] chosen = np.zeros(n, np.uint8)
    cdef unsigned char[::1] memory = np.empty((n + 1) * sizeof(Candidate), np.uint8)
    cdef Candidate* pool = <Candidate*>&memory[0]
    cdef size_t count, n_free = 0
    with nogil:
        for i in range(n):
            pool[n_free] = Candidate(0, i)
            n_free += rise[i] == fall[i]
        count = min(n_free, size // 2)
        shuffle_front(pool, 0, count, n_free, &seed)
        size -= mark(chosen, pool, count)
        count = choose_side(pool, rise, 1, level, bottom, chosen, size // 2, &seed)
        size -= mark(chosen, pool, count)
        mark(chosen, pool, choose_side(pool, fall, -1, level, top, chosen, size, &seed))
    return chosen.base.view(bool), n_free


cdef size_t mark(unsigned char[::1] chosen, const Candidate* pool, size_t count) noexcept nogil:
    for i in range(count):
        chosen[pool[i].second] = True
    return count
