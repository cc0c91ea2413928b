"""A short walk to the best lam, from a guess that is usually near."""

from collections.abc import Callable

_RATIO = 3.0
_MOST_STEPS = 8
# A smaller lam makes the fit slower and less sure, so it must lower the cost by this share.
_LEAST_GAIN = 2e-3


def walk_lam(cost: Callable[[float], float], guess: float) -> float:
    """Step up while that lowers the cost, or else down."""
    lam, least = guess, cost(guess)
    for ratio, gain in ((_RATIO, 0.0), (1 / _RATIO, _LEAST_GAIN)):
        for _ in range(_MOST_STEPS):
            if not (found := cost(lam * ratio)) < least * (1 - gain):
                break
            lam, least = lam * ratio, found
        if lam != guess:
            break
    return lam
