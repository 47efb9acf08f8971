import numpy as np
import pytest

from catmc.files import ReadOptions, open_document, save_document, writing
from catmc.files.rehearsal import rehearse
from catmc.schema import survey_table


@pytest.fixture
def complete(tmp_path):
    """Fill every hole of a file with its column's first category; the reading and the output."""

    def run(source, suffix=None, **options):
        if isinstance(source, str | bytes):
            content, source = source, tmp_path / "in.csv"
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        document = open_document(source, ReadOptions(**options))
        reading = survey_table(document.frame())
        rows, columns = np.nonzero(reading.holes)
        target = tmp_path / f"out{suffix or ''.join(source.suffixes)}"
        rehearse(document, target)
        with writing(target) as path:
            run.remarks = save_document(document, reading.changes(rows, columns, 0 * rows), path)
        return reading, target

    return run
