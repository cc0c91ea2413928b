"""The parts of the estimators' docstrings that both have."""

from .._utils.docstrings import fill_docstring

with_shared_docs = fill_docstring(
    lam="""lam : float, default=1.0
        The weight of ``||f||^2 / 2`` against the *sum* of the costs: ``1 / C`` of SVC and SVR,
        and ``2 * alpha`` of KernelRidge.""",
    kernel="""kernel : str or callable, default="rbf"
        ``"rbf"``, ``"poly"``, ``"linear"``, ``"laplacian"``, ``"sigmoid"``, ``"cosine"`` or
        ``"chi2"`` in scikit-learn's formulas; ``"matern12"``, ``"matern32"`` or ``"matern52"``,
        which are its ``Matern`` with ``length_scale = (2 * gamma) ** -0.5``; ``"precomputed"``;
        or a callable ``k(X, Z)`` that returns a matrix, such as a Gaussian-process kernel. A
        callable gets arrays, in pieces, with integers and booleans widened to int64 so that
        products do not overflow. Sigmoid is not positive definite, so no identity holds for it.
    gamma : {"scale", "auto"}, float or array-like of shape (n_features,), default="scale"
        The kernel's coefficient. ``"scale"`` is ``1 / (n_features * X.var())`` with the variance
        weighted by `sample_weight` (for chi2, one over the mean chi-squared distance), and
        ``"auto"`` is ``1 / n_features``. The rbf, Laplacian and Matérn kernels also take one
        value for each feature; 0 leaves a feature out.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant term of the polynomial and sigmoid kernels.
    linear_weight : float or array-like of shape (n_features,), default=0.0
        Non-negative weights w that add ``sum_j w_j x_j z_j`` to a built-in kernel, and so a linear
        function to f. A feature whose gamma is 0 enters only here, and costs the kernel nothing.
    fit_intercept : bool, default=True
        Whether to fit the unpenalised b. If its optimum is an interval, the midpoint is taken.""",
    loo="""loo : {"approx", "local", "exact"} or None, default=None
        Also find each row's prediction without it. ``"approx"`` takes one Newton step, which is
        exact for squared error; at a kink of the cost it refits the rows where that is in doubt.
        ``"exact"`` refits all support vectors. Both need memory for a dense matrix of the support
        vectors, whatever `cache_size` is. ``"local"`` takes the step from each row's
        neighbourhood, in time and memory linear in the rows. It equals ``"approx"`` on few rows; on
        more it measures its own error, and warns if that stays large.""",
    solver="""n_basis : int or None, default=None
        Restrict f to at most this many greedily chosen rows, which makes the fit linear in the
        number of rows. Margin errors and leave-one-out then refer to that basis, held fixed.
    solver : {"auto", "dual", "primal"}, default="auto"
        ``"dual"`` takes the piecewise linear and quadratic costs; ``"primal"`` takes any.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, in float64; for regression in units of
        the spread of y, which is its standard deviation without outliers (for a deviance, that
        over its mean, and at most 1). Where it is cheap, the solver goes on past `tol`.
    max_iter : int or None, default=None
        A cap on the solver's rounds. Every fit ends without one too: a stall gives a
        ``ConvergenceWarning``.
    cache_size : float, default=1024
        Megabytes of working memory, beyond a few copies of X, for fitting and predicting.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    verbose : bool, default=False
        Whether to show progress bars.
    random_state : int, RandomState or None, default=None
        Seeds the choice of the basis, and nothing else.""",
    attributes="""support_ : ndarray of shape (n_support,)
        Ascending indices of the rows with a nonzero coefficient; with `n_basis`, of the basis.
    margin_errors_ : ndarray
        Ascending indices of the training rows with positive cost. For a differentiable cost, and
        without `n_basis`, they are `support_`.
    train_margin_error_ : float
        Their share of the rows, weighted by `sample_weight`.
    loo_margin_error_ : float
        The share of rows that are margin errors when left out, at the fitted gamma, epsilon and
        weights: that of the support vectors, or with ``loo="exact"`` the count of the refits.
    loo_margin_error_bounds_ : tuple of float
        Bounds on that share. They are equal where it is certain, and apart for a kinked cost on
        degenerate data or where the intercept is not unique.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_support, n_features)
        The rows in `support_`; empty for a precomputed kernel.
    gamma_ : float or ndarray of shape (n_features,)
        The gamma that was used.
    loss_ : Loss
        The cost that was used; a list of them for several targets.
    dual_gap_ : float
        The duality gap over the primal objective.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.""",
)
