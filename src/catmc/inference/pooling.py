"""Rubin's rules: one answer from the analyses of several completed tables."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from catmc.errors import InputError, require
from catmc.inference.fits import read_fit
from catmc.runtime.jit import Array
from catmc.schema.spec import suggest

_FIELDS = ("estimate", "std_error", "low", "high", "df", "p_value", "fmi")


class JointTest(NamedTuple):
    """A Wald test that several terms are all zero: an F statistic and its degrees of freedom."""

    statistic: float
    df_numerator: int
    df_denominator: float
    p_value: float
    riv: float  # average relative increase in variance that the holes cause


@dataclass(frozen=True, eq=False)
class Pooled:
    """Pooled estimates. Every array has the shape of one draw's estimates.

    Examples
    --------
    >>> import catmc
    >>> catmc.pool([1.0, 1.2, 1.4], [0.1, 0.1, 0.1]).estimate.round(2).item()
    1.2
    """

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
    df_complete: float = np.inf
    estimates: Array | None = None  # (draws, terms)
    covariance: Array | None = None  # (terms, terms) the mean within a draw, if it was given
    notes: tuple[str, ...] = ()

    def odds_ratios(self) -> Any:
        """Return the exponentials of the estimates and their intervals.

        They are the odds ratios of a logistic model, the hazard ratios of a Cox model, and the
        rate ratios of a Poisson model.

        Returns
        -------
        pandas.DataFrame
            `ratio`, `low`, `high` and `p_value`, with one line per term.

        Examples
        --------
        >>> import catmc
        >>> catmc.pool([0.6, 0.8], [0.1, 0.1]).odds_ratios()["ratio"].round(2).item()
        2.01
        """
        frame = self.to_frame().rename(columns={"estimate": "ratio"})
        return np.exp(frame[["ratio", "low", "high"]]).assign(p_value=frame["p_value"])

    def test(self, terms: Sequence[Any]) -> JointTest:
        """Test that these terms are all zero, by the D1 statistic of Li, Raghunathan and Rubin.

        Parameters
        ----------
        terms : sequence
            Some of `terms`.

        Returns
        -------
        JointTest

        Examples
        --------
        >>> import catmc, numpy as np
        >>> pooled = catmc.pool([[1, 2], [1.2, 2.1], [0.9, 2.2]], covariances=[np.eye(2)] * 3)
        >>> round(pooled.test([0, 1]).statistic, 2)
        2.68
        """
        names = [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
        for name in [one for one in names if one not in self.terms] or [None] * (not names):
            raise InputError(f"{name!r} is not a term. {suggest(name, self.terms)}")
        if self.estimates is None or (self.covariance is None and len(names) > 1):
            raise InputError(
                "A joint test needs the estimates' covariances. Pool fitted statsmodels results, "
                "or give `covariances`."
            )
        own = [self.terms.index(name) for name in names]
        whole = np.diag(np.ravel(self.within)) if self.covariance is None else self.covariance
        within = whole[np.ix_(own, own)]
        if np.linalg.matrix_rank(
            within / np.sqrt(np.outer(*[within.diagonal() + 1e-300] * 2))
        ) < len(own):
            raise InputError(f"The covariance of {names} is singular. Test fewer terms.")
        return _wald(self.estimates[:, own], within, self.df_complete)

    def to_frame(self) -> Any:
        """Return a pandas frame with one line per term."""
        columns = {name: np.ravel(getattr(self, name)) for name in (*_FIELDS, "riv")}
        return require("pandas", "files").DataFrame(columns, index=list(self.terms))

    def __repr__(self) -> str:
        width = max((len(str(term)) for term in self.terms), default=0)
        lines = [" " * width + "".join(f"{name:>11}" for name in _FIELDS)]
        for place, term in enumerate(self.terms):
            values = (np.ravel(getattr(self, name))[place] for name in _FIELDS)
            lines.append(f"{term!s:<{width}}" + "".join(f"{value:>11.4g}" for value in values))
        return "\n".join(
            [*lines, f"{self.draws} draws, {100 * self.level:g}% intervals", *self.notes]
        )


def pool(
    estimates: Iterable[Any],
    variances: Iterable[Any] | None = None,
    *,
    std_errors: Iterable[Any] | None = None,
    covariances: Iterable[Any] | None = None,
    df_complete: float | None = None,
    level: float = 0.95,
) -> Pooled:
    """Combine one analysis per completed table, by Rubin's rules.

    It warns if the fits dropped incomplete rows, as statsmodels' formulas silently do.

    Parameters
    ----------
    estimates : iterable
        Fitted statsmodels results, or for each draw a number or a vector.
    variances, std_errors, covariances : iterable, optional
        With numbers, give one of these, for each draw. Joint tests need the covariances.
    df_complete : float, optional
        The degrees of freedom that the analysis would have with no holes. By default it is the
        results' own, which for cluster-robust ones follow the number of clusters, or else infinite.
    level : float
        Of the intervals.

    Returns
    -------
    Pooled

    Examples
    --------
    >>> import catmc, statsmodels.formula.api as smf
    >>> draws = catmc.impute(catmc.datasets.house_votes().to_pandas(), 5)
    >>> catmc.pool(smf.ols("I(1 * (crime == 'y')) ~ party", t).fit() for t in draws).terms
    ('Intercept', 'party[T.republican]')
    """
    draws = list(estimates)
    if len(draws) < 2:
        raise InputError(f"Pooling needs at least 2 draws, and got {len(draws)}. Draw about 20.")
    if not 0 < level < 1:
        raise InputError(f"level is {level}; give a share between 0 and 1, such as 0.95.")
    given, notes = [one is not None for one in (variances, std_errors, covariances)], list[str]()
    if not any(given) and hasattr(draws[0], "bse"):
        fits = [read_fit(result) for result in draws]
        draws, std_errors = [fit.estimates for fit in fits], [fit.std_errors for fit in fits]
        if all(fit.covariance is not None for fit in fits):
            covariances = [fit.covariance for fit in fits]
        df_complete = min(fit.df for fit in fits) if df_complete is None else df_complete
        if dropped := max(fit.dropped for fit in fits):
            notes.append(
                f"The fits dropped up to {dropped:,} incomplete rows, so they are partly "
                "complete-case analyses. Some column of the model still has blanks: one that was "
                "not imputed, a question not asked, or a transformation that gives no number."
            )
            warnings.warn(notes[-1], stacklevel=2)
    elif sum(given) != 1:
        raise InputError(
            "Give statsmodels results, or estimates with either variances or std_errors, or "
            "with covariances."
        )
    if df_complete is not None and not df_complete > 0:
        raise InputError(f"df_complete is {df_complete}; it must be above 0.")

    terms = _terms(draws[0])
    values = _stack(draws, terms, "estimates")
    matrices = None if covariances is None else _matrices(list(covariances), draws, terms)
    if matrices is not None and std_errors is None:
        spread = np.einsum("dkk->dk", matrices).reshape(values.shape)
    elif variances is not None:
        spread = _stack(list(variances), terms, "variances")
    else:
        spread = _stack([] if std_errors is None else list(std_errors), terms, "std_errors")
    if spread.shape != values.shape or (spread < 0).any():
        raise InputError(
            f"The estimates have shape {values.shape} and their spreads {spread.shape}, the least "
            f"being {spread.min():g}. Give one spread, 0 or more, for each estimate."
        )
    within = (spread if std_errors is None else spread**2).mean(axis=0)
    return replace(
        _combine(terms, values, within, df_complete or np.inf, level),
        estimates=values.reshape(len(values), -1),
        covariance=None if matrices is None else matrices.mean(axis=0),
        notes=tuple(notes),
    )


def _wald(estimates: Array, within: Array, complete: float) -> JointTest:
    """Return D1, with Reiter's degrees of freedom where the complete data's are finite."""
    (count, size), mean = estimates.shape, estimates.mean(axis=0)
    between = np.atleast_2d(np.cov(estimates.T))
    riv = np.float64((1 + 1 / count) * np.trace(np.linalg.solve(within, between)) / size)
    statistic, t = mean @ np.linalg.solve(within, mean) / (size * (1 + riv)), size * (count - 1)
    with np.errstate(divide="ignore"):
        if t > 4:
            df = 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
        else:
            df = t * (1 + 1 / size) * (1 + 1 / riv) ** 2 / 2
        if np.isfinite(complete):
            adjusted, a = complete * (complete + 1) / (complete + 3), riv * t / max(t - 2, 1)
            c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
            if t > 4 and c2 > 0:
                rest = c1 / c2 * (1 / (1 + a) ** 2 + 8 / (1 + a) / c2 + 16 / c2**2) + 8 / c2**2
                rest += 4 / (1 + a) / c2 + 4 / (c1 * c2)
                df = 4 + 1 / (1 / c2 + a**2 * rest / (t - 4))
            else:  # too few for that expansion: combine the two as Barnard and Rubin do
                df = 1 / (1 / df + (1 + riv) / adjusted)
    p_value = fdtrc(size, df, statistic) if np.isfinite(df) else chdtrc(size, size * statistic)
    return JointTest(float(statistic), size, float(df), float(p_value), float(riv))


def _matrices(matrices: Sequence[Any], draws: Sequence[Any], terms: tuple[Any, ...]) -> Array:
    """Return (draws, terms, terms) covariances, each given in the order of its own estimates."""
    arrays = [np.atleast_2d(np.asarray(matrix, float)) for matrix in matrices]
    if len(arrays) != len(draws) or any(one.shape != (len(terms),) * 2 for one in arrays):
        raise InputError(f"Give {len(draws)} covariances, each of shape {(len(terms),) * 2}.")
    if not np.isfinite(arrays).all():
        raise InputError("A covariance is not finite. Mend that analysis, or drop the term.")
    for number, (matrix, draw) in enumerate(zip(matrices, draws, strict=True)):
        labelled = hasattr(matrix, "columns") and set(matrix.columns) == set(terms)
        own = (
            tuple(matrix.columns) if labelled else _terms(draw) if hasattr(draw, "keys") else terms
        )
        order = [own.index(term) for term in terms]
        arrays[number] = arrays[number][np.ix_(order, order)]
    return np.array(arrays)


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
            df_complete=complete,
        )


def _terms(draw: Any) -> tuple[Any, ...]:
    """Return the names of a series' or a frame's entries, or else positions."""
    if hasattr(draw, "columns") and hasattr(draw, "index"):
        return tuple((row, column) for row in draw.index for column in draw.columns)
    return tuple(draw.keys() if hasattr(draw, "keys") else range(np.size(draw)))


def _stack(draws: Sequence[Any], terms: tuple[Any, ...], what: str) -> Array:
    """Return (draws, ...) values. Named entries are matched by name, as their order can differ."""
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
