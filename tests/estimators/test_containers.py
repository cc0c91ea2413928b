"""However the data is held, the result is that of its clean copy, and the data is left alone."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_estimator import (
    WITH_CELLS,
    base_data,
    cells_too,
    every_classifier,
    every_estimator,
    every_machine,
    values,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.losses import Huber


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def frame(array, library, **options):
    if array.ndim == 1:
        return library.Series(array, **options)
    return library.DataFrame({f"x{i}": column for i, column in enumerate(array.T)}, **options)


def of_type(dtype):
    return lambda array: array.astype(dtype)


DENSE = {
    "fortran": np.asfortranarray,
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "read_only": read_only,
    "unaligned": unaligned,
    "byte_swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unmasked": np.ma.masked_array,
    "list": np.ndarray.tolist,
    "pandas": lambda a: frame(a, pd).set_axis(np.arange(len(a))[::-1]),
    "pandas_nullable": lambda a: frame(a, pd).convert_dtypes(),
    "pandas_sparse": lambda a: frame(a, pd).astype(pd.SparseDtype(float, 0)),
    "polars": lambda a: frame(a, pl),
    **{name: of_type(name) for name in ("float16", "longdouble", "uint8", "int64", "uint64")},
}


def scrambled(X):
    """CSR with each entry split in two, in falling column order, and with stored zeros."""
    n, d = X.shape
    data = np.hstack([X[:, ::-1] / 4, 3 * X[:, ::-1] / 4]).ravel()
    columns = np.tile(np.arange(d)[::-1], 2 * n)
    return sparse.csr_matrix((data, columns, 2 * d * np.arange(n + 1)), shape=X.shape)


def with_arrays(convert, *names):
    def build(X):
        X = sparse.csr_array(X)
        for name in names:
            setattr(X, name, convert(getattr(X, name)))
        return X

    return build


SPARSE = {
    **{
        name: getattr(sparse, name)
        for name in ("csr_matrix", "csc_array", "coo_matrix", "lil_array", "dok_array", "bsr_array")
    },
    "dia": lambda X: sparse.coo_array(X).todia(),
    "scrambled": scrambled,
    "scrambled_coo": lambda X: scrambled(X).tocoo(),
    "scrambled_csc": lambda X: scrambled(X.T).T,
    "wide_indices": with_arrays(of_type(np.int64), "indices", "indptr"),
    "read_only": with_arrays(read_only, "data", "indices", "indptr"),
    "strided": with_arrays(DENSE["strided"], "data"),
    "integers": with_arrays(of_type(np.int8), "data"),
}


def whole_numbers(model, n_features=3):
    """X, y and weights that every dtype holds exactly."""
    X, y = base_data(model, n=40, n_classes=3, n_features=n_features)
    X, y = (6 * X).round().clip(0), (2 * y + 4).round()
    return X * (X > 4) if n_features > 3 else X, y, 1.0 + np.arange(40) % 3


def quadratic(A, B):
    products = A @ B.T
    return (1 + (products.toarray() if sparse.issparse(products) else products) / 100) ** 2


def every_path(kernels):
    """The machines with each kernel's own code, and the rest with the default."""
    cases = [(name, "rbf") for name in WITH_CELLS]
    cases += [(name, kernel) for name in ("svc", "regressor") for kernel in kernels]
    return pytest.mark.parametrize(("name", "kernel"), cases)


@every_path(["linear", "laplacian", "precomputed", quadratic])
def test_any_dense_container_gives_the_clean_result(name, kernel):
    make = WITH_CELLS[name]
    X, y, weight = whole_numbers(make())
    if kernel == "precomputed":
        X = (X // 3) @ (X // 3).T + np.eye(40)
    expected = values(make(kernel=kernel).fit(X, y, weight), X)
    for kind, hold in DENSE.items():
        model = make(kernel=kernel).fit(hold(X), hold(y), hold(weight))
        assert_allclose(values(model, hold(X)), expected, atol=1e-7, err_msg=kind)


@every_path(["linear", "laplacian", "poly", quadratic])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_any_sparse_matrix_gives_the_dense_result_and_is_left_alone(name, kernel):
    make = WITH_CELLS[name]
    # Narrow rows are made dense inside, and wide ones stay sparse.
    X, y, weight = whole_numbers(make(), 3 if name in ("classifier", "svr") else 20)
    on_dense = make(kernel=kernel).fit(X, y, weight)
    expected = values(on_dense, X)
    for kind, hold in SPARSE.items():
        held = hold(X)
        before = copy.deepcopy(held)
        on_sparse = make(kernel=kernel).fit(held, y, weight)
        for model, rows in [(on_sparse, held), (on_sparse, X), (on_dense, held)]:
            assert_allclose(values(model, rows), expected, atol=1e-7, err_msg=kind)
        if held.format in ("csr", "csc", "coo"):
            assert_array_equal(held.data, before.data, err_msg=kind)


@every_machine
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_columns_past_32_bits(make, kernel):
    X, y, _ = whole_numbers(make(), 20)
    narrow = sparse.csr_array(X)
    arrays = narrow.data, narrow.indices.astype(np.int64) << 30, narrow.indptr.astype(np.int64)
    wide = sparse.csr_array(arrays, shape=(40, 20 << 30))
    expected = values(make(kernel=kernel, gamma=0.003).fit(X, y), X)
    model = make(kernel=kernel, gamma=0.003).fit(wide, y)
    assert_allclose(values(model, wide), expected, atol=1e-7)


@cells_too
def test_float32_in_any_layout_gives_the_same_result(make):
    X, y = base_data(make())
    X = X.astype(np.float32)
    expected = values(make().fit(X, y), X)
    for kind in ("fortran", "strided", "unaligned", "byte_swapped", "pandas", "polars"):
        held = DENSE[kind](X)
        result = values(make().fit(held, y), held)
        assert result.dtype == expected.dtype, kind
        assert_allclose(result, expected, atol=1e-6, err_msg=kind)


@cells_too
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_column_names_are_kept_and_checked(make, library):
    X, y = base_data(make())
    table = frame(X, library)
    model = make().fit(table, y)
    if not hasattr(StandardScaler().fit(table), "feature_names_in_"):
        # scikit-learn 1.6 sees no names in polars 2, and then goes by position, as we must too.
        assert_array_equal(values(model, X), values(model, table))
        return
    assert list(model.feature_names_in_) == ["x0", "x1", "x2"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["x1", "x0", "x2"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", rbf_kernel])
def test_the_callers_arrays_are_not_written_or_kept(make, kernel):
    X, y = base_data(make())
    clean = (rbf_kernel(X) if kernel == "precomputed" else X), y, np.ones(80)
    given = [array.copy() for array in clean]
    model = make(kernel=kernel).fit(*given)
    model.margin_error(*given)
    assert all(map(np.array_equal, given, clean))
    references = [weakref.ref(array) for array in given]
    gc.disable()  # a cycle would hold the memory until some later collection
    try:
        del given
        assert [reference() is None for reference in references] == [True] * 3
    finally:
        gc.enable()


@cells_too
def test_the_callers_sparse_matrix_is_not_kept(make):
    X, y = base_data(make())
    held = sparse.csr_array(X)
    model = make(gamma=50.0).fit(held, y)  # every row is a support vector
    saved = pickle.dumps(model)
    held.data[:], held.indices[:] = 0, 0
    assert pickle.dumps(model) == saved


def test_a_callable_that_writes_to_its_arguments_harms_nothing():
    def kernel(A, B):
        A *= 2
        B *= 2
        return rbf_kernel(A, B, gamma=0.1)

    X, y = base_data(KernelMarginRegressor())
    model = KernelMarginRegressor(kernel=kernel).fit(read_only(X), y)
    expected = KernelMarginRegressor(gamma=0.4).fit(X, y).predict(X)
    for _ in range(2):
        assert_allclose(model.predict(read_only(X)), expected, atol=1e-7)


@every_classifier
def test_later_changes_to_class_weight_leave_the_fit_alone(make):
    X, y = base_data(make())
    class_weight = {0: 2.0}
    model = make(class_weight=class_weight).fit(X, y)
    assert class_weight == {0: 2.0}
    expected = values(model, X)
    class_weight[0] = 100.0
    assert_array_equal(values(model, X), expected)


def test_later_changes_to_parameters_leave_the_fit_alone():
    model = KernelMarginRegressor(loss=Huber(epsilon=0.2), kernel=RBF(2.0))
    X, y = base_data(model)
    expected = model.fit(X, y).predict(X), model.margin_error(X, y)
    model.set_params(loss__epsilon=5.0, kernel__length_scale=0.1, gamma=9.0, fit_intercept=False)
    assert_array_equal(model.predict(X), expected[0])
    assert model.margin_error(X, y) == expected[1]
