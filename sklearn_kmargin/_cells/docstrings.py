"""The parts of their docstrings that the cellwise estimators share."""

from .._utils.docstrings import fill_docstring

with_shared_docs = fill_docstring(
    method="""Hyperplanes cut the rows, again and again, across their widest direction.
    The cells are equally full unless rows repeat, so time and memory grow in proportion to the
    number of rows. A new row is answered by its cell alone, and predictions jump at the borders.
    The cuts are made in X as given: put a scaler in front of this estimator, not inside it. If
    `estimator` has one `gamma` a feature and no earlier steps, they follow its metric.

    Identical rows cannot be cut apart, so more of them than `cell_size` form one cell. A
    ``KernelMargin*`` clone fits them all, exactly and in linear time, with ``n_basis=1``. Any other
    clone gets them merged into weighted rows: exactly for classes and for up to 500 distinct
    targets, and otherwise as means of neighbouring targets. One that takes no weights gets
    them all.

    A clone sees only its cell, so ``"scale"`` means the spread within that cell, and a search
    tunes each cell apart. Warnings that many cells give are reported once, with their number.""",
    parameters="""cell_size : int, default=2000
        The most rows in a cell, unless they are all identical.
    n_jobs : int or None, default=None
        The number of joblib workers that fit cells; each is sent only its cell's rows. Without
        workers, and for prediction, cells run side by side on this process's threads.
    random_state : int, RandomState or None, default=None
        Seeds the cuts, and every ``random_state`` in the clones that is None.
    verbose : bool, default=False
        Whether to show a progress bar over the cells. A verbose `estimator` shows it too, in
        place of its own.""",
    attributes="""support_ : ndarray
        Ascending indices, into the caller's rows, of all the cells' support vectors. This and the
        next four exist if `estimator` is, or ends in, one of this package's machines.
    margin_errors_ : ndarray
        Ascending indices of the training rows with positive cost in their cell.
    train_margin_error_ : float
        Their share of the rows, weighted by `sample_weight`.
    loo_margin_error_ : float
        The share of rows that are margin errors when left out, with the cells and each clone's
        settings held fixed. A cell's only row counts as one.
    loo_margin_error_bounds_ : tuple of float
        Bounds on that share.
    loo_prediction_ : ndarray
        If the clones have it, as they do with `loo`: each row's prediction without it, with the
        cells held fixed. A cell's only row is answered by the cell across the last cut, and a row
        without weight by the fit. A group that is all of its cell is answered by one more clone,
        fitted on the other groups' rows in the nearest cells. As exact as the clones' values are.
    loo_score_ : float
        Their accuracy or R squared, weighted by `sample_weight`.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.""",
)
