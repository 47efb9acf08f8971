"""The completed tables of a multiple imputation."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from catmc.inference.diagnostics import Diagnostics
from catmc.inference.report import write_report


class Draws(list[Any]):
    """A list of completed tables, which knows how they were made.

    Attributes
    ----------
    diagnostics : Diagnostics
        Each column's share missing, equation and R-hat.

    Examples
    --------
    >>> import catmc
    >>> draws = catmc.impute(catmc.datasets.house_votes(), n_draws=5)
    >>> len(draws), draws[0].drop_null().num_rows
    (5, 435)
    """

    def __init__(self, tables: Iterable[Any], diagnostics: Diagnostics) -> None:
        super().__init__(tables)
        self.diagnostics = diagnostics

    def __repr__(self) -> str:
        return f"{len(self)} completed tables\n{self.diagnostics!r}"

    def describe(self) -> str:
        """Return a methods paragraph that says what was done.

        Returns
        -------
        str

        Examples
        --------
        >>> import catmc
        >>> catmc.impute(catmc.datasets.house_votes(), n_draws=5).describe()[:43]
        'Of 435 rows, 203 (46.7%) had missing values'
        """
        return self.diagnostics.describe()

    def report(self, path: str | Path, *, title: str = "Imputation report") -> None:
        """Write one self-contained HTML page on the holes, the chains and the drawn values.

        Parameters
        ----------
        path : str or Path
        title : str

        Examples
        --------
        >>> import catmc
        >>> catmc.impute(catmc.datasets.house_votes().select(range(3)), 5).report("votes.html")
        """
        write_report(self.diagnostics, path, title)
