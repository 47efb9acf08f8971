"""What the HTML reports share: one page, with its pictures inside it and no script."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from typing import Any

from catmc.errors import require
from catmc.version import __version__

BLUE, ORANGE = "#1f6fb2", "#d9782d"
# Text stays text, so that the browser's fonts draw every script.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "catmc",
    "font.size": 9,
    "axes.formatter.useoffset": False,
}


def check_report_extra() -> None:
    """Fail now, and not after the work, if a page cannot be written."""
    require("jinja2", "report")
    require("matplotlib", "report")


@contextmanager
def page_style(**settings: Any) -> Iterator[None]:
    """Draw in the pages' style, with these further Matplotlib settings, whatever the user's are."""
    style = require("matplotlib.style", "report")
    with style.context(["default", _STYLE, settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def data_url(figure: Any) -> str:
    """Return an SVG for an img element, where it can neither run nor load anything."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def render(package: str, filters: Mapping[str, Callable[[Any], str]], **values: Any) -> str:
    """Return a package's report.html, filled in with escaped values and the version."""
    jinja2 = require("jinja2", "report")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= filters
    source = resources.files(package).joinpath("report.html").read_text("utf-8")
    return str(environment.from_string(source).render(version=__version__, **values))
