"""What a model's raw values mean: classes with their scores and probabilities, or targets."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from .._calibration.sigmoids import couple
from .._utils.arrays import Floats, Indices
from ..losses._links import Link
from .layout import comes_first, pair_tables


class TargetReadout(NamedTuple):
    target_range: tuple[Any, Any]  # two numbers, or for several targets two arrays
    clip: bool
    link: Link = Link.IDENTITY

    def predictions(self, values: Floats) -> Floats:
        values = self.link.to_target(values)
        values = values.clip(*self.target_range) if self.clip else values
        return values[:, 0] if values.shape[1] == 1 else values

    def encoded(self, y: Floats) -> Floats:
        return y

    def own_values(self, values: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's targets and raw values in the problems that it takes part in, as columns."""
        y = y.reshape(len(y), -1)
        if y.shape[1] != values.shape[1]:
            raise ValueError(f"y has {y.shape[1]} targets, but the fit had {values.shape[1]}.")
        return y, values


class ClassReadout(NamedTuple):
    classes: Floats
    class_weight: Floats
    # The slope and offset that make log-odds of each pair's values, if there are probabilities.
    sigmoids: Floats | None = None

    def calibrated(self, values: Floats) -> Floats:
        return values if self.sigmoids is None else values * self.sigmoids[0] + self.sigmoids[1]

    def combined(self, values: Floats) -> Floats:
        """The decision function, from each pair's calibrated value."""
        n_classes = len(self.classes)
        if n_classes == 2:
            return values[:, 0].copy()
        if self.sigmoids is not None:
            return np.log(couple(values, n_classes))
        # Votes, with the summed values squeezed into a third of one to break ties, as in SVC.
        by_pair, own = np.ascontiguousarray(values.T), pair_tables(n_classes)[2]
        is_first = comes_first(n_classes)
        votes = ((by_pair >= 0)[own] == is_first[..., None]).sum(axis=1, dtype=np.int16)
        total = np.einsum("co,con->cn", np.where(is_first, 1.0, -1.0), by_pair[own])
        return (votes + total / (3 * (np.abs(total) + 1))).T

    def scores(self, values: Floats) -> Floats:
        return self.combined(self.calibrated(values))

    def encoded(self, y: Floats) -> Indices:
        """Each label's place among the classes, or -1."""
        known = {label: index for index, label in enumerate(self.classes.tolist())}
        return np.fromiter(map(known.get, y.tolist(), repeat(-1)), np.int64, len(y))

    def own_values(self, values: Floats, y: Floats) -> tuple[Floats, Floats]:
        """As for targets. A label that the fit never saw gets a value on the wrong side."""
        n_classes, labels = len(self.classes), self.encoded(y)
        if n_classes == 2:
            signs = np.where(labels == 1, 1.0, -1.0)[:, None]
        else:
            signs = np.where(np.arange(n_classes - 1) >= labels[:, None], 1.0, -1.0)
            values = np.take_along_axis(values, pair_tables(n_classes)[2][labels], axis=1)
        return signs, np.where(labels[:, None] < 0, -signs, values)
