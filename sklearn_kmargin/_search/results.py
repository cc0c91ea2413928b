"""The table of a search's results, the choice among them, and warnings about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from .._model.copies import CopiesWarning
from .._model.left_out_entries import NeighbourhoodWarning
from .._utils.arrays import Floats, Indices
from .._utils.checks import Note, warn
from .engine import Result
from .scores import TIE, over_folds

# A smaller relative gain over the next value is a plateau, not a slope.
_PLATEAU = 1e-4
_NUMBER = re.compile(r"\d[\d.e+-]*")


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
    if n_unscored := sum(not r.failure and np.isnan(r.score.mean) for r in results):
        warn(f"{n_unscored} of the {len(results)} scores are non-finite, and were passed over.")


def report_notes(table: Sequence[Sequence[Result]], best: int, of_refit: Sequence[Note]) -> None:
    """Give each kind of warning from the fits once, however many gave it.

    Local values are roughest where a candidate overfits, which matters only if it has won.
    """

    def kind(note: Note) -> Note:
        return _NUMBER.sub("", note[0]), note[1]

    kinds = defaultdict(list)
    for index, row in enumerate(table):
        for note in (note for result in row for note in result.notes):
            if index == best or note[1] is not NeighbourhoodWarning:
                kinds[kind(note)].append(note)
    # The refit speaks for itself, but it cannot say how many of the scores are inexact.
    for note in of_refit:
        if note[1] is not ConvergenceWarning:
            kinds.pop(kind(note), None)
    for notes in kinds.values():
        message, category = notes[-1]
        # Only one fit looks for copies, but they concern all.
        where = f"In {len(notes)} of {sum(map(len, table))} fits: "
        warn(message if category is CopiesWarning else where + message, category)
    for message, category in of_refit:
        warn(message, category)


def _column(params: Sequence[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = [candidate[name] for candidate in params if name in candidate]
    dtype = np.array(values).dtype if all(isinstance(v, Real) for v in values) else object
    column = np.fromiter((candidate.get(name, 0) for candidate in params), dtype)
    return np.ma.MaskedArray(column, mask=[name not in candidate for candidate in params])


def tabulate(
    params: list[dict[str, Any]], table: Sequence[Sequence[Result]], has_splits: bool
) -> dict[str, Any]:
    means = np.array([[result.score.mean for result in row] for row in table])
    mean, std, sem = np.array([over_folds([r.score for r in row])[:3] for row in table]).T
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = np.array([[getattr(result, name) for result in row] for row in table])
        results[f"mean_{name}"], results[f"std_{name}"] = times.mean(axis=1), times.std(axis=1)
    for name in sorted({name for candidate in params for name in candidate}):
        results[f"param_{name}"] = _column(params, name)
    results["params"] = params
    if has_splits:
        results.update({f"split{i}_test_score": split for i, split in enumerate(means.T)})
        with np.errstate(invalid="ignore"):
            std = means.std(axis=1)
    if np.isnan(mean).all():
        raise ValueError("No candidate has a score: each failed, or scored NaN, on some fold.")
    results["mean_test_score"] = mean
    results["std_test_score"] = np.where(np.isnan(mean), np.nan, std)
    results["sem_test_score"] = np.where(np.isnan(mean), np.nan, sem)
    places = np.where(np.isnan(mean), np.inf, -mean)
    places[near_best(mean)] = -np.inf
    results["rank_test_score"] = rankdata(places, method="min").astype(np.int32)
    return results


def near_best(scores: Floats, slack: float = 0.0) -> Indices:
    """The candidates that tie with the best, or are within `slack` of it if that is known."""
    best = np.nanmax(scores)
    rounding = TIE * abs(best) if np.isfinite(best) else 0.0
    return np.flatnonzero(scores >= best - np.nan_to_num(slack) - rounding)


def largest_lam(candidates: Indices, lams: Floats) -> int:
    return int(candidates[np.argmax(lams[candidates])])


def same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if _is_vector(a) and _is_vector(b):
        return np.array_equal(a, b)
    return isinstance(a, Real | str) and isinstance(b, Real | str) and a == b


def _is_vector(value: Any) -> bool:
    is_listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_listed and len(value) > 0 and all(isinstance(each, Real) for each in value)


def magnitude(value: Any) -> float | None:
    """A number itself, or the mean of a vector such as one gamma a feature; else None."""
    return float(np.mean(value)) if isinstance(value, Real) or _is_vector(value) else None


def _is_multiple(value: Any, of: Any) -> bool:
    """Whether both are numbers, or vectors that differ by a common factor."""
    if isinstance(value, Real) and isinstance(of, Real):
        return True
    size, other_size = magnitude(value), magnitude(of)
    if size is None or other_size is None or np.shape(value) != np.shape(of):
        return False
    return np.allclose(np.multiply(value, other_size), np.multiply(of, size), rtol=1e-6, atol=0)


def neighbours(params: Sequence[dict[str, Any]], index: int, names: Sequence[str]) -> list[int]:
    """The candidates that differ from the one at `index` only in the size of those `names`."""
    centre = params[index]
    return [
        position
        for position, candidate in enumerate(params)
        if candidate.keys() == centre.keys()
        and all(
            (_is_multiple if name in names else same)(value, centre[name])
            for name, value in candidate.items()
        )
    ]


def edge_reached(params: Sequence[dict[str, Any]], scores: Floats, best: int, name: str) -> str:
    """Says which end of a parameter's values the best has, if the score is still rising there."""
    if not (chosen := magnitude(params[best].get(name))):  # nothing lies beyond 0
        return ""
    line = {np.mean(params[i][name]): scores[i] for i in neighbours(params, best, [name])}
    values = sorted(line)
    if len(values) < 3:
        return ""
    for end, (edge, inner) in ("smallest", values[:2]), ("largest", values[:-3:-1]):
        if chosen == edge and line[edge] > line[inner] + _PLATEAU * abs(line[edge]):
            return end
    return ""
