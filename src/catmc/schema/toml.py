"""A schema as TOML for the user to edit."""

import re
from typing import Any

import tomli_w

from catmc.schema.spec import KINDS, ColumnSchema, Schema

_GUIDE = f"""\
# How catmc reads each column. Edit it, and pass it back with --schema. Whatever you delete is
# guessed again.
#
# kind        {", ".join(KINDS[:8])},
#             {", ".join(KINDS[8:])}
#             Only the first four are filled. "ordinal?" and "nominal?" are guesses that the fit
#             may overrule; drop the question mark to insist.
# categories  the levels, from low to high
# missing     codes that are holes, and are filled
# skip        codes that stay as they are; "" stands for a blank cell
# fill        false keeps the column's holes, while its answers still inform the fit. A column
#             of kind "numeric" is filled only if this is true.
# skip_when   answers to other columns after which this one is not asked, as a list or as a
#             comparison such as "< 16"; {{}} for none
"""
_SHOWN: dict[str, Any] = {"kind": None, "categories": [], "missing": [], "skip": [], "fill": True}
# TOML allows these in a string, and a terminal may obey them.
_CONTROLS = re.compile("[\\t\\x7f-\\x9f]")


def to_toml(schema: Schema) -> str:
    """Return the text of a file that states all that the schema does."""
    settings = schema.settings()
    settings.pop("find_relations", None)
    relations = settings.pop("relations", ())
    columns = {str(name): _entries(spec) for name, spec in schema.columns.items()}
    parts = [_GUIDE, tomli_w.dumps(settings), tomli_w.dumps({"columns": columns})]
    # The library would put short tables on one line each, where they are hard to delete.
    parts += [
        tomli_w.dumps({"relations": dict(one)}).replace("[relations]", "[[relations]]", 1)
        for one in relations
    ]
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", "\n".join(filter(None, parts)))


def _entries(spec: ColumnSchema) -> dict[str, Any]:
    if spec.is_category:
        return _SHOWN | spec.to_dict()
    return spec.to_dict() | ({"fill": bool(spec.fill)} if spec.kind == "numeric" else {})
