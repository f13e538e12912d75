import math

import numpy as np
import pytest

from rewriter.running.accuracy import accuracy, relative_error


@pytest.mark.parametrize(
    ("expected", "actual", "error"),
    [
        ([3, 4], [3, 4.5], 0.1),
        ([3e200, 4e200], [3e200, 4.5e200], 0.1),
        ([3, 4, -np.inf, np.nan], [3, 4.5, -np.inf, np.nan], 0.1),
        ([3, 4], [3, np.nan], math.inf),
        ([3, -np.inf], [3, np.nan], math.inf),
        ([3, 4], [3], math.inf),
        ([0, 0], [0, 1], math.inf),
        ([0, 0], [0, 0], 0),
        ([], [], 0),
    ],
)
def test_relative_error(expected, actual, error):
    assert relative_error(np.array(expected, float), np.array(actual, float)) == pytest.approx(error)


def test_cosine_and_top_class():
    found = accuracy(np.array([[1.0, 0], [0, 1]]), np.array([[1.0, 0], [1, 0]]))
    assert (found.error, found.cosine, found.top_class) == pytest.approx((1, 0.5, 0.5))
    assert accuracy(np.ones((3, 1)), np.ones((3, 1))).top_class is None
