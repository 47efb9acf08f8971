"""`catmc similar`: the columns most like each column, from a saved model."""

from typing import Annotated

from typer import Option

from catmc.cli import options
from catmc.cli.console import session
from catmc.cli.outputs import check_outputs
from catmc.cli.top import Candidates, listed_ids
from catmc.prose import counted


def similar(
    model: options.ModelFile,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="How many for each column.")] = 10,
    output: options.Output = "-",
    columns: Annotated[
        str | None, Option(metavar="FILE", help="Only these columns: an id on each line.")
    ] = None,
    candidates: Candidates = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """List the columns most like each column: picked by the same rows, and rated alike."""
    check_outputs([output], [model, columns, candidates])
    with session(quiet) as tell:
        from catmc.estimators.recipes import load
        from catmc.files import writing
        from catmc.files.partitions import save_tables
        from catmc.files.saving import check_format

        check_format(output)
        completer = load(model, n_jobs=threads)
        known = completer.observations_.columns
        table = completer.similar(listed_ids(columns, known), count, listed_ids(candidates, known))
        with writing(output) as path:
            lines, remarks = save_tables([table], path)
        tell(f"Listed {counted(lines, 'pair')}.", *remarks)
