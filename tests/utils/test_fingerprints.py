"""Saved models hold fingerprints of rows, so these must stay the same in every release."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_kmargin._utils.fingerprints import fingerprints


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_fingerprints_are_those_of_the_saved_formats(container):
    X, y = np.array([[0, -0.0, 1.5], [1e-300, -3, 1e300], [2, 0, 0]]), np.array([1, 0, -2.5])
    expected = [14055157024841469045, 16751800471500111296, 1035351856328166961]
    assert fingerprints(container(X), y, np.array([2, 0, 1])).tolist() == expected
