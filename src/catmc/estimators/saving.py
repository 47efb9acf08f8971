"""A completer's options and fitted state, to and from the model file."""

from pathlib import Path
from typing import Any

import numpy as np

from catmc.data.vocabulary import Vocabulary
from catmc.estimators.state import Columns, FittedState
from catmc.files import model_file
from catmc.links import Link
from catmc.links.stored import link_from_record, link_record
from catmc.methods.calibration import HeldOut
from catmc.methods.rows import RowStore
from catmc.methods.solution import FitReport
from catmc.options import seed_of
from catmc.runtime.record import Record

_LOCAL_OPTIONS = ("n_jobs", "checkpoint")  # they describe a machine, and not a model


def save(
    path: str | Path, method: str, options: dict[str, Any], state: FittedState, rows: bool
) -> None:
    kept = {name: value for name, value in options.items() if name not in _LOCAL_OPTIONS}
    kept["random_state"] = seed_of(kept["random_state"])
    if isinstance(kept.get("link"), Link):
        kept["link"] = link_record(kept["link"])
    content = {
        "method": method,
        "options": kept,
        "columns": state.columns.record(),
        "report": state.report.record(),
        "held_out": state.held_out and state.held_out.record(),
    }
    like = state.store.settled
    model_file.write(path, content, like, state.store.block() if rows else like.none().block())


def read_options(record: Record) -> dict[str, Any]:
    options = dict(record["options"])
    if isinstance(options.get("link"), dict):
        options["link"] = link_from_record(options["link"])
    return options


def read_state(record: Record, rows: Any) -> FittedState:
    """Return the state with all its rows, or with only the known ones among the ids `rows`."""
    positions = None
    if rows is not None:
        positions = np.unique(model_file.row_ids(record).positions(rows, "row"))
        positions = positions[positions >= 0]
    settled = model_file.read_rows(record, positions)
    columns = Columns.from_record(record.part("columns"), settled.cells.layout)
    features, coding = settled.data.row_features, columns.row_coding
    shape = None if features is None else features.shape[1:]
    record.require(shape == (coding and coding.centres.shape), "rows/row_features")
    return FittedState(
        columns,
        RowStore(settled),
        FitReport.from_record(record.part("report")),
        record.optional("held_out", HeldOut.from_record),
    )


def saved_row_ids(path: str | Path) -> Vocabulary:
    """Return a model file's row ids, without reading the rows."""
    with model_file.opened(path, mapped=True) as record:
        return model_file.row_ids(record)
