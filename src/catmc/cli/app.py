"""The list of commands."""

from typing import Annotated

import typer

from catmc.cli import (
    complete,
    demo,
    evaluate,
    factors,
    fit,
    inspect,
    plan,
    predict,
    similar,
    surprises,
    top,
)
from catmc.cli.compile import compile_kernels
from catmc.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(complete.complete)
app.command()(inspect.inspect)
app.command()(evaluate.evaluate)
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(top.top)
app.command()(similar.similar)
app.command()(surprises.surprises)
app.command()(factors.factors)
app.command()(plan.plan)
app.command()(demo.demo)
app.command("compile")(compile_kernels)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"catmc {__version__}")
        raise typer.Exit


@app.callback()
def catmc(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Complete tables of categories: survey answers, ratings, votes, genotypes.

    Start with: catmc complete survey.csv -o filled.csv
    """
