"""The table of a search's results, the choice among them, and warnings about it."""

from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from .._utils.arrays import Floats
from .._utils.checks import warn
from .engine import Result

# Scores that differ by less than this, relatively, differ by rounding.
_TIE = 1e-10


def report_failures(table: Sequence[Sequence[Result]]) -> None:
    results = [result for row in table for result in row]
    if failures := Counter(result.failure for result in results if result.failure):
        details = "\n".join(f"{n} fits failed with {text}" for text, n in failures.items())
        if failures.total() == len(results):
            raise ValueError(f"All the {len(results)} fits failed.\n{details}")
        warn(
            f"{failures.total()} fits failed out of a total of {len(results)}. Their scores are "
            f"set to nan.\n{details}",
            FitFailedWarning,
        )
    if stalls := [result.warning for result in results if result.warning]:
        warn(f"In {len(stalls)} of {len(results)} fits: {stalls[-1]}", ConvergenceWarning)


def _column(params: Sequence[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = [candidate[name] for candidate in params if name in candidate]
    dtype = np.array(values).dtype if all(isinstance(v, Real) for v in values) else object
    column = np.ma.MaskedArray(np.zeros(len(params), dtype), mask=True)
    for index, candidate in enumerate(params):
        if name in candidate:
            column[index] = 0
            column.data[index] = candidate[name]
    return column


def tabulate(
    params: list[dict[str, Any]], table: Sequence[Sequence[Result]], has_splits: bool
) -> dict[str, Any]:
    scores = np.array([[result.score for result in row] for row in table])
    means, n_folds = scores[..., 0], scores.shape[1]
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = np.array([[getattr(result, name) for result in row] for row in table])
        results[f"mean_{name}"], results[f"std_{name}"] = times.mean(axis=1), times.std(axis=1)
    for name in sorted({name for candidate in params for name in candidate}):
        results[f"param_{name}"] = _column(params, name)
    results["params"] = params
    with np.errstate(invalid="ignore"):
        std, sem = scores[:, 0, 1], scores[:, 0, 2]
        if has_splits:
            results.update({f"split{i}_test_score": means[:, i] for i in range(n_folds)})
            std = means.std(axis=1)
            sem = std / np.sqrt(max(n_folds - 1, 1))
        mean = means.mean(axis=1)
    if np.isnan(mean).all():
        raise ValueError("No candidate has a score: each failed, or scored NaN, on some fold.")
    results["mean_test_score"] = mean
    results["std_test_score"] = np.where(np.isnan(mean), np.nan, std)
    results["sem_test_score"] = np.where(np.isnan(mean), np.nan, sem)
    ranks = rankdata(np.where(np.isnan(mean), np.inf, -mean), method="min")
    results["rank_test_score"] = ranks.astype(np.int32)
    return results


def near_best(scores: Floats, slack: float = 0.0) -> Floats:
    best = np.nanmax(scores)
    return np.flatnonzero(scores >= best - slack - (_TIE * abs(best) if np.isfinite(best) else 0))


def largest_lam(candidates: Floats, lams: Floats) -> int:
    return int(candidates[np.argmax(lams[candidates])])


def _same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, Real | str) and isinstance(b, Real | str) and a == b)


def neighbours(params: Sequence[dict[str, Any]], index: int, names: Sequence[str]) -> list[int]:
    """The candidates that differ from the one at `index` only in the numbers called `names`."""
    centre = params[index]
    return [
        position
        for position, candidate in enumerate(params)
        if candidate.keys() == centre.keys()
        and all(
            isinstance(value, Real) if name in names else _same(value, centre[name])
            for name, value in candidate.items()
        )
    ]


def edge_reached(params: Sequence[dict[str, Any]], scores: Floats, best: int, name: str) -> str:
    """Says which end of a parameter's values the best has, if the score is still rising there."""
    chosen = params[best]
    if not isinstance(chosen.get(name), Real):
        return ""
    line = {params[index][name]: scores[index] for index in neighbours(params, best, [name])}
    values = sorted(line)
    if len(values) < 3:
        return ""
    for end, (edge, inner) in ("smallest", values[:2]), ("largest", values[:-3:-1]):
        if chosen[name] == edge and line[edge] > line[inner] + 1e-4 * abs(line[edge]):
            return end
    return ""
