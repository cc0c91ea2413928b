"""How each search scores one fitted candidate. Greater is better."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing

from .._estimators import KernelMachine
from .._estimators.access import check_new, has_own_fit, left_out_view
from .._estimators.inputs import check_weights
from .._model import ClassReadout, Fit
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

    machine: KernelMachine
    X: Any  # as the machine sees it
    y: Floats
    metadata: Metadata
    estimator: BaseEstimator  # the machine with its Pipeline
    X_raw: Any  # as that sees it, if the judge needs it

    @cached_property
    def weight(self) -> Floats:
        return check_weights(self.metadata.scoring.get("sample_weight"), len(self.y))

    @cached_property
    def rows(self) -> Matrix:
        return check_new(self.machine, self.X)

    @cached_property
    def jackknife(self) -> list[Indices]:
        """The rows without each of a few groups in turn. The groups have like targets."""
        n_groups = min(len(self.y), _JACKKNIFE_GROUPS)
        group = np.argsort(np.argsort(self.y, kind="stable")) % n_groups
        return [np.flatnonzero(group != dropped) for dropped in range(n_groups)]

    def left_out_view(self, fit: Fit, rows: Indices) -> KernelMachine:
        if len(fit.training.targets.y) != len(self.y):
            raise ValueError(
                f"{type(self.machine).__name__}.fit adds or drops rows, so its leave-one-out "
                "values are not those of the search's rows. Use cv=5."
            )
        return left_out_view(self.machine, fit, rows)

    def own_values(self, fit: Fit, held_out: bool) -> tuple[Floats, Floats]:
        """Each row's targets and raw values in the problems that it takes part in."""
        machine, model = self.machine, fit.model
        if has_own_fit(machine) and model.expansion.layout.n_outputs == 1:
            # Its fit may have transformed X or y, which only its own methods can undo.
            machine = machine if held_out else self.left_out_view(fit, np.arange(len(self.y)))
            method = "decision_function" if is_classifier(machine) else "predict"
            values = getattr(machine, method)(self.X)[:, None]
        elif held_out or fit.left_out is None:
            values = model.evaluate(self.rows)
        else:
            values = fit.left_out.values
        return model.readout.own_values(values, self.y)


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

    def overrides(self, machine: KernelMachine) -> dict[str, Any]:
        """Parameters that switch off what the score does not need, and switch on what it does."""
        return {"loo": None, "probability": False} if is_classifier(machine) else {"loo": None}

    @abstractmethod
    def score(self, trial: Trial, fit: Fit) -> Score: ...


class MarginErrors(Judge):
    def score(self, trial: Trial, fit: Fit) -> Score:
        if self.held_out:
            return Score(-trial.machine.margin_error(trial.X, trial.y, trial.weight))
        rate = fit.margins.loo_rate
        std = math.sqrt(rate * (1 - rate))
        weight = check_weights(trial.metadata.weight, trial.metadata.n_rows)
        return Score(-rate, std, std / math.sqrt(_effective_rows(weight)))


class SquaredLoss(Judge):
    """Clipped to [-1, 1] for classes, which is steadier than the error rate and agrees with it."""

    def overrides(self, machine: KernelMachine) -> dict[str, Any]:
        return super().overrides(machine) | {"loo": None if self.held_out else "approx"}

    def score(self, trial: Trial, fit: Fit) -> Score:
        loss, readout, (y, values) = (
            fit.model.loss,
            fit.model.readout,
            trial.own_values(fit, self.held_out),
        )
        if isinstance(readout, ClassReadout):
            values = values.clip(-1, 1)
        elif not has_own_fit(trial.machine):
            values = readout.predictions(values)[:, None]
        is_quantile = any(isinstance(term, Pinball) for term, _ in loss._terms())
        costs = loss.value(y, values) if is_quantile else (y - values) ** 2
        return _mean_of(-costs.mean(axis=1), trial.weight)


class ClippedLoss(Judge):
    """The model's own cost, at predictions clipped to where that cost has its minima."""

    def score(self, trial: Trial, fit: Fit) -> Score:
        loss, readout, (y, values) = fit.model.loss, fit.model.readout, trial.own_values(fit, True)
        if not isinstance(readout, ClassReadout):
            values = values if has_own_fit(trial.machine) else values.clip(*readout.target_range)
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

    def overrides(self, machine: KernelMachine) -> dict[str, Any]:
        if not self.held_out:
            return {"loo": "approx"}
        may_use_loo = self.needs_raw_rows or getattr(machine, "probability", False)
        return {} if may_use_loo else {"loo": None}

    def score(self, trial: Trial, fit: Fit) -> Score:
        if self.held_out:
            subject = trial.estimator if self.needs_raw_rows else trial.machine
            X = trial.X_raw if self.needs_raw_rows else trial.X
            return Score(float(self.scorer(subject, X, trial.y, **trial.metadata.scoring)))
        n = len(trial.y)
        mean = self._pooled(trial, fit, np.arange(n))
        sem = self._standard_error(trial, fit) if math.isfinite(mean) else math.nan
        return Score(mean, sem * math.sqrt(n), sem)

    def _standard_error(self, trial: Trial, fit: Fit) -> float:
        try:
            # The score of all rows has passed these checks.
            with config_context(assume_finite=True, skip_parameter_validation=True):
                scores = [self._pooled(trial, fit, rows) for rows in trial.jackknife]
        except (ValueError, ZeroDivisionError):  # a class, or all weight, was in one group
            return math.nan
        return float(np.std(scores)) * math.sqrt(len(scores) - 1)

    def _pooled(self, trial: Trial, fit: Fit, rows: Indices) -> float:
        view, X = trial.left_out_view(fit, rows), _safe_indexing(trial.X, rows)
        return float(self.scorer(view, X, trial.y[rows], **trial.metadata.take(rows).scoring))
