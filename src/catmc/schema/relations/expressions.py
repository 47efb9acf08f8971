"""Formulas over columns. They are parsed into NumPy calls, and never run as code."""

import ast
import keyword
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.relations.variables import Values
from catmc.schema.spec import suggest

MAX_LENGTH = 5000
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_OF_ONE: dict[str, Any] = {
    "log": np.log,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
_OF_MANY: dict[str, Any] = {
    "sum": lambda *terms: reduce(np.add, terms),
    "mean": lambda *terms: reduce(np.add, terms) / len(terms),
    "min": lambda *terms: reduce(np.minimum, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
}
_QUOTED = re.compile(r"`([^`]+)`")


@dataclass(frozen=True, eq=False)
class Expression:
    """A formula as steps in postfix order: a number, a variable, or a function and its arity."""

    steps: tuple[float | int | tuple[str | type, int], ...]

    @classmethod
    def parse(cls, text: str, variables: Mapping[str, int], place: str) -> "Expression":
        """Parse a formula over these variables. `place` is its key in the schema."""
        parts = _QUOTED.split(text)
        names = dict(variables) | {f"quoted_{k}_": name for k, name in enumerate(parts) if k % 2}
        source = "".join(f" quoted_{k}_ " if k % 2 else part for k, part in enumerate(parts))

        def steps(node: ast.expr) -> list[Any]:
            match node:
                case ast.Constant(value=int(number) | float(number)):
                    return [float(number)]
                case ast.Name(id=name):
                    name = found if isinstance(found := names.get(name), str) else name
                    if name not in variables:
                        raise InputError(
                            f"In the schema, {place} names {name!r}, which is not a column of "
                            f"numbers. {suggest(name, variables)} Put an odd name in `backticks`."
                        )
                    return [variables[name]]
                case ast.BinOp(op=op) if type(op) in _OPERATORS:
                    return [*steps(node.left), *steps(node.right), (type(op), 2)]
                case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
                    return [*steps(node.operand), (type(op), 1)]
                case ast.Call(func=ast.Name(id=name), args=[_, *more] as terms, keywords=[]) if (
                    name in _OF_MANY or (name in _OF_ONE and not more)
                ):
                    return [*(step for term in terms for step in steps(term)), (name, len(terms))]
            raise SyntaxError

        try:
            if len(text) > MAX_LENGTH:
                raise SyntaxError
            return cls(
                tuple(
                    steps(ast.parse(" ".join(source.replace("^", "**").split()), mode="eval").body)
                )
            )
        except InputError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise InputError(
                f"In the schema, {place} is {text[:80]!r}. Use up to {MAX_LENGTH:,} characters of "
                f"columns, numbers, + - * / ^, brackets and {', '.join([*_OF_ONE, *_OF_MANY])}."
            ) from None

    @property
    def variables(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(step for step in self.steps if isinstance(step, int)))

    def __call__(self, amounts: Values) -> Array:
        """Return the formula's values, with NaN where it has none."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, tuple):
                    stack[-step[1] :] = [_function(step[0])(*stack[-step[1] :])]
                else:
                    stack.append(amounts[step] if isinstance(step, int) else step)
        return np.where(np.isfinite(stack[0]), stack[0], np.nan)

    def linear(self) -> tuple[float, dict[int, float]] | None:
        """Return the constant and each variable's coefficient, if the formula is linear."""
        count = len(self.variables)
        points = np.vstack(
            [np.zeros(count), np.eye(count), np.random.default_rng(0).normal(0, 50, (8, count))]
        )
        values = self(dict(zip(self.variables, points.T, strict=True)))
        slopes = values[1 : count + 1] - values[0]
        if not np.allclose(values, values[0] + points @ slopes) or not slopes.all():
            return None
        return float(values[0]), dict(zip(self.variables, slopes.tolist(), strict=True))


def quoted(name: Any) -> str:
    """Return a column's name as a formula writes it."""
    text = str(name)
    return (
        text
        if text.isascii() and text.isidentifier() and not keyword.iskeyword(text)
        else f"`{text}`"
    )


def _function(name: Any) -> Callable[..., Any]:
    found: Callable[..., Any] = _OPERATORS.get(name) or _OF_ONE.get(name) or _OF_MANY[name]
    return found
