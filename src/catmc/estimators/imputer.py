"""The scikit-learn face of catmc."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from catmc.estimators.base import BaseCompleter
from catmc.estimators.recipes import make_completer
from catmc.methods.rules import Rule
from catmc.options import RandomState
from catmc.schema import EncodedTable


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills the holes in columns of categories. Other columns pass through unchanged.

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
        """Fit the category columns. With none, `completer_` is None and nothing will be filled."""
        completer = make_completer(
            self.method, random_state=self.random_state, n_jobs=self.n_jobs, **self.options or {}
        )
        reading = completer.read(self._table(X, reset=True), self.schema, self.missing)
        assert isinstance(reading, EncodedTable)
        self.completer_: BaseCompleter | None = (
            completer.fit(reading) if reading.has_cells else None
        )
        return self

    def transform(self, X: Any) -> Any:
        """The table with its holes filled, without refitting."""
        check_is_fitted(self)
        table = self._table(X, reset=False)
        return (
            table if self.completer_ is None else self.completer_.transform(table, rule=self.rule)
        )

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log probability of the observed cells, each hidden in turn: higher is better."""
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
