import numpy as np
import pandas as pd
import pytest

from catmc.files import open_document
from catmc.schema import survey_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def survey(rng):
    """300 people's answers to four questions, a tenth of them blank."""
    answers = pd.DataFrame(rng.integers(1, 6, (300, 4))).add_prefix("q")
    return answers.mask(rng.random(answers.shape) < 0.1).astype("Int64")


@pytest.fixture
def read_file(tmp_path):
    """Read a frame as a CSV file, or as an SPSS file if pyreadstat's options are given."""

    def read(table, schema=None, missing=(), **spss):
        path = tmp_path / ("in.sav" if spss else "in.csv")
        if spss:
            pytest.importorskip("pyreadstat").write_sav(table.astype(float), path, **spss)
        elif isinstance(table, str):
            path.write_text(table, "utf-8")
        else:
            table.to_csv(path, index=False)
        return survey_table(open_document(path).frame(), schema, missing)

    return read


@pytest.fixture
def holes():
    """The rows of one column that a reading would fill."""

    def of(reading, name):
        every = np.hstack([reading.holes, reading.numeric_holes])
        variables = reading.schema.variables
        return every[:, variables.index(name)] if name in variables else np.zeros(len(every), bool)

    return of
