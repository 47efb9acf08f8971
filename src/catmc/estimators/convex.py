"""The paper's estimator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.errors import InputError
from catmc.estimators.base import BaseCompleter
from catmc.links import Link, ProbabilityTable
from catmc.methods.base import Model
from catmc.methods.convex.fit import fit_convex
from catmc.methods.convex.interior import check_size
from catmc.methods.convex.model import Certificate, ConvexModel
from catmc.methods.convex.response import Box
from catmc.methods.convex.settings import Settings
from catmc.methods.ranking import clicks
from catmc.methods.solution import Solution
from catmc.options import RandomState
from catmc.runtime.jit import Array
from catmc.runtime.memory import check_floor
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool, open_pool
from catmc.schema import CellStatus, ColumnSchema, EncodedTable, Schema, read_table, reread_table

MOST_UNFOLDED_SCORES = 100_000_000
# Bytes in the solver: by whether it learns the link, and for each number in its factors.
_PER_SCORE, _PER_FACTOR = {False: 90, True: 130}, 24


class ConvexCompleter(BaseCompleter):
    """Maximum likelihood over a nuclear-norm ball and a box (equation 4), with a certificate.

    Parameters
    ----------
    link : Link, optional
        One link for every cell. By default each column's is learned, with row offsets.
    bound : float or pair, optional
        The paper's alpha: scores lie in [-bound, bound]. A pair gives any interval.
    radius : float, optional
        Of the ball. By default it is chosen on held-out cells, and so is the bound.
    rank : float, optional
        r, for the paper's radius, alpha * sqrt(r * rows * columns).
    tol : float
        The relative duality gap at which to stop.
    max_iter : int
        A limit on the iterations.
    solver : {"splitting", "interior"}
        The second is for small problems with a given link.
    random_state, n_jobs, max_time
        As for `Completer`.

    Examples
    --------
    >>> import catmc
    >>> catmc.ConvexCompleter().fit(catmc.datasets.house_votes()).certificate_.status
    'optimal'
    """

    METHOD: ClassVar[str] = "convex"

    def __init__(
        self,
        *,
        link: Link | None = None,
        bound: float | tuple[float, float] | None = None,
        radius: float | None = None,
        rank: float | None = None,
        tol: float = 1e-3,
        max_iter: int = 2000,
        solver: Literal["splitting", "interior"] = "splitting",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        super().__init__(random_state=random_state, n_jobs=n_jobs, max_time=max_time)
        self.link = link
        self.bound = bound
        self.radius = radius
        self.rank = rank
        self.tol = tol
        self.max_iter = max_iter
        self.solver = solver
        self._check_options()

    @property
    def certificate_(self) -> Certificate:
        """The log-likelihood reached, its gap to the best possible, and the radius and bound."""
        return self._convex_model.certificate

    def latent(self, rows: Any = None, columns: Any = None) -> Array:
        """Return the estimate of M: the whole matrix, or its entries at pairs of fitted ids.

        With learned links it leaves out the offsets, and an unordered column of three or more
        categories has one entry for each of them, side by side.

        Parameters
        ----------
        rows, columns : sequence, optional
            One row id and one column id for each cell. By default, the whole matrix.

        Returns
        -------
        ndarray
            (rows, entries), or a flat array of the cells' entries.

        Examples
        --------
        >>> import catmc
        >>> catmc.ConvexCompleter().fit(catmc.datasets.house_votes()).latent().shape
        (435, 17)
        """
        model = self._convex_model
        pairs = self._latent_cells(rows, columns, len(model.left) * len(model.right))
        if pairs is None:
            return model.matrix(np.arange(len(self._fit.columns.ids)))
        with open_pool(self.n_jobs) as pool:
            return model.scores(*pairs, pool)

    @property
    def _convex_model(self) -> ConvexModel:
        model = self.model_
        if not isinstance(model, ConvexModel):
            raise clicks.refusal("the convex estimate")
        return model

    def _solve(self, data: Dataset, start: Model | None, pool: Pool, monitor: Monitor) -> Solution:
        if data.row_features is not None or data.column_features is not None:
            raise InputError("The convex estimator takes no features. Use catmc.Completer.")
        self._check_options()
        self._check_cells(data.cells)
        box, radius = self._box(), self.radius
        if self.rank is not None and box is not None:
            radius = max(map(abs, box)) * math.sqrt(self.rank * math.prod(data.cells.shape))
        radius = None if radius is None else float(radius)
        interior = self.solver == "interior"
        settings = Settings(self.link, box, radius, self.tol, self.max_iter, interior)
        return fit_convex(data, start, settings, self._rng(), pool, monitor)

    def _uses_numeric(self) -> bool:
        return self.link is None

    def _read_table(self, table: Any, schema: Any, missing: Sequence[Any]) -> EncodedTable:
        reading = read_table(table, schema=schema, missing=missing)
        if self.link is None:
            return reading
        return _on_one_scale(table, reading, Schema.of(schema), self.link.levels)

    def _box(self) -> Box | None:
        bound: Any = self.bound
        if bound is None:
            if not isinstance(self.link, ProbabilityTable):
                return None
            bound = self.link.points[[0, -1]]
        try:
            lower, upper = map(float, (-bound, bound) if isinstance(bound, Real) else bound)
        except (TypeError, ValueError):
            lower = upper = math.nan
        if not lower < upper:
            raise InputError(
                f"bound is {bound!r}, which leaves no room for a score. Give a positive number, "
                "or a pair (lowest, highest)."
            )
        return lower, upper

    def _check_options(self) -> None:
        if not isinstance(self.link, Link | None):
            raise InputError(f"link is {self.link!r}. Give a link from catmc.links, or None.")
        for name in ("radius", "rank", "tol"):
            value = getattr(self, name)
            unset = value is None and name != "tol"
            if not (unset or (isinstance(value, Real) and 0 < float(value) < math.inf)):
                raise InputError(f"{name} is {value!r}. Give a positive, finite number.")
        if self.tol >= 1:
            raise InputError(f"tol is {self.tol}. It is a relative gap: give one such as 1e-4.")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise InputError(f"max_iter is {self.max_iter!r}. Give a whole number, 1 or more.")
        box = self._box()
        if self.rank is not None and self.radius is not None:
            raise InputError("rank only serves to set the radius. Give one of them, not both.")
        if self.rank is not None and (box is None or math.isinf(box[1] - box[0])):
            raise InputError("rank sets the radius from the bound. Give a finite bound too.")
        if self.solver not in ("splitting", "interior"):
            raise InputError(f"solver is {self.solver!r}. Use 'splitting' or 'interior'.")
        if self.solver == "interior" and not (self.link and self.link.log_concave):
            raise InputError(
                "The interior solver needs a given, log-concave link. Give one, or use the "
                "default solver."
            )

    def _check_cells(self, cells: Cells) -> None:
        levels = sorted(set(cells.layout.column_levels.tolist()))
        if self.link is not None and levels != [self.link.levels]:
            raise InputError(
                f"The link has {self.link.levels} categories, and the data has "
                f"{' or '.join(map(str, levels))}. Give a link that matches, or declare all the "
                "categories (in the schema, or with categories= for long data)."
            )
        layout = cells.layout
        unfolded = (~layout.ordered & (layout.levels > 2))[layout.column_scale]
        scores, slots = len(cells), cells.shape[1]
        if self.link is None and unfolded.any():
            widths = np.where(unfolded, layout.column_levels, 1)
            counts = np.bincount(cells.by_row.indices, minlength=len(unfolded))
            scores, slots = int(counts @ widths), int(widths.sum())
            if (unordered := int(counts @ (unfolded * widths))) > MOST_UNFOLDED_SCORES:
                raise InputError(
                    f"Unordered columns need a score for each cell and category: {unordered:,} "
                    f"here, and the limit is {MOST_UNFOLDED_SCORES:,}. Group rare categories, or "
                    "use catmc.Completer."
                )
        # The rank, and so the peak, is not known yet: this is what the solver needs to start.
        shape = cells.shape[0], slots
        needs = _PER_SCORE[self.link is None] * scores + _PER_FACTOR * min(32, *shape) * sum(shape)
        remedy = "Use the default method, which needs far less."
        check_floor("A convex fit of this data", needs, remedy)
        if self.solver == "interior":
            check_size(cells.shape)


def _on_one_scale(table: Any, reading: EncodedTable, stated: Schema, levels: int) -> EncodedTable:
    """Read a table as the paper's matrix: every column that holds only its labels, on one scale.

    What was guessed from one column alone (a tick box, or a 9 as a code for no answer) yields to
    the scale that the link and the other columns show.
    """
    scales, specs = reading.observations.scales, reading.schema.columns
    own = {name: stated.columns.get(name, ColumnSchema()) for name in specs}
    every = {label for scale in scales for label in scale.labels}
    codes = {
        code
        for name, spec in specs.items()
        for code in spec.skip
        if spec.is_category and not isinstance(code, str) and code not in own[name].skip
    }
    if len(scales) == 1 and not codes and all(spec.is_category for spec in specs.values()):
        return reading
    if len(every | codes) == levels:
        every |= codes
    labels = max((scale.labels for scale in scales), key=len)
    if len(labels) < len(every):
        labels = tuple(sorted(every, key=lambda label: (isinstance(label, str), label)))
    shared = {
        name: replace(
            spec,
            kind="ordinal",
            categories=labels,
            skip=tuple(code for code in spec.skip if code not in every or code in own[name].skip),
        )
        for name, spec in specs.items()
        if spec.is_category or own[name].kind is None
    }
    wide = reread_table(table, replace(reading.schema, columns={**specs, **shared}))
    for name, states in zip(list(shared), wide.states, strict=True):
        if not specs[name].is_category and (states == CellStatus.UNSEEN).any():
            del shared[name]
    if len(shared) == len(wide.states):
        return wide
    return reread_table(table, replace(reading.schema, columns={**specs, **shared}))
