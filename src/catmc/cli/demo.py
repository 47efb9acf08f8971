"""`catmc demo`: the 1984 House votes, completed."""

from catmc.cli import options
from catmc.cli.console import session

_SHOWN = 8


def demo(threads: options.Threads = None) -> None:
    """Complete a small real table, and show the result."""
    with session(quiet=False):
        import numpy as np

        from catmc.cli.console import progress_bar
        from catmc.cli.fit_summary import describe_fit
        from catmc.datasets import HOUSE_VOTES, house_votes
        from catmc.estimators.recipes import make_completer
        from catmc.schema import read_table

        reading = read_table(house_votes())
        with progress_bar(quiet=False) as progress:
            model = make_completer(n_jobs=threads).fit(reading, progress=progress)
        fills = model.fills(reading)
        observations = reading.observations
        codes, names = observations.cells.codes(), observations.columns.ids
        codes[fills.rows, fills.columns] = fills.categories
        print(
            f"The 1984 US House: {len(codes)} members, their party and {len(names) - 1} votes. "
            f"{len(fills.rows)} votes are unknown.\n\nThe first members with an unknown vote; "
            "fills are in brackets:\n"
        )
        for row in np.unique(fills.rows)[:_SHOWN]:
            labels = [observations.scale_of(j).labels[code] for j, code in enumerate(codes[row])]
            holes = reading.holes[row]
            votes = [f"[{v}]" if hole else f" {v} " for v, hole in zip(labels, holes, strict=True)]
            print(f"  {row + 1:>3} {votes[0]:<13}{''.join(votes[1:])}")
        print("\nEach fill has a probability:\n")
        for row, column, code, probabilities in zip(*(part[:4] for part in fills), strict=True):
            label = observations.scale_of(column).labels[code]
            print(f"  {row + 1:>3}  {names[column]:<40} {label}  {probabilities[code]:.0%}")
        print("", *describe_fit(model), sep="\n")
        print(f"\nThe same from the file:\n\n  catmc complete {HOUSE_VOTES} -o filled.csv")
