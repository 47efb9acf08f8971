"""The reference tables with numbers, and the scores of a filled one."""

import json

import numpy as np
import pandas as pd

NAMES = ["penguins", "pbc", "diamonds", "credit", "concrete", "college", "churn", "nmes"]


def load(folder):
    """The table with its test cells blank, the same with them known, and the columns' kinds."""
    kinds = json.loads((folder / "kinds.json").read_text())
    table = pd.read_csv(folder / "train.csv.gz")
    whole = table.copy()
    for name, cells in pd.read_csv(folder / "test.csv.gz", dtype={"value": str}).groupby("column"):
        numeric = pd.api.types.is_numeric_dtype(table[name])
        whole.loc[cells.row, name] = cells.value.to_numpy(float if numeric else object)
    return table, whole, kinds


def coded(table, whole, kinds):
    """Both tables as floats, with each category as its place among the column's sorted labels."""
    table, whole = table.copy(), whole.copy()
    for name in (name for name, kind in kinds.items() if kind != "numeric"):
        codes = {label: code for code, label in enumerate(sorted(whole[name].dropna().unique()))}
        table[name], whole[name] = table[name].map(codes), whole[name].map(codes)
    return table.astype(float), whole.astype(float)


def scores(filled, table, whole, kinds):
    """NRMSE over the numeric columns, and accuracy over the others' cells."""
    squares, right = [], []
    for name, kind in kinds.items():
        test = table[name].isna() & whole[name].notna()
        if kind == "numeric":
            errors = (filled[name] - whole[name])[test].to_numpy()
            squares.append(np.mean(errors**2) / whole[name].var())
        else:
            right += (filled[name] == whole[name])[test].tolist()
    return {"nrmse": np.sqrt(np.mean(squares)), "accuracy": np.mean(right)}
