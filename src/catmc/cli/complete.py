"""`catmc complete`: the input with its holes filled."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from catmc.cli import options
from catmc.cli.console import session, shorten
from catmc.cli.outputs import check_outputs
from catmc.cli.source import Data, Source, reads_data
from catmc.errors import InputError
from catmc.prose import counted

if TYPE_CHECKING:
    from catmc.schema import EncodedTable

_MOST_RELATIONS = 5


@reads_data
def complete(
    source: Source,
    output: options.Output = "-",
    method: options.Method = options.MethodName.auto,
    rule: options.Rule = options.RuleName.mode,
    probabilities: Annotated[
        str | None, Option(metavar="FILE", help="Also list each filled cell's probabilities.")
    ] = None,
    min_confidence: Annotated[
        float,
        Option(min=0, max=1, metavar="P", help="Leave cells whose fill is less probable."),
    ] = 0.0,
    draws: Annotated[
        int | None,
        Option(min=1, metavar="M", help="Write M imputations, stacked for R, SPSS, Stata or SAS."),
    ] = None,
    term: Annotated[
        list[str] | None,
        Option(metavar="A:B", help="With --draws: an interaction that every equation must have."),
    ] = None,
    shift: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=DELTA", help="With --draws: move a column's drawn values."),
    ] = None,
    report: Annotated[
        str | None, Option(metavar="HTML", help="With --draws: also write a page of diagnostics.")
    ] = None,
    all_cells: Annotated[
        bool, Option("--all-cells", help="For long data: add a line for every absent cell.")
    ] = False,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Fill by this model; fit nothing.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let OUT replace FILE.")] = False,
) -> None:
    """Fill the holes of a file, and leave the rest of it as it is."""
    check_outputs([output, probabilities, report], [source.schema, model])
    check_outputs([probabilities, report], [source.file])
    if not overwrite:
        check_outputs([output], [source.file], ", or add --overwrite")
    if draws and (min_confidence or rule != "mode" or probabilities or method == "convex"):
        raise InputError(
            "--draws picks each fill at random from the default method. Leave out --rule, "
            "--min-confidence, --probabilities and --method."
        )
    if (term or shift or report) and not draws:
        raise InputError("--term, --shift and --report go with --draws. Add it, or leave them out.")
    if report == "-":
        raise InputError("The report cannot go to standard output. Name a file.")
    if model is not None and (source.schema or source.missing) and source.long is None:
        raise InputError(
            "A model reads a table as it was fitted. Give --schema and --missing to fit."
        )
    with session(source.quiet) as tell:
        from catmc.cli import filling, summary
        from catmc.cli.fit_summary import describe_fit
        from catmc.estimators.recipes import load
        from catmc.files import save_table, writing
        from catmc.files.rehearsal import rehearse
        from catmc.files.saving import check_format
        from catmc.schema import EncodedTable, reread_table
        from catmc.schema.relations import with_relations

        for name in (output, probabilities or "-"):
            check_format(name)
        completer = None if model is None else load(model, n_jobs=source.threads)
        if completer is not None and completer.schema_ is not None:
            document = source.open()
            data = Data(document, reread_table(document.frame(), completer.schema_))
        else:
            data = source.load(need_cells=False)
            if isinstance(data.content, EncodedTable):
                data = Data(data.document, with_relations(data.content))
        task = filling.task_for(data, all_cells, draws)
        rehearse(data.document, output, rows=task.added_lines, draws=draws or 0)
        tell(*summary.describe_file(data))
        if completer is None and task.hole_count and not draws:
            completer = source.fit(data.fittable, method)
        with ExitStack() as outputs:
            path = outputs.enter_context(writing(output))
            if draws and isinstance(task, filling.TableTask):
                from catmc.cli.draws import write_draws

                filled, remarks = write_draws(
                    data.document,
                    task.reading,
                    path,
                    draws,
                    terms=term or (),
                    shifts=shift or (),
                    report=None if report is None else Path(report),
                    model=completer,
                    seed=source.seed,
                    threads=source.threads,
                )
                task.open_follow_ups()
            else:
                filled, remarks = task.fill(completer, rule.value, min_confidence), task.write(path)
                if probabilities is not None:
                    listing = task.listing()
                    remarks += save_table(listing, outputs.enter_context(writing(probabilities)))
        if not source.quiet:
            holes = filled if draws else task.hole_count
            tell(*summary.describe_fills(task.accounts(), holes, filled, draws))
            if isinstance(data.content, EncodedTable):
                tell(*_describe_ties(data.content, source))
            if completer is not None and not draws:
                tell(*describe_fit(completer))
                if model is None and isinstance(data.content, EncodedTable):
                    tell(*_describe_unscored(data.content))
            tell(*remarks)
            tell(
                *(
                    f"Wrote {one}."
                    for one in (output, probabilities, report)
                    if one not in (None, "-")
                )
            )


def _describe_unscored(table: "EncodedTable") -> list[str]:
    """Say which fills the held-out scores do not speak of."""
    from catmc.schema.relations import describe_unscored

    derived = table.schema.relations or any(one.formula for one in table.schema.columns.values())
    exact = ["The scores leave out the fills that a relation determines."] * bool(derived)
    return exact + describe_unscored(table)


def _describe_ties(table: "EncodedTable", source: Source) -> list[str]:
    """Say which relations the fills keep, and which column was taken as the group."""
    from catmc.schema.relations import describe_relations

    found, lines = describe_relations(table, gates=False), []
    if table.groups is not None and source.group is None:
        name = shorten(table.schema.groups)
        lines.append(f'Took {name} as the group of its rows; --group "" turns that off.')
    if found:
        lines.append(f"Kept {counted(len(found), 'relation')} between columns:")
        lines += [f"  {shorten(text, 96)}" for text in found[:_MOST_RELATIONS]]
    if len(found) > _MOST_RELATIONS:
        lines.append(f"  and {len(found) - _MOST_RELATIONS:,} more, which `catmc inspect` lists")
    return lines
