"""What the layers above may ask of a machine. Only this package reads its private members."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing

from .._kernels import Kernel
from .._model import Fit, LeftOutRows, Margins, Model, Targets, Training, fit_model
from .._solvers import StackPath
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import Note
from .._utils.leave_out import LeaveOut
from .inputs import check_rows, check_weights
from .kernels import detached, resolve_kernel
from .machine import KernelMachine, collected_fits


def machine_in(estimator: BaseEstimator) -> KernelMachine | None:
    """The estimator itself if it is a machine, or the machine that a fitted drop-in holds."""
    machine = vars(estimator).get("_machine_", estimator)
    return machine if isinstance(machine, KernelMachine) else None


def model_of(machine: KernelMachine) -> Model:
    return machine._model()


def margins_of(machine: KernelMachine) -> Margins:
    return machine._margins()


def store(machine: KernelMachine, fit: Fit) -> None:
    machine._store(fit)


def replace_kernel(machine: KernelMachine, function: Any) -> None:
    """Give a fitted machine another callable, which has the same values as the one that it has."""
    machine.kernel, machine._kernel_["function"] = function, detached(function)


def share_kernel(machine: KernelMachine, other: KernelMachine) -> None:
    """Have a fitted machine keep the other's arrays, where its kernel's parameters equal them."""
    for own, theirs in (vars(machine), vars(other)), (machine._kernel_, other._kernel_):
        for name in own.keys() & {"gamma", "gamma_", "linear_weight"}:
            if isinstance(own[name], np.ndarray) and np.array_equal(own[name], theirs[name]):
                own[name] = theirs[name]


def check_new(estimator: BaseEstimator, X: Any) -> Matrix:
    """New rows as the model of a fitted machine or drop-in takes them."""
    machine = machine_in(estimator)
    assert machine is not None
    return check_rows(estimator, X, machine._kernel_["function"], reset=False)


def check_y(machine: KernelMachine, y: Any, n_rows: int) -> Floats:
    return machine._check_targets(y, n_rows)


def check_data(
    machine: KernelMachine, X: Any, y: Any, weight: Any
) -> tuple[Matrix, Floats, Floats]:
    """X, y and the weights as the machine's `fit` would take them, or its error."""
    return clone(machine)._validate(X, y, weight)


def kernel_of(machine: KernelMachine, X: Any, weight: Any = None) -> tuple[Kernel, Matrix]:
    """The kernel that a fit on X would use, and X as that kernel takes it."""
    machine._check_parameters()
    X = check_rows(clone(machine), X, machine.kernel, reset=True)
    return resolve_kernel(machine._given_kernel(), X, check_weights(weight, X.shape[0])), X


def targets_of(machine: KernelMachine, y: Floats, weight: Any) -> Targets:
    """The checked y as the machine would pose it, without a fit or a look at X.

    The result holds the loss that the parameters mean, the spread of y, each row's weight times
    that of its class, and in its readout the classes and their weights.
    """
    machine._check_parameters()
    return machine._encode(y, check_weights(weight, len(y)))


def training_of(
    machine: KernelMachine, X: Matrix, y: Floats, weight: Floats, groups: Any = None
) -> Training:
    """The problem that the machine poses for data that has been checked."""
    machine._check_parameters()
    return machine._prepare(X, y, weight, groups)


def has_own_fit(machine: KernelMachine) -> bool:
    return type(machine).fit is not KernelMachine.fit


def groups_argument(machine: BaseEstimator, groups: Any) -> dict[str, Any]:
    """The keyword that gives `groups` to the machine's `fit`, which in a subclass may lack it."""
    is_by_rows = isinstance(groups, LeaveOut) and groups.labels is None
    is_subclass = isinstance(machine, KernelMachine) and has_own_fit(machine)
    if groups is None or (is_by_rows and is_subclass):
        return {}  # a subclass may have a use of its own for that name
    parameters = inspect.signature(machine.fit).parameters.values()
    if any(each.name == "groups" or each.kind is each.VAR_KEYWORD for each in parameters):
        return {"groups": groups}
    if is_by_rows:
        return {}
    raise TypeError(
        f"{type(machine).__name__}.fit must take groups, and pass them to its base class's fit."
    )


def call_fit(
    machine: KernelMachine, X: Any, y: Any, weight: Floats | None, groups: Any = None
) -> None:
    """A subclass's `fit` need not take weights, so they are passed only if there are any."""
    weighted = {} if weight is None else {"sample_weight": weight}
    machine.fit(X, y, **weighted, **groups_argument(machine, groups))


@contextmanager
def held_notes(machine: KernelMachine) -> Iterator[list[Note]]:
    """A list that ends up with the warnings of the machine's last fit, which are not raised."""
    notes: list[Note] = []
    with collected_fits(machine) as fits:
        yield notes
    notes += fits[-1].notes if fits else ()


class MachinePath:
    """Fits one machine at `length` values of lam, which share the kernel and warm starts.

    If a subclass overrides `fit`, nothing is shared: each lam goes through that method. Unless it
    `calibrates`, the machine goes without its leave-one-out attributes and intervals.
    """

    def __init__(
        self,
        machine: KernelMachine,
        X: Any,
        y: Floats,
        weight: Floats | None,
        groups: Any = None,
        length: int = 1,
        calibrates: bool = True,
    ) -> None:
        self.machine, self._data, self._solver = machine, (X, y, weight, groups), StackPath(length)
        self._training, self._calibrates = None, calibrates
        if not has_own_fit(machine):
            machine._check_parameters()
            self._training = machine._prepare(*machine._validate(X, y, weight), groups)

    def fit(self, lam: float) -> Fit:
        """The fit, which the machine then holds. Its notes are not raised as warnings."""
        self.machine.lam = lam
        if self._training is not None:
            fit = fit_model(self._training, lam, self._solver)
            self.machine._store(fit if self._calibrates else replace(fit, left_out=None))
            return fit
        with collected_fits(self.machine) as fits:
            call_fit(self.machine, *copy.deepcopy(self._data))  # it may work in place
        if not fits:
            raise TypeError(f"{type(self.machine).__name__}.fit must call its base class's fit.")
        return fits[-1]


def left_out_view(machine: KernelMachine, fit: Fit, rows: Indices) -> KernelMachine:
    """A copy of a fitted machine whose methods answer for `rows` with leave-one-out values."""
    assert fit.left_out is not None
    values, leverage = fit.left_out.values, fit.left_out.leverage
    X = fit.training.X if len(rows) == len(values) else _safe_indexing(fit.training.X, rows)
    left_out = LeftOutRows(X, values[rows], None if leverage is None else leverage[rows])
    view = copy.copy(machine)
    view._store(replace(fit, model=replace(fit.model, left_out=left_out)))
    return view
