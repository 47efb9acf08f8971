"""What all the pictures share."""

import textwrap
from typing import Any

import numpy as np

from catmc.errors import require
from catmc.evaluation.results import one_line

BLUE, ORANGE, GREY = "#1f6fb2", "#d9782d", "#8a9099"
MOST_COLUMNS = 60  # that are named in one picture
MOST_CATEGORIES = 10


def axes_of(ax: Any) -> Any:
    """Return these axes, or those of a new figure, without the top and right spines."""
    if ax is None:
        ax = require("matplotlib.pyplot", "report").subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def slanted(degrees: int) -> dict[str, Any]:
    """Tick labels held by their ends, which stay put when a browser draws them in another font."""
    return {
        "rotation": degrees,
        "rotation_mode": "anchor",
        "ha": "right",
        "va": "center",
        "size": 8,
    }


def percent(value: float, position: int) -> str:
    """Format a tick."""
    return f"{100 * value:.3g}%"


def plain_labels(labels: Any, most: int) -> list[str]:
    """Labels that matplotlib shows as they are: between dollar signs it would read mathematics."""
    return [one_line(label, most).replace("$", r"\$") for label in labels]


def set_column_title(ax: Any, name: str) -> None:
    """Title a panel with a column's name, on up to three lines."""
    text = one_line(f"column {name}" if name.isdecimal() else name, 78)
    ax.set_title("\n".join(plain_labels(textwrap.wrap(text, 30), 30)), size=8, weight="bold")


def use_ordered_colours(ax: Any, count: int) -> None:
    """Colour the next `count` lines from dark to light."""
    colours = require("matplotlib", "report").colormaps["viridis"]
    ax.set_prop_cycle(color=colours(np.linspace(0, 0.9, count)))
