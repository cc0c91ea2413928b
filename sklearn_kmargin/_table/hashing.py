"""An order of the columns, and an identity of the rows, that go by their contents alone."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._utils.arrays import Floats, Indices

# So many of a column's smallest distinct values tell it from others, and spare sorting the rest.
_N_LOWEST = 4096


def scrambled(bits: Floats) -> Floats:
    """Unrelated 64-bit numbers for unequal ones, by multiplying and shifting."""
    bits = bits.astype(np.uint64)
    for _ in range(2):
        bits = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)  # the golden ratio
        bits ^= bits >> np.uint64(29)
    return bits


def entry_hashes(values: Floats, position: int) -> Floats:
    """Summed over the columns, these tell rows apart."""
    bits = (np.nan_to_num(values, nan=np.inf) + 0.0).view(np.uint64)  # one NaN, and one zero
    return scrambled(bits ^ scrambled(np.array([position])))


def content_order(
    columns: Iterable[Floats], y: Floats, weight: Floats, names: Sequence[str]
) -> Indices:
    """The columns in an order that goes by how their ranks meet the targets', then by name.

    Units, the order of the rows, and copies in place of weights all leave it as it is.
    """
    targets = np.zeros(len(y), np.uint64)
    for target in y.T:
        targets = scrambled(targets + np.unique(target, return_inverse=True)[1].astype(np.uint64))
    shares = weight / weight.sum() / 2.0**64

    def key(values: Floats) -> float:
        # A sample's lowest values reach at least as high as the column's.
        bound = np.unique(values[::16])[_N_LOWEST : _N_LOWEST + 1].min(initial=np.inf)
        rows = np.flatnonzero(~(values > bound))
        ranks = np.unique(values[rows]).searchsorted(values[rows]).astype(np.uint64)
        return (shares[rows] * (ranks < _N_LOWEST)) @ scrambled(targets[rows] + ranks)

    return np.lexsort((np.array(names, str), np.round(list(map(key, columns)), 10)))
