"""An order of the columns, and an identity of the rows, that go by their contents alone."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._utils.arrays import Floats, Indices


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


def dense_ranks(values: Floats) -> Indices:
    return np.unique(values, return_inverse=True)[1]


def content_order(
    columns: Iterable[Floats], y: Floats, weight: Floats, names: Sequence[str]
) -> Indices:
    """The columns in an order that goes by how their ranks meet the targets', then by name.

    Units, the order of the rows, and copies in place of weights all leave it as it is.
    """
    targets = np.zeros(len(y), np.uint64)
    for target in y.T:
        targets = scrambled(targets + dense_ranks(target).astype(np.uint64))
    shares = weight / weight.sum() / 2.0**64
    keys = [shares @ scrambled(targets + dense_ranks(each).astype(np.uint64)) for each in columns]
    return np.lexsort((np.array(names, str), np.round(keys, 10)))
