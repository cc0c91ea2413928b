"""Passages that the two self-tuning estimators' docstrings share."""

from .._utils.docstrings import fill_docstring

with_shared_docs = fill_docstring(
    method="""It encodes the columns, learns a ``gamma`` and a ``linear_weight`` for each, the
    kernel's smoothness and ``lam`` from the gradient of left-out error, fits once, and calibrates.
    Beyond 30,000 distinct rows, or 6,000 if the target is smooth and all but free of noise, that
    fit is made in cells, or on a basis if the cells are many and that has less left-out error.
    How it chooses may improve between releases.

    It leaves out what new rows will lack: their group if `fit` gets ``groups``, their future if the
    table has a date, and otherwise just the row. :doc:`/tables` says how columns are read.

    The result does not depend on the order of the rows or the columns, nor on a column's unit or
    origin. Rows that are equal in X and y are merged into one weighted row, so a weight is a
    repeat, and copies are left out together. Only in a table so discrete that repeats arise by
    themselves are they left out in turn.""",
    kernel="""kernel : {"auto", "matern12", "matern32", "matern52", "rbf"}, default="auto"
        From rough to smooth. ``"auto"`` chooses among the four.
    categorical_features : "from_dtype", array-like of {bool, int, str} or None, \
default="from_dtype"
        The categorical columns, as a mask, by index or by name. ``"from_dtype"`` takes those of a
        categorical type and strings that are not free text.""",
    running="""time_feature : "from_dtype", str, int or None, default="from_dtype"
        The column of dates or numbers by which new rows come later than the training rows, or None
        if they are drawn alike. ``"from_dtype"`` takes the date column with the latest median,
        unless there are ``groups`` or it has many gaps or very few distinct dates.
    warm_start : bool, default=False
        Whether a later `fit` keeps the encoding, the scales and ``lam``, and only fits and
        calibrates on its table. A change of `loss`, `kernel` or `categorical_features` tunes
        afresh.
    cache_size : float, default=1024
        The machine's working memory in MB.
    n_jobs : int or None, default=None
        The number of joblib workers that fit cells, if there are any. All other work uses this
        process's threads.
    verbose : bool, default=False
        Whether to show progress bars.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the rows that are tuned on.""",
    attributes="""leave_out_ : {"rows", "groups", "time"}
        What the tuning, the ``loo_`` predictions and score, and all calibration left out. The
        margin attributes always go by rows.
    time_feature_ : int or None
        The position of the column that gave the order of time.
    feature_kinds_ : ndarray of shape (n_features,)
        How each column was read: "number", "category", "text", "date" or "ignored".
    kernel_ : str
        The chosen kernel.
    gamma_, linear_weight_ : ndarray of shape (n_encoded_columns,)
        The chosen values for each encoded column; 0 where it is not in that part of the kernel,
        or clearly adds nothing there.
    lam_ : float
        The chosen regularisation.
    preprocessor_ : Pipeline
        The fitted transformer from the table to the encoded columns.
    estimator_ : estimator
        The machine that follows it, or the cells, fitted on the merged rows.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the mean absolute value of `predict_contributions`, from a sample.
    support_ : ndarray
        Ascending indices, into the caller's rows, of the support vectors and their copies.
    margin_errors_ : ndarray
        Ascending indices of the training rows with positive cost.
    train_margin_error_ : float
        Their share of the rows, weighted by `sample_weight`.
    loo_margin_error_ : float
        The share of rows that are margin errors when left out, at the chosen settings.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.""",
    left_out="""It is approximate. Where there are few rows for
        each scale, those too were learnt without the row; elsewhere it is a little optimistic.""",
)
