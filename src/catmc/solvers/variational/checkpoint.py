"""A fit's progress on disk, so that a killed fit goes on to the same result.

That is the results of its finished stages, and the factor loop's variables. The file holds no cells
and no ids, but it does hold every row's posterior. So only its owner may read it, and it is removed
when the fit returns.
"""

import glob
import hashlib
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from catmc.errors import InputError
from catmc.model import storage
from catmc.model.factors.cellwise import Sums
from catmc.model.factors.model import FactorModel
from catmc.model.factors.rows import RowState, RowTotals
from catmc.solvers.monitor import Monitor
from catmc.solvers.problem import Problem
from catmc.solvers.variational import shards as steps
from catmc.solvers.variational.fit import Course, FactorFit
from catmc.solvers.variational.shards import LocalShards, SweepTotals
from catmc.solvers.variational.state import Features, State, Swept

Result = TypeVar("Result")
_MARK = "catmc-checkpoint"  # the first key
_WRITING_SHARE = 0.05  # the most of a fit's time that goes to writing

for _class in (Course, Features, RowState, RowTotals, State, Sums, SweepTotals, Swept):
    storage.stored(f"checkpoint-{_class.__name__}")(_class)


class Stages:
    """What a solver asks of a checkpoint. These keep nothing."""

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        """The result of `work`, which may come from an earlier run. It must not be changed."""
        return work()

    def follow(self, fit: FactorFit | None) -> bool:
        """Keep this fit's sweeps from now on. Returns whether it was moved on from its start."""
        return False

    def remove(self) -> None:
        """The fit is over."""


class Checkpoint(Stages):
    """The checkpoint of one problem under one set of options, written every so many seconds."""

    def __init__(
        self, path: str | Path, every: float, problem: Problem, options: Any, monitor: Monitor
    ) -> None:
        self.path, self.every = Path(path), every
        self._problem, self._options, self._monitor = problem, options, monitor
        self._due, self._lock = time.monotonic() + every, threading.Lock()
        if not self.path.parent.is_dir():
            raise InputError(f"The folder of the checkpoint {path} does not exist. Create it.")
        if self.path.exists() and not _is_checkpoint(self.path):
            raise InputError(
                f"{path} exists and is not a checkpoint, and the fit would replace it. "
                "Remove it, or give the checkpoint another name."
            )
        saved = self._read()
        self._stages: dict[str, Any] = saved.get("stages", {})
        self._loop: dict[str, Any] | None = saved.get("loop")
        self._fit: FactorFit | None = None

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        if name not in self._stages:
            result = work()
            with self._lock:
                self._stages[name] = result
                self._save()
        return cast(Result, self._stages[name])

    def follow(self, fit: FactorFit | None) -> bool:
        self._fit, loop, self._loop = fit, self._loop, None
        if fit is None:
            return False
        fit.on_sweep = self._save
        if loop is None:
            return False
        course, shards = loop["course"], fit.shards
        assert isinstance(shards, LocalShards)
        shards = shards.run(steps.describe, course.state.features.design)[0]
        if loop["cells"] > fit.cells:
            shards = shards.changed(steps.release)
        pairs = zip(shards.shards, loop["rows"], strict=True)
        shards = replace(shards, shards=tuple(replace(one, state=rows) for one, rows in pairs))
        del fit.shards
        fit.layout, fit.cells = self._problem.cells.layout, loop["cells"]
        fit.course, fit.status = _with_shards(course, shards), loop["status"]
        return True

    def _read(self) -> dict[str, Any]:
        if not self.path.exists() or not self.path.stat().st_size:
            return {}
        with suppress(InputError):
            if (saved := storage.read(self.path, dict)).get(_MARK) == self._key:
                return saved
        warnings.warn(
            f"The checkpoint {self.path} is of other data or options, or is damaged. "
            "The fit starts from the beginning.",
            stacklevel=3,
        )
        return {}

    def _save(self) -> None:
        """Write, if that is due. A stage that was told to stop may be incomplete."""
        start, fit, loop = time.monotonic(), self._fit, None
        if start < self._due or self._monitor.stop:
            return
        if fit is not None:
            course, shards = fit.course, fit.course.state.shards
            # Just after the rank rises there are two sets of rows; the next sweep has one.
            if course.best is None or course.best.state.shards is not shards:
                return
            assert isinstance(shards, LocalShards)
            loop = {
                "course": _with_shards(course, None),
                "rows": [shard.state for shard in shards.shards],
                "cells": fit.cells,
                "status": fit.status,
            }
        try:
            self.path.touch(0o600)  # the file that replaces it takes its mode
            storage.write(self.path, {_MARK: self._key, "stages": self._stages, "loop": loop})
        except OSError as error:
            warnings.warn(
                f"Cannot write the checkpoint {self.path}: {error.strerror}. The fit goes on.",
                stacklevel=2,
            )
        now = time.monotonic()
        self._due = now + max(self.every, (now - start) / _WRITING_SHARE)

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
    return not start or (start.startswith(b"PK") and _MARK.encode() in start)
