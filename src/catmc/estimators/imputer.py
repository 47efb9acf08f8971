"""The scikit-learn face of catmc."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from catmc.estimators import leftovers
from catmc.estimators.base import BaseCompleter
from catmc.estimators.recipes import make_completer
from catmc.methods.rules import Rule
from catmc.options import RandomState
from catmc.schema import Schema
from catmc.schema.reading import survey_table


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills every hole, in columns of categories and of numbers, as a step of a Pipeline.

    Unlike `catmc.complete`, it leaves no hole in a column that had any value, unless the schema
    says to. Ids, dates and free text get their column's commonest value.

    Parameters
    ----------
    method, rule, schema, missing, random_state, n_jobs
        As for `catmc.complete`.
    options : dict, optional
        Further arguments for the method's class.

    Examples
    --------
    >>> import catmc
    >>> votes = catmc.datasets.house_votes()
    >>> catmc.Imputer().fit_transform(votes).drop_null().num_rows
    435
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        rule: Rule = "mode",
        schema: Any = None,
        missing: Sequence[Any] = (),
        options: dict[str, Any] | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.rule = rule
        self.schema = schema
        self.missing = missing
        self.options = options
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the table's columns.

        Parameters
        ----------
        X : frame or 2-D array
        y : ignored

        Returns
        -------
        self
            `completer_` is the fitted completer, or None if no column is one that it can fit.

        Examples
        --------
        >>> import catmc
        >>> catmc.Imputer().fit(catmc.datasets.house_votes()).completer_.categories("party")
        ['democrat', 'republican']
        """
        completer = make_completer(
            self.method, random_state=self.random_state, n_jobs=self.n_jobs, **self.options or {}
        )
        table, stated = self._table(X, reset=True), Schema.of(self.schema)
        reading = survey_table(table, stated, self.missing)
        schema = leftovers.filling_all(reading, stated)
        if schema is not None:
            reading = survey_table(table, schema, self.missing)
        self.completer_: BaseCompleter | None = None
        if reading.has_cells:  # a link of the user's own reads the table in its own way
            own = completer.read(table, schema or stated, self.missing) if self.options else reading
            self.completer_ = completer.fit(own)
        self._leftovers = leftovers.commonest_values(reading, stated)
        return self

    def transform(self, X: Any) -> Any:
        """Return the table with its holes filled, without refitting.

        Parameters
        ----------
        X : frame or 2-D array
            It has the fitted columns.

        Returns
        -------
        frame or 2-D array

        Examples
        --------
        >>> import catmc, numpy as np
        >>> table = np.linspace(0, 9.9, 100)[:, None] * [1, 10] + 0.5
        >>> catmc.Imputer().fit(table).transform([[5.5, np.nan]]).round(-1)
        array([[10., 50.]])
        """
        check_is_fitted(self)
        table = self._table(X, reset=False)
        if self.completer_ is not None:
            table = self.completer_.transform(table, rule=self.rule)
        return leftovers.filled(table, self._leftovers)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log probability of the observed cells, each hidden in turn.

        Parameters
        ----------
        X : frame or 2-D array
        y : ignored

        Returns
        -------
        float
            Higher is better. A number counts by the probability of its quantile level.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> catmc.Imputer().fit(votes[:300]).score(votes[300:]) > -0.6
        True
        """
        check_is_fitted(self)
        table = self._table(X, reset=False)
        return 0.0 if self.completer_ is None else self.completer_.score(table)

    def _table(self, X: Any, reset: bool) -> Any:
        """After a fit to a frame, frames keep their dtypes. Anything else becomes an array."""
        is_frame = nw.dependencies.is_into_dataframe(X)
        if reset:
            self._on_frames = is_frame
        if is_frame and self._on_frames:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        if isinstance(X, np.ma.MaskedArray):  # validation drops the mask
            return np.ma.MaskedArray(array, np.ma.getmaskarray(X), copy=True)
        return np.array(array)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
