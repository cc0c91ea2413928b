"""scikit-learn's own tests of its Nu and one-class machines, run on the drop-ins."""

import copy
import inspect
import itertools
import re
import warnings
from types import SimpleNamespace

import pytest
from sklearn import svm as theirs
from sklearn.base import BaseEstimator

from sklearn_kmargin import svm as ours

with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from sklearn.svm.tests import test_sparse, test_svm

DROP_INS = {name: getattr(ours, name) for name in ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM")}
# The manual lists these differences.
ON_PURPOSE = {
    # Negative weights are refused, and messages are worded differently.
    "test_negative_sample_weights_mask_all_samples",
    "test_negative_weights_svc_leave_just_one_label",
    "test_negative_weights_svc_leave_two_labels",
    "test_negative_weight_equal_coeffs",
    # Dense fits take sparse rows.
    "test_bad_input",
    # Probabilities are not deprecated.
    "test_probability_raises_futurewarning",
    "test_svc_nusvc_probA_probB_deprecated",
}


def swapped(value):
    """A test's argument, with our class or estimator in the place of scikit-learn's."""
    if isinstance(value, BaseEstimator) and type(value).__name__ in DROP_INS:
        return DROP_INS[type(value).__name__](**value.get_params())
    return DROP_INS.get(value.__name__, value) if isinstance(value, type) else copy.deepcopy(value)


def arguments(test):
    """Each combination of a test's parameters, as keywords."""
    choices = []
    for mark in getattr(test, "pytestmark", ()):
        if mark.name == "parametrize":
            names, cases = mark.args
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            cases = cases if len(names) > 1 else [[case] for case in cases]
            choices.append([dict(zip(names, case, strict=True)) for case in cases])
    for parts in itertools.product(*choices):
        yield {name: value for part in parts for name, value in part.items()}


def is_for_us(name, keywords):
    classes = {getattr(value, "__name__", type(value).__name__) for value in keywords.values()}
    # These blobs surround the origin, so the linear function is zero and its terms are arbitrary.
    is_zero = keywords.get("kernel") == "linear" and len(keywords.get("X_train", ())) == 80
    return not (name in ON_PURPOSE or is_zero or classes & {"SVC", "SVR"})


def cases():
    for module in test_svm, test_sparse:
        tests = {name: test for name, test in vars(module).items() if inspect.isfunction(test)}
        for name, test in tests.items():
            if name.startswith("test_") and re.search("NuSV|OneClassSVM", inspect.getsource(test)):
                for number, keywords in enumerate(arguments(test)):
                    if is_for_us(name, keywords):
                        yield pytest.param(module, test, keywords, id=f"{name}-{number}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("module", "test", "keywords"), list(cases()))
def test_scikit_learns_own_tests_pass(module, test, keywords, monkeypatch):
    monkeypatch.setattr(module, "svm", SimpleNamespace(**vars(theirs) | DROP_INS))
    for name in DROP_INS.keys() & vars(module).keys():
        monkeypatch.setattr(module, name, DROP_INS[name])
    if "global_random_seed" in inspect.signature(test).parameters:
        keywords = keywords | {"global_random_seed": 42}
    test(**{name: swapped(value) for name, value in keywords.items()})
