"""Pictures of factors. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.estimators.trait_results import Factors, variables_of
from catmc.evaluation.style import (
    BLUE,
    GREY,
    MOST_CATEGORIES,
    MOST_COLUMNS,
    axes_of,
    percent,
    plain_labels,
    set_column_title,
    use_ordered_colours,
)
from catmc.options import whole_number

_MOST_POINTS = 3000
_PRINTED = 0.3  # the least loading whose number is written


def plot_loadings(found: Factors, ax: Any = None) -> Any:
    """Draw the loadings as a heat map, with the columns grouped by their main factor.

    Of more than 60 columns, it shows those that load most on each factor.

    Parameters
    ----------
    found : Factors
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> votes = catmc.datasets.house_votes()
    >>> found = catmc.Completer(quick=True).fit(votes).factors(2)
    >>> ax = catmc.evaluation.plot_loadings(found, Figure().subplots())
    """
    ax, sizes = axes_of(ax), np.abs(found.loadings)
    main = sizes.argmax(axis=1)
    order = np.lexsort((-sizes.max(axis=1), main))
    ranks = np.arange(len(order)) - np.searchsorted(main[order], main[order])
    order = order[np.sort(np.argsort(ranks, kind="stable")[:MOST_COLUMNS])]
    shown = found.loadings[order]
    image = ax.imshow(shown, "RdBu", aspect="auto", interpolation="none", vmin=-1, vmax=1)
    for j, k in np.argwhere(np.abs(shown) >= _PRINTED).tolist():
        colour = "white" if abs(shown[j, k]) > 0.6 else "black"
        ax.text(k, j, f"{shown[j, k]:.2f}", ha="center", va="center", size=7, color=colour)
    names = (
        f"{name}\n{share:.0%}"
        for name, share in zip(found.names, found.variance_shares, strict=True)
    )
    ax.set_xticks(range(found.n), list(names))
    ax.set_yticks(range(len(order)), plain_labels(found.columns[order].tolist(), 48), size=8)
    ax.set_xlabel("factor, and its share of the variance")
    ax.figure.colorbar(image, ax=ax, label="standardised loading", shrink=min(1, 20 / len(order)))
    return ax


def plot_scores(
    found: Factors, ax: Any = None, *, factors: tuple[int, int] = (1, 2), by: Any = None
) -> Any:
    """Draw the rows on two factors, or a histogram of their scores if there is only one.

    Of more than 3,000 rows, a random 3,000 are drawn as points.

    Parameters
    ----------
    found : Factors
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    factors : pair of int
        The factors on the two axes, counted from 1.
    by : sequence, optional
        A group for each row, which gives its colour.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> votes = catmc.datasets.house_votes()
    >>> found = catmc.Completer(quick=True).fit(votes).factors(2)
    >>> ax = catmc.evaluation.plot_scores(found, Figure().subplots(), by=votes["party"])
    """
    count = len(found.rows)
    groups = (
        np.zeros(count, str)
        if by is None
        else np.array(list(map(str, variables_of(by, count, "by")[0])))
    )
    labels = np.unique(groups).tolist()
    if len(labels) > MOST_CATEGORIES:
        raise InputError(
            f"by has {len(labels):,} values. Group them into {MOST_CATEGORIES} at most."
        )
    if found.n > 1:
        first, second = (whole_number("factors", k, 1, found.n) - 1 for k in factors)
    ax, drawn = axes_of(ax), np.random.default_rng(0).permutation(count) < _MOST_POINTS
    colour, marks = BLUE if by is None else None, []
    edges = np.histogram_bin_edges(found.scores[:, 0], 30)
    for label in labels:
        if found.n == 1:
            own = found.scores[groups == label, 0]
            marks.append(ax.hist(own, edges, color=colour, alpha=0.7)[2][0])
        else:
            points = found.scores[drawn & (groups == label)].T
            size, alpha = (3, 0.35) if count > 1000 else (4, 0.7)
            marks += ax.plot(
                *points[[first, second]], "o", color=colour, ms=size, mew=0, alpha=alpha
            )
    if found.n == 1:
        ax.set(xlabel="F1", ylabel="rows")
    else:
        ax.axhline(0, color=GREY, linewidth=0.5)
        ax.axvline(0, color=GREY, linewidth=0.5)
        ax.set(xlabel=found.names[first], ylabel=found.names[second])
    if by is not None:
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}
        ax.legend(marks, plain_labels(labels, 24), frameon=False, **above)
    return ax


def plot_category_curves(
    found: Factors, column: Any, ax: Any = None, *, labels: Sequence[Any] | None = None
) -> Any:
    """Draw the probability of each of a column's levels, along the column's main factor.

    Of more than ten levels, it shows the ten most probable.

    Parameters
    ----------
    found : Factors
    column : hashable
        The column's id.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    labels : sequence, optional
        A name for each of the column's `levels`, in place of its labels.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import catmc
    >>> from matplotlib.figure import Figure
    >>> votes = catmc.datasets.house_votes()
    >>> found = catmc.Completer(quick=True).fit(votes).factors(2)
    >>> ax = catmc.evaluation.plot_category_curves(found, "party", Figure().subplots())
    """
    traits = np.linspace(-3, 3, 121)
    curves = found.category_curves(column, traits)
    if labels is None:
        labels = [", ".join(map(str, level)) for level in found.levels(column)]
    if len(labels) != curves.shape[1]:
        raise InputError(f"labels has {len(labels)} entries. Give {curves.shape[1]}: one a level.")
    ax, kept = axes_of(ax), np.sort(np.argsort(-curves.mean(axis=0))[:MOST_CATEGORIES])
    use_ordered_colours(ax, len(kept))
    lines = ax.plot(traits, curves[:, kept])
    main = np.abs(found.loadings[found.position(column)]).argmax()
    ax.set(xlabel=found.names[main], ylim=(0, 1))
    ax.yaxis.set_major_formatter(percent)
    set_column_title(ax, str(column))
    names = plain_labels([labels[level] for level in kept], 16)
    ax.legend(lines, names, frameon=False, fontsize=7, handlelength=1, loc=(1, 0))
    return ax
