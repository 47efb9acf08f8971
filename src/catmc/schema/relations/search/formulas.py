"""Finding sums, means, differences, products and ratios of columns, and logs and squares of one."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.relations.expressions import quoted
from catmc.schema.relations.search import evidence
from catmc.schema.relations.search.evidence import Sample
from catmc.schema.relations.variables import Variable

_MOST_TERMS = 60
_LEAST_GAIN = 0.015  # of the unexplained variance, for which a further term is tried
_MOST_UNEXPLAINED = 0.15  # by the pairwise correlations, which holes make noisy
_RIVAL_NOISE = 0.1  # of the target's standard deviation, left by a regression that is no formula
_SPARE_ROWS = 12  # complete rows beyond the terms
_FIT_ROWS = 400
_MOST_FACTORS = 6
_POWER_SLACK = 0.2  # how far from a whole number a fitted exponent may be
_TOTAL = re.compile(r"total|sum|score|mean|av(?:era)?ge?", re.IGNORECASE)
_CURVES: dict[str, Callable[[Array], Array]] = {
    "{}": np.positive,
    "{}^2": np.square,
    "log({})": np.log,
    "log({} + 1)": np.log1p,
    "log10({})": np.log10,
    "sqrt({})": np.sqrt,
}


def correlations(first: Array, second: Array) -> Array:
    """Return the correlations of the lines of two arrays, over the rows where both are known."""

    def parts(lines: Array) -> tuple[Array, Array]:
        scores = (lines - np.nanmean(lines, 1, keepdims=True)) / (
            np.nanstd(lines, 1, keepdims=True) + 1e-300
        )
        return np.nan_to_num(scores).astype(np.float32), np.isfinite(lines).astype(np.float32)

    left, left_seen = parts(first)
    right, right_seen = (left, left_seen) if second is first else parts(second)
    scale = (left**2 @ right_seen.T) * (left_seen @ (right**2).T)
    return np.asarray(left @ right.T / np.sqrt(np.maximum(scale, 1e-6)), float)


def find_formulas(
    sample: Sample, taken: set[int], underived: set[int]
) -> Iterator[tuple[int, tuple[int, ...], str]]:
    """Yield a derived variable, its sources and its formula.

    The `taken` variables are neither, and the `underived` ones can only be sources.
    """
    places, amounts = sample.quantities, sample.amounts
    own = [sample.variable(place) for place in places]
    distinct = sample.distinct[places]
    numeric = np.array([one.labels is None for one in own], bool)
    # A sum takes more values than its terms.
    if len(own) < 2:
        return
    targets = np.flatnonzero(numeric | (distinct > np.quantile(distinct, 0.3) + 1))
    if not len(targets):
        return
    matrix = correlations(amounts, amounts)
    signed = np.flatnonzero(np.nanmin(amounts, axis=1) < 0)
    sizes = (
        correlations(np.sqrt(np.abs(amounts[targets])), np.abs(amounts[signed]))
        if len(signed)
        else None
    )
    logs = _Logs(amounts) if numeric.any() else None
    usable = np.array(
        [
            sample.members[k] not in taken and "`" not in str(one.name)
            for k, one in zip(places, own, strict=True)
        ]
    )
    noise = 4 * float(np.isnan(amounts).mean()) / amounts.shape[1] + 1e-7
    for number in sorted(
        range(len(targets)), key=lambda k: (not _TOTAL.search(str(own[targets[k]].name)), -k)
    ):
        target = targets[number]
        if not usable[target] or sample.members[places[target]] in underived:
            continue
        usable[target] = False
        close = np.abs(matrix[target]) * usable
        if sizes is not None:
            close[signed] = np.maximum(close[signed], sizes[number] * usable[signed])
        partners = [
            k for k in np.argsort(-close)[:3] if close[k] > 0.6 and (numeric[k] or numeric[target])
        ]
        found = next(filter(None, (_of_one(amounts, own, target, k) for k in partners)), None)
        found = found or _of_several(amounts, own, target, _terms(matrix, target, usable, noise))
        if found is None and logs is not None and numeric[target]:
            found = _of_product(amounts, own, target, logs.powers(target, usable, noise))
        usable[target] = found is None
        if found is not None:
            yield (
                sample.members[places[target]],
                tuple(sample.members[places[k]] for k in found[0]),
                found[1],
            )


class _Logs:
    """The logarithms of the columns that are mostly positive, in which a product is a sum."""

    def __init__(self, amounts: Array) -> None:
        positive = (amounts > 0).sum(axis=1) > np.isfinite(amounts).sum(axis=1) / 2
        self.places = np.flatnonzero(positive)
        self.lines = np.log(np.where(amounts[positive] > 0, amounts[positive], np.nan))
        self.matrix = correlations(self.lines, self.lines)

    def powers(self, target: int, usable: Array, noise: float) -> dict[int, int]:
        """Return the whole exponents of the columns whose product is near the target, if any."""
        if target not in self.places:
            return {}
        own = int(np.searchsorted(self.places, target))
        terms = _terms(self.matrix, own, usable[self.places], noise)[:_MOST_FACTORS]
        lines = self.lines[[own, *terms]]
        lines = lines[:, np.isfinite(lines).all(axis=0)][:, :_FIT_ROWS]
        if len(terms) < 2 or lines.shape[1] < len(terms) + _SPARE_ROWS:
            return {}
        design = np.column_stack([*lines[1:], np.ones(lines.shape[1])])
        kept = np.arange(len(design))
        for _ in range(2):  # the second fit is without any entry errors
            fit = np.linalg.lstsq(design[kept], lines[0, kept])[0]
            kept = np.argsort(np.abs(lines[0] - design @ fit))[: -1 - len(design) // 20]
        powers = np.round(fit[:-1]).astype(int)
        if np.abs(fit[:-1] - powers).max() > _POWER_SLACK:
            return {}
        pairs = zip(self.places[terms].tolist(), powers.tolist(), strict=True)
        return {place: power for place, power in sorted(pairs) if power}


def _of_product(
    amounts: Array, own: Sequence[Variable], target: int, powers: dict[int, int]
) -> tuple[list[int], str] | None:
    if len(powers) < 2:
        return None
    with np.errstate(all="ignore"):
        product = np.prod([amounts[k] ** power for k, power in powers.items()], axis=0)
        ratios = amounts[target] / product
    rows = np.isfinite(amounts[target] + product)
    for digits in (1, 2, 3, 4, 6):
        constant = float(f"{np.median(ratios[rows & (product != 0)]):.{digits}g}")
        residuals = (amounts[target] - constant * product)[rows]
        if _holds(residuals, own[target], _rival_rate(amounts[target], own[target]), len(powers)):
            text = f"{constant:.10g}"
            for k, power in sorted(powers.items(), key=lambda pair: pair[1] < 0):
                text += f" {'*' if power > 0 else '/'} {quoted(own[k].name)}"
                text += f"^{abs(power)}" * (abs(power) > 1)
            return list(powers), text.removeprefix("1 * ")
    return None


def _terms(matrix: Array, target: int, usable: Array, noise: float) -> list[int]:
    """Return the columns that forward selection finds to explain nearly all of the target."""
    covariance, variance = matrix[target].copy(), np.ones(len(matrix))
    basis, chosen, left = np.empty((_MOST_TERMS, len(matrix))), [], 1.0
    for step in range(_MOST_TERMS):
        gains = np.where(
            usable & (variance > 1e-3 + 30 * noise), covariance**2 / np.maximum(variance, 1e-3), 0
        )
        best = int(gains.argmax())
        if gains[best] < max(_LEAST_GAIN * left, noise):
            break
        basis[step] = (matrix[best] - basis[:step, best] @ basis[:step]) / math.sqrt(variance[best])
        covariance -= basis[step] * covariance[best] / math.sqrt(variance[best])
        variance, left = variance - basis[step] ** 2, left - gains[best]
        chosen.append(best)
        if left < -0.05:
            break
    return chosen if left < _MOST_UNEXPLAINED else []


def _of_several(
    amounts: Array, own: Sequence[Variable], target: int, terms: list[int]
) -> tuple[list[int], str] | None:
    whole = np.logical_and.accumulate(np.isfinite(amounts[[target, *terms]])).sum(axis=1)[1:]
    terms = terms[: int((whole >= np.arange(len(terms)) + 1 + _SPARE_ROWS).sum())]
    if len(terms) > 2:  # a subtotal beside all its items would make the coefficients arbitrary
        lines = amounts[terms][:, np.isfinite(amounts[terms]).all(axis=0)][:, :_FIT_ROWS]
        lines = lines - lines.mean(axis=1, keepdims=True)
        new = np.abs(np.diag(np.linalg.qr(lines.T, "r"))) > 1e-6 * np.linalg.norm(lines, axis=1)
        terms = np.array(terms)[new].tolist()
    if (
        len(terms) < 2
        or (rough := _regression(amounts[terms], amounts[target], own[target])) is None
    ):
        return None
    effects = np.abs(rough[1:]) * np.nanstd(amounts[terms], axis=1)
    terms = sorted(
        k for k, effect in zip(terms, effects, strict=True) if effect > own[target].tolerance / 4
    )
    if len(terms) < 2 or (fit := _regression(amounts[terms], amounts[target], own[target])) is None:
        return None
    # Try a sum, then a mean, then small multiples of each term.
    for scale in (1, len(terms), 2, 4, 10, 100):
        slopes = np.round(fit[1:] * scale)
        rest = amounts[target] * scale - slopes @ amounts[terms]
        for decimals in (0, 2, 6) if slopes.all() else ():
            constant = round(float(np.nanmedian(rest)), decimals)
            residuals = (rest - constant)[np.isfinite(rest)] / scale
            rival = _rival_rate(amounts[target], own[target])
            if scale == 1 and np.abs(slopes).max() == 1:  # whole sums can be told at any resolution
                rival = max(
                    rival, 0.5 * min(_unexplained(amounts[k], amounts[target]) for k in terms)
                )
            if _holds(residuals, own[target], rival, len(terms) + 1):
                return terms, _text([quoted(own[k].name) for k in terms], slopes, constant, scale)
    return None


def _of_one(
    amounts: Array, own: Sequence[Variable], target: int, source: int
) -> tuple[list[int], str] | None:
    for form, curve in _CURVES.items():
        with np.errstate(all="ignore"):
            values = curve(amounts[source])
        if (np.isfinite(values) != np.isfinite(amounts[source])).any():
            continue
        if (fit := _regression(values[None], amounts[target], own[target])) is None:
            continue
        if form == "log({})" and abs(fit[1] * math.log(10) - 1) < 0.01:
            continue
        for digits in (1, 2, 3, 4, 6, 9):
            slope = float(f"{fit[1]:.{digits}g}")
            rest = (amounts[target] - slope * values)[np.isfinite(amounts[target] + values)]
            for constant in (0.0, float(f"{np.median(rest):.{digits + 1}g}")):
                if _holds(
                    rest - constant, own[target], _rival_rate(amounts[target], own[target]), 2
                ):
                    term = form.format(quoted(own[source].name))
                    return [source], _text([term], np.array([slope]), constant, 1)
    return None


def _regression(terms: Array, target: Array, variable: Variable) -> Array | None:
    """Return the constant and slopes of a trimmed fit, if it is exact for most rows."""
    rows = np.flatnonzero(np.isfinite(target) & np.isfinite(terms).all(axis=0))[:_FIT_ROWS]
    if len(rows) < len(terms) + _SPARE_ROWS:
        return None
    centres = terms[:, rows].mean(axis=1)
    design, values = np.column_stack([np.ones(len(rows)), terms[:, rows].T - centres]), target[rows]
    kept, tolerance, last = np.ones(len(rows), bool), variable.tolerance, np.inf
    for _ in range(4):
        fit = np.linalg.lstsq(design[kept], values[kept])[0]
        errors = np.abs(values - design @ fit)
        typical = float(np.partition(errors, len(errors) // 2)[len(errors) // 2])
        kept, before = errors <= max(4 * typical, tolerance), kept
        if np.array_equal(kept, before) or typical > 0.7 * last:
            break
        last = typical
    return np.append(fit[0] - fit[1:] @ centres, fit[1:]) if typical <= tolerance else None


def _rival_rate(target: Array, variable: Variable) -> float:
    """Return how often a very good regression would miss the target's last digit."""
    spread = np.subtract(*np.nanquantile(target, [0.84, 0.16])) / 2
    return math.erfc(variable.tolerance / max(_RIVAL_NOISE * spread * math.sqrt(2), 1e-300))


def _unexplained(term: Array, target: Array) -> float:
    """Return the share of rows whose target is not the commonest one for its term."""
    both = np.isfinite(term + target)
    pairs, counts = np.unique(np.column_stack([term, target])[both], axis=0, return_counts=True)
    starts = np.unique(pairs[:, 0], return_index=True)[1]
    return float(1 - np.maximum.reduceat(counts, starts).sum() / both.sum())


def _holds(residuals: Array, variable: Variable, rival: float, parameters: int) -> bool:
    exceptions = int((np.abs(residuals) > variable.tolerance).sum())
    # Terms and coefficients were searched for, which takes more evidence than one test.
    return evidence.convincing(
        exceptions, len(residuals), rival * (len(residuals) - 2 * parameters), -3.0
    )


def _text(terms: Sequence[str], slopes: Array, constant: float, scale: int) -> str:
    parts = [
        (slope, term if abs(slope) == 1 else f"{abs(slope):.10g} * {term}")
        for slope, term in zip(slopes.tolist(), terms, strict=True)
    ]
    parts += [(constant, f"{abs(constant):.10g}")] * bool(constant)
    parts.sort(key=lambda part: part[0] < 0)
    text = (
        "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        .removeprefix(" + ")
        .strip()
    )
    return text if scale == 1 else f"({text}) / {scale}"
