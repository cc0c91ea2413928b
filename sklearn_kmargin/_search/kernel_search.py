"""Selection by prediction error, from leave-one-out values or real folds."""

import inspect
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from .._utils.arrays import Floats
from .._utils.checks import warn
from .._utils.saving import keep_arguments, public
from .base import PathSearch
from .criteria import Criterion, Scorer, SquaredLoss
from .docstrings import with_search_docs
from .engine import Engine
from .grids import Grid
from .metadata import Metadata


def _takes_weights(scoring: Any) -> bool:
    if not callable(scoring):
        return True
    parameters = inspect.signature(scoring).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


@public("sklearn_kmargin")
@with_search_docs
class KernelSearchCV(PathSearch):
    """Choose the candidate whose leave-one-out predictions score best, at one fit each.

    The predictions are pooled and scored together, so R squared and the area under the ROC curve
    work too. They are approximate. A given grid uses those of ``loo="approx"``, which needs a dense
    matrix of the support vectors; beyond 2,000 rows only for the candidates that may win, and
    ``"local"`` for those that are clearly behind. A walk, or an estimator with ``loo="local"``,
    uses local values throughout, which work at any size.

    Parameters
    ----------
    <estimator>
    param_grid : dict, list of dicts or None, default=None
        None walks to the best lam, to the best width if the kernel has one (by a common factor,
        if gamma is an array), and to a narrower tube if epsilon is ``"scale"``. The walk finds its
        way on samples of the rows, confirms a few candidates on all of them, and leaves the usual
        range while the score clearly improves. It ends at a local optimum, which a whole grid may
        beat slightly. With the same data in the same order it always takes the same way.

        A grid is as in GridSearchCV, and is evaluated whole, up to a million candidates. If it has
        no lam, it gets 1e-3 to 1e2 in half decades, moved with the scale of the kernel, the
        target and the weights where the cost needs it.
    scoring : str, callable or None, default=None
        One of scikit-learn's scorers. None is minus the squared loss: of decision values clipped
        to [-1, 1] for classes, and of predictions for targets. A quantile is scored by its own
        loss, and a Tweedie cost by its deviance: the estimator's, if the grid has several. This
        score carries the estimator's class weights, and measures each of several targets in units
        of its own spread. If the cost is robust, such as the absolute error, it passes over targets
        more than ten spreads from the centre. With ``cv=None``, a callable gets the kernel machine
        and the rows as that sees them, and its predictions for those rows are the left-out ones.
    cv : int, splitter, iterable or None, default=None
        None means leave-one-out, or with `groups` leave-one-group-out, with standard errors by
        group. Otherwise real folds are used, as in GridSearchCV.
    <options>

    Attributes
    ----------
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin import KernelMarginClassifier, KernelSearchCV
    >>> search = KernelSearchCV(KernelMarginClassifier()).fit(*load_iris(return_X_y=True))
    >>> sorted(search.best_params_)
    ['gamma', 'lam']
    """

    _leaves_out_groups = True

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        cv: Any = None,
        refit: bool = True,
        rule: str = "best",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        keep_arguments(self, locals())

    def _scorer(self) -> Any:
        if self.scoring is None:
            return None
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError(f"scoring must be one name or callable, or None; got {self.scoring!r}.")
        return check_scoring(self.estimator, self.scoring)

    def _criterion(self, engine: Engine) -> Criterion:
        how = engine.holds_out, self.param_grid is None
        if self.scoring is None:
            return SquaredLoss(*how)
        return Scorer(
            *how,
            scorer=self._scorer(),
            needs_raw_rows=not isinstance(self.scoring, str),
            needs_spread=len(engine.folds) == 1,
        )

    def _review_grid(self, grid: Grid, y: Any) -> None:
        # A scorer's repr is the only public record of the method that it calls.
        needs_probabilities = "response_method='predict_proba'" in repr(self._scorer())
        if needs_probabilities and not any(hasattr(e, "predict_proba") for e in grid.estimators()):
            raise ValueError(
                f"scoring={self.scoring!r} needs predict_proba, which no candidate has. Give the "
                'classifier probability=True or loss="log_loss".'
            )

    def _search(self, X: Any, rows: Any, y: Floats, metadata: Metadata) -> None:
        if "sample_weight" in metadata.scoring and not _takes_weights(self.scoring):
            warn("scoring takes no sample_weight, so the fits are weighted but the scores are not.")
            metadata = metadata._replace(scoring={})
        super()._search(X, rows, y, metadata)

    @property
    def _score_name(self) -> str:  # type: ignore[override]
        if self.scoring is None:
            return "Negative loss"
        name = getattr(self.scoring, "__name__", self.scoring)
        if not isinstance(name, str) or not name.isidentifier():
            return "Score"
        return name.replace("neg_", "negative_").replace("_", " ").capitalize()
