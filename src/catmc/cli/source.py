"""The data file of a command, and the options on how to read and fit it."""

import dataclasses
import functools
import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from catmc.cli import options
from catmc.cli.console import progress_bar
from catmc.errors import InputError

if TYPE_CHECKING:
    from catmc.estimators.base import BaseCompleter
    from catmc.files import Document
    from catmc.files.long import LongData
    from catmc.schema import EncodedTable
    from catmc.schema.observations import Observations


@dataclass(frozen=True)
class Data:
    """A file, read as a table or as one line per cell."""

    document: "Document"
    content: "EncodedTable | LongData"

    @property
    def observations(self) -> "Observations":
        return self.content.observations

    @property
    def fittable(self) -> "EncodedTable | Observations":
        """What a completer's `fit` takes."""
        from catmc.schema import EncodedTable

        return self.content if isinstance(self.content, EncodedTable) else self.observations


@dataclass(frozen=True)
class Source:
    """The arguments of every command that reads data; see `reads_data`."""

    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="CSV, TSV, Excel, ODS, SPSS, Stata, SAS, Parquet or Matrix Market; "
            "- for standard input.",
        ),
    ]
    long: Annotated[
        str | None,
        Option(
            metavar="ROW,COLUMN[,VALUE]",
            help="The file has one line per cell, in these columns (names, or positions from 1). "
            "With no value, the lines are clicks.",
        ),
    ] = None
    wide: Annotated[bool, Option("--wide", help="It is a table, even if it looks long.")] = False
    schema: Annotated[
        str | None, Option(metavar="TOML", help="How to read the columns; see `catmc inspect`.")
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN=]CODE", help="A code that is a hole. Repeat it for more."),
    ] = None
    numbers: Annotated[
        bool | None, Option("--numbers/--no-numbers", help="Whether numeric columns are filled.")
    ] = None
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help='Each row\'s group. By default, an id that repeats; "" for none.'
        ),
    ] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="When each row was measured, or each line rated.")
    ] = None
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Survey weights.")] = None
    header: options.Header = None
    encoding: options.Encoding = None
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="By default, detected. Write tab for a tab.")
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The Excel sheet, by name or position from 1.")
    ] = None
    duplicates: Annotated[
        options.DuplicatesPolicy, Option(help="Which wins when long data gives a cell twice.")
    ] = options.DuplicatesPolicy.error
    seed: options.Seed = 0
    threads: options.Threads = None
    quiet: options.Quiet = False

    def open(self) -> "Document":
        from catmc.files import ReadOptions, open_document

        if self.threads:
            import pyarrow

            pyarrow.set_cpu_count(self.threads)
        delimiter = "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
        how = ReadOptions(self.header, self.encoding, delimiter, self.sheet)
        return open_document(self.file, how)

    def load(self, *, need_cells: bool = True) -> Data:
        """Read the file. Without `need_cells`, a table may have no column of categories."""
        from catmc.files.long import read_long
        from catmc.schema import Schema, read_table, survey_table

        document, missing = self.open(), self.missing or ()
        if self.long is not None or (document.long and not self.wide):
            if self.group or self.weights:
                raise InputError("--group and --weights apply to tables, not to --long.")
            columns = split_names(self.long or "1,2,3")
            policy: Any = self.duplicates.value
            return Data(
                document, read_long(document, columns, self.schema, missing, policy, self.time)
            )
        frame = document.frame()
        if not self.wide and self.schema is None:
            _refuse_long(document, list(frame.columns()))
        read = read_table if need_cells else survey_table
        groups = False if self.group == "" else self.group
        schema = Schema.of(self.schema).given(
            numbers=self.numbers, groups=groups, time=self.time, weights=self.weights
        )
        return Data(document, read(frame, schema, missing))

    def partitions(self) -> Any:
        """Describe the file as Parquet for a cluster's workers to read."""
        from catmc.cluster.parquet import ParquetRatings
        from catmc.files.partitions import PartitionedDocument
        from catmc.schema import Schema
        from catmc.schema.naming import stated_columns
        from catmc.schema.partitioned import NO_TIME_ON_A_CLUSTER

        if self.time is not None:
            raise InputError(NO_TIME_ON_A_CLUSTER)
        document = PartitionedDocument.open(self.file)
        if self.wide or (self.long is None and len(document.names) != 3):
            raise InputError("--scheduler fits one line per cell. Add --long ROW,COLUMN,VALUE.")
        positions = document.cell_positions(split_names(self.long or "1,2,3"))
        stated = stated_columns(document.names, Schema.of(self.schema), self.missing or ())
        return ParquetRatings.open(
            document, positions, stated[positions[-1]], self.duplicates.value
        )

    def fit(
        self,
        data: "EncodedTable | Observations",
        method: str,
        settings: dict[str, Any] | None = None,
        **features: Any,
    ) -> "BaseCompleter":
        """Fit, with a progress bar. `settings` are further options of the method's class."""
        from catmc.estimators.recipes import make_completer

        completer = make_completer(
            str(method), random_state=self.seed, n_jobs=self.threads, **settings or {}
        )
        with progress_bar(self.quiet) as progress:
            return completer.fit(data, progress=progress, **features)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Make the fields of `Source` arguments of a command, whose first parameter takes them."""
    fields = dataclasses.fields(Source)
    shared = list(inspect.signature(Source).parameters.values())
    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (shared[0], *own, *shared[1:])]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(Source(**{field.name: arguments.pop(field.name) for field in fields}), **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def split_names(text: str) -> list[str]:
    """Return the columns of --long. A name that holds a comma goes in quotes."""
    import csv

    names = next(csv.reader([text], skipinitialspace=True), [])
    if len(names) not in (2, 3):
        raise InputError(
            f"--long is {text!r}. Give ROW,COLUMN,VALUE, or ROW,COLUMN for clicks: names, or "
            "positions from 1."
        )
    return names


def _refuse_long(document: "Document", columns: list[Any]) -> None:
    from catmc.schema.long_shape import long_columns

    positions = long_columns(document.names, columns)
    if positions is not None:
        names = [str(document.names[position]) for position in positions]
        if not document.named or len(set(names) - {""}) < 3 or "," in "".join(names):
            names = [str(position + 1) for position in positions]
        raise InputError(
            f"{document.name} looks like one line per cell, such as (user, item, rating). Add "
            f"--long {shlex.quote(','.join(names))}. If it is an ordinary table, add --wide."
        )
