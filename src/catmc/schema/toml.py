"""A schema as TOML for the user to edit."""

import json
import re
from typing import Any

from catmc.schema.spec import KINDS, Schema

_GUIDE = f"""\
# How catmc reads each column. Edit it, and pass it back with --schema. Whatever you delete is
# guessed again.
#
# kind        {", ".join(KINDS)}
#             Only the first four are filled. "ordinal?" and "nominal?" are guesses that the fit
#             may overrule; drop the question mark to insist.
# categories  the levels, from low to high
# missing     codes that are holes, and are filled
# skip        codes that stay as they are; "" stands for a blank cell
# fill        false keeps the column's holes, while its answers still inform the fit
# skip_when   answers to other columns after which this one is not asked; {{}} for none
"""
_SHOWN: dict[str, Any] = {"kind": None, "categories": [], "missing": [], "skip": [], "fill": True}


def to_toml(schema: Schema) -> str:
    lines = [_GUIDE]
    for name, spec in schema.columns.items():
        entries = spec.to_dict()
        if spec.is_category:
            entries = _SHOWN | entries
        elif spec.kind == "numeric":
            entries |= {"fill": bool(spec.fill)}
        lines.append(f"[columns.{_key(name)}]")
        lines += [f"{key} = {_value(value)}" for key, value in entries.items()]
        lines.append("")
    return "\n".join(lines)


def _key(name: Any) -> str:
    return str(name) if re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) else _value(str(name))


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    # JSON writes text, numbers and truth values as TOML does, except for the DEL character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
