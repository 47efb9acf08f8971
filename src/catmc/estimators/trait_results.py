"""What `factors` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.methods.traits import rotation
from catmc.methods.traits.model import SCALING, GradedModel
from catmc.methods.traits.plausible import group_means, plausible_values
from catmc.methods.traits.propagation import FAR, Posteriors
from catmc.options import RandomState, seed_of, whole_number
from catmc.runtime.jit import Array
from catmc.runtime.pool import open_pool

_LISTED = 40  # columns in the printed table
_FEW_VALUES = 10  # numbers with no more distinct values are taken as groups
_MOST_GROUPS = 200  # that each get a coefficient


@dataclass(frozen=True, eq=False, repr=False)
class Factors:
    """The traits behind a matrix: each row's scores, and each column's loadings.

    The traits have mean 0 and variance 1. They come in falling order of variance, and each one's
    loadings have a positive sum.

    Attributes
    ----------
    rows, columns : ndarray
        The ids.
    scores, std_errors : (rows, n) ndarray
        The posterior mean and standard deviation of each row's traits.
    loadings : (columns, n) ndarray
        The standardised pattern, as mirt and psych print it.
    correlations : (n, n) ndarray
    variance_shares, reliabilities : (n,) ndarray
    communalities : (columns,) ndarray
    significant : bool
    discriminations, thresholds, reliability
        For one factor: the item-response form.

    Examples
    --------
    >>> import catmc
    >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(1)
    >>> found.scores.shape, found.loadings.shape, round(found.reliability, 1)
    ((435, 1), (17, 1), 0.9)
    """

    rows: Array
    columns: Array
    _model: GradedModel
    _places: Array  # of the columns in the model
    _labels: Sequence[Sequence[Any]]  # of each column's categories
    _turn: Array
    _posteriors: Posteriors  # before rotation
    _data: Dataset

    @property
    def n(self) -> int:
        """The number of factors."""
        return self._model.size

    @property
    def names(self) -> list[str]:
        """The factors' names in tables and pictures: F1, F2 and so on."""
        return [f"F{number + 1}" for number in range(self.n)]

    @property
    def significant(self) -> bool:
        """Whether the last of the factors stands out from noise."""
        return self._model.clear

    @cached_property
    def scores(self) -> Array:
        """(rows, n) each row's expected traits. A row with no cells has 0."""
        return np.asarray(self._posteriors.means @ self._turn)

    @cached_property
    def std_errors(self) -> Array:
        """(rows, n) the posterior standard deviations. A row with no cells has 1."""
        return np.asarray(np.sqrt((self._posteriors.covariances @ self._turn * self._turn).sum(1)))

    @cached_property
    def loadings(self) -> Array:
        """(columns, n) the regression of each column's underlying variable on the traits."""
        return rotation.pattern(self._model.loadings[self._places], self._turn)

    @property
    def correlations(self) -> Array:
        """(n, n) between the traits."""
        return np.asarray(self._turn.T @ self._turn)

    @property
    def communalities(self) -> Array:
        """(columns,) the share of each column's underlying variance that the traits explain."""
        return np.asarray((self._model.loadings[self._places] ** 2).sum(axis=1))

    @property
    def variance_shares(self) -> Array:
        """(n,) each trait's share of the variance of the columns whose answers vary."""
        model = self._model
        return np.asarray(
            rotation.variances(model.loadings, self._turn) / model.levels.varied.sum()
        )

    @property
    def reliabilities(self) -> Array:
        """(n,) one less the mean squared standard error, over the rows that have a cell."""
        answered = (self.std_errors < 1 - 1e-9).any(axis=1)
        return np.asarray((1 - self.std_errors[answered] ** 2).sum(axis=0) / max(answered.sum(), 1))

    @property
    def reliability(self) -> float:
        """For one factor, the test's marginal reliability."""
        self._require_one("reliability", "reliabilities")
        return float(self.reliabilities[0])

    @property
    def discriminations(self) -> Array:
        """(columns,) for one factor, a in P(above level k) = logistic(a * (trait - b_k))."""
        self._require_one("discriminations", "loadings")
        return np.asarray(self._model.slopes[self._places, 0] * self._turn[0, 0])

    @property
    def thresholds(self) -> Array:
        """(columns, most levels - 1) for one factor, each b_k; NaN past a column's last."""
        self._require_one("thresholds", "category_curves")
        cuts, slopes = self._model.cuts[self._places], self.discriminations[:, None]
        defined = (cuts < FAR) & self._model.levels.varied[self._places, None] & (slopes != 0)
        values = np.divide(cuts, slopes, out=np.full(cuts.shape, np.nan), where=defined)
        return np.asarray(values[:, : (cuts < FAR).sum(axis=1).max()])

    def levels(self, column: Any) -> list[list[Any]]:
        """Return a column's levels from low to high, each as the labels that it holds.

        Unordered labels are put in the order that the other columns suggest. Beyond 24 labels,
        neighbours share a level.

        Parameters
        ----------
        column : hashable
            The column's id.

        Returns
        -------
        list of lists

        Examples
        --------
        >>> import catmc
        >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(1)
        >>> found.levels("party")
        [['democrat'], ['republican']]
        """
        place = self.position(column)
        members = self._model.levels.members(self._places[place])
        return [[self._labels[place][code] for code in codes] for codes in members]

    def position(self, column: Any) -> int:
        """Return where a column lies in `columns` and `loadings`.

        Parameters
        ----------
        column : hashable
            The column's id.

        Returns
        -------
        int

        Examples
        --------
        >>> import catmc
        >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(1)
        >>> found.columns[found.position("party")]
        'party'
        """
        place = int(Vocabulary(self.columns).positions([column], "column")[0])
        if place < 0:
            some = self.columns[:5].tolist()
            raise InputError(f"{column!r} is not one of the columns, such as {some}.")
        return place

    def category_curves(self, column: Any, traits: Any) -> Array:
        """Return the probability of each of a column's levels, along its main factor.

        Parameters
        ----------
        column : hashable
            The column's id. Its main factor is the one of its largest loading.
        traits : sequence of float
            Values of that factor. The others are averaged over.

        Returns
        -------
        (traits, levels) ndarray

        Examples
        --------
        >>> import catmc
        >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(1)
        >>> found.category_curves("party", [-3, 3]).round(1).max(axis=1).tolist()
        [1.0, 1.0]
        """
        from scipy.special import expit

        place = self.position(column)
        slopes, cuts = (
            part[self._places[place]] for part in (self._model.slopes, self._model.cuts)
        )
        slope = slopes @ self._turn[:, np.abs(self.loadings[place]).argmax()]
        stretch = np.sqrt(1 + max(slopes @ slopes - slope**2, 0) / SCALING**2)
        scores = slope * np.asarray(traits, float).reshape(-1, 1)
        below: Array = expit((cuts[cuts < FAR] - scores) / stretch)
        return np.diff(below, prepend=0, append=1)

    def sample(
        self, n_draws: int = 5, *, given: Any = None, random_state: RandomState = 0
    ) -> Array:
        """Return plausible values: draws of every row's traits, for analyses of the population.

        Scores are shrunk towards 0, and so are their variance and their differences between
        groups. Draws keep the variance. They keep differences along the table's own columns, the
        fit's `groups` and `row_features`, and whatever is `given`.

        Parameters
        ----------
        n_draws : int
        given : frame, array or sequence, optional
            Further variables that the analysis will use, with one line for each of `rows`.
        random_state : int or NumPy generator

        Returns
        -------
        (n_draws, rows, n) ndarray
            Analyse each draw, and combine the results by `catmc.pool`.

        Examples
        --------
        >>> import catmc
        >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(1)
        >>> found.sample(3, given=["early"] * 200 + ["late"] * 235).shape
        (3, 435, 1)
        """
        count, data = whole_number("n_draws", n_draws, 1), self._data
        parts = [np.empty((len(self.rows), 0))]
        if data.row_features is not None:
            parts.append(data.row_features)
        if data.groups is not None:
            parts.append(group_means(self._posteriors.means, data.groups))
        for values in () if given is None else variables_of(given, len(self.rows), "given"):
            parts.append(_coded(values, self._posteriors.means))
        rng = np.random.default_rng(seed_of(random_state))
        with open_pool(1):
            draws = plausible_values(self._posteriors, np.hstack(parts), count, rng)
        return np.asarray(draws @ self._turn)

    def to_frames(self) -> dict[str, Any]:
        """Return the results as pandas frames.

        Returns
        -------
        dict
            "scores" has each factor and its standard error, by row. "loadings" has each factor
            and the communality, by column; for one factor, also the discrimination and the
            thresholds. "factors" has the variance share, reliability and correlations.

        Examples
        --------
        >>> import catmc
        >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(2)
        >>> list(found.to_frames()["scores"])
        ['F1', 'F2', 'F1_se', 'F2_se']
        """
        import pandas as pd

        def frame(name: str, ids: Any, columns: dict[str, Array]) -> Any:
            return pd.DataFrame(columns, pd.Index(list(ids), name=name))

        def named(values: Array, suffix: str = "") -> dict[str, Array]:
            return {name + suffix: one for name, one in zip(self.names, values.T, strict=True)}

        items = named(self.loadings) | {"communality": self.communalities}
        if self.n == 1:
            items["discrimination"] = self.discriminations
            items |= {f"threshold_{k}": one for k, one in enumerate(self.thresholds.T, 1)}
        sizes = {"variance_share": self.variance_shares, "reliability": self.reliabilities}
        return {
            "scores": frame("row", self.rows, named(self.scores) | named(self.std_errors, "_se")),
            "loadings": frame("column", self.columns, items),
            "factors": frame("factor", self.names, sizes | named(self.correlations)),
        }

    def __repr__(self) -> str:
        frames = self.to_frames()
        title = (
            f"{self.n} factor{'s' * (self.n > 1)} behind {len(self.rows):,} rows and "
            f"{len(self.columns):,} columns, with {self.variance_shares.sum():.0%} of the variance."
        )
        style = {"float_format": "{:.2f}".format, "max_rows": _LISTED, "index_names": False}
        tables = (frames[name].to_string(**style) for name in ("factors", "loadings"))
        return "\n\n".join([title, *tables])

    def _require_one(self, name: str, instead: str) -> None:
        if self.n > 1:
            raise InputError(
                f"{name} is for one factor, and there are {self.n}. Use factors(1), or {instead}."
            )


def variables_of(given: Any, rows: int, name: str) -> list[list[Any]]:
    """Return the columns of a frame, a mapping, an array or a flat sequence."""
    frame = nw.from_native(given, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        given = frame.to_dict(as_series=False)
    if isinstance(given, Mapping):
        variables = [list(values) for values in given.values()]
    else:
        variables = np.atleast_2d(np.asarray(given, object).T).tolist()
    for values in variables:
        if len(values) != rows:
            raise InputError(
                f"{name} has {len(values):,} lines. Give one for each of the {rows:,} rows, in "
                "their order."
            )
    return variables


def _coded(values: list[Any], means: Array) -> Array:
    """Return one variable as covariates. An unknown value is a group of its own."""
    import pandas as pd

    series = pd.Series(values).replace([np.inf, -np.inf], np.nan).infer_objects()
    if series.dtype.kind in "iuf" and series.nunique() > _FEW_VALUES:
        return np.column_stack([((series - series.mean()) / series.std()).fillna(0), series.isna()])
    codes, labels = pd.factorize(series, use_na_sentinel=False)
    return np.eye(len(labels))[codes] if len(labels) <= _MOST_GROUPS else group_means(means, codes)
