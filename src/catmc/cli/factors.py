"""`catmc factors`: trait scores, loadings and ideal points."""

import csv
from contextlib import ExitStack
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import session, shorten
from catmc.cli.outputs import check_outputs
from catmc.cli.source import Data, Source, reads_data
from catmc.errors import InputError
from catmc.prose import counted

if TYPE_CHECKING:
    from catmc.estimators.base import BaseCompleter
    from catmc.estimators.trait_results import Factors

_DECIMALS = 4
_NAMED = 4  # columns that the summary names for a factor


class RotationName(StrEnum):
    oblimin = "oblimin"
    varimax = "varimax"
    none = "none"


@reads_data
def factors(
    source: Source,
    count: Annotated[
        int | None,
        Option("-n", min=1, metavar="N", help="How many factors. By default, the data chooses."),
    ] = None,
    output: options.Output = "-",
    loadings: Annotated[
        str | None, Option(metavar="FILE", help="Also write each column's loadings.")
    ] = None,
    rotation: Annotated[
        RotationName, Option(help="Correlated factors, uncorrelated ones, or principal axes.")
    ] = RotationName.oblimin,
    columns: Annotated[
        str | None, Option(metavar="A,B,...", help="Use only these columns, such as the items.")
    ] = None,
    draws: Annotated[
        int | None, Option(min=1, metavar="M", help="Add M plausible values of each factor.")
    ] = None,
    given: Annotated[
        str | None,
        Option(metavar="A,B,...", help="Other columns whose differences the draws must keep."),
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Score FILE on this model's factors.")
    ] = None,
) -> None:
    """Write each row's trait scores, abilities or ideal points, with standard errors."""
    check_outputs([output, loadings], [source.file, source.schema, model])
    if given is not None and not draws:
        raise InputError("--given is for plausible values. Add --draws 5, or leave it out.")
    with session(source.quiet) as tell:
        from catmc.cli.summary import describe_file
        from catmc.files import save_table, writing
        from catmc.files.saving import check_format

        for name in (output, loadings or "-"):
            check_format(name)
        data, completer = _fitted(source, model)
        tell(*describe_file(data))
        method: Any = None if rotation == "none" else rotation.value
        found = completer.factors(count, method, columns=_chosen(data, columns))
        frames, places = found.to_frames(), _places(data, found)
        scores = frames["scores"]
        if draws:
            values = found.sample(draws, given=_given(data, given), random_state=source.seed)
            names = [f"{name}_pv{k + 1}" for k in range(draws) for name in found.names]
            scores[names] = values.transpose(1, 0, 2).reshape(len(scores), -1)
        with ExitStack() as outputs:
            table = _table(_row_ids(data, output), scores.iloc[places])
            remarks = save_table(table, outputs.enter_context(writing(output)))
            if loadings is not None:
                table = _table({"column": list(map(str, found.columns))}, frames["loadings"])
                remarks += save_table(table, outputs.enter_context(writing(loadings)))
        tell(*_summary(found, count is None), *remarks)
        tell(*(f"Wrote {one}." for one in (output, loadings) if one not in (None, "-")))


def _fitted(source: Source, model: str | None) -> tuple[Data, "BaseCompleter"]:
    """Return the file, and a completer that holds its rows."""
    from catmc.estimators.recipes import load
    from catmc.schema import reread_table

    if model is None:
        data = source.load()
        # The traits are fitted from the cells, so the completer's own model can be the least.
        return data, source.fit(data.fittable, "auto", {"quick": True, "max_rank": 0})
    completer = load(model, n_jobs=source.threads)
    if completer.schema_ is None:
        data = source.load()
        return data, completer.fold_in(data.fittable, duplicates="last")
    document = source.open()
    data = Data(document, reread_table(document.frame(), completer.schema_))
    return data, completer.for_table(data.fittable)


def _places(data: Data, found: "Factors") -> Any:
    """Return where the file's rows lie among those that were scored."""
    from catmc.data.vocabulary import Vocabulary

    return Vocabulary(found.rows).positions(data.observations.rows.ids, "row")


def _names(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True), [])


def _chosen(data: Data, text: str | None) -> list[Any] | None:
    from catmc.schema import EncodedTable

    if text is None:
        return None
    if not isinstance(table := data.content, EncodedTable):
        known = {str(one): one for one in data.observations.columns.ids.tolist()}
        return [known.get(name, name) for name in _names(text)]
    at = dict(zip(table.places, table.schema.columns, strict=True))
    return [at.get(data.document.position(name), name) for name in _names(text)]


def _given(data: Data, text: str | None) -> dict[int, Any] | None:
    from catmc.files.tables import to_array
    from catmc.schema import EncodedTable

    if text is None:
        return None
    if not isinstance(data.content, EncodedTable):
        raise InputError("--given needs a table with a line for each row, not --long.")
    columns = data.document.columns([data.document.position(name) for name in _names(text)])
    return {k: to_array(column, typed=True).to_pylist() for k, column in enumerate(columns)}


def _row_ids(data: Data, output: str) -> dict[str, Any]:
    """Return the file's id columns as they are written, or else each row's position and line."""
    import numpy as np

    from catmc.files.saving import format_of
    from catmc.files.tables import array_of, to_array
    from catmc.schema import EncodedTable

    document, table, rows = data.document, data.content, data.observations.rows
    if not isinstance(table, EncodedTable):
        return {rows.name or "row": array_of(rows.ids.tolist())}
    schema = table.schema
    typed = document.FORMAT in ("text", "excel") and format_of(output) != "text"
    present = {name: at for name, at in zip(schema.columns, table.places, strict=True) if at >= 0}
    ids = [name for name in present if schema[name].kind == "id"]
    names = ids or [name for name in list(present)[:1] if schema[name].kind == "text"]
    names += [name for name in present if name not in names and name in _roles(schema)]
    kept = {str(name): to_array(table.columns[present[name]], typed) for name in names}
    positions = np.arange(len(rows))
    return kept if ids else {"row": positions, "line": document.lines(positions)} | kept


def _roles(schema: Any) -> list[Any]:
    return [name for name in (schema.groups, schema.time, schema.weights) if name is not False]


def _table(ids: dict[str, Any], frame: Any) -> Any:
    import pyarrow as pa

    from catmc.schema.naming import unique_names

    numbers = [
        pa.array(values.round(_DECIMALS).to_numpy(), from_pandas=True)
        for _, values in frame.items()
    ]
    return pa.table([*ids.values(), *numbers], list(unique_names([*ids, *frame.columns])))


def _summary(found: "Factors", chosen: bool) -> list[str]:
    import numpy as np

    lines = [
        f"{counted(found.n, 'factor')}{', chosen from the data' * chosen}, with "
        f"{found.variance_shares.sum():.0%} of the variance:"
    ]
    for k, name in enumerate(found.names):
        largest = np.argsort(-np.abs(found.loadings[:, k]), kind="stable")[:_NAMED]
        named = (f"{shorten(found.columns[j], 24)} {found.loadings[j, k]:.2f}" for j in largest)
        lines.append(
            f"  {name}: {found.variance_shares[k]:.0%}, reliability {found.reliabilities[k]:.2f}; "
            + ", ".join(named)
        )
    if found.n > 1 and np.abs(np.tril(found.correlations, -1)).max() > 1e-6:
        pairs = zip(*np.triu_indices(found.n, 1), strict=True)
        strongest = sorted(pairs, key=lambda pair: -abs(found.correlations[pair]))[:10]
        named = (f"F{a + 1}-F{b + 1} {found.correlations[a, b]:.2f}" for a, b in strongest)
        lines.append(f"Correlations, strongest first: {', '.join(named)}.")
    return lines
