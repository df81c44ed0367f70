"""Tables whose rows are lists of text cells: delimited files, and the sheets of workbooks."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ocnet.errors import InputError
from ocnet.io.columns import (
    deduplicate_column_names,
    find_ligand_columns,
    find_smiles_columns,
    select_structure_columns,
)
from ocnet.io.entry import Entry, Record
from ocnet.io.formats.limits import MAX_COLUMN_COUNT, MAX_LINE_LENGTH, MAX_RECORD_LENGTH
from ocnet.io.formats.smiles import is_smiles_header, is_structure_text, split_smiles_line
from ocnet.io.formats.text import read_lines
from ocnet.io.numbers import MISSING_MARKERS

TextRow = list[str]

HEADER_SEARCH_ROW_COUNT = 100
_DELIMITERS = ",;\t|"
_MAX_LINES_PER_ROW = 200
# A shorter cell, such as `No` or `CN`, can be a header and a SMILES at once.
_MIN_CERTAIN_SMILES_LENGTH = 5


class _HeaderScore(NamedTuple):
    """The evidence that a row is the header, in order of priority."""

    has_structure_column: bool = False
    filled_cell_count: int = 0
    precedes_structure: bool = False


def detect_delimiter(path: Path, smiles_column: str | None, is_smiles_file: bool) -> str | None:
    """Return the delimiter under which `path` has a header, or None if it is a list of SMILES.

    SMILES defeat statistical dialect detection. With `is_smiles_file`, only a header with `smiles_column` or several
    delimited names makes the file a table.
    """
    lines = _read_leading_lines(path)
    scores = {
        delimiter: _find_header(list(_split_rows(lines, delimiter)), smiles_column)[1] for delimiter in _DELIMITERS
    }
    delimiter = max(scores, key=scores.__getitem__)
    score = scores[delimiter]
    if score.has_structure_column and (score.filled_cell_count > 1 or not is_smiles_file):
        return delimiter
    if is_smiles_file:
        return None
    structures = [split_smiles_line(line)[0] for line in lines if not line.startswith("#")]
    has_list_header = bool(structures) and score.filled_cell_count == 1 and is_smiles_header(structures[0])
    is_list = has_list_header or sum(map(is_structure_text, structures)) > len(structures) / 2
    return None if is_list and not smiles_column else delimiter


def read_delimited_records(path: Path, delimiter: str, smiles_column: str | None) -> Iterator[Record]:
    """Yield the records of the text file `path`, split at `delimiter`; see `read_tabular_records`."""
    return read_tabular_records(path.name, _split_rows(read_lines(path), delimiter), smiles_column, delimiter)


def read_tabular_records(
    source_name: str, rows: Iterable[TextRow], smiles_column: str | None, delimiter: str | None = None
) -> Iterator[Record]:
    """Yield a record for each row below the header, except for empty rows and repeats of the header.

    Args:
        source_name: The source's name in messages.
        rows: The cells.
        smiles_column: The SMILES column. Default: detected from the header.
        delimiter: The delimiter of a text file. There, a row with more cells than the header fails, because its cells
            may be shifted. In a workbook, such cells form unnamed columns.

    Raises:
        InputError: There is no unique SMILES column, or there are too many columns.
    """
    nonempty_rows = (row for row in rows if "".join(row).strip())
    leading_rows = list(islice(nonempty_rows, HEADER_SEARCH_ROW_COUNT))
    if not leading_rows:
        return
    header_index = _find_header(leading_rows, smiles_column)[0]
    header = leading_rows[header_index]
    if len(header) > MAX_COLUMN_COUNT:
        raise InputError(f"{source_name} is over the limit of {MAX_COLUMN_COUNT:,} columns.")
    names = deduplicate_column_names(header if delimiter else header + [""] * (MAX_COLUMN_COUNT - len(header)))
    structure_columns = select_structure_columns(source_name, names[: len(header)], smiles_column)
    # The first record lists every named column, to fix their order. An unnamed column exists only if it has a value.
    required_columns = {name for name, cell in zip(names, header, strict=False) if cell.strip()}
    for row in chain(leading_rows[header_index + 1 :], nonempty_rows):
        if row == header:
            continue
        read_error = ""
        if "".join(row[len(names) :]).strip():
            read_error = f"{len(row)} cells under a header of {len(names)}: is there an unquoted separator in a cell?"
            row = [*row[: len(names) - 1], (delimiter or ",").join(row[len(names) - 1 :])]
        if required_columns:
            row = row + [""] * (len(header) - len(row))
        cells = {name: cell or None for name, cell in zip(names, row, strict=False) if cell or name in required_columns}
        required_columns = set()
        yield (
            cells,
            Entry(read_error=read_error) if read_error else build_structure_entry(map(cells.get, structure_columns)),
        )


def build_structure_entry(structure_cells: Iterable[str | None]) -> Entry:
    """Return the entry for `structure_cells`: one SMILES or three ligands. A missing-value marker is an empty cell."""
    texts = tuple(cell if cell and cell.strip().lower() not in MISSING_MARKERS else "" for cell in structure_cells)
    return Entry(smiles=texts[0]) if len(texts) == 1 else Entry(ligands=texts)


def has_structure_column(row: TextRow, smiles_column: str | None) -> bool:
    """Return whether `row`, as a header, has `smiles_column`, a usual SMILES column or the ligand columns."""
    cells = list(filter(None, row[:MAX_COLUMN_COUNT]))
    return bool(find_smiles_columns(cells, smiles_column) or find_ligand_columns(cells))


def _read_leading_lines(path: Path) -> list[str]:
    lines: list[str] = []
    length = 0
    for line in filter(str.strip, read_lines(path)):
        lines.append(line)
        length += len(line)
        if len(lines) == HEADER_SEARCH_ROW_COUNT or length > MAX_RECORD_LENGTH // 4:
            break
    return lines


def _find_header(rows: Sequence[TextRow], smiles_column: str | None) -> tuple[int, _HeaderScore]:
    """Return the header's index and score. The search ends at the first structure, so that no data row is chosen."""
    best_index, best_score = 0, _HeaderScore()
    for index, row in enumerate(rows):
        long_cells = (cell for cell in row if len(cell) >= _MIN_CERTAIN_SMILES_LENGTH)
        if best_score.has_structure_column and any(map(is_structure_text, long_cells)):
            break
        is_candidate = has_structure_column(row, smiles_column)
        next_cells = filter(None, chain(*rows[index + 1 : index + 2]))
        filled_cell_count = sum(bool(cell.strip()) for cell in row)
        score = _HeaderScore(is_candidate, filled_cell_count, is_candidate and any(map(is_structure_text, next_cells)))
        if score > best_score:
            best_index, best_score = index, score
    return best_index, best_score


def _split_rows(lines: Iterable[str], delimiter: str) -> Iterator[TextRow]:
    """Yield the cells of each row. An unclosed quote is literal text, so that it cannot consume the following rows."""
    source = iter(lines)
    unread_lines: deque[str] = deque()
    row_lines: list[str] = []

    def iter_lines() -> Iterator[str]:
        while line := unread_lines.popleft() if unread_lines else next(source, ""):
            row_lines.append(line)
            if len(row_lines) > 1 and (
                len(row_lines) > _MAX_LINES_PER_ROW or sum(map(len, row_lines)) > MAX_LINE_LENGTH
            ):
                raise csv.Error("unclosed quote")
            yield line

    while True:
        try:
            for row in csv.reader(iter_lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
                row_lines.clear()
                yield row
            return
        except csv.Error:
            yield row_lines[0].rstrip("\n").split(delimiter)
            unread_lines.extendleft(reversed(row_lines[1:]))
            row_lines.clear()
