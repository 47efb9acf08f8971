"""The migration from model format 1, which mirrored classes and their 16-lane padding."""

from typing import Any

import numpy as np

from catmc.runtime.archive import TEXT_TYPES, Archive
from catmc.runtime.record import Fields

_LANES = 16
_UNORDERED = 2  # among the kinds of link


def migrated(file: Archive) -> Fields:
    """Return the content of a format 1 file as format 2 has it, with format 1's constants."""
    old = _decoded(file.encoded, file)
    columns, rows = old["columns"], old["rows"]
    layout, by_row = rows["cells"]["layout"], rows["cells"]["by_row"]
    model, parameters = _MODELS[rows["model"]["kind"]](rows["model"])
    block = {"ids": rows["ids"][0], "counts": np.diff(by_row["pointers"])} | parameters
    block |= {"columns": by_row["indices"], "categories": by_row["values"]}
    if rows["features"] is not None:
        block["row_features"] = rows["features"]
    features, edges = columns["features"], columns["edges"]
    old["report"].update(trace=np.array(old["report"]["trace"], float))
    return {
        "method": old["method"],
        "options": old["options"],
        "layout": layout,
        "columns": {
            "ids": columns["ids"][0],
            "name": columns["ids"][1],
            "scales": columns["scales"],
            "schema": columns["schema"],
            "edges": edges,
            "counts": columns["counts"],
            "column_coding": _coding(columns["coding"]),
            "row_coding": _coding(columns["row_coding"]),
        },
        "column_features": None
        if features is None
        else np.pad(features, ((0, len(edges)), (0, 0))),
        "row_name": rows["ids"][1],
        "rows": block,
        "model": model,
        "report": _fields(old["report"]),
        "held_out": old["held_out"] and _fields(old["held_out"]),
    }


def _decoded(node: Any, file: Archive) -> Any:
    """Decode tagged values. A class becomes its fields, with its name under "kind"."""
    if isinstance(node, list):
        return [_decoded(item, file) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag == "array":
        return file.array(body)
    if tag == "class":
        return {"kind": body[0]} | {key: _decoded(item, file) for key, item in body[1].items()}
    if tag == "objects":
        return np.fromiter(_decoded(body, file), object, len(body))
    if tag in ("tuple", "dict"):
        return (tuple if tag == "tuple" else dict)(_decoded(body, file))
    return TEXT_TYPES[tag][1](body)


def _fields(old: Fields) -> Fields:
    return {name: value for name, value in old.items() if name != "kind"}


def _coding(old: Fields | None) -> Fields | None:
    return old and old | {"tags": list(old["tags"].items()), "limit": 5.0}


def _factors(old: Fields) -> tuple[Fields, Fields]:
    side, link, prior = old["columns"], old["columns"]["link"], old["columns"]["row_prior"]
    size, terms = len(prior["covariance"]), side["style_prior"]["mean"].shape[1]
    levels = link["levels"][link["kinds"] != _UNORDERED].max(initial=2)
    packed = size * (size + 1) // 2
    record = {"kind": "factors", "link_kinds": link["kinds"], "style_groups": link["groups"]}
    record |= {"steepness": 1.8, "count_range": (-2.5, 4.0), "offsets": link["offsets"]}
    for name in ("intercept", "slope"):
        record[f"{name}s"] = link[f"{name}s"][:, :levels]
        record[f"{name}_coefficients"] = link[f"{name}_bends"][:, :terms]
    for name, owner in (("intercept_prior", link), ("slope_prior", link), ("style_prior", side)):
        record[name] = owner[name] | {"basis": owner[name]["basis"][..., :levels]}
    record |= {f"prior_{name}": prior[name] for name in ("weights", "covariance", "ridge")}
    record |= {name: old["design"][name] for name in ("pattern", "log_count")}
    record["column_means"] = side["factors"]["means"][:, :size]
    record["column_moments"] = side["factors"]["moments"][:, :packed]
    rows = {"means": old["means"][:, :size], "moments": old["moments"][:, :packed]}
    return record, rows | {"style_coefficients": old["bends"][..., :terms]}


def _blend(old: Fields) -> tuple[Fields, Fields]:
    factors, rows = _factors(old["factors"]) if old["factors"] else (None, {})
    levels = old["layout"]["levels"][old["layout"]["column_scale"]]
    for member in old["members"]:
        if member["kind"] == "linear":
            member |= {"sweeps": 24, "tails": 3.0}
            for panel in member["panels"]:
                panel["precision"] = panel["precision"][:, : len(panel["columns"])]
        elif member["kind"] == "network":
            parts = np.split(member["direct"], member["wiring"]["places"][1:, 0])
            lines = [
                part.reshape(-1, -(-count // _LANES) * _LANES)[:, :count].ravel()
                for part, count in zip(parts, levels, strict=True)
            ]
            member |= {
                "direct": np.concatenate(lines),
                "neighbours": member["wiring"]["neighbours"],
            }
    shares = old["frequencies"]["shares"]
    return old | {
        "factors": factors,
        "frequencies": {"shares": shares[shares > 0]},
        "floor": 1e-7,
    }, rows


def _convex(old: Fields) -> tuple[Fields, Fields]:
    rows = {"left": old["left"], "offsets": old["offsets"]}
    return old | {"certificate": _fields(old["certificate"])}, rows


_MODELS = {"factors": _factors, "blend": _blend, "convex": _convex}
