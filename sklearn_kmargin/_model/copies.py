"""Rows that repeat other rows, exactly or nearly, and so give them away when they are left out.

A row has a near-copy if, among its nearest rows, some are far nearer than the next. Independent
rows seldom show such a gap, whatever their dimension. Distances are between ranks, so that units,
skew and outliers play no part, and they may overlook one feature, such as an id or a time stamp.
"""

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks, narrowed, spaced
from .._utils.checks import Note
from .._utils.fingerprints import fingerprints

# The sample of rows and columns that is examined, and the most copies of one row that it finds.
_N_PROBES, _N_COLUMNS, _N_NEIGHBOURS = 64, 8, 32
# Rows that lie at random along a line show a gap of this factor one time in four at the most.
_GAP = 4
# A longer table is searched only in a few boxes of about this size. Unlike a random sample, a box
# keeps near-copies together.
_BOX_ROWS, _N_BOXES = 4096, 4


class CopiesWarning(UserWarning):
    """It concerns the rows, not any one fit to them."""


def copy_notes(X: Matrix, y: Floats, rows: Indices) -> list[Note]:
    """A warning if many of `rows` repeat others. `y` holds targets or the numbers of classes."""
    keys, cure = np.sort(fingerprints(X, y, rows)), "by giving groups to fit or to a splitter"
    if (share := float(np.sum(keys[1:] == keys[:-1]) / len(rows))) > 0.25:
        cure = f"Pass each row once with its count as sample_weight, or keep copies together {cure}"
        return _notes(f"{share:.0%} of the rows are copies of other rows", cure)
    is_numeric = X.ndim == 2 and X.dtype.kind in "biuf"
    return near_copy_notes(X, y, rows, f"Keep copies together {cure}") if is_numeric else []


def near_copy_notes(X: Matrix, y: Floats, rows: Indices, cure: str) -> list[Note]:
    """A warning that ends in this sentence, if most of `rows` have near-copies."""
    share = near_copy_share(X, y, rows)
    finding = f"About {share:.0%} of the rows have near-copies among the others"
    return _notes(finding, cure) if share > 0.5 else []


def _notes(finding: str, cure: str) -> list[Note]:
    message = (
        f"{finding}. A copy stays in when its original is left out, so unless new rows will repeat "
        "the training rows too, leave-one-out scores, intervals and probabilities are too "
        f"confident. {cure}."
    )
    return [(message, CopiesWarning)]


def near_copy_share(X: Matrix, y: Floats, rows: Indices) -> float:
    """About what share of `rows` have near-copies, in time linear in the rows."""
    if len(rows) <= _N_NEIGHBOURS:
        return 0.0
    (X, columns), rng = _finest_columns(X, rows), np.random.default_rng(0)

    def share(rows: Indices, n_probes: int) -> float:
        table = np.vstack([y[rows].reshape(len(rows), -1)[:, 0], X[np.ix_(rows, columns)].T])
        # Evenly spaced probes could fall in step with the copies.
        return _share(table, rng.choice(len(rows), min(len(rows), n_probes), replace=False))

    def box(columns: Indices) -> Indices:
        """The rows around a random one, by halving them along each column in turn."""
        kept, centre = rows, X[rng.choice(rows)]
        for column in np.resize(columns, 2 * (len(rows) // _BOX_ROWS).bit_length()):
            if len(kept) > 2 * _BOX_ROWS:
                middle = np.median(X[kept[spaced(len(kept), 255)], column])
                is_inside = (X[kept, column] > middle) == (centre[column] > middle)
                kept = kept[is_inside] if is_inside.sum() > _BOX_ROWS / 4 else kept
        return kept

    if len(rows) <= 16 * _BOX_ROWS:
        return share(rows, _N_PROBES)
    # Any one column may be an id, along which a cut would part the copies.
    return max(
        float(np.mean([share(box(some), _N_PROBES // _N_BOXES) for _ in range(_N_BOXES)]))
        for some in (columns[::2], columns[len(columns) > 1 :: 2])
    )


def _share(table: Floats, probes: Indices) -> float:
    """That of the probes. The table has the targets and then each feature as a row."""
    ranks, ties = _ranks(table)
    n_found = np.zeros(2)
    for part in chunks(len(probes), min(_N_PROBES / 4, 2**16 / table.shape[1])):
        distances = _distances(ranks, ties, probes[part])
        distances.partition(_N_NEIGHBOURS)
        nearest = np.sort(distances[..., : _N_NEIGHBOURS + 1])[..., 1:]  # the first is the probe
        n_found += (nearest[..., 1:] > _GAP * nearest[..., :-1]).any(axis=2).sum(axis=1)
        if part.stop >= _N_PROBES / 4 and n_found.max() < part.stop / 4:
            break  # most tables are cleared by a few probes
    return float(n_found.max() / part.stop)


def _finest_columns(X: Matrix, rows: Indices) -> tuple[Floats, Indices]:
    """A dense X, and its columns with the most distinct values, which agree least by chance."""
    some = rows[spaced(len(rows), 256)]
    if sparse.issparse(X):
        used, counts = np.unique(X[some].indices, return_counts=True)
        fullest = np.sort(used[np.argsort(-counts, kind="stable")[: 4 * _N_COLUMNS]])
        X = narrowed(X, fullest)[0].toarray()
    sample = np.sort(X[some], axis=0)
    n_steps = np.count_nonzero(sample[1:] != sample[:-1], axis=0)
    order = np.argsort(-n_steps, kind="stable")
    # Columns with equally many values may all encode one category. Three are evidence enough, and
    # other columns must get their say.
    is_spare = np.arange(len(order)) - np.searchsorted(-n_steps[order], -n_steps[order]) >= 3
    return X, order[np.argsort(is_spare, kind="stable")[:_N_COLUMNS]]


def _ranks(columns: Floats) -> tuple[Floats, Floats]:
    """For each row of an array: its values' mean ranks, and how often each value occurs."""
    ranks, ties = np.empty((2, *columns.shape), np.float32)
    for j, column in enumerate(columns):
        _, place, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[j], ties[j] = (counts.cumsum() - counts / 2)[place], counts[place]
    return ranks, ties


def _distances(ranks: Floats, ties: Floats, probes: Indices) -> Floats:
    """From each probe to every row: the largest difference, with all features and without one.

    Equal values are as far apart as they are common. Agreement must rest on two columns, so the
    second rarest of a probe's values sets its least distance, or the third if one is overlooked.
    """
    largest, second = both = np.zeros((2, len(probes), ranks.shape[1]), np.float32)
    for column in ranks[1:]:
        difference = np.abs(column - column[probes, None])
        np.maximum(second, np.minimum(largest, difference), out=second)
        np.maximum(largest, difference, out=largest)
    rarest = np.sort(np.vstack([ties[:, probes], np.full(len(probes), np.inf, np.float32)]), axis=0)
    np.maximum(both, rarest[1:3, :, None], out=both)
    return np.maximum(both, np.abs(ranks[0] - ranks[0, probes, None]), out=both)
