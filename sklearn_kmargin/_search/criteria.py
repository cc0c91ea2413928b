"""How each search scores one fitted candidate. Greater is better."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing, indexable

from .._estimators import KernelMachine
from .._estimators.access import check_new, has_own_fit, left_out_view
from .._estimators.inputs import check_weights
from .._model import ClassReadout, Fit
from .._model.notes import tube_width
from .._utils.arrays import Floats, Indices, Matrix
from ..losses import Hinge, Pinball
from .metadata import Metadata
from .scores import Score, from_jackknife, mean_of, share_of

_JACKKNIFE_PARTS = 10
# No walk goes on for a smaller share of the loss than this.
_MIN_GAIN = 0.003


@dataclass
class Trial:
    """A path's machine, which is fitted for one lam after another, and the rows to score it on."""

    machine: KernelMachine
    X: Any  # as the machine sees it
    y: Floats
    metadata: Metadata
    estimator: BaseEstimator  # the machine with its Pipeline
    X_raw: Any  # as that sees it, if the criterion needs it

    @cached_property
    def weight(self) -> Floats:
        return check_weights(self.metadata.scoring.get("sample_weight"), len(self.y))

    @cached_property
    def rows(self) -> Matrix:
        return check_new(self.machine, self.X)

    @cached_property
    def jackknife(self) -> list[Indices]:
        """The rows without each of a few parts in turn: of whole groups, or with like targets."""
        if (groups := self.metadata.labels) is None:
            places = np.lexsort(np.atleast_2d(self.y.T)).argsort()
        else:
            places = np.unique(groups, return_inverse=True)[1]
        part = places % _JACKKNIFE_PARTS
        return [np.flatnonzero(part != dropped) for dropped in range(part.max() + 1)]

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
        has_pairs = is_classifier(machine) and model.expansion.layout.n_outputs > 1
        if has_own_fit(machine) and not has_pairs:
            # Its fit may have transformed X or y, which only its own methods can undo.
            machine = machine if held_out else self.left_out_view(fit, np.arange(len(self.y)))
            method = "decision_function" if is_classifier(machine) else "predict"
            values = getattr(machine, method)(self.X).reshape(len(self.y), -1)
            values = model.loss._link.to_raw(values)
        elif held_out or fit.left_out is None:
            values = model.evaluate(self.rows)
        else:
            values = fit.left_out.values
        return model.readout.own_values(values, self.y)

    def mean_cost(self, costs: Floats) -> Score:
        """Minus the mean of costs that have a row for each row, and a column for each problem."""
        scores = -costs.mean(axis=1) * self.metadata.weighting.by_class(self.y)
        return mean_of(scores, self.weight, self.metadata.labels)


@dataclass
class Criterion(ABC):
    """`held_out` says whether the trial's rows are new to the model, or its own."""

    held_out: bool
    is_local: bool = False
    # Whether the Pipeline's earlier steps must run again for the score, as for a caller's scorer.
    needs_raw_rows: bool = False

    def overrides(self, machine: KernelMachine) -> dict[str, Any]:
        """Parameters that switch off what the score does not need, and switch on what it does."""
        return {"loo": None, "probability": False} if is_classifier(machine) else {"loo": None}

    def _loo(self, machine: KernelMachine) -> dict[str, Any]:
        return {"loo": "local" if self.is_local or machine.loo == "local" else "approx"}

    @abstractmethod
    def score(self, trial: Trial, fit: Fit) -> Score: ...


class MarginErrors(Criterion):
    def score(self, trial: Trial, fit: Fit) -> Score:
        if self.held_out:
            rate = trial.machine.margin_error(trial.X, trial.y, trial.weight)
            return share_of(rate, trial.weight)
        weight = check_weights(trial.metadata.weight, trial.metadata.n_rows)
        return share_of(fit.margins.loo_rate, weight)


class SquaredLoss(Criterion):
    """Clipped to [-1, 1] for classes, which is steadier than the error rate and agrees with it.

    A quantile is scored by its own cost, and costs with the log link by their deviance.
    """

    def overrides(self, machine: KernelMachine) -> dict[str, Any]:
        return super().overrides(machine) | ({} if self.held_out else self._loo(machine))

    def score(self, trial: Trial, fit: Fit) -> Score:
        loss, readout, targets = fit.model.loss, fit.model.readout, fit.training.targets
        y, values = trial.own_values(fit, self.held_out)
        if isinstance(readout, ClassReadout):
            values = values.clip(-1, 1)
        elif has_own_fit(trial.machine):
            values = readout.link.to_target(values)
        else:
            values = readout.predictions(values).reshape(values.shape)
        weighting = trial.metadata.weighting
        is_quantile = any(isinstance(term, Pinball) for term, _ in loss._terms())
        cost = partial(weighting.costs, loss) if is_quantile else weighting.squares
        costs = cost(y, values)
        score = trial.mean_cost(self._by_row(costs) if isinstance(readout, ClassReadout) else costs)

        def cost_of(miss: float | Floats) -> float:
            centre = np.atleast_2d(targets.centre)
            return float(cost(*map(loss._link.to_target, (centre, centre + miss))).mean())

        # Once residuals are down to the solver's tolerance, a smaller loss is of no use.
        resolution = cost_of(fit.training.options.tol * targets.scale / 2)
        tube = cost_of(np.array([tube_width(each.loss) for each in targets.columns or [targets]]))
        return score._replace(
            min_gain=max(-_MIN_GAIN * score.mean, resolution),
            tube_share=math.sqrt(tube / -score.mean) if score.mean else 0.0,
        )

    def _by_row(self, costs: Floats) -> Floats:
        return costs


@dataclass
class Guide(SquaredLoss):
    """The squared loss as a walk steers by it, where it is not the score that is reported.

    A row is misclassified by its closest rival, so of several pairs of classes the worst counts.
    The mean over many pairs is mostly that of the easy ones, and prefers too wide a kernel.
    """

    is_local: bool = True

    def _by_row(self, costs: Floats) -> Floats:
        return costs.max(axis=1, keepdims=True)


class ClippedLoss(Criterion):
    """The model's own cost, at predictions clipped to where that cost has its minima."""

    def score(self, trial: Trial, fit: Fit) -> Score:
        loss, readout, (y, values) = fit.model.loss, fit.model.readout, trial.own_values(fit, True)
        if not isinstance(readout, ClassReadout):
            values = readout.link.to_target(values)
            values = values if has_own_fit(trial.machine) else values.clip(*readout.target_range)
        elif loss.derivative(np.ones(1), np.full(1, 1 + 1e-9))[0] >= 0:  # not so for log loss
            values = values.clip(-1, 1)
            if np.isinf(loss.value(np.ones(1), np.zeros(1))[0]):
                loss = Hinge()  # a hard margin would give every candidate an infinite cost
        return trial.mean_cost(trial.metadata.weighting.costs(loss, y, values))


@dataclass(kw_only=True)
class Scorer(Criterion):
    """Any of scikit-learn's scorers. Leave-one-out values are pooled and scored together."""

    scorer: Callable[..., float]
    needs_spread: bool

    def overrides(self, machine: KernelMachine) -> dict[str, Any]:
        if not self.held_out:
            return self._loo(machine)
        may_use_loo = self.needs_raw_rows or getattr(machine, "probability", False)
        return {} if may_use_loo else {"loo": None}

    def score(self, trial: Trial, fit: Fit) -> Score:
        n = len(trial.y)
        mean = self._on_rows(trial, fit, np.arange(n))
        if not self.needs_spread:
            return Score(mean)
        return from_jackknife(mean, self._jackknife(trial, fit) if math.isfinite(mean) else [], n)

    def _jackknife(self, trial: Trial, fit: Fit) -> list[float]:
        try:
            # The score of all rows has passed these checks.
            with config_context(assume_finite=True, skip_parameter_validation=True):
                return [self._on_rows(trial, fit, rows) for rows in trial.jackknife]
        except (ValueError, ZeroDivisionError):  # a class, or all weight, was in one group
            return []

    def _on_rows(self, trial: Trial, fit: Fit, rows: Indices) -> float:
        if not self.held_out:
            subject, X = trial.left_out_view(fit, rows), trial.X
        elif self.needs_raw_rows:
            subject, X = trial.estimator, trial.X_raw
        else:
            subject, X = trial.machine, trial.X
        X = X if len(rows) == len(trial.y) else _safe_indexing(indexable(X)[0], rows)
        return float(self.scorer(subject, X, trial.y[rows], **trial.metadata.take(rows).scoring))
