"""`catmc inspect`: how each column is read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from catmc.cli.console import printable, session, shorten
from catmc.cli.outputs import check_outputs
from catmc.cli.source import Source, reads_data

if TYPE_CHECKING:
    from catmc.schema.accounts import Account

_MOST_LEVELS = 24


@reads_data
def inspect(
    source: Source,
    write_schema: Annotated[
        str | None, Option(metavar="TOML", help="Write the schema, to edit and give to --schema.")
    ] = None,
) -> None:
    """Show how each column is read, and which cells would be filled."""
    check_outputs([write_schema], [source.file, source.schema])
    with session(source.quiet) as tell:
        from catmc.cli.summary import describe_file
        from catmc.files import writing
        from catmc.files.long import LongData
        from catmc.schema import Schema
        from catmc.schema.accounts import accounts
        from catmc.schema.toml import to_toml

        data = source.load(need_cells=False)
        tell(*describe_file(data))
        content = data.content
        every = [content.account] if isinstance(content, LongData) else list(accounts(content))
        if write_schema != "-":
            print(printable("\n".join(line for account in every for line in _describe(account))))
        if write_schema is not None:
            with writing(write_schema) as path:
                path.write_text(to_toml(Schema({one.name: one.spec for one in every})), "utf-8")
            tell(f"Wrote {write_schema}.")


def _describe(account: "Account") -> Iterator[str]:
    spec, labels = account.spec, account.labels

    def listed(values: tuple[object, ...], separator: str = " | ") -> str:
        shown = [
            shorten(f"{value} {labels[value]}" if value in labels else value) or "(blank)"
            for value in values[:_MOST_LEVELS]
        ]
        more = f" and {len(values) - _MOST_LEVELS:,} more" if len(values) > _MOST_LEVELS else ""
        return separator.join(shown) + more

    yield f"{shorten(account.name, 90)}: {spec.kind}"
    counts = [
        f"{account.answers:,} given",
        *[f"{account.holes:,} to fill"] * (spec.is_category or spec.kind == "numeric"),
    ]
    yield "    " + ", ".join(counts + [f"{count:,} {why}" for why, count in account.left.items()])
    if spec.categories:
        yield f"    categories: {listed(spec.categories, ' < ' if spec.ordered else ' | ')}"
    if spec.missing:
        yield f"    holes: {listed(spec.missing)}"
    if spec.skip:
        yield f"    kept as they are: {listed(spec.skip)}"
    for gate, answers in (spec.skip_when or {}).items():
        when = shorten(answers) if isinstance(answers, str) else f"is {listed(answers)}"
        yield f"    not asked when {shorten(gate, 60)} {when}"
    for spellings in account.merges:
        yield f"    one level: {', '.join(map(repr, spellings))}"
