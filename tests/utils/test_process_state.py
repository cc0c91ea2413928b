"""A fit or a prediction leaves other threads' warnings, and the caller's workers, alone."""

import threading
import warnings

import pytest
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from references import targets
from sklearn.linear_model import Ridge

from sklearn_kmargin import AutoKernelRegressor, KernelMarginRegressor
from sklearn_kmargin.cells import CellwiseRegressor


def on_another_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_another_threads_filters_hold_during_a_fit_and_after_it():
    def elsewhere():
        warnings.warn("ignored", stacklevel=1)
        warnings.filterwarnings("ignore", "set meanwhile")

    class Noisy(Ridge):
        def fit(self, X, y):
            on_another_thread(elsewhere)
            warnings.warn("of a cell", stacklevel=1)
            return super().fit(X, y)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "ignored")
        before = list(warnings.filters)
        CellwiseRegressor(Noisy(), cell_size=20).fit(*targets(60))
        warnings.warn("set meanwhile", stacklevel=1)
        assert warnings.filters[1:] == before
    assert ["of a cell" in str(each.message) for each in caught] == [True]


class Cluster(ThreadingBackend):
    """Like Dask's backend, it offers all its workers to a caller that asks for no number."""

    default_n_jobs = -1

    def effective_n_jobs(self, n_jobs):
        return 2

    def configure(self, *arguments, **options):
        raise AssertionError("A job was sent to the workers.")


@pytest.mark.parametrize(
    "model", [AutoKernelRegressor(), CellwiseRegressor(KernelMarginRegressor(), cell_size=30)]
)
def test_a_prediction_sends_nothing_to_the_workers(model):
    X, y = targets(90)
    expected = model.fit(X, y).predict(X)
    with parallel_config(Cluster()):
        assert (model.predict(X) == expected).all()
