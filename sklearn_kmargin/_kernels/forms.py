"""Each built-in kernel in the form that the tiles compute, which tiles.h describes."""

import math
from typing import NamedTuple

# The enums of tiles.h.
DOT, MANHATTAN, SQUARED_DISTANCE = range(3)
IDENTITY, EXP2, POWER, TANH, MATERN12, MATERN32, MATERN52 = range(7)

_LN_2 = math.log(2)


class Form(NamedTuple):
    """The sum of `metric` over the features is multiplied by `rate * gamma`, then linked."""

    metric: int
    link: int
    rate: float = 1.0
    # How strongly an error in that sum changes the kernel's value, relative to the rbf kernel.
    steepness: float = 1.0

    @property
    def decays(self) -> bool:
        """Whether the kernel is 1 for equal rows, and falls to 0 with their distance."""
        return self.link in (EXP2, MATERN12, MATERN32, MATERN52)

    @property
    def is_radial(self) -> bool:
        """Whether it depends on the Euclidean distance alone."""
        return self.decays and self.metric == DOT


# For a radial kernel, the sum is x.z - |x|^2/2 - |z|^2/2, or minus half the squared distance.
# The rates also turn powers of e into powers of 2, which are cheaper.
FORMS = {
    "rbf": Form(DOT, EXP2, 2 / _LN_2),
    "laplacian": Form(MANHATTAN, EXP2, 1 / _LN_2),
    "matern12": Form(DOT, MATERN12, 4 / _LN_2**2),
    "matern32": Form(DOT, MATERN32, 12 / _LN_2**2, _LN_2 / 2),
    "matern52": Form(DOT, MATERN52, 20 / _LN_2**2, _LN_2 / 6),
    "linear": Form(DOT, IDENTITY),
    "poly": Form(DOT, POWER),
    "sigmoid": Form(DOT, TANH),
}

# The kernels whose gamma may be an array, with one value for each feature.
WIDTH_KERNELS = ("rbf", "laplacian", "matern12", "matern32", "matern52")
