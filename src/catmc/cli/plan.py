"""`catmc plan`: how many answers a study needs."""

import inspect
import re
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from catmc.cli import options
from catmc.cli.console import progress_bar, session
from catmc.cli.evaluate import Json, show
from catmc.cli.source import Source, reads_data
from catmc.errors import InputError

if TYPE_CHECKING:
    from catmc.links import Link

Numbers = str | None


class LinkName(StrEnum):
    logit = "logit"
    probit = "probit"
    multinomial = "multinomial"
    mood = "mood"


class SamplingName(StrEnum):
    bernoulli = "bernoulli"
    heavy_tailed = "heavy-tailed"


def _file_is_optional(command: Any) -> Any:
    """A design is simulated, and so has no file to read."""
    pilot = Annotated[str | None, Argument(metavar="FILE", help="A pilot's answers.")]
    first, *others = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature(
        [first.replace(annotation=pilot, default=None), *others]
    )
    command.__annotations__[first.name] = pilot
    return command


def _numbers(help: str) -> Any:
    return Option(metavar="X,Y,...", help=help)


def _target(measure: str) -> Any:
    return Option(metavar="X", help=f"Say how many cells give this {measure}.")


@_file_is_optional
@reads_data
def plan(
    source: Source,
    rows: Annotated[
        int | None, Option(min=1, metavar="N", help="With a pilot FILE: the rows of the study.")
    ] = None,
    shape: Annotated[
        str | None, Option(metavar="ROWSxCOLUMNS", help="With no pilot: simulate this matrix.")
    ] = None,
    rank: Annotated[int | None, Option(min=1, metavar="R", help="Of the simulated scores.")] = None,
    link: Annotated[LinkName | None, Option(help="By default, logit.")] = None,
    levels: Annotated[
        int | None, Option(min=2, max=256, metavar="K", help="Categories. By default, 5.")
    ] = None,
    thresholds: Annotated[Numbers, _numbers("Of a logit or probit link. By default, even.")] = None,
    intercepts: Annotated[Numbers, _numbers("Of a multinomial link.")] = None,
    slopes: Annotated[Numbers, _numbers("Of a multinomial link.")] = None,
    bound: Annotated[
        float | None, Option(metavar="ALPHA", help="The largest score. By default, 3.")
    ] = None,
    sampling: Annotated[SamplingName | None, Option(help="By default, bernoulli.")] = None,
    repeats: Annotated[int | None, Option(min=1, metavar="N", help="Matrices per point.")] = None,
    rates: Annotated[Numbers, _numbers("Shares of all cells to try, such as 0.2,0.5.")] = None,
    cells: Annotated[Numbers, _numbers("Numbers of observed cells to try.")] = None,
    target_log_loss: Annotated[float | None, _target("log loss")] = None,
    target_accuracy: Annotated[float | None, _target("accuracy")] = None,
    target_score_error: Annotated[float | None, _target("squared error of the scores")] = None,
    method: options.Method = options.MethodName.auto,
    as_json: Json = False,
) -> None:
    """The error to expect at each number of answers, from a pilot FILE or a simulated design.

    \b
    catmc plan pilot.csv --rows 3000 --target-accuracy 0.4
    catmc plan --shape 2000x40 --rank 3 --levels 5
    """
    design = (shape, rank, link, levels, thresholds, intercepts, slopes, bound, sampling, repeats)
    if source.file is not None and any(one is not None for one in (*design, target_score_error)):
        raise InputError(
            "A pilot FILE takes the place of --shape, --rank and the other options of a simulated "
            "design, and has no score error. Give the size of its study with --rows."
        )
    if source.file is None and (shape is None or rank is None or rows is not None):
        raise InputError("Give a pilot FILE and --rows, or else --shape and --rank.")
    goals = {
        "log_loss": target_log_loss,
        "accuracy": target_accuracy,
        "score_error": target_score_error,
    }
    target = {measure: goal for measure, goal in goals.items() if goal is not None}
    shared: dict[str, Any] = {
        "cells": _parse(cells, "--cells"),
        "rates": _parse(rates, "--rates"),
        "method": str(method),
        "random_state": source.seed,
        "n_jobs": source.threads,
    }
    with session(source.quiet) as tell:
        from catmc import theory
        from catmc.theory.planning.curve import checked_target

        if target:
            checked_target(target)
        if shape is None or rank is None:
            from catmc.cli.summary import describe_file

            data = source.load()
            tell(*describe_file(data))
            with progress_bar(source.quiet) as progress:
                result = theory.plan_from_pilot(data.fittable, rows, progress=progress, **shared)
        else:
            curves, interval = _link(link, levels, bound, thresholds, intercepts, slopes)
            shared |= {"bound": interval, "sampling": str(sampling or "bernoulli")}
            with progress_bar(source.quiet) as progress:
                result = theory.plan(
                    _shape(shape), rank, curves, repeats=repeats, progress=progress, **shared
                )
        need = result.cells_needed(**target) if target else None
        if as_json:
            show(result.to_dict() | {"needed": need and need._asdict()})
        else:
            show(str(result) + (f"\n\n{need.message}" if need else ""))


def _parse(text: Numbers, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give numbers with commas between them.") from None


def _shape(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,12})\s*[xX,]\s*(\d{1,12})\s*", text)
    if found is None:
        raise InputError(f"--shape is {text!r}. Give rows and columns, such as 2000x40.")
    return int(found[1]), int(found[2])


def _link(
    name: LinkName | None,
    levels: int | None,
    bound: float | None,
    thresholds: Numbers,
    intercepts: Numbers,
    slopes: Numbers,
) -> "tuple[Link, tuple[float, float]]":
    """The link and the scores' interval. By default, categories share the interval evenly."""
    import numpy as np

    from catmc import links
    from catmc.theory.assumptions import ends

    name = name or (LinkName.multinomial if intercepts or slopes else LinkName.logit)
    own = {"mood": [], "multinomial": [bound, intercepts, slopes]}.get(name, [bound, thresholds])
    given = [one for one in (bound, thresholds, intercepts, slopes) if one is not None]
    if len(given) > len(own) - own.count(None) or (intercepts is None) != (slopes is None):
        raise InputError(
            "--thresholds goes with a logit or probit link, and --intercepts with --slopes for a "
            "multinomial one. The mood link takes only --levels."
        )
    count = levels or 5
    interval = (1.0, float(count)) if name == "mood" else ends(3 if bound is None else bound)
    cuts = _parse(thresholds, "--thresholds") or np.linspace(*interval, count + 1)[1:-1].tolist()
    link: Link
    if name == "mood":
        link = links.mood_link(count)
    elif name == "multinomial":
        link = links.MultinomialLogit(
            _parse(intercepts, "--intercepts") or -np.cumsum([0, *cuts]),
            _parse(slopes, "--slopes") or np.arange(count),
        )
    else:
        link = (links.CumulativeLogit if name == "logit" else links.CumulativeProbit)(cuts)
    if levels not in (None, link.levels):
        raise InputError(f"The link's parameters give {link.levels} categories, not {levels}.")
    return link, interval
