"""Rubin's rules: one answer from the analyses of several completed tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from catmc.errors import InputError, require
from catmc.runtime.jit import Array

_FIELDS = ("estimate", "std_error", "low", "high", "df", "p_value", "fmi")


@dataclass(frozen=True, eq=False)
class Pooled:
    """Pooled estimates. Every array has the shape of one draw's estimates."""

    terms: tuple[Any, ...]
    draws: int
    level: float
    estimate: Array
    std_error: Array
    low: Array
    high: Array
    p_value: Array  # two-sided, against zero
    df: Array  # Barnard and Rubin's degrees of freedom
    within: Array  # mean variance within a draw
    between: Array  # variance between draws
    riv: Array  # relative increase in variance that the holes cause
    fmi: Array  # fraction of missing information

    def to_frame(self) -> Any:
        """A pandas frame with one line per term."""
        columns = {name: np.ravel(getattr(self, name)) for name in (*_FIELDS, "riv")}
        return require("pandas", "files").DataFrame(columns, index=list(self.terms))

    def __repr__(self) -> str:
        width = max((len(str(term)) for term in self.terms), default=0)
        lines = [" " * width + "".join(f"{name:>11}" for name in _FIELDS)]
        for place, term in enumerate(self.terms):
            values = (np.ravel(getattr(self, name))[place] for name in _FIELDS)
            lines.append(f"{term!s:<{width}}" + "".join(f"{value:>11.4g}" for value in values))
        return "\n".join([*lines, f"{self.draws} draws, {100 * self.level:g}% intervals"])


def pool(
    estimates: Iterable[Any],
    variances: Iterable[Any] | None = None,
    *,
    std_errors: Iterable[Any] | None = None,
    df_complete: float | None = None,
    level: float = 0.95,
) -> Pooled:
    """Combine one analysis per completed table.

    Give fitted statsmodels results, or estimates (a number or a vector per draw) with either
    their `variances` or their `std_errors`. `df_complete` is the degrees of freedom that the
    analysis would have with no holes: by default the results' own, or else infinite.
    """
    draws = list(estimates)
    if len(draws) < 2:
        raise InputError(f"Pooling needs at least 2 draws, and got {len(draws)}. Draw about 20.")
    if not 0 < level < 1:
        raise InputError(f"level is {level}; give a share between 0 and 1, such as 0.95.")
    if variances is None and std_errors is None and hasattr(draws[0], "bse"):
        std_errors = [result.bse for result in draws]
        if df_complete is None:
            df_complete = min(getattr(result, "df_resid", np.inf) for result in draws)
        draws = [result.params for result in draws]
    spreads = variances if std_errors is None else std_errors
    if spreads is None or (variances is not None and std_errors is not None):
        raise InputError("Give statsmodels results, or estimates with variances or std_errors.")
    if df_complete is not None and not df_complete > 0:
        raise InputError(f"df_complete is {df_complete}; it must be above 0.")

    terms = _terms(draws[0])
    values = _stack(draws, terms, "estimates")
    spread = _stack(list(spreads), terms, "variances" if std_errors is None else "std_errors")
    if spread.shape != values.shape or (spread < 0).any():
        raise InputError(
            f"The estimates have shape {values.shape} and their spreads {spread.shape}, the least "
            f"being {spread.min():g}. Give one spread, 0 or more, for each estimate."
        )
    within = (spread if std_errors is None else spread**2).mean(axis=0)
    return _combine(terms, values, within, df_complete or np.inf, level)


def _combine(
    terms: tuple[Any, ...], values: Array, within: Array, complete: float, level: float
) -> Pooled:
    count = len(values)
    estimate, between = values.mean(axis=0), values.var(axis=0, ddof=1)
    added = (1 + 1 / count) * between
    error = np.sqrt(within + added)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = added / np.where(added > 0, within + added, 1.0)
        # 1 / df = share^2 / (m - 1) + 1 / (the degrees of freedom of the observed data)
        inverse = share**2 / (count - 1)
        if np.isfinite(complete):
            inverse = inverse + (complete + 3) / ((complete + 1) * complete * (1 - share))
        df = 1 / inverse
        reach = stdtrit(df, (1 + level) / 2) * error
        return Pooled(
            terms=terms,
            draws=count,
            level=level,
            estimate=estimate,
            std_error=error,
            low=estimate - reach,
            high=estimate + reach,
            p_value=2 * stdtr(df, -np.abs(estimate) / error),
            df=df,
            within=within,
            between=between,
            riv=share / (1 - share),
            fmi=share + (1 - share) * 2 / (df + 3),
        )


def _terms(draw: Any) -> tuple[Any, ...]:
    """The names of a series' or a frame's entries, or else positions."""
    if hasattr(draw, "columns") and hasattr(draw, "index"):
        return tuple((row, column) for row in draw.index for column in draw.columns)
    return tuple(draw.keys() if hasattr(draw, "keys") else range(np.size(draw)))


def _stack(draws: Sequence[Any], terms: tuple[Any, ...], what: str) -> Array:
    """(draws, ...) values. Named entries are matched by name, as their order can differ."""
    stacked = []
    for number, draw in enumerate(draws, 1):
        own = _terms(draw)
        named = hasattr(draw, "keys")
        if len(own) != len(terms) or (named and set(own) != set(terms)):
            raise InputError(
                f"The {what} of draw {number} are for {list(own)}, and the first estimates for "
                f"{list(terms)}. Fit the same terms to every table; declare a column's levels if "
                "one of them is absent from some draws."
            )
        values = np.asarray(list(draw.values()) if isinstance(draw, dict) else draw, np.float64)
        if named:
            values = values.ravel()[[own.index(term) for term in terms]].reshape(values.shape)
        if not np.isfinite(values).all():
            term = terms[int(np.argmin(np.isfinite(values)))]
            raise InputError(
                f"The {what} of draw {number} hold no finite value for term {term!r}. "
                "Mend that analysis, or drop the term."
            )
        stacked.append(values)
    return np.array(stacked)
