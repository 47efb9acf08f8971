"""A completer's options and fitted state, to and from the model file."""

from pathlib import Path
from typing import Any

import numpy as np

from catmc.data.vocabulary import Vocabulary
from catmc.estimators.state import FittedState
from catmc.estimators.withholding import without_rare_labels
from catmc.files import model_file
from catmc.links import Link
from catmc.links.stored import link_from_record, link_record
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
    state = state if rows else without_rare_labels(state)
    content = {"method": method, "options": kept} | state.record()
    like = state.store.settled
    model_file.write(
        path,
        content,
        like,
        state.store.block() if rows else like.none().block(),
        options.get("n_jobs"),
    )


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
    return FittedState.from_record(record, model_file.read_rows(record, positions))


def saved_row_ids(path: str | Path) -> Vocabulary:
    """Return a model file's row ids, without reading the rows."""
    with model_file.opened(path, mapped=True) as record:
        return model_file.row_ids(record)
