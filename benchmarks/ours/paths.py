"""One feature through Python: first on a tiny input, which loads its code, then timed.

feature   a name in FEATURES
folder    holds data.csv, cells.csv for ratings, and model.catmc
tiny      another such folder
"""

import warnings
from functools import cached_property
from pathlib import Path

import pyarrow.csv

import catmc
from benchmarks.adapter import arguments, timed
from benchmarks.generated import NAMES
from catmc.files import open_document, save_document
from catmc.files.long import read_long
from catmc.schema import read_table, survey_table
from catmc.schema.relations import with_relations


class Inputs:
    def __init__(self, folder, threads):
        self.folder, self.options = Path(folder), {"n_jobs": int(threads)}
        self.long = (self.folder / "cells.csv").exists()
        self.path, self.saved = self.folder / "data.csv", self.folder / "model.catmc"

    @cached_property
    def data(self):
        table = pyarrow.csv.read_csv(self.path)
        return catmc.Observations.from_long(table, *NAMES) if self.long else table

    @cached_property
    def reading(self):
        return read_table(self.data)

    @cached_property
    def model(self):
        return catmc.load(self.saved, **self.options)

    @cached_property
    def cells(self):
        return [one.to_numpy() for one in pyarrow.csv.read_csv(self.folder / "cells.csv").columns]

    @cached_property
    def new_rows(self):
        """The rows in reverse, so that they are folded in and not looked up."""
        return self.data[::-1]

    @cached_property
    def evaluation(self):
        return catmc.evaluate(self.data, **self.options)

    @cached_property
    def filled(self):
        document = open_document(self.path)
        reading = read_table(document.frame())
        return document, reading.changes(*self.model.fills(reading)[:3])

    def read(self):
        document = open_document(self.path)
        return read_long(document, NAMES) if self.long else read_table(document.frame())


# What each feature needs beforehand, and what is timed.
FEATURES = {
    "read": ((), Inputs.read),
    "inspect": (["data"], lambda x: survey_table(x.data, None, ())),
    "fit": (["data"], lambda x: catmc.Completer(**x.options).fit(x.data)),
    "convex fit": (["data"], lambda x: catmc.ConvexCompleter(**x.options).fit(x.data)),
    "transform": (["model", "new_rows"], lambda x: x.model.transform(x.new_rows)),
    "predict": (["model", "cells"], lambda x: x.model.predict_proba(*x.cells)),
    "top": (["model"], lambda x: x.model.top(10)),
    "sample": (["model", "data"], lambda x: x.model.sample(x.data, 20)),
    "similar": (["model"], lambda x: x.model.similar()),
    "relations": (["reading"], lambda x: with_relations(x.reading)),
    "complete": (["data"], lambda x: catmc.complete(x.data, **x.options)),
    "impute": (["data"], lambda x: catmc.impute(x.data, 20, **x.options)),
    "factors": (["model"], lambda x: x.model.factors().scores),
    "evaluate": (["data"], lambda x: x.evaluation),
    "report": (["evaluation"], lambda x: x.evaluation.report(x.folder / "report.html")),
    "save": (["model"], lambda x: x.model.save(x.folder / "again.catmc")),
    "load": ((), lambda x: x.model),
    "write": (["filled"], lambda x: save_document(*x.filled, x.folder / "out.csv")),
}

warnings.simplefilter("ignore")
given = arguments()
needs, feature = FEATURES[given["feature"]]
feature(Inputs(given["tiny"], given["threads"]))
inputs = Inputs(given["folder"], given["threads"])
for name in needs:
    getattr(inputs, name)
with timed():
    feature(inputs)
