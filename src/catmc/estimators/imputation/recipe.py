"""Multiple imputation in one call."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from catmc.errors import InputError
from catmc.estimators.imputation.run import Imputation, draw_table
from catmc.inference.draws import Draws
from catmc.options import RandomState
from catmc.schema import EncodedTable, Schema, read_table
from catmc.schema.observations import as_observations
from catmc.schema.relations import with_relations


def impute(
    table: Any,
    n_draws: int = 20,
    *,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    terms: Sequence[Any] = (),
    shift: Mapping[Any, Any] | None = None,
    schema: Any = None,
    missing: Sequence[Any] = (),
    numbers: bool | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> Draws:
    """Return completed tables for multiple imputation, drawn by chained equations.

    Analyse each, and combine the results with `catmc.pool`.

    Parameters
    ----------
    table : pandas, polars or pyarrow frame, or 2-D array
    n_draws : int
    groups : column name or False, optional
        Each row's group, such as a school or a person. By default an id that repeats.
    time : column name, optional
        It orders a group's rows, whose neighbours then inform each other.
    weights : column name, optional
        Survey weights. They are a predictor in every equation, and are never filled.
    terms : sequence of str
        Terms of your analysis that every equation must respect: "a:b" for an interaction, and
        "a^2" for a curve. Those that the data support are found without this.
    shift : mapping, optional
        For a sensitivity analysis: how far to move each column's drawn values. For a number it is
        in the column's units; for categories it is the log odds of a higher one, or a mapping
        from categories to log odds.
    schema, missing, numbers
        As for `Completer.fit`.
    random_state : int or generator, optional
    n_jobs : int, optional
        Threads. By default, one for each core. Results do not depend on it.

    Returns
    -------
    Draws
        A list of tables like this one, with `diagnostics`, `describe` and `report`.

    Examples
    --------
    >>> import catmc
    >>> draws = catmc.impute(catmc.datasets.house_votes(), terms=["party:crime"])
    >>> len(draws), draws.diagnostics.mixed
    (20, True)
    """
    if as_observations(table) is not None:
        raise InputError("impute needs a table with a column for each question, not long data.")
    if not isinstance(table, EncodedTable):
        stated = Schema.of(schema).given(groups=groups, time=time, weights=weights, numbers=numbers)
        table = read_table(table, stated, missing)
    return checked(
        draw_table(with_relations(table), n_draws, terms, shift, random_state, n_jobs)
    ).tables()


def checked(imputation: Imputation) -> Imputation:
    """Return the imputation, with a warning if its chains have not mixed."""
    if not imputation.diagnostics.mixed:
        warnings.warn(
            f"{imputation.diagnostics.mixing()} Such a column is nearly determined by others that "
            "are missing with it, or is rarely observed. Leave one of them out, or treat results "
            "that depend on it with care.",
            stacklevel=3,
        )
    return imputation
