"""The cells of .xlsx, .xls and .ods workbooks as text, at full precision. This module imports no chemistry."""

import datetime
import io
import re
import resource
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ocnet.errors import ItemError
from ocnet.io.formats.limits import MAX_CELL_LENGTH, MAX_COLUMN_COUNT

MAX_MEMORY_BYTES = 500 << 20
_MAX_UNCOMPRESSED_BYTES = 256 << 20
_MAX_COMPRESSION_RATIO, _MIN_SUSPECT_BYTES = 200, 16 << 20
_MAX_CELL_COUNT = 20_000_000  # including empty cells to the left of filled ones
_FORMAT_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)

type _SheetRows = Iterator[tuple[str, list[str]]]


def read_sheets(path: Path, max_memory_bytes: int) -> dict[str, list[list[str]]]:
    """Return the nonempty rows of each sheet of `path`, without trailing empty cells.

    On Linux, this permanently limits the growth of the calling process to `max_memory_bytes`.

    Raises:
        ItemError: The file is not a workbook of the format that its suffix names, or is over a limit.
    """
    if sys.platform == "linux":
        current_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        if soft_limit == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (current_bytes + max_memory_bytes, hard_limit))
    iter_rows = {".xls": _iter_xls_rows, ".ods": _iter_ods_rows}.get(path.suffix.lower(), _iter_xlsx_rows)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _collect_sheets(iter_rows(path))
    except ItemError:
        raise
    except MemoryError:
        reason = f"it needs over {max_memory_bytes >> 20} MB of memory; save the table as .csv"
    except Exception as error:  # The parsers raise many types for a damaged file.
        reason = f"{type(error).__name__}: {str(error)[:200]}"
    raise ItemError("input", reason)


def _collect_sheets(rows: _SheetRows) -> dict[str, list[list[str]]]:
    sheets: dict[str, list[list[str]]] = {}
    cell_count = 0
    for sheet_name, row in rows:
        cell_count += 1 + len(row)
        if cell_count > _MAX_CELL_COUNT or len(row) > MAX_COLUMN_COUNT:
            raise ItemError(
                "input", f"it is over the limit of {_MAX_CELL_COUNT:,} cells or {MAX_COLUMN_COUNT:,} columns"
            )
        while row and not row[-1]:
            row.pop()
        if row:
            if max(map(len, row)) > MAX_CELL_LENGTH:
                raise ItemError("input", f"a cell is over the limit of {MAX_CELL_LENGTH:,} characters")
            sheets.setdefault(sheet_name, []).append(row)
    return sheets


def _validate_archive_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist() if "media/" not in member.filename)
    limit = min(max(_MAX_COMPRESSION_RATIO * path.stat().st_size, _MIN_SUSPECT_BYTES), _MAX_UNCOMPRESSED_BYTES)
    if size > limit:
        raise ItemError("input", f"it expands to {size >> 20} MB, over its limit of {limit >> 20} MB; save it as .csv")


def _format_value(value: object, is_percent: bool = False) -> str:
    """Return the shortest text that preserves `value`. A percentage keeps its sign: 0.78 is `78%`."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if is_percent:
            return f"{Decimal(repr(value)).scaleb(2):f}%"
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
    return str(value)


def _is_percent_format(number_format: str) -> bool:
    return "%" in number_format and "%" in _FORMAT_LITERALS.sub("", number_format)


def _iter_xlsx_rows(path: Path) -> _SheetRows:
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    def format_cell(cell: Any) -> str:
        if cell.value is None:
            return ""
        return _format_value(cell.value, cell.data_type == "n" and _is_percent_format(cell.number_format))

    def iter_rows(data_only: bool) -> Iterator[tuple[str, Iterable[Any]]]:
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False).worksheets:
                sheet.reset_dimensions()  # The declared range can be wrong, or huge because of one stray cell.
                yield from ((sheet.title, row) for row in sheet.iter_rows())

    _validate_archive_size(path)
    # A formula that was never evaluated has no value. Its text is kept, so that the cell is reported and not missing.
    has_formulas = _has_xlsx_formulas(path)
    for (sheet_name, row), formulas in zip_longest(iter_rows(True), iter_rows(False) if has_formulas else ()):
        texts = ["" if cell is EMPTY_CELL else format_cell(cell) for cell in row]
        for index, (cell, formula) in enumerate(zip(row, formulas[1] if formulas else (), strict=False)):
            if cell.value is None and cell.data_type == "n" and formula.data_type == "f":
                texts[index] = str(formula.value)
        yield sheet_name, texts


def _has_xlsx_formulas(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if "worksheets/" in name]
        return any(re.search(rb"</f>(?!<v>[^<])", archive.read(name)) for name in names)


def _iter_xls_rows(path: Path) -> _SheetRows:
    import xlrd

    def format_cell(cell: Any) -> str:
        match cell.ctype:
            case xlrd.XL_CELL_NUMBER:
                number_format = workbook.format_map[workbook.xf_list[cell.xf_index].format_key].format_str
                return _format_value(cell.value, _is_percent_format(number_format))
            case xlrd.XL_CELL_DATE:
                return _format_value(xlrd.xldate_as_datetime(cell.value, workbook.datemode))
            case xlrd.XL_CELL_BOOLEAN:
                return _format_value(bool(cell.value))
            case xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code[cell.value]
        return cell.value

    with xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True, ragged_rows=True) as workbook:
        for sheet in workbook.sheets():
            yield from ((sheet.name, list(map(format_cell, row))) for row in sheet.get_rows())


def _iter_ods_rows(path: Path) -> _SheetRows:
    """Stream the XML directly, which keeps the percentage type and never expands a repeated empty cell."""
    _validate_archive_size(path)
    sheet_name = ""
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                sheet_name = element.get(f"{_TABLE}name", "")
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if row := _read_ods_row(element):
                    for _ in range(int(element.get(f"{_TABLE}number-rows-repeated", 1))):
                        yield sheet_name, row
                element.clear()


def _read_ods_row(element: ElementTree.Element) -> list[str]:
    row: list[str] = []
    column_index = 0
    for cell in element:
        repeat_count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        value_type = cell.get(f"{_OFFICE}value-type")
        if value_type in ("float", "percentage", "currency"):
            text = _format_value(float(cell.attrib[f"{_OFFICE}value"]), value_type == "percentage")
        else:
            for space in cell.iter(f"{_TEXT}s"):
                space.text = " " * min(int(space.get(f"{_TEXT}c", 1)), MAX_CELL_LENGTH)
            paragraphs = "\n".join("".join(paragraph.itertext()) for paragraph in cell.findall(f"{_TEXT}p"))
            text = cell.get(f"{_OFFICE}boolean-value") or cell.get(f"{_OFFICE}date-value") or paragraphs
        if text:
            row += [""] * (column_index - len(row)) + [text] * repeat_count
        column_index += repeat_count
    return row
