"""The parts of the searches' docstrings that all three have."""

from .._utils.docstrings import fill_docstring

with_search_docs = fill_docstring(
    estimator="""estimator : estimator
        A :class:`KernelMarginClassifier`, a :class:`KernelMarginRegressor`, or a Pipeline that
        ends in one.""",
    options="""refit : bool, default=True
        Whether to fit the best candidate, so that the search can predict.
    rule : {"best", "one_se"}, default="best"
        Take the best score, with ties going to the larger lam; or the largest lam within one
        standard error of it, the other parameters staying those of the best.
    n_jobs : int or None, default=None
        The number of joblib workers. Without any, the search still uses all threads. A walk
        takes one step after another, so its workers share out the folds.
    verbose : bool, default=False
        Whether to show a progress bar.""",
    attributes="""best_estimator_ : estimator
        The refitted winner. The search passes on its methods and its fitted attributes, such as
        ``support_``, ``margin_errors_`` and ``loo_margin_error_``. With ``n_basis`` and no
        ``random_state``, it holds the seed that the search drew for all of its fits.
    best_params_ : dict
        Its parameters.
    best_lam_ : float
        Its lam.
    best_score_ : float
        Its score; greater is better.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict of ndarray
        As in GridSearchCV, plus ``sem_test_score``, the standard error of the mean. Without
        folds, ``std_test_score`` is the spread over rows, from which a single split gets its
        standard error too. A candidate that fails scores NaN. A walk lists the candidates that it
        scored on all rows.""",
)
