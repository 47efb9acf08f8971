"""`catmc surprises`: observed cells that the rest of the data makes unlikely."""

from typing import Annotated

from typer import Option

from catmc.cli import options
from catmc.cli.console import session
from catmc.cli.outputs import check_outputs
from catmc.cli.source import Source, reads_data


@reads_data
def surprises(
    source: Source,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="How many cells to list.")] = 20,
    output: options.Output = "-",
    method: options.Method = options.MethodName.auto,
) -> None:
    """List the least probable observed cells, to find entry errors."""
    check_outputs([output], [source.file, source.schema])
    with session(source.quiet) as tell:
        from catmc.cli.summary import describe_file
        from catmc.files import save_table, writing
        from catmc.files.saving import check_format
        from catmc.schema import EncodedTable

        check_format(output)
        data = source.load()
        tell(*describe_file(data))
        model = source.fit(data.fittable, method)
        tell("Scoring each cell by a fit that did not see it.")
        table = model.surprises(count)
        if isinstance(data.content, EncodedTable):
            table = table.add_column(1, "line", [data.document.lines(table["row"].to_numpy())])
        with writing(output) as path:
            remarks = save_table(table, path)
        tell(*remarks)
