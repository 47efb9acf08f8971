"""An evaluation as one HTML page, with its pictures inside it and no script."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from catmc.errors import InputError, require
from catmc.estimators.trait_results import Factors
from catmc.estimators.withholding import LEAST_ROWS
from catmc.evaluation import plots, trait_plots, views
from catmc.evaluation.results import Results, one_line
from catmc.evaluation.splits import observations_of
from catmc.evaluation.style import MOST_COLUMNS
from catmc.files.pages import data_url, page_style, render
from catmc.runtime.atomic import atomic_path
from catmc.schema import EncodedTable

_PANELS = 9
_TABLE_LINES = 300
_WIDTH = 8.6  # inches


class Evaluation(Results):
    """Held-out scores of a method, beside those of each column's own frequencies."""

    def report(self, path: str | Path, *, title: str = "catmc report") -> None:
        """Write one self-contained HTML page.

        It shows no row's id or answers, and no undeclared label that fewer than five rows gave.

        Parameters
        ----------
        path : str or Path
        title : str

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes().select([0, 1])
        >>> catmc.evaluate(votes, holdout=0.2).report("report.html")
        """
        _write_report(self, path, title)


def _write_report(evaluation: Evaluation, path: str | Path, title: str) -> None:
    observations = observations_of(evaluation.data)
    found = _factors(evaluation) if evaluation.columns else None
    with atomic_path(path) as scratch:
        with page_style():
            pictures = _pictures(evaluation) if evaluation.columns else {}
            pictures |= {} if found is None else _traits(evaluation, found)
        filters: dict[str, Callable[[Any], str]] = {
            "count": "{:,}".format,
            "percent": "{:.1%}".format,
            "label": lambda label: one_line(label, 200),
        }
        page = render(
            "catmc.evaluation",
            filters,
            title=title,
            result=evaluation,
            shape=observations.shape,
            known=len(observations),
            holes=int(evaluation.data.holes.sum())
            if isinstance(evaluation.data, EncodedTable)
            else None,
            fit=evaluation.completer.report_,
            categories=_category_table(evaluation),
            least_rows=LEAST_ROWS,
            found=found,
            pictures=pictures,
            panels=_PANELS,
            table_lines=_TABLE_LINES,
        )
        scratch.write_text(page, "utf-8")


def _category_table(evaluation: Evaluation) -> list[list[str]]:
    table, observations = evaluation.category_table(), observations_of(evaluation.data)
    if len(table) > 1:
        scale = evaluation.categories[0].scale
        place = int(np.argmax(observations.cells.layout.column_scale == scale))
        names = _shown(evaluation, place)
        for line, category in zip(table[1:], evaluation.categories, strict=True):
            line[0] = names[category.label]
    return table


def _shown(evaluation: Evaluation, place: int) -> dict[Any, str]:
    """Return what stands in the page for each of a column's labels."""
    labels = observations_of(evaluation.data).scale_of(place).labels
    return dict(zip(labels, map(str, views.shown_labels(evaluation, place)), strict=True))


def _factors(evaluation: Evaluation) -> Factors | None:
    """Return the factors, unless the columns are too few or none stands out from noise."""
    completer = evaluation.completer
    with warnings.catch_warnings(), suppress(InputError):
        warnings.filterwarnings("ignore", "No factor stands out")
        found = completer.factors()
        return found if found.significant else None
    return None


def _traits(evaluation: Evaluation, found: Factors) -> dict[str, str | None]:
    loadings = _figure(_WIDTH, 1.2 + 0.19 * min(len(found.columns), MOST_COLUMNS))
    trait_plots.plot_loadings(found, loadings.subplots())
    scores = _figure(5.4, 4.6 if found.n > 1 else 3)
    trait_plots.plot_scores(found, scores.subplots())
    # Of the category columns: the clearest of each factor, and then the clearest others.
    known = {one: j for j, one in enumerate(observations_of(evaluation.data).columns.ids.tolist())}
    places = np.array([known.get(one, -1) for one in found.columns.tolist()])
    sizes, ids = np.abs(found.loadings[places >= 0]), found.columns[places >= 0].tolist()
    best = [*sizes.argmax(axis=0), *np.argsort(-sizes.max(axis=1))[:3]] if len(sizes) else []
    curves = _figure(_WIDTH, 2.7)
    for number, index in enumerate(list(dict.fromkeys(best))[:3], 1):
        column, names = ids[index], _shown(evaluation, places[places >= 0][index])
        labels = [", ".join(names[label] for label in level) for level in found.levels(column)]
        ax = curves.add_subplot(1, 3, number)
        trait_plots.plot_category_curves(found, column, ax, labels=labels)
    return {
        "loadings": data_url(loadings),
        "scores": data_url(scores),
        "curves": data_url(curves) if best else None,
    }


def _pictures(evaluation: Evaluation) -> dict[str, str | None]:
    data, observations = evaluation.data, observations_of(evaluation.data)
    count, ids = observations.shape[1], observations.columns.ids
    busiest = emptiest = views.busiest_columns(observations.cells, _PANELS)
    if isinstance(data, EncodedTable):
        holes = data.holes.sum(axis=0)
        emptiest = np.argsort(-holes, kind="stable")[:_PANELS]
        emptiest = np.sort(emptiest[holes[emptiest] > 0])

    def single(plot: Callable[..., Any], height: float, width: float = _WIDTH) -> str:
        figure = _figure(width, height)
        plot(evaluation, figure.subplots())
        return data_url(figure)

    def panels(plot: Callable[..., Any], columns: Sequence[Any], one_legend: bool) -> str | None:
        if not columns:
            return None
        lines = math.ceil(len(columns) / 3)
        figure = _figure(_WIDTH, 2.6 * lines + 0.3)
        for number, column in enumerate(columns, 1):
            ax = plot(evaluation, column, figure.add_subplot(lines, 3, number))
            if one_legend:
                ax.get_legend().remove()
        if one_legend:
            entries = ax.get_legend_handles_labels()
            figure.legend(*entries, loc="outside upper center", ncols=3, frameon=False)
        return data_url(figure)

    named = count <= MOST_COLUMNS
    return {
        "holes": single(plots.plot_holes, 4.4),
        "accuracy": single(plots.plot_accuracy, 1.2 + 0.2 * count if named else 5),
        "reliability": single(plots.plot_reliability, 4.2, 5.4),
        "distributions": panels(plots.plot_distribution, ids[emptiest].tolist(), True),
        "links": panels(plots.plot_link, ids[busiest].tolist(), False),
        "map": single(plots.plot_column_map, 6)
        if len(views.mapped_columns(evaluation)) > 2
        else None,
        "convergence": single(plots.plot_convergence, 3, 5.4),
    }


def _figure(width: float, height: float) -> Any:
    return require("matplotlib.figure", "report").Figure((width, height), layout="constrained")
