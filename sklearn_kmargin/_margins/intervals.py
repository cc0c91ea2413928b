"""An interval for the true margin-error rate."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, logsumexp


def risk_bounds(n: int, k: int, delta: float) -> tuple[float, float]:
    """Campi and Garatti's interval, which misses with probability at most `delta`.

    Its ends are the roots e of sum_m g_m C(m, k) / C(n, k) (1 - e)^(m - n) = 1, with
    g_m = delta / (2 n) for k <= m < n and delta / (6 n) for n < m <= 4 n.
    """
    m = np.concatenate([np.arange(k, n), np.arange(n + 1, 4 * n + 1)])
    log_terms = np.log(delta / np.where(m < n, 2.0 * n, 6.0 * n))
    log_terms += gammaln(m + 1) - gammaln(m - k + 1) - gammaln(n + 1) + gammaln(n - k + 1)

    def log_sum(e: float) -> float:
        return float(logsumexp(log_terms + (m - n) * math.log1p(-e)))

    almost_one = math.nextafter(1.0, 0.0)
    middle = min(k / n, almost_one)
    low = brentq(log_sum, 0.0, middle, xtol=1e-14) if log_sum(0.0) > 0 > log_sum(middle) else 0.0
    high = brentq(log_sum, middle, almost_one, xtol=1e-14) if log_sum(almost_one) > 0 else 1.0
    return float(low), float(high)
