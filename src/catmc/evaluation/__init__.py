"""How well holes can be filled: held-out scores, plots, a report, and pooling of draws."""

from catmc.evaluation.plots import (
    plot_accuracy,
    plot_column_map,
    plot_convergence,
    plot_distribution,
    plot_holes,
    plot_link,
    plot_reliability,
)
from catmc.evaluation.report import Evaluation
from catmc.evaluation.results import CategoryScores, ColumnScores
from catmc.evaluation.run import evaluate
from catmc.evaluation.scoring import Calibration, Scores

__all__ = [
    "Calibration",
    "CategoryScores",
    "ColumnScores",
    "Evaluation",
    "Scores",
    "evaluate",
    "plot_accuracy",
    "plot_column_map",
    "plot_convergence",
    "plot_distribution",
    "plot_holes",
    "plot_link",
    "plot_reliability",
]
