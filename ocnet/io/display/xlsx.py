"""Excel workbooks, with a drawing of each row's structure."""

import io
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.drawing.image import Image
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from ocnet.errors import InputError
from ocnet.io.display.drawings import HEIGHT_PX, WIDTH_PX, draw_molecule_png
from ocnet.io.display.quantities import find_structure_column
from ocnet.io.formats.limits import MAX_CELL_LENGTH, MAX_COLUMN_COUNT

MAX_DRAWING_COUNT = 5000
_MAX_SHEET_ROW_COUNT = 1_048_576
_POINTS_PER_PX, _PX_PER_CHARACTER, _EMU_PER_PX = 0.75, 7, 9525
_DRAWING_SCALE = 0.75
_MIN_COLUMN_WIDTH, _TEXT_COLUMN_WIDTH = 10, 24
_CENTERED = Alignment(vertical="center")


def write_xlsx(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write `batches` to `path`. The first `MAX_DRAWING_COUNT` rows get drawings; a full sheet continues on another.

    Raises:
        InputError: The table has too many columns, or a cell is too long for a workbook.
    """
    workbook = openpyxl.Workbook(write_only=True)
    try:
        _append_batches(workbook, batches)
        workbook.save(path)
    finally:
        for sheet in workbook.worksheets:
            with suppress(Exception):  # A sheet that was saved is already closed.
                sheet.close()


def _append_batches(workbook: Any, batches: Iterable[pl.DataFrame]) -> None:
    sheet, row_count = None, 0
    for batch in batches:
        structure_column = find_structure_column(batch.columns)
        sheet = sheet or _create_sheet(workbook, batch.schema, bool(structure_column))
        for row in batch.iter_rows(named=True):
            if row_count and row_count % (_MAX_SHEET_ROW_COUNT - 1) == 0:
                sheet = _create_sheet(workbook, batch.schema, bool(structure_column))
            row_count += 1
            if structure_column and row_count <= MAX_DRAWING_COUNT:
                _add_drawing(sheet, row_count, draw_molecule_png(row[structure_column]))
            sheet.append([None] * bool(structure_column) + [_build_cell(sheet, cell) for cell in row.values()])


def _create_sheet(workbook: Any, schema: pl.Schema, has_drawings: bool) -> Any:
    widths = [
        max(len(name) + 4, _TEXT_COLUMN_WIDTH if dtype == pl.String else _MIN_COLUMN_WIDTH)
        for name, dtype in schema.items()
    ]
    names = schema.names()
    if has_drawings:
        names, widths = ["drawing", *names], [round(_DRAWING_SCALE * WIDTH_PX / _PX_PER_CHARACTER) + 1, *widths]
    if len(names) > MAX_COLUMN_COUNT:
        raise InputError(f"A workbook holds {MAX_COLUMN_COUNT:,} columns; the table has {len(names):,}.")
    sheet = workbook.create_sheet("results")
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = min(width, 60)
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(names))}{_MAX_SHEET_ROW_COUNT}"
    header = [_build_cell(sheet, name) for name in names]
    for cell in header:
        cell.font = Font(bold=True)
    sheet.append(header)
    return sheet


def _add_drawing(sheet: Any, row_index: int, png: bytes) -> None:
    """Anchor the drawing inside its cell, so that it moves when the rows are sorted or filtered."""
    if not png:
        return
    width, height = (round(_DRAWING_SCALE * size * _EMU_PER_PX) for size in (WIDTH_PX, HEIGHT_PX))
    sheet.row_dimensions[row_index + 1].height = _DRAWING_SCALE * HEIGHT_PX * _POINTS_PER_PX + 3
    image = Image(io.BytesIO(png))
    start = AnchorMarker(col=0, row=row_index, colOff=_EMU_PER_PX, rowOff=_EMU_PER_PX)
    image.anchor = TwoCellAnchor("twoCell", start, AnchorMarker(col=0, row=row_index, colOff=width, rowOff=height))
    sheet.add_image(image)


def _build_cell(sheet: Any, value: object) -> Any:
    is_number = (
        isinstance(value, int | float) and math.isfinite(value) and not (isinstance(value, int) and abs(value) > 1e15)
    )
    if value is None or is_number:
        cell = WriteOnlyCell(sheet, value)
    else:
        text = json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
        if len(text) > MAX_CELL_LENGTH:
            raise InputError(
                f"A workbook's cell holds {MAX_CELL_LENGTH:,} characters; got {len(text):,}. Use .parquet."
            )
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", text))
        cell.data_type = "s"  # Otherwise text that starts with `=` is stored as a formula.
    cell.alignment = _CENTERED
    return cell
