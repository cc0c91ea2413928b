"""A kernel plus a linear part, whose products take time linear in the rows."""

from functools import cached_property

import numpy as np

from .._utils.arrays import Floats, Indices, Precision
from .features import Features
from .fused import DotProductGram
from .gram import Errand, Gram


class SumGram(Gram):
    """K + Phi @ Phi.T. Products go through Phi @ (Phi.T @ coef), and only blocks pay per entry."""

    def __init__(self, joint: Gram, linear: DotProductGram) -> None:
        self._joint, self._linear = joint, linear
        self.size, self.work_per_entry = joint.size, joint.work_per_entry
        self.allows_single = joint.allows_single and linear.rounds_little
        self.is_semidefinite, self.overlaps_errands = joint.is_semidefinite, joint.overlaps_errands

    @property
    def joint_part(self) -> Gram:
        return self._joint

    @cached_property
    def linear_part(self) -> Features:
        return self._linear.as_features()

    @cached_property
    def diagonal(self) -> Floats:
        return self._joint.diagonal + self._linear.diagonal

    @property
    def largest_entry(self) -> float:
        return self._joint.largest_entry + self._linear.largest_entry

    def take(self, rows: Indices) -> Gram:
        return SumGram(self._joint.take(rows), self._linear.take(rows))

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        self._joint.fill(out, sources, targets)
        self._linear.fill(out, sources, targets, adds=True)

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        joint = self._joint.product(coef, sources, targets, dtype)
        return joint + self._linear.product(coef, sources, targets, dtype)

    def product_beside(
        self, errand: Errand, coef: Floats, sources: Indices, targets: Indices, dtype: Precision
    ) -> Floats:
        joint = self._joint.product_beside(errand, coef, sources, targets, dtype)
        return joint + self._linear.product(coef, sources, targets, dtype)

    def symmetric_product(
        self, coef: Floats, rows: Indices, dtype: Precision = np.float64
    ) -> Floats:
        joint = self._joint.symmetric_product(coef, rows, dtype)
        return joint + self._linear.product(coef, rows, rows, dtype)

    def apply(self, coef: Floats, targets: Indices, dtype: Precision = np.float64) -> Floats:
        return self._joint.apply(coef, targets, dtype) + self._linear.apply(coef, targets, dtype)

    @cached_property
    def single_noise(self) -> Floats:
        return np.hypot(self._joint.single_noise, self._linear.single_noise)

    def copy_labels(self, rows: Indices) -> Indices | None:
        labels = self._joint.copy_labels(rows)
        if labels is None or labels.max(initial=-1) + 1 == len(rows):
            return labels
        # Rows that only the linear part tells apart may still depend on each other.
        pairs = labels * len(rows) + self._linear.point_labels(rows)
        return labels if len(np.unique(pairs)) == labels.max() + 1 else None
