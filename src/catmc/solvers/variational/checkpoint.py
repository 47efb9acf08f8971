"""A fit's loop variables on disk, so that a killed fit goes on to the same result.

The file holds no cells and no ids, but it does hold every row's posterior. So only its owner may
read it, and it is removed when the fit returns.
"""

import glob
import hashlib
import time
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.model import storage
from catmc.model.factors.cellwise import Sums
from catmc.model.factors.model import FactorModel
from catmc.model.factors.rows import RowState, RowTotals
from catmc.solvers.problem import Problem
from catmc.solvers.variational import shards as steps
from catmc.solvers.variational.fit import Course, FactorFit
from catmc.solvers.variational.shards import LocalShards, SweepTotals
from catmc.solvers.variational.state import Features, State, Swept

_WRITING_SHARE = 0.05  # the most of a fit's time that goes to writing

for _class in (Course, Features, RowState, RowTotals, State, Sums, SweepTotals, Swept):
    storage.stored(f"checkpoint-{_class.__name__}")(_class)


class Checkpoint:
    """The checkpoint of one problem under one set of options, written every so many seconds."""

    def __init__(self, path: str | Path, every: float, problem: Problem, options: Any) -> None:
        self.path, self.every = Path(path), every
        self._trial: Array | None = None  # the held-out probabilities, once that stage is over
        self._problem, self._options = problem, options
        self._due = time.monotonic() + every
        if not self.path.parent.is_dir():
            raise InputError(f"The folder of the checkpoint {path} does not exist. Create it.")
        if self.path.exists() and not _is_checkpoint(self.path):
            raise InputError(
                f"{path} exists and is not a checkpoint, and the fit would replace it. "
                "Remove it, or give the checkpoint another name."
            )

    def resume(self, fit: FactorFit) -> bool:
        """Move a fit that has not begun to where the file left off, if the file is its own."""
        if not self.path.exists() or not self.path.stat().st_size:
            return False
        try:
            saved = storage.read(self.path, dict)
        except InputError:
            saved = {}
        if saved.get("key") != self._key:
            warnings.warn(
                f"The checkpoint {self.path} is of other data or options, or is damaged. "
                "The fit starts from the beginning.",
                stacklevel=2,
            )
            return False
        course, shards = saved["course"], fit.shards
        assert isinstance(shards, LocalShards)
        shards = shards.run(steps.describe, course.state.features.design)[0]
        if saved["cells"] > fit.cells:
            shards = shards.run(steps.release)[0]
        pairs = zip(shards.shards, saved["rows"], strict=True)
        shards = replace(shards, shards=tuple(replace(one, state=rows) for one, rows in pairs))
        del fit.shards
        fit.layout, fit.cells = self._problem.cells.layout, saved["cells"]
        fit.course, self._trial = _with_shards(course, shards), saved["trial"]
        return True

    def trial(self, fit: FactorFit) -> Array:
        """`fit.trial()`, unless that stage was over when the checkpoint was written."""
        if self._trial is None:
            self._trial = fit.trial()
        return self._trial

    def watch(self, fit: FactorFit) -> None:
        """Save after each sweep at which a checkpoint is due."""

        def save(course: Course) -> None:
            start, shards = time.monotonic(), course.state.shards
            # Just after the rank rises there are two sets of rows; the next sweep has one.
            if start < self._due or course.best is None or course.best.state.shards is not shards:
                return
            assert isinstance(shards, LocalShards)
            content = {
                "key": self._key,
                "course": _with_shards(course, None),
                "rows": [shard.state for shard in shards.shards],
                "cells": fit.cells,
                "trial": self._trial,
            }
            try:
                self.path.touch(0o600)  # the file that replaces it takes its mode
                storage.write(self.path, content)
            except OSError as error:
                warnings.warn(
                    f"Cannot write the checkpoint {self.path}: {error.strerror}. The fit goes on.",
                    stacklevel=2,
                )
            now = time.monotonic()
            self._due = now + max(self.every, (now - start) / _WRITING_SHARE)

        fit.on_sweep = save

    def remove(self) -> None:
        """Delete the file, and any that a kill left half written."""
        path = self.path.resolve()
        for left in path.parent.glob(f".{'[0-9a-f]' * 8}-{glob.escape(path.name)}"):
            left.unlink(missing_ok=True)
        if path.exists():
            path.unlink()

    @cached_property
    def _key(self) -> str:
        """A digest of everything that the result depends on."""
        problem, layout = self._problem, self._problem.cells.layout
        arrays = [*problem.cells.by_row, problem.row_features, problem.column_features]
        arrays += [layout.column_scale, layout.levels, layout.ordered, layout.declared]
        if isinstance(problem.start, FactorModel):
            arrays += [problem.start.means, *problem.start.columns.factors]
        shapes = [None if array is None else (array.shape, array.dtype.str) for array in arrays]
        digest = hashlib.sha256(repr((self._options, shapes)).encode())
        for array in arrays:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _with_shards(course: Course, shards: Any) -> Course:
    assert course.best is not None
    best = replace(course.best, state=replace(course.best.state, shards=shards))
    return replace(course, state=replace(course.state, shards=shards), best=best)


def _is_checkpoint(path: Path) -> bool:
    """Judged by its first bytes, so that a damaged one still counts. A new one is empty."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    return not start or (start.startswith(b"PK") and b'"checkpoint-Course"' in start)
