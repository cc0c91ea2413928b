"""Which solver runs, and why. It asks what the cost can do and what shape the problem has."""

import math
from enum import Enum, auto
from typing import NamedTuple

from .._kernels import BasisFeatures, Gram
from .._utils.arrays import Indices, largest
from .._utils.memory import fits_in_memory
from .._utils.threads import memory_share
from .dual.decomposition import LARGE_BLOCK
from .problem import Costs, Problem, Settings, is_ridge

SOLVER_NAMES = ("auto", "dual", "primal")

# Up to here a factorisation is faster than iterations that gain three digits on a cheap kernel.
_DENSE_ROWS = 2000
# For one target, conjugate gradients repay their preconditioner from this size and tolerance on.
_ITERATIVE_ROWS, _ITERATIVE_TOL = 8000, 1e-5
# Under a ridge below this share of the kernel's diagonal, decomposition crawls at any size.
_STIFF_RIDGE = 5e-5
# Beyond this an eigendecomposition holds up Ctrl-C. It costs as much as a few factorisations.
_SPECTRAL_ROWS, SPECTRAL_LAMS = 1200, 4
# With few rows, or few for each feature, the dual problem is well enough conditioned.
_FEW_ROWS, _ROWS_PER_FEATURE = 1000, 2.2
# An interior step needs the Hessian of all rows, where Newton's needs that of the rows at a kink.
# That is affordable with this few features, or this few rows for each.
_INTERIOR_FEATURES, _INTERIOR_ROWS_PER_FEATURE = 64, 50
# A block of its own repays the Python around it from this many rows on, and float32 reaches this
# tolerance. With so little work to spend on each problem, none would be solved to rounding.
_BLOCK_ROWS, _SINGLE_TOL, _LITTLE_WORK = 100, 3e-4, 5e7
# A batch on one matrix stores the whole Gram matrix, and solves each problem to rounding.
BATCH_ROWS, _BATCH_PROBLEM_ROWS, _LONE_ROWS = 4096, 700, 300


class Method(Enum):
    BATCH_ON_MATRIX = auto()
    BATCH_OF_BLOCKS = auto()
    DECOMPOSITION = auto()
    COORDINATE_DESCENT = auto()
    NEWTON_IN_ROWS = auto()
    NEWTON_IN_FEATURES = auto()
    INTERIOR_POINT = auto()
    CHOLESKY = auto()
    NORMAL_EQUATIONS = auto()
    CONJUGATE_GRADIENTS = auto()
    SPECTRUM = auto()


class Plan(NamedTuple):
    method: Method
    reason: str
    fallback: "Plan | None" = None  # tried as well if the method does not reach tol
    max_iter: int | None = None  # after which the fallback would have been cheaper


def plan(problem: Problem, settings: Settings, *, n_targets: int = 1, n_lams: int = 1) -> Plan:
    """The plan for one problem, which may be among several targets or on a path of `n_lams`."""
    general, gram, n = _for_any_cost(problem, settings), problem.gram, len(problem.y)
    if settings.solver != "auto" or not is_ridge(problem.box):
        return general
    ridge = for_ridge(problem, settings)._replace(fallback=general)
    if n_targets > 1:
        return ridge
    if gram.features is not None:
        return general
    if n_lams >= SPECTRAL_LAMS and n <= _SPECTRAL_ROWS and 40 * n * n <= settings.cache_bytes:
        return Plan(Method.SPECTRUM, "one eigendecomposition serves every lam")
    # Otherwise decomposition may stop at tol, and sooner.
    if ridge.method is Method.CHOLESKY:
        is_faster = settings.with_leverage or n**3 / 3 <= settings.finish_work
    else:
        is_faster = n >= _ITERATIVE_ROWS and settings.tol <= _ITERATIVE_TOL * problem.scale
    assert problem.box is not None
    is_stiff = problem.box.ridge.mean() < _STIFF_RIDGE * gram.diagonal.mean()
    return ridge if is_faster or is_stiff or gram.linear_part is not None else general


def for_ridge(problem: Problem, settings: Settings) -> Plan:
    """The best way to solve the linear system of plain squared error."""
    n = len(problem.y)
    if _has_few_features(problem):
        return Plan(Method.NORMAL_EQUATIONS, "squared error, and fewer features than rows")
    if settings.with_leverage and fits_in_memory(9.0 * n * n / memory_share()):
        return Plan(Method.CHOLESKY, "squared error, and leave-one-out needs the factor anyway")
    digits = math.log10(max(problem.scale / settings.tol, 1e3))
    effort = digits / 3 * max(1, problem.gram.work_per_entry / 50)
    is_faster = n <= _DENSE_ROWS * math.sqrt(effort) or n**3 / 3 <= settings.finish_work
    if is_faster and 16 * n * n <= settings.cache_bytes * memory_share():
        return Plan(Method.CHOLESKY, "squared error on few rows")
    return Plan(Method.CONJUGATE_GRADIENTS, "squared error on too many rows for a factor")


def for_system(problem: Problem, settings: Settings, n_targets: int) -> Plan:
    """The same for `KernelRidge`, whose tiny alpha can make iterations dearer than any factor."""
    chosen, gram = for_ridge(problem, settings), problem.gram
    if chosen.method is not Method.CONJUGATE_GRADIENTS or not fits_in_memory(9.0 * gram.size**2):
        return chosen
    step_work = min(max(gram.work_per_entry, 50), 100) if gram.allows_single else 150
    affordable = int((gram.size - _DENSE_ROWS) / (step_work + 4 * n_targets))
    factor = Plan(Method.CHOLESKY, "the iterations have taken as long as a factor does")
    return chosen._replace(fallback=factor, max_iter=max(10, affordable))


def for_batch(
    stack: Costs, gram: Gram, lengths: Indices, settings: Settings, is_fresh: bool
) -> Plan | None:
    """The plan for problems of these lengths all at once, or None if each needs its own.

    `is_fresh` says that there is no earlier solution to start from, and no later one.
    """
    n, box = gram.size, stack.box
    if settings.solver == "primal" or box is None or isinstance(gram.features, BasisFeatures):
        return None
    is_to_tol = is_fresh and settings.finish_work < _LITTLE_WORK and not is_ridge(box)
    fits_a_block = lengths.max() <= min(LARGE_BLOCK, math.sqrt(settings.cache_bytes / 32))
    if (
        is_to_tol
        and fits_a_block
        and gram.allows_single
        and settings.tol >= _SINGLE_TOL * stack.scale
        and lengths.mean() >= _BLOCK_ROWS
    ):
        return Plan(Method.BATCH_OF_BLOCKS, "many problems, each of which one block holds")
    if n > BATCH_ROWS or 32 * n * n > settings.cache_bytes * memory_share():
        return None
    if len(lengths) > 1:
        is_small = lengths.max() <= _BATCH_PROBLEM_ROWS
    else:
        # Grid searches and feature selection make hundreds of small fits. The batch assumes
        # targets near unit size, and plain squared error has a faster solver of its own.
        has_unit_size = 1e-2 < stack.scale <= largest(stack.y) < 1e2
        is_small = is_fresh and n <= _LONE_ROWS and has_unit_size and not is_ridge(box)
    return (
        Plan(Method.BATCH_ON_MATRIX, "so few rows that Python would take the time")
        if is_small
        else None
    )


def _has_few_features(problem: Problem) -> bool:
    return problem.gram.features is not None and problem.gram.features.rank < len(problem.y)


def _has_a_limit(problem: Problem) -> bool:
    """Whether the dual is a quadratic with bounds, and not that of a hard margin."""
    return (box := problem.box) is not None and bool(box.is_bounded or box.ridge[0] > 0)


def _for_any_cost(problem: Problem, settings: Settings) -> Plan:
    features, n = problem.gram.features, len(problem.y)
    if problem.box is None and settings.solver == "dual":
        raise ValueError(
            f'solver="dual" cannot fit {problem.loss!r}: it takes costs that are piecewise linear '
            'or quadratic with a single margin. Use solver="primal" or "auto".'
        )
    if settings.solver == "dual":
        return Plan(Method.DECOMPOSITION, 'solver="dual"')
    if settings.solver == "primal":
        return _primal(problem, 'solver="primal"')
    if problem.box is None:
        return _primal(problem, "the cost's dual is no quadratic with bounds")
    dual = Plan(Method.DECOMPOSITION, "the cost's dual is a quadratic with bounds")
    if features is None or not _has_few_features(problem):
        if n > _FEW_ROWS and _has_a_limit(problem) and problem.gram.sparse_rows is not None:
            return Plan(Method.COORDINATE_DESCENT, "a dot product of many sparse rows")
        return dual
    if n > max(_FEW_ROWS, _ROWS_PER_FEATURE * features.rank):
        return _primal(problem, "many rows for each feature")
    reason = "weights stay accurate where the coefficients of the rows cancel"
    return dual._replace(fallback=_primal(problem, reason))


def _primal(problem: Problem, reason: str) -> Plan:
    features = problem.gram.features
    if features is None or not _has_few_features(problem):
        return Plan(Method.NEWTON_IN_ROWS, reason)
    rank, n = features.rank, len(problem.y)
    if _has_a_limit(problem) and (
        rank <= _INTERIOR_FEATURES or n <= _INTERIOR_ROWS_PER_FEATURE * rank
    ):
        return Plan(Method.INTERIOR_POINT, reason)
    return Plan(Method.NEWTON_IN_FEATURES, reason)
