"""Groups and stretches of time span cells, so leaving one out may leave a cell without rows.

Had those rows been absent, the cell would not have been cut off. They are predicted by a stand-in:
one more clone, fitted on the nearest rows that they may learn from.
"""

from collections.abc import Iterator

import numpy as np

from .._utils.arrays import Indices, Mask
from .._utils.leave_out import LeaveOut
from .partition import Partition


def _may_teach(leave_out: LeaveOut, labels: Indices, label: int) -> Mask:
    """Which of the rows with these `labels` stay in when `label` is left out."""
    is_forecast = leave_out.kind == "time" and label >= leave_out.first_forecast
    return labels < label if is_forecast else labels != label


def stand_ins(
    leave_out: LeaveOut, partition: Partition, cells: list[Indices], size: int
) -> Iterator[tuple[Indices, Indices]]:
    """Rows that their own cell cannot teach, each time with at most `size` rows that can."""
    if (labels := leave_out.labels) is None:
        return
    for cell, rows in enumerate(cells):
        first = int(labels[rows].min())
        if _may_teach(leave_out, labels[rows], first).any():
            continue
        teachers = np.empty(0, np.int64)
        for other in partition.around(cell):
            is_usable = _may_teach(leave_out, labels[cells[other]], first)
            if len(teachers := np.append(teachers, cells[other][is_usable])) >= size:
                break
        if len(teachers):
            yield rows[labels[rows] == first], np.sort(teachers[:size])


def lost_classes(leave_out: LeaveOut, classes: Indices) -> Iterator[tuple[Indices, Mask]]:
    """Rows of a cell that take some of its classes with them, and which of its classes remain."""
    seen, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    if (labels := leave_out.labels) is None:
        for row in (counts[classes] == 1).nonzero()[0]:
            yield row[None], np.arange(len(seen)) != classes[row]
        return
    # A class stays in if its rows of the lowest or of the highest label do.
    ends = np.array([[f(labels[classes == c]) for c in range(len(seen))] for f in (np.min, np.max)])
    for label in np.unique(labels if leave_out.kind == "time" else ends).tolist():
        remains = np.logical_or(*_may_teach(leave_out, ends, label))
        if remains.any() and not remains.all():
            yield (labels == label).nonzero()[0], remains
