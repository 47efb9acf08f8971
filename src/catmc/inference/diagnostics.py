"""What a multiple imputation did, and whether its chains mixed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from catmc.errors import require
from catmc.prose import counted
from catmc.runtime.jit import Array
from catmc.version import __version__

_MOST_NAMES = 6
_METHODS = {
    "logistic": "logistic regression",
    "ordered": "adjacent-category logistic regression",
    "multinomial": "multinomial logistic regression",
    "donors": "linear regression with the residual of a donor whose prediction is close, "
    "rounded to the nearest observed value",
    "computed": "calculation from other columns",
    "known": "the only value that the cell could hold",
}


class Pattern(NamedTuple):
    """A set of columns in which some rows have their holes."""

    rows: int
    columns: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class ColumnDraws:
    """How one column was drawn.

    Attributes
    ----------
    name : column name
    holes, observed : int
        Numbers of cells.
    method : {"logistic", "ordered", "multinomial", "donors", "computed", "known"}
    predictors : int
        The other columns in its equation.
    terms : tuple of str
        The products, curves and effects of single levels in its equation, beyond the usual terms.
    by_group : bool
        Whether it never varies within a group, and was drawn once for each.
    rhat : float
        Split R-hat, the larger of those of the drawn values' mean and standard deviation.
    traces : ndarray of shape (chains, sweeps, 2)
        That mean and standard deviation, of category codes or numbers.
    labels : tuple or None
        The categories. None for a number.
    observed_shape, drawn_shape : ndarray
        Of shapes (points,) and (draws, points): the shares of the categories, or a number's
        quantiles at 1%, 3%, ..., 99%. At most 20 draws are kept.
    """

    name: Any
    holes: int
    observed: int
    method: str
    predictors: int
    terms: tuple[str, ...]
    by_group: bool
    rhat: float
    traces: Array
    labels: tuple[Any, ...] | None
    observed_shape: Array
    drawn_shape: Array

    @property
    def share_missing(self) -> float:
        return self.holes / (self.holes + self.observed)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """The record of a multiple imputation.

    Attributes
    ----------
    draws, rows, incomplete_rows, sweeps : int
    columns : dict of ColumnDraws
        By name, for each column that had holes.
    limit : float
        The R-hat below which chains count as mixed: 1.1, or more if they are very few.
    patterns : tuple of Pattern
        The commonest patterns of holes.
    never_together : tuple of pairs of names
        Columns that share no observed row. They are drawn as independent given the others.
    unordered : tuple of names
        Columns that look ordered, and were drawn as unordered because the data say so.
    undrawn : tuple of names
        Columns with no observed cell, whose holes stay.
    groups, time, weights : column name or None
    group_count : int
    forced, shifts : tuple of str
        The `terms` and `shift` that were given, in words.

    Examples
    --------
    >>> import catmc
    >>> found = catmc.impute(catmc.datasets.house_votes()).diagnostics
    >>> found.mixed, found.columns["crime"].holes
    (True, 17)
    """

    draws: int
    rows: int
    incomplete_rows: int
    sweeps: int
    columns: dict[Any, ColumnDraws]
    limit: float
    patterns: tuple[Pattern, ...]
    never_together: tuple[tuple[Any, Any], ...]
    unordered: tuple[Any, ...]
    undrawn: tuple[Any, ...]
    groups: Any
    group_count: int
    resampled_by_group: bool
    time: Any
    weights: Any
    forced: tuple[str, ...]
    shifts: tuple[str, ...]
    row_features: int  # how many informed the draws
    fitted_rows: int  # other than the table's own, that informed them
    tied: tuple[Any, ...]  # columns whose relations each draw obeys
    seed: int

    @property
    def rhat(self) -> dict[Any, float]:
        """Each drawn column's R-hat."""
        return {name: column.rhat for name, column in self.columns.items()}

    @property
    def max_rhat(self) -> float:
        return max(self.rhat.values(), default=1.0)

    @property
    def unmixed(self) -> list[Any]:
        """The columns whose chains had not mixed when they were stopped."""
        return [name for name, value in self.rhat.items() if value > self.limit]

    @property
    def mixed(self) -> bool:
        return not self.unmixed

    def to_frame(self) -> Any:
        """Return a pandas frame with one line for each drawn column."""
        fields = "holes", "share_missing", "method", "predictors", "terms", "by_group", "rhat"
        lines = [[getattr(one, field) for field in fields] for one in self.columns.values()]
        return require("pandas", "files").DataFrame(lines, list(self.columns), fields)

    def __repr__(self) -> str:
        width = max((len(str(name)) for name in self.columns), default=0)
        lines = [f"{'':{width}}  missing  R-hat  method"]
        lines += [
            f"{name!s:{width}}  {one.share_missing:7.1%}  {one.rhat:5.2f}  {one.method}"
            for name, one in self.columns.items()
        ]
        return "\n".join([*lines, self.mixing(), *self.cautions()])

    def mixing(self) -> str:
        """Return a sentence on the chains' length and mixing."""
        if not self.sweeps:
            return "No chain was needed."
        start = f"The chains ran for {self.sweeps} sweeps"
        if not self.mixed:
            return (
                f"{start} and had not mixed in {listed(self.unmixed)} "
                f"(largest split R-hat {self.max_rhat:.2f})."
            )
        if self.max_rhat > 1.1:
            return (
                f"{start}. The largest split R-hat was {self.max_rhat:.2f}, within the "
                f"{self.limit:.2f} that chance allows for so few chains."
            )
        return f"{start}, until they had mixed (largest split R-hat {self.max_rhat:.2f})."

    def cautions(self) -> list[str]:
        """Return a sentence for each thing that the data could not decide."""
        found = []
        if self.never_together:
            pairs = listed(f"{first} with {second}" for first, second in self.never_together)
            found.append(
                f"Some columns were never observed together ({pairs}), and were assumed to be "
                "independent given the other columns."
            )
        if self.undrawn:
            found.append(f"Nothing was observed in {listed(self.undrawn)}, so nothing was drawn.")
        return found

    def describe(self) -> str:
        """Return a methods paragraph that says what was done."""
        if not self.columns:
            return " ".join(["No value was imputed.", *self.cautions()])
        shares = [one.share_missing for one in self.columns.values()]
        span = " to ".join(dict.fromkeys(f"{share:.1%}" for share in (min(shares), max(shares))))
        assumed = "missing at random" + ", except as shifted below" * bool(self.shifts)
        sentences = [
            f"Of {self.rows:,} rows, {self.incomplete_rows:,} "
            f"({self.incomplete_rows / self.rows:.1%}) had missing values, in "
            f"{counted(len(shares), 'column')} ({span} of a column).",
            f"We created {counted(self.draws, 'completed data set')} by chained equations with "
            f"catmc {__version__} (seed {self.seed}), assuming that values were {assumed}.",
            *self._equations(),
            *self._design(),
            "Parameter uncertainty was carried by a Bayesian bootstrap of "
            f"{'groups' if self.resampled_by_group else 'rows'}, renewed in each sweep.",
            self.mixing(),
            *self.cautions(),
        ]
        if self.shifts:
            sentences.append(f"Imputed values were then shifted: {'; '.join(self.shifts)}.")
        return " ".join(sentences)

    def _equations(self) -> list[str]:
        columns, sentences = self.columns.values(), []
        for method, words in _METHODS.items():
            if names := [one.name for one in columns if one.method == method]:
                sentences.append(f"We imputed {listed(names)} by {words}.")
        if counts := [one.predictors for one in columns if one.traces.size]:
            span = " to ".join(dict.fromkeys(map(str, (min(counts), max(counts)))))
            extra = sum(len(one.terms) for one in columns)
            sentences.append(
                f"Each equation used {span} of the other columns, with weak priors. A pilot chain "
                "chose interactions, curves and effects of single levels by score tests "
                f"({extra:,} in all" + f", including those for {listed(self.forced)}, which we "
                "specified" * bool(self.forced) + ")."
            )
        if self.unordered:
            sentences.append(f"The codes of {listed(self.unordered)} were treated as unordered.")
        return sentences

    def _design(self) -> list[str]:
        sentences = []
        if self.groups is not None:
            how = (
                "the means of a group's other rows" if self.resampled_by_group else "group effects"
            )
            sentences.append(
                f"Rows were grouped by {self.groups} ({counted(self.group_count, 'group')}), and "
                f"equations included {how}."
            )
        if self.time is not None:
            sentences.append(f"Equations included the previous and next values by {self.time}.")
        if shared := [one.name for one in self.columns.values() if one.by_group]:
            sentences.append(f"Each group had one value of {listed(shared)}.")
        if self.weights is not None:
            sentences.append(f"The survey weight {self.weights} was a predictor in every equation.")
        if self.row_features:
            sentences.append(f"Predictors included {counted(self.row_features, 'row feature')}.")
        if self.fitted_rows:
            sentences.append(f"The equations also used {counted(self.fitted_rows, 'other row')}.")
        if self.tied:
            sentences.append(f"Each data set keeps the relations that involve {listed(self.tied)}.")
        return sentences


def listed(names: Iterable[Any]) -> str:
    """Return "a, b and c", with a long list cut short."""
    texts = [str(name) for name in names]
    if len(texts) > _MOST_NAMES + 1:
        texts[_MOST_NAMES:] = [f"{len(texts) - _MOST_NAMES:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def commonest_patterns(holes: Array, names: list[Any], most: int = 20) -> tuple[Pattern, ...]:
    """Return the commonest rows of a (rows, columns) table of holes."""
    if not holes.size:
        return ()
    packed = np.ascontiguousarray(np.packbits(holes, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return tuple(
        Pattern(int(counts[k]), tuple(names[j] for j in np.flatnonzero(holes[firsts[k]])))
        for k in np.argsort(-counts, kind="stable")[:most]
    )
