"""How good a fit is, in a line or two."""

from catmc.data.gaps import describe_untested
from catmc.estimators.base import BaseCompleter
from catmc.prose import counted


def describe_fit(model: BaseCompleter) -> list[str]:
    """The held-out scores beside the baseline, and why the fit stopped if that matters."""
    held, lines = model.held_out_, []
    if held is None and model.schema_ is None and model.model_.KIND == "clicks":
        return [model.report_.message]
    if held is not None and held.rmse is not None:
        lines.append(
            f"RMSE on {counted(held.cells, 'held-out cell')}: {held.rmse[0]:.4g}, against "
            f"{held.rmse[1]:.4g} for each column's mean."
        )
    elif held is not None and not 0 < held.holes == held.untested:
        lines.append(
            f"Accuracy on {counted(held.cells, 'held-out cell')}"
            f"{' like the holes' * bool(held.holes)}: {held.accuracy:.1%}, against "
            f"{held.baseline_accuracy:.1%} for each column's commonest answer "
            f"(log loss {held.log_loss:.3f} against {held.baseline_log_loss:.3f})."
        )
    if held is not None and held.untested:
        lines.append(describe_untested(held.untested))
    if model.numbers_ is not None:
        lines += model.numbers_.describe()
    if not lines:
        lines.append("No cells were held out; `catmc evaluate` measures the accuracy.")
    if model.report_.status != "converged":
        lines.append(model.report_.message)
    return lines
