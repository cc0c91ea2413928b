"""scikit-learn's own checks, over every estimator and the options that change its code path."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GRID = {"lam": [0.1, 1.0]}

EXACT_IN_WEIGHTS = [
    KernelMarginClassifier(),
    KernelMarginRegressor(),
    MarginErrorSearchCV(KernelMarginClassifier()),
    MarginErrorSearchCV(KernelMarginRegressor()),
    KernelMarginClassifier(loss="hinge", kernel="linear"),
    KernelMarginClassifier(loss="log_loss"),
    KernelMarginClassifier(kernel="precomputed"),
    KernelMarginClassifier(loo="exact"),
    KernelMarginClassifier(n_basis=60, random_state=0),
    KernelMarginRegressor(loss="epsilon_insensitive", loo="approx", clip=True),
    KernelMarginRegressor(loss="squared_error", kernel="precomputed"),
    KernelSearchCV(KernelMarginClassifier(), GRID),
    KernelSearchCV(KernelMarginClassifier(), GRID, cv=2),
    MarginErrorSearchCV(KernelMarginClassifier(), GRID),
    MarginErrorSearchCV(KernelMarginRegressor(), GRID),
]
LEAVING_ROWS_OUT = [
    KernelMarginClassifier(probability=True),
    KernelSearchCV(KernelMarginRegressor(), GRID),
    HoldoutSearchCV(KernelMarginClassifier(), GRID),
    HoldoutSearchCV(KernelMarginRegressor(), GRID),
]


@parametrize_with_checks(EXACT_IN_WEIGHTS)
def test_every_check_passes(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [KernelMarginRegressor(loss="poisson", linear_weight=0.5)],
    expected_failed_checks=lambda _: {
        "check_regressor_multioutput": "It fits negative targets, whatever the tags say."
    },
)
def test_every_check_passes_on_positive_targets(estimator, check):
    check(estimator)


def weight_is_no_repeat(estimator):
    reason = "A row is left out whole, so a weight is not a number of copies."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(LEAVING_ROWS_OUT, expected_failed_checks=weight_is_no_repeat)
def test_every_check_passes_but_weights_as_repeats(estimator, check):
    check(estimator)
