"""The most that a file may hold. Each limit is well above real use, and is checked early."""

from catmc.errors import InputError

MAX_FIELD_BYTES = 1 << 20
MAX_COLUMNS = 1_000_000
MAX_CELLS = 4_000_000_000
# Cells that a file implies without holding them: short lines, a sparse sheet, --all-cells.
MAX_IMPLIED_CELLS = 100_000_000
MAX_MATRIX_SIDE = 5_000_000  # or the number of entries, if that is more
# A packed file may unpack to this size, or to this many times its own if that is more.
MAX_UNPACKED_BYTES = 100 << 20
MAX_PACKING_RATIO = 200
MAX_WORKBOOK_BYTES = 2 << 30
# A sheet or a labelled file may take this much memory to read, beyond what its size explains.
MAX_SPARE_BYTES = 2 << 30


def check_shape(name: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give it one line per cell, with --long."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows of {columns:,} cells, and the limit is {MAX_CELLS:,} cells. "
            "Split it."
        )


def check_implied(name: str, implied: int, held: int) -> None:
    """Refuse a table that is nearly all cells which the file does not hold."""
    if implied > max(MAX_IMPLIED_CELLS, 20 * held):
        raise InputError(
            f"{name} holds {held:,} cells and leaves out {implied:,}, over the limit of "
            f"{MAX_IMPLIED_CELLS:,}. Give it one line per cell, with --long."
        )


def check_unpacked(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB and over {MAX_PACKING_RATIO} "
            "times its size, which is the limit. If it is real data, give it as a plain CSV file."
        )
