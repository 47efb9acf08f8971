"""What pooling needs from a fitted statsmodels result."""

from typing import Any, NamedTuple

import numpy as np

from catmc.runtime.jit import Array


class Fit(NamedTuple):
    """One analysis of one completed table."""

    estimates: Any  # by name, where the model has names
    std_errors: Any
    covariance: Array | None  # of the estimates, row by row if they are a matrix
    df: float
    dropped: int  # rows that the model left out for their blanks


def read_fit(result: Any) -> Fit:
    """Read a result, which needs no more than `params` and `bse`."""
    estimates, errors, model = result.params, result.bse, getattr(result, "model", None)
    data = getattr(model, "data", None)
    names = getattr(model, "exog_names", None) or ()
    named = hasattr(getattr(data, "orig_exog", None), "columns")
    if named and not hasattr(estimates, "keys") and np.shape(estimates) == (len(names),):
        estimates, errors = (dict(zip(names, one, strict=True)) for one in (estimates, errors))
    given, used = len(getattr(data, "frame", ())), len(getattr(data, "endog", ()))
    dropped = max(len(getattr(data, "missing_row_idx", ())), given - used)
    return Fit(estimates, errors, _covariance(result), _degrees_of_freedom(result), dropped)


def _covariance(result: Any) -> Array | None:
    if not hasattr(result, "cov_params"):
        return None
    shape, matrix = np.shape(result.params), np.asarray(result.cov_params(), float)
    order = np.arange(int(np.prod(shape))).reshape(shape, order="F").ravel()
    if matrix.shape != (len(order),) * 2 or not np.isfinite(matrix).all():
        return None
    return np.asarray(matrix[np.ix_(order, order)])


def _degrees_of_freedom(result: Any) -> float:
    """Return those of a result's tests: for cluster-robust errors, the clusters less one."""
    if clusters := getattr(getattr(result, "model", None), "num_group", 0):  # of a GEE
        return max(float(clusters) - 1, 1)
    for name in ("df_resid_inference", "df_resid"):
        if (df := getattr(result, name, None)) is not None:
            return float(df)
    return np.inf
