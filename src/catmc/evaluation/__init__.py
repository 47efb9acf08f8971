"""How well holes can be filled: held-out scores, plots, and a report."""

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
from catmc.evaluation.trait_plots import plot_category_curves, plot_loadings, plot_scores

__all__ = [
    "Calibration",
    "CategoryScores",
    "ColumnScores",
    "Evaluation",
    "Scores",
    "evaluate",
    "plot_accuracy",
    "plot_category_curves",
    "plot_column_map",
    "plot_convergence",
    "plot_distribution",
    "plot_holes",
    "plot_link",
    "plot_loadings",
    "plot_reliability",
    "plot_scores",
]
