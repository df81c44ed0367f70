"""SD files: the 2D structure of each row, with every column as a data field."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from rdkit import Chem

from ocnet.errors import InputError
from ocnet.io.columns import format_column_names
from ocnet.io.display.layout import build_depiction
from ocnet.io.display.quantities import find_structure_column, get_title, list_title_columns

_MAX_TITLE_LENGTH = 80


def write_sdf(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write `batches` to `path`. A row without a valid structure becomes a record with no atoms.

    Raises:
        InputError: The table has no SMILES column.
    """
    row_number = 0
    with path.open("w", encoding="utf-8") as file:
        for batch in batches:
            if not (structure_column := find_structure_column(batch.columns)):
                names = format_column_names(batch.columns)
                raise InputError(f"An .sdf output needs a SMILES column; the table has {names}.")
            title_columns = list_title_columns(batch.columns)
            for row in batch.iter_rows(named=True):
                row_number += 1
                structure = build_depiction(row[structure_column]) or Chem.Mol()
                structure.SetProp("_Name", _escape_line(get_title(row, title_columns, row_number)[:_MAX_TITLE_LENGTH]))
                file.write(Chem.MolToMolBlock(structure))
                for name, cell in row.items():
                    if cell is not None:
                        text = json.dumps(cell, default=str) if isinstance(cell, list | dict) else str(cell)
                        file.write(f"> <{re.sub('[<>]', '_', _escape_line(name))}>\n{_escape_line(text)}\n\n")
                file.write("$$$$\n")


def _escape_line(text: str) -> str:
    """Return `text` as one line that cannot end a field, a connection table or a record."""
    line = " ".join(text.splitlines())
    return f" {line}" if line.startswith(("$", ">", "M  ")) else line
