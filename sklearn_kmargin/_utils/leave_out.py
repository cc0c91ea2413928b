"""What is left out to judge a fit: single rows, whole groups, or all that comes later in time."""

from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .arrays import Floats, Indices, Mask

_N_STRETCHES = 10
# The earliest stretches, this share of them, have too little past to be forecast.
EARLY_SHARE = 0.3


class LeaveOut(NamedTuple):
    """Tuning, target encoding, left-out values and calibration all follow one such value.

    Under "groups", a row is predicted without the rows that share its label. Under "time" the
    labels number stretches of time in ascending order. From `first_forecast` on, a stretch is
    predicted from earlier ones only, and before that from all stretches but its own.
    """

    kind: Literal["rows", "groups", "time"] = "rows"
    labels: Indices | None = None
    first_forecast: int = 0

    @classmethod
    def of_groups(cls, groups: Any, n_rows: int) -> "LeaveOut":
        """From the `groups` of a call to `fit`. Our own estimators may pass a LeaveOut there."""
        if groups is None or isinstance(groups, LeaveOut):
            return groups or cls()
        if isinstance(groups, str):
            raise TypeError(f"groups must hold a label for each row, such as X[{groups!r}].")
        groups = check_array(
            groups, input_name="groups", ensure_2d=False, dtype=None, ensure_all_finite=False
        )
        if groups.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows.")
        names = groups.ravel().tolist()
        if any(name is None or (name == name) is not True for name in names):
            raise ValueError("groups has missing values. Give each such row a group of its own.")
        # By type first, since labels of unlike types cannot be compared.
        ordered = sorted(set(names), key=lambda name: (type(name).__name__, name))
        if len(ordered) < 2:
            raise ValueError("groups holds 1 group. Leaving it out would leave nothing to fit.")
        numbers = {name: number for number, name in enumerate(ordered)}
        return cls("groups", np.array([numbers[name] for name in names], np.int64))

    @classmethod
    def of_times(cls, times: Floats) -> "LeaveOut":
        """Stretches of about equal size. Equal times share one, and unknown times come first."""
        times = np.nan_to_num(times, nan=-np.inf)
        n_earlier = np.sort(times).searchsorted(times)
        starts, labels = np.unique(n_earlier * _N_STRETCHES // len(times), return_inverse=True)
        n_early = int(starts.searchsorted(EARLY_SHARE * _N_STRETCHES))
        return cls("time", labels, min(n_early, len(starts) - 1))

    def take(self, rows: Indices | Mask | slice) -> "LeaveOut":
        return self if self.labels is None else self._replace(labels=self.labels[rows])

    def n_parts(self, n_rows: int) -> int:
        """How many rows, groups or stretches are left out in turn."""
        return n_rows if self.labels is None else len(np.unique(self.labels))

    def like_new_rows(self, n_rows: int) -> Mask:
        """The rows whose left-out values are made as a new row's will be: not the earliest."""
        if self.kind != "time" or self.labels is None:
            return np.ones(n_rows, bool)
        return self.labels >= self.first_forecast

    def folds(self, n_rows: int, n_folds: int, rng: np.random.Generator) -> Indices:
        """A random fold for each row. Rows that are left out together share theirs."""
        if self.labels is None:
            return rng.permutation(n_rows) % n_folds
        present, places = np.unique(self.labels, return_inverse=True)
        return (rng.permutation(len(present)) % n_folds)[places]
