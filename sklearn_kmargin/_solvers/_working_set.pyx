"""Which rows the next round of decomposition works on.

Half are free rows drawn at random, because the correction that a smooth cost needs is spread over
all of them. The rest are violators, and of those only a few are the worst: the worst lie close
together, so that a block of them is put right by moving very few.
"""

from libc.stdint cimport int64_t, uint64_t
from libcpp.algorithm cimport nth_element
from libcpp.pair cimport pair
from libcpp.vector cimport vector

import numpy as np

ctypedef pair[double, int64_t] Candidate

cdef enum:
    ONE_WORST_IN = 6


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """A linear congruential generator, without its weak low bits."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return state[0] >> 24


cdef void shuffle_front(
    vector[Candidate]& pool, size_t begin, size_t stop, size_t end, uint64_t* state
) noexcept nogil:
    """Fill begin..stop with a random choice from begin..end."""
    cdef size_t i, j
    for i in range(begin, stop):
        j = i + next_random(state) % (end - i)
        pool[i], pool[j] = pool[j], pool[i]


cdef void order_violators(vector[Candidate]& pool, size_t quota, uint64_t* state) noexcept nogil:
    """Bring the chosen to the front. Keys are negative for rows that violate on their own."""
    cdef size_t i, n_violators = 0, n_worst = quota // ONE_WORST_IN + 1
    for i in range(pool.size()):
        if pool[i].first < 0:
            pool[i], pool[n_violators] = pool[n_violators], pool[i]
            n_violators += 1
    if n_violators <= quota:
        nth_element(pool.begin() + n_violators, pool.begin() + quota, pool.end())
    else:
        nth_element(pool.begin(), pool.begin() + n_worst, pool.begin() + n_violators)
        shuffle_front(pool, n_worst, quota, n_violators, state)


def choose(
    const double[::1] rise, const double[::1] fall, double top, double bottom, double level,
    size_t size, uint64_t seed,
):
    """A mask of at most `size` rows, and the number of rows that are free."""
    cdef int64_t i, n = rise.shape[0]
    cdef unsigned char[::1] chosen = np.zeros(n, np.uint8)
    cdef vector[Candidate] pool
    cdef size_t k, count, n_free, quota
    cdef int side
    pool.reserve(n)
    with nogil:
        for i in range(n):
            if rise[i] == fall[i]:
                pool.push_back(Candidate(0, i))
        n_free = pool.size()
        count = min(n_free, size // 2)
        shuffle_front(pool, 0, count, n_free, &seed)
        for side in range(2):
            for k in range(count):
                chosen[pool[k].second] = True
            size -= count
            pool.clear()
            for i in range(n):
                if (fall[i] < top if side else rise[i] > bottom) and not chosen[i]:
                    pool.push_back(Candidate(fall[i] - level if side else level - rise[i], i))
            quota = size if side else size // 2
            count = min(pool.size(), quota)
            if count < pool.size():
                order_violators(pool, quota, &seed)
        for k in range(count):
            chosen[pool[k].second] = True
    return chosen.base.view(bool), n_free
