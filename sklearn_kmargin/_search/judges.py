"""How each search scores one fitted candidate. Greater is better."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from .._estimators.inputs import check_weights
from .._utils.arrays import Floats, Indices, Matrix
from ..losses import Hinge, Pinball
from .metadata import Metadata

_JACKKNIFE_GROUPS = 10


class Score(NamedTuple):
    mean: float
    std: float = 0.0  # over the rows
    sem: float = 0.0


@dataclass
class Trial:
    """A path's machine, which is fitted for one lam after another, and the rows to score it on."""

    model: Any
    X: Any  # as the machine sees it
    y: Floats
    metadata: Metadata
    estimator: Any  # the machine with its Pipeline
    X_raw: Any  # as that sees it, if the judge needs it

    @cached_property
    def weight(self) -> Floats:
        return check_weights(self.metadata.scoring.get("sample_weight"), len(self.y))

    @cached_property
    def rows(self) -> Matrix:
        return self.model._check_new(self.X)

    @cached_property
    def jackknife(self) -> list[Indices]:
        """The rows without each of a few groups in turn. The groups have like targets."""
        n_groups = min(len(self.y), _JACKKNIFE_GROUPS)
        group = np.argsort(np.argsort(self.y, kind="stable")) % n_groups
        return [np.flatnonzero(group != dropped) for dropped in range(n_groups)]

    def own_tasks(self, left_out: Floats | None = None) -> tuple[Floats, Floats]:
        values = self.model._evaluate(self.rows, single=False) if left_out is None else left_out
        return self.model._own_tasks(values, self.y)


def _effective_rows(weight: Floats) -> float:
    return float(1 / np.sum((weight / weight.sum()) ** 2))


def _mean_of(scores: Floats, weight: Floats) -> Score:
    mean = float(np.average(scores, weights=weight))
    std = math.sqrt(np.average((scores - mean) ** 2, weights=weight))
    return Score(mean, std, std / math.sqrt(_effective_rows(weight)))


class Judge(ABC):
    """`held_out` says whether the trial's rows are new to the model, or its own."""

    needs_raw_rows = False

    def __init__(self, held_out: bool) -> None:
        self.held_out = held_out

    def overrides(self, model: Any) -> dict[str, Any]:
        """Parameters that switch off what the score does not need, and switch on what it does."""
        return {"loo": None, "probability": False} if is_classifier(model) else {"loo": None}

    @abstractmethod
    def score(self, trial: Trial, left_out: Floats | None) -> Score: ...


class MarginErrors(Judge):
    def score(self, trial: Trial, left_out: Floats | None) -> Score:
        if self.held_out:
            return Score(-trial.model._margin_error(trial.rows, trial.y, trial.weight))
        rate = trial.model.loo_margin_error_
        std = math.sqrt(rate * (1 - rate))
        weight = check_weights(trial.metadata.weight, trial.metadata.n_rows)
        return Score(-rate, std, std / math.sqrt(_effective_rows(weight)))


class SquaredLoss(Judge):
    """Clipped to [-1, 1] for classes, which is steadier than the error rate and agrees with it."""

    def overrides(self, model: Any) -> dict[str, Any]:
        return super().overrides(model) | {"loo": None if self.held_out else "approx"}

    def score(self, trial: Trial, left_out: Floats | None) -> Score:
        model, (y, values) = trial.model, trial.own_tasks(left_out)
        values = values.clip(-1, 1) if is_classifier(model) else model._clipped(values)[:, None]
        is_quantile = any(isinstance(term, Pinball) for term, _ in model.loss_._terms())
        costs = model.loss_.value(y, values) if is_quantile else (y - values) ** 2
        return _mean_of(-costs.mean(axis=1), trial.weight)


class ClippedLoss(Judge):
    """The model's own cost, at predictions clipped to where that cost has its minima."""

    def score(self, trial: Trial, left_out: Floats | None) -> Score:
        model, (y, values) = trial.model, trial.own_tasks()
        loss = model.loss_
        if not is_classifier(model):
            values = values.clip(*model._target_range_)
        elif loss.derivative(np.ones(1), np.full(1, 1 + 1e-9))[0] >= 0:  # not so for log loss
            values = values.clip(-1, 1)
            if np.isinf(loss.value(np.ones(1), np.zeros(1))[0]):
                loss = Hinge()  # a hard margin would give every candidate an infinite cost
        return _mean_of(-loss.value(y, values).mean(axis=1), trial.weight)


class Scorer(Judge):
    """Any of scikit-learn's scorers. Leave-one-out values are pooled and scored together."""

    def __init__(self, held_out: bool, scorer: Callable[..., float], is_named: bool) -> None:
        super().__init__(held_out)
        self.scorer = scorer
        # A named scorer only predicts, so the Pipeline's earlier steps need not run again.
        self.needs_raw_rows = not is_named

    def overrides(self, model: Any) -> dict[str, Any]:
        if not self.held_out:
            return {"loo": "approx"}
        may_use_loo = self.needs_raw_rows or getattr(model, "probability", False)
        return {} if may_use_loo else {"loo": None}

    def score(self, trial: Trial, left_out: Floats | None) -> Score:
        if self.held_out:
            subject = trial.estimator if self.needs_raw_rows else trial.model
            X = trial.X_raw if self.needs_raw_rows else trial.X
            return Score(float(self.scorer(subject, X, trial.y, **trial.metadata.scoring)))
        assert left_out is not None
        n = len(left_out)
        mean = self._pooled(trial, left_out, np.arange(n))
        sem = self._standard_error(trial, left_out) if math.isfinite(mean) else math.nan
        return Score(mean, sem * math.sqrt(n), sem)

    def _standard_error(self, trial: Trial, left_out: Floats) -> float:
        try:
            # The score of all rows has passed these checks.
            with config_context(assume_finite=True, skip_parameter_validation=True):
                scores = [self._pooled(trial, left_out, rows) for rows in trial.jackknife]
        except (ValueError, ZeroDivisionError):  # a class, or all weight, was in one group
            return math.nan
        return float(np.std(scores)) * math.sqrt(len(scores) - 1)

    def _pooled(self, trial: Trial, left_out: Floats, rows: Indices) -> float:
        """Score a twin of the model that answers with the leave-one-out values of `rows`."""

        def answer(X: Any, single: bool = True, finish: Any = None) -> Floats:
            if X.shape[0] != len(rows):
                raise ValueError("With cv=None a scorer may predict only the rows it is given.")
            return left_out[rows] if finish is None else finish(left_out[rows])

        twin = copy.copy(trial.model)
        twin._evaluate = answer
        X, y = _safe_indexing(trial.X, rows), trial.y[rows]
        return float(self.scorer(twin, X, y, **trial.metadata.take(rows).scoring))
