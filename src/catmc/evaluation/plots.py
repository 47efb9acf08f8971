"""The report's pictures. Each draws on `ax`, or on a new figure, and returns the axes."""

from typing import Any

import numpy as np

from catmc.evaluation import views
from catmc.evaluation.results import SHORT_NAME, Results
from catmc.evaluation.splits import observations_of
from catmc.evaluation.style import (
    BLUE,
    GREY,
    MOST_CATEGORIES,
    MOST_COLUMNS,
    ORANGE,
    axes_of,
    percent,
    plain_labels,
    set_column_title,
    slanted,
    use_ordered_colours,
)
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable


def plot_holes(evaluation: Results, ax: Any = None) -> Any:
    """Draw where cells are unknown.

    Parameters
    ----------
    evaluation : Evaluation
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_holes(result, Figure().subplots())
    """
    ax = axes_of(ax)
    observations, pattern = observations_of(evaluation.data), views.hole_pattern(evaluation)
    rows, columns = observations.shape
    extent = (-0.5, columns - 0.5, rows, 0)
    image = ax.imshow(pattern, "Blues", aspect="auto", interpolation="none", extent=extent)
    image.set_clim(0, pattern.max() or 1)
    ax.figure.colorbar(image, ax=ax, label="share unknown", format=percent)
    if not isinstance(evaluation.data, EncodedTable):
        ax.set(xlabel="columns, busiest first", ylabel="rows, busiest first")
    elif columns > MOST_COLUMNS:
        ax.set(xlabel="columns", ylabel="rows")
    else:
        ax.set_ylabel("rows")
        ax.set_xticks(
            range(columns), plain_labels(evaluation.column_names, SHORT_NAME), **slanted(90)
        )
    return ax


def plot_accuracy(evaluation: Results, ax: Any = None) -> Any:
    """Draw each column's held-out accuracy, with two standard errors, against the baseline's.

    Parameters
    ----------
    evaluation : Evaluation
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_accuracy(result, Figure().subplots())
    """
    ax = axes_of(ax)
    tested = [scores for scores in evaluation.columns if scores.model.cells]
    if len(tested) > MOST_COLUMNS:
        tested = sorted(tested, key=lambda scores: -scores.model.cells)[:500]
    names = dict(zip((c.column for c in evaluation.columns), evaluation.column_names, strict=True))
    ours = np.array([scores.model.accuracy for scores in tested], float)
    baseline = np.array([scores.baseline.accuracy for scores in tested], float)
    if len(tested) > MOST_COLUMNS:
        ax.axline((0.5, 0.5), slope=1, color=GREY, linewidth=1, label="no better than the baseline")
        ax.plot(baseline, ours, ".", color=BLUE, alpha=0.6, label=f"{len(tested)} columns")
        ax.set(xlabel="accuracy of the baseline", ylabel="accuracy of catmc")
        ax.yaxis.set_major_formatter(percent)
    else:
        order, places = np.argsort(ours - baseline), np.arange(len(tested))
        errors = np.array([scores.model.std_errors["accuracy"] for scores in tested], float)
        ax.plot(baseline[order], places, "|", color=ORANGE, ms=11, mew=2, label="baseline")
        ax.errorbar(
            ours[order], places, xerr=2 * errors[order], fmt="o", ms=5, c=BLUE, label="catmc"
        )
        ax.set_yticks(places, plain_labels([names[tested[j].column] for j in order], 56), size=8)
        ax.set(xlabel="held-out accuracy", ylim=(-1, len(tested)))
        ax.grid(axis="y", alpha=0.25)
    ax.xaxis.set_major_formatter(percent)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def plot_reliability(evaluation: Results, ax: Any = None) -> Any:
    """Draw how often the most probable category is right, against its stated probability.

    Parameters
    ----------
    evaluation : Evaluation
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_reliability(result, Figure().subplots())
    """
    ax = axes_of(ax)
    _, _, stated, right, cells = evaluation.calibration
    reach = 2 * np.sqrt(np.maximum(stated * (1 - stated), 0) / cells)
    band = np.clip([stated - reach, stated + reach], 0, 1)
    ax.fill_between(stated, *band, color=GREY, alpha=0.25, linewidth=0, label="within chance")
    ax.plot(stated[[0, -1]], stated[[0, -1]], color=GREY, linewidth=1)
    ax.plot(stated, right, "o-", color=BLUE, markersize=4, label="catmc")
    ax.set(xlabel="stated probability of the fill", ylabel="share of fills that are right")
    ax.xaxis.set_major_formatter(percent)
    ax.yaxis.set_major_formatter(percent)
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_distribution(evaluation: Results, column: Any, ax: Any = None) -> Any:
    """Draw a column's observed shares beside those of its holes, as filled and as drawn.

    Parameters
    ----------
    evaluation : Evaluation
    column : hashable
        The column's id.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_distribution(result, "party", Figure().subplots())
    """
    ax, place = axes_of(ax), views.position_of(evaluation, column)
    shares = views.distributions(evaluation, place)
    kept, labels = _commonest(evaluation, place, sum(shares.values(), np.zeros(1)))
    for number, (name, values) in enumerate(shares.items()):
        centres = np.arange(len(kept)) + 0.27 * (number - (len(shares) - 1) / 2)
        ax.bar(centres, values[kept], 0.27, color=(GREY, ORANGE, BLUE)[number], label=name)
    crowded = len(labels) * max(map(len, labels)) > 28
    ax.set_xticks(range(len(kept)), labels, **(slanted(35) if crowded else {"size": 8}))
    ax.yaxis.set_major_formatter(percent)
    set_column_title(ax, evaluation.column_names[place])
    ax.legend(frameon=False, fontsize=8)
    return ax


def plot_link(evaluation: Results, column: Any, ax: Any = None) -> Any:
    """Draw the fitted probability of each of a column's categories, against the hidden score.

    Parameters
    ----------
    evaluation : Evaluation
    column : hashable
        The column's id.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_link(result, "party", Figure().subplots())
    """
    ax, place = axes_of(ax), views.position_of(evaluation, column)
    scores, probabilities = views.link_curves(evaluation, place)
    kept, labels = _commonest(evaluation, place, probabilities.mean(axis=0))
    if observations_of(evaluation.data).scale_of(place).ordered:
        use_ordered_colours(ax, len(kept))
    lines = ax.plot(scores, probabilities[:, kept], marker="." if np.ptp(scores) == 0 else "")
    ax.set(xlabel="hidden score", ylim=(0, 1))
    ax.yaxis.set_major_formatter(percent)
    set_column_title(ax, evaluation.column_names[place])
    ax.legend(lines, labels, frameon=False, fontsize=7, handlelength=1, loc=(1, 0))
    return ax


def plot_column_map(evaluation: Results, ax: Any = None) -> Any:
    """Draw the busiest predictable columns as points, close when one predicts the other.

    Parameters
    ----------
    evaluation : Evaluation
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_column_map(result, Figure().subplots())
    """
    ax, places = axes_of(ax), views.mapped_columns(evaluation)
    ax.set_axis_off()
    if not len(places):
        return ax
    points = views.column_map(evaluation, places)
    ax.plot(*points.T, "o", color=BLUE, markersize=4)
    ax.margins(0.15)
    spots = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-12)
    labels = plain_labels([evaluation.column_names[place] for place in places], SHORT_NAME)
    for index, (shift, side) in _free_places(spots, labels).items():
        style = {"ha": "left" if side > 0 else "right", "va": "center", "size": 8}
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5} if shift else None
        where = {"xytext": (5 * side, 10 * shift), "textcoords": "offset points"}
        ax.annotate(labels[index], points[index], arrowprops=leader, **where, **style)
    return ax


def plot_convergence(evaluation: Results, ax: Any = None) -> Any:
    """Draw the objective that the predictor's optimiser watched, at each iteration.

    It says nothing of the chains behind multiple imputations; their `diagnostics` do.

    Parameters
    ----------
    evaluation : Evaluation
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> quick = catmc.Completer(quick=True)
    >>> result = catmc.evaluate(catmc.datasets.house_votes(), method=quick, holdout=0.2)
    >>> ax = catmc.evaluation.plot_convergence(result, Figure().subplots())
    """
    ax, report = axes_of(ax), evaluation.completer.report_
    trace = np.array(report.trace)
    ax.plot(np.arange(1, len(trace) + 1), trace, ".-", color=BLUE)
    if len(trace) and trace.max() > 30 * trace.min() > 0:
        ax.set_yscale("log")
    ax.set(xlabel="iteration of the fit", ylabel=report.trace_name)
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax


def _commonest(evaluation: Results, place: int, shares: Array) -> tuple[Array, list[str]]:
    """The codes and labels of as many of a column's categories as a small picture can hold."""
    kept = np.sort(np.argsort(-shares, kind="stable")[:MOST_CATEGORIES])
    labels = views.shown_labels(evaluation, place)
    return kept, plain_labels([labels[code] for code in kept], 16)


def _free_places(spots: Array, labels: list[str]) -> dict[int, tuple[int, int]]:
    """For points in the unit square: lines up, and the side, at which each label is clear.

    Outer points go first. A label with no clear place nearby is left out.
    """
    height, letter = 0.036, 0.012
    boxes = [(x, y, 0.012) for x, y in spots.tolist()]  # centre and width
    placed: dict[int, tuple[int, int]] = {}
    for index in np.argsort(-np.linalg.norm(spots - spots.mean(axis=0), axis=1)).tolist():
        (x, y), width = spots[index], letter * len(labels[index])
        inward = 1 if x < 0.5 else -1
        others = np.delete(boxes, index, axis=0)
        for shift, side in ((s, d) for s in (0, 1, -1, 2, -2, 3, -3) for d in (-inward, inward)):
            box = (x + side * (0.013 + width / 2), y + shift * height, width)
            apart = np.abs(others[:, :2] - box[:2])
            clear = (apart[:, 0] > (others[:, 2] + width) / 2) | (apart[:, 1] > 0.8 * height)
            if clear.all() and abs(box[0] - 0.5) + width / 2 < 0.65 and len(placed) < MOST_COLUMNS:
                boxes.append(box)
                placed[index] = shift, side
                break
    return placed
