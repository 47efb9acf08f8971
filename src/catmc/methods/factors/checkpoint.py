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

from catmc.data.dataset import Dataset
from catmc.errors import InputError
from catmc.methods.base import Model
from catmc.methods.factors import shards as steps
from catmc.methods.factors.fit import FactorFit, LoopState
from catmc.methods.factors.model import FactorModel
from catmc.methods.factors.shards import LocalShards
from catmc.runtime import archive, snapshots
from catmc.runtime.monitor import Monitor

Result = TypeVar("Result")
_MARK = "catmc-checkpoint"  # the first key
_WRITING_SHARE = 0.05  # the most of a fit's time that goes to writing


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
    """The checkpoint of one data set under one set of options, written every so many seconds."""

    def __init__(
        self,
        path: str | Path,
        every: float,
        data: Dataset,
        start: Model | None,
        options: Any,
        monitor: Monitor,
    ) -> None:
        self.path, self.every = Path(path), every
        self._data, self._start, self._options, self._monitor = data, start, options, monitor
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
        loop_state, shards = loop["state"], fit.shards
        assert isinstance(shards, LocalShards)
        shards = shards.run(steps.describe, loop_state.state.features.design)[0]
        if loop["cells"] > fit.cells:
            shards = shards.changed(steps.release)
        pairs = zip(shards.shards, loop["rows"], strict=True)
        shards = replace(shards, shards=tuple(replace(one, state=rows) for one, rows in pairs))
        del fit.shards
        fit.layout, fit.cells = self._data.cells.layout, loop["cells"]
        fit.loop_state, fit.status = _with_shards(loop_state, shards), loop["status"]
        return True

    def _read(self) -> dict[str, Any]:
        if not self.path.exists() or not self.path.stat().st_size:
            return {}
        with suppress(InputError), archive.opened(self.path) as file:
            if (content := file.content())[_MARK] == self._key:
                return dict(snapshots.restore(content))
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
            loop_state, shards = fit.loop_state, fit.loop_state.state.shards
            # Just after the rank rises there are two sets of rows; the next sweep has one.
            if loop_state.best is None or loop_state.best.state.shards is not shards:
                return
            assert isinstance(shards, LocalShards)
            loop = {
                "state": _with_shards(loop_state, None),
                "rows": [shard.state for shard in shards.shards],
                "cells": fit.cells,
                "status": fit.status,
            }
        try:
            self.path.touch(0o600)  # the file that replaces it takes its mode
            content = {_MARK: self._key, "stages": self._stages, "loop": loop}
            archive.write(self.path, 0, snapshots.flatten(content))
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
        data = self._data
        arrays = [*data.row_arrays().values(), data.column_features]
        arrays += data.cells.layout.record().values()
        if isinstance(self._start, FactorModel):
            arrays += [self._start.means, *self._start.columns.factors]
        shapes = [None if array is None else (array.shape, array.dtype.str) for array in arrays]
        digest = hashlib.sha256(repr((self._options, shapes)).encode())
        for array in arrays:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _with_shards(loop_state: LoopState, shards: Any) -> LoopState:
    assert loop_state.best is not None
    best = replace(loop_state.best, state=replace(loop_state.best.state, shards=shards))
    return replace(loop_state, state=replace(loop_state.state, shards=shards), best=best)


def _is_checkpoint(path: Path) -> bool:
    """Judged by its first bytes, so that a damaged one still counts. A new one is empty."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    return not start or (start.startswith(b"PK") and _MARK.encode() in start)
