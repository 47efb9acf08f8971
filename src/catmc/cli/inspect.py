"""`catmc inspect`: how each column is read."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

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
        from catmc.cli.summary import describe_file, describe_hints
        from catmc.files import writing
        from catmc.files.long import LongData
        from catmc.schema import Schema
        from catmc.schema.accounts import accounts
        from catmc.schema.relations import describe_relations, with_relations
        from catmc.schema.toml import to_toml

        data = source.load(need_cells=False)
        tell(*describe_file(data))
        content = data.content
        if not isinstance(content, LongData):
            content = with_relations(content)
        every = [content.account] if isinstance(content, LongData) else list(accounts(content))
        if write_schema != "-":
            labels = {account.name: account.labels for account in every}
            lines = [line for account in every for line in _describe(account, labels)]
            if not isinstance(content, LongData) and (
                relations := describe_relations(content, data.document.lines)
            ):
                lines += ["Relations:", *(f"    {one}" for one in relations)]
            print(printable("\n".join(lines)))
        tell(*describe_hints(every))
        if write_schema is not None:
            settings = Schema() if isinstance(content, LongData) else content.schema
            schema = settings.given(columns={account.name: account.spec for account in every})
            with writing(write_schema) as path:
                path.write_text(to_toml(schema), "utf-8")
            tell(f"Wrote {write_schema}.")


def _describe(account: "Account", labels_of: Mapping[Any, Mapping[Any, str]]) -> Iterator[str]:
    """Yield how a column was read, each guess with its reason."""
    from catmc.cli.summary import quoted
    from catmc.schema.words import key

    spec, labels = account.spec, account.labels

    def why(key: str) -> str:
        return f" ({spec.why[key]})" if key in spec.why else ""

    yield f"{shorten(account.name, 90)}: {spec.kind}"
    counts = [f"{account.answers:,} given"]
    if spec.is_category or spec.kind == "numeric":
        counts.append(f"{account.holes:,} to fill")
    if account.undecided:
        counts.append(f"{account.undecided:,} more if the fill of a gate opens them")
    yield "    " + ", ".join(counts + [f"{count:,} {one}" for one, count in account.left.items()])
    if "kind" in spec.why:
        yield f"    because {spec.why['kind']}"
    if spec.categories:
        separator = " < " if spec.ordered else " | "
        yield f"    categories: {_listed(spec.categories, labels, separator)}"
    if holes := tuple({key(one): one for one in (*spec.missing, *account.markers)}.values()):
        yield f"    holes: {_listed(holes, labels)}{why('missing')}"
    if "blanks" in spec.why:
        yield f"    blanks: {spec.why['blanks']}"
    if spec.skip:
        yield f"    kept as they are: {_listed(spec.skip, labels)}{why('skip')}"
    conditions = [
        f"{shorten(gate, 60)} "
        + (
            shorten(when, 80)
            if isinstance(when, str)
            else f"is {_listed(when, labels_of.get(gate, {}))}"
        )
        for gate, when in (spec.skip_when or {}).items()
    ]
    if conditions:
        yield f"    not asked when {', or '.join(conditions)}{why('skip_when')}"
    if not spec.is_filled and "fill" in spec.why and spec.why["fill"] not in account.left:
        yield f"    never filled: {spec.why['fill']}"
    for spellings in account.merges[:_MOST_LEVELS]:
        yield f"    one level: {quoted(spellings)}"
    if len(account.merges) > _MOST_LEVELS:
        yield f"    and {len(account.merges) - _MOST_LEVELS:,} more levels with several spellings"


def _listed(values: tuple[Any, ...], labels: Mapping[Any, str], separator: str = " | ") -> str:
    shown = [
        shorten(f"{value} {labels[value]}" if value in labels else value) or "(blank)"
        for value in values[:_MOST_LEVELS]
    ]
    more = f" and {len(values) - _MOST_LEVELS:,} more" if len(values) > _MOST_LEVELS else ""
    return separator.join(shown) + more
