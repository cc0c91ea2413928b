"""Passages that the two self-tuning estimators' docstrings share."""

from .._utils.docstrings import fill_docstring

with_shared_docs = fill_docstring(
    method="""It encodes and scales the columns, learns one ``gamma`` for each, the kernel's
    smoothness and ``lam`` from the gradient of leave-one-out error, and fits once. Beyond 30,000
    distinct rows, or 6,000 if the target is smooth and all but free of noise, that fit is made in
    cells. How it chooses may improve between releases.

    A skewed column is also offered on a logarithmic scale. A missing number becomes the mean and
    sets a flag. An unseen category is predicted like a missing one, and a column of identifiers is
    ignored. A wide sparse matrix stays sparse, and its columns share one scale.

    The result does not depend on the order of the rows, nor on a column's unit or origin. Rows
    that are equal in X and y are merged into one weighted row, so a weight is a repeat, and copies
    are left out together. Only in a table so discrete that repeats arise by themselves are they
    left out in turn.""",
    kernel="""kernel : {"auto", "matern12", "matern32", "matern52", "rbf"}, default="auto"
        From rough to smooth. ``"auto"`` chooses among the four.
    categorical_features : "from_dtype", array-like of {bool, int, str} or None, \
default="from_dtype"
        The categorical columns, as a mask, by index or by name. ``"from_dtype"`` takes those of a
        categorical type and those that hold strings.""",
    running="""cache_size : float, default=1024
        The machine's working memory in MB.
    n_jobs : int or None, default=None
        The number of joblib workers that fit cells, if there are any. All other work uses this
        process's threads.
    verbose : bool, default=False
        Whether to show progress bars.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the rows that are tuned on.""",
    attributes="""kernel_ : str
        The chosen kernel.
    gamma_ : ndarray of shape (n_encoded_columns,)
        The chosen value for each encoded column; 0 for a constant one. With cells, the
        preprocessor ends by multiplying dense columns by its root, and the machines have 1.
    lam_ : float
        The chosen regularisation.
    preprocessor_ : Pipeline
        The fitted transformer from the table to the encoded columns.
    estimator_ : estimator
        The machine that follows it, or the cells, fitted on the merged rows.
    feature_importances_ : ndarray of shape (n_features,)
        They sum to 1. Each is a column's variance times the mean squared slope along it, of a small
        machine with the learnt scales. For wide sparse input they are the scaled variances alone.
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
