"""Workbooks: the choice of the sheet that lists molecules."""

from functools import partial
from itertools import chain
from pathlib import Path

from ocnet.errors import Failure, InputError
from ocnet.io.formats.sheets import MAX_MEMORY_BYTES, read_sheets
from ocnet.io.formats.smiles import is_structure_text
from ocnet.io.formats.tabular import HEADER_SEARCH_ROW_COUNT, TextRow, has_structure_column
from ocnet.workers import WorkerPool

_TIMEOUT_S = 600


def read_workbook_rows(path: Path, smiles_column: str | None) -> list[TextRow]:
    """Return the nonempty rows of the one sheet of `path` that has `smiles_column` or a usual SMILES column.

    Raises:
        InputError: The workbook is unreadable or over a limit, or has molecules on several sheets.
    """
    # A small compressed file can expand without bound in any parser, so a process with a memory limit reads it.
    with WorkerPool(1) as pool:
        (sheets,) = pool.map(partial(read_sheets, max_memory_bytes=MAX_MEMORY_BYTES), [path], _TIMEOUT_S)
    if isinstance(sheets, Failure):
        raise InputError(f"{path.name} is not a readable workbook: {sheets.reason}.")
    leading_rows = {name: rows[:HEADER_SEARCH_ROW_COUNT] for name, rows in sheets.items()}
    names = [
        name for name, rows in leading_rows.items() if any(has_structure_column(row, smiles_column) for row in rows)
    ]
    if len(names) > 1:
        names = [name for name in names if any(map(is_structure_text, filter(None, chain(*leading_rows[name]))))]
    if len(names) > 1:
        raise InputError(
            f"{path.name} has molecules on several sheets ({', '.join(names)}). Save each as its own file."
        )
    return sheets[names[0]] if names else max(sheets.values(), key=len, default=[])
