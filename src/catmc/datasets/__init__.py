"""Data to try catmc on."""

from pathlib import Path
from typing import Any

from catmc.datasets.movielens import load_movielens

__all__ = ["HOUSE_VOTES", "house_votes", "load_movielens"]

HOUSE_VOTES = Path(__file__).with_name("house_votes.csv")


def house_votes() -> Any:
    """Return the party and 16 key votes of the 435 members of the 1984 US House.

    Its 392 holes are real: the member made no position known. From the Congressional Quarterly
    Almanac, volume XL (1985), given to the UCI repository by Jeff Schlimmer
    (doi:10.24432/C5C01P), as distributed in R's mlbench.

    Returns
    -------
    pyarrow.Table
        A row for each member, with null for a hole.

    Examples
    --------
    >>> house_votes().shape
    (435, 17)
    """
    from pyarrow import csv

    return csv.read_csv(HOUSE_VOTES, convert_options=csv.ConvertOptions(strings_can_be_null=True))
