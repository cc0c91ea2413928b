"""What stands for a label: a direction of its own, its mean target, and its frequency.

Common labels get an axis each, as in one-hot encoding. The others share a few more columns, in
which each has a random unit vector. These are nearly orthogonal, so a kernel tells the labels
apart much as before, however many they are. A missing or unseen label is all zeros.
"""

from typing import Any, TypeAlias

import numpy as np

from .._utils.arrays import Floats, Indices, Mask
from .._utils.leave_out import LeaveOut
from .folds import Supervision
from .labels import folded, places_in, spellings
from .numbers import MISSING_WORDS

# Arrays and plain values, as they are saved:
#   input, labels         the column's position, and its ascending labels
#   keys, key_places      from `spellings`
#   axes                  for each label, the encoded column in which it is 1, or -1
#   code, mean, frequency for each label, a row of values
#   code_outputs, ...     the encoded columns that those go to
#   gap_words             the labels that a CSV reader takes for gaps, each with its share
# Each array with an entry for each label ends in one more, for a label that is missing.
Category: TypeAlias = dict[str, Any]
LOOKUPS = "code", "mean", "frequency"

# A label's mean target is shrunk as by this many average rows.
_SMOOTHING = 4.0


def unit_counts(places: Indices, n_labels: int, leave_out: LeaveOut) -> Indices:
    """For each label, how many rows have it, or how many groups or stretches of time."""
    is_known = places >= 0
    if leave_out.labels is None:
        return np.bincount(places[is_known], minlength=n_labels)
    pairs = np.unique(leave_out.labels[is_known] * n_labels + places[is_known])
    return np.bincount(pairs % n_labels, minlength=n_labels)


def directions(count: int, width: int) -> Floats:
    """Unit vectors that are orthogonal if there is room, and otherwise random."""
    if count <= width:
        return np.eye(count, width)
    vectors = np.random.default_rng(0).standard_normal((count, width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def with_labels(category: Category, labels: Floats, places: Indices) -> Category:
    """With these labels, and the means to recognise them."""
    keys, key_places = spellings(labels)
    shares = np.bincount(places + 1, minlength=len(labels) + 1) / len(places)
    gap_words = {
        label: float(share)
        for label, share in zip(labels, shares[1:], strict=True)
        if label.lower() in MISSING_WORDS
    }
    found = {"keys": keys, "key_places": key_places, "gap_words": gap_words}
    return {**category, **found, "labels": labels, "has_gaps": bool(shares[0])}


def recognised(category: Category, labels: Floats) -> Indices:
    """The place of each label among the category's, as written or else folded; or -1."""
    places = places_in(category["labels"], labels)
    if (is_new := places < 0).any():
        keys = np.array([folded(label) for label in labels[is_new]], object)
        places[is_new] = np.append(category["key_places"], -1)[places_in(category["keys"], keys)]
    return places


def log_frequencies(counts: Indices, places: Indices) -> Floats:
    """With unit variance. A label that was seen once is like one that was never seen."""
    values = np.log(np.append(counts, 1).clip(min=1))
    return (values / max(values[places].std(), 1.0))[:, None]


def target_means(
    places: Indices, n_labels: int, n_targets: int, supervision: Supervision
) -> tuple[Floats, Floats]:
    """Each label's mean targets, and the training rows' values, learnt without their own."""
    Y, weight = supervision.widest_targets(n_targets), supervision.weight * (places >= 0)
    bins = places % (n_labels + 1)

    def means(rows: Mask | slice) -> Floats:
        own, own_weight = bins[rows], weight[rows]
        sums = [np.bincount(own, own_weight * y, n_labels + 1) for y in Y[rows].T]
        return (sums / (np.bincount(own, own_weight, n_labels + 1) + _SMOOTHING)).T.copy()

    values = np.empty_like(Y)
    for known, held in supervision.splits(in_turn=True):
        values[held] = means(known)[bins[held]]
    return means(slice(None)), values


def extended(category: Category, labels: Floats, places: Indices) -> Category:
    """With more labels, in the same encoded columns. The new ones get random directions."""
    old = np.append(places_in(category["labels"], labels), -1)
    is_new = np.append(old[:-1] < 0, False)
    grown = {name: category[name][old] for name in ("axes", *LOOKUPS)}
    if is_new.any():
        if not len(category["code_outputs"]):
            grown["code_outputs"] = np.unique(category["axes"])[1:]
            grown["code"] = np.zeros((len(old), len(grown["code_outputs"])))
        # Away from the axes, and seeded anew so as not to repeat the codes that exist.
        shape = is_new.sum(), grown["code"].shape[1]
        vectors = np.random.default_rng(len(labels)).standard_normal(shape)
        vectors = vectors if len(category["code_outputs"]) else -np.abs(vectors)
        grown["code"][is_new] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return with_labels({**category, **grown}, labels, places)
