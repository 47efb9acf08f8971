"""An evaluation as one HTML page, with its pictures inside it and no script."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from catmc.errors import require
from catmc.evaluation import plots, views
from catmc.evaluation.results import Results, one_line
from catmc.evaluation.splits import observations_of
from catmc.runtime.atomic import atomic_path
from catmc.schema import EncodedTable
from catmc.version import __version__

_PANELS = 9
_TABLE_LINES = 300
_WIDTH = 8.6  # inches
# Text stays text, so that the browser's fonts draw every script.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "catmc",
    "font.size": 9,
    "axes.formatter.useoffset": False,
}


class Evaluation(Results):
    """Held-out scores of a method, beside those of each column's own frequencies."""

    def report(self, path: str | Path, *, title: str = "catmc report") -> None:
        """Write one self-contained HTML page. It shows no row's id or answers."""
        _write_report(self, path, title)


def check_report_extra() -> None:
    """Fail now, and not after the fit, if the page cannot be written."""
    require("jinja2", "report")
    require("matplotlib", "report")


def _write_report(evaluation: Evaluation, path: str | Path, title: str) -> None:
    jinja2, style = require("jinja2", "report"), require("matplotlib.style", "report")
    observations = observations_of(evaluation.data)
    with atomic_path(path) as scratch:
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            pictures = _pictures(evaluation)
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters |= {
            "count": "{:,}".format,
            "percent": "{:.1%}".format,
            "label": lambda label: one_line(label, 200),
        }
        source = resources.files("catmc.evaluation").joinpath("report.html").read_text("utf-8")
        page = environment.from_string(source).render(
            title=title,
            version=__version__,
            result=evaluation,
            shape=observations.shape,
            known=len(observations),
            holes=int(evaluation.data.holes.sum())
            if isinstance(evaluation.data, EncodedTable)
            else None,
            fit=evaluation.completer.report_,
            pictures=pictures,
            panels=_PANELS,
            table_lines=_TABLE_LINES,
        )
        scratch.write_text(page, "utf-8")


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
        return _data_url(figure)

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
        return _data_url(figure)

    named = count <= plots.MOST_COLUMNS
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


def _data_url(figure: Any) -> str:
    """An SVG for an img element, where it can neither run nor load anything."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
