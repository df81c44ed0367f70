"""Output files. An existing file is replaced only by a complete one."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from ocnet.errors import InputError
from ocnet.io.atomic import write_atomically

_PARQUET_ROW_GROUP_BYTES = 32 << 20
# A spreadsheet evaluates a cell that starts with = + - or @, unless it is only a number.
_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_SIGNED_NUMBER = r"^\s*[+-]([\d.,]+([eE][+-]?\d+)?)?\s*$"


@contextmanager
def write_output_file(path: Path) -> Iterator[Path]:
    """Yield a temporary file that atomically replaces the user's output file `path` if the block succeeds.

    Raises:
        InputError: `path` is not a regular file, or writing fails.
    """
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"The output {path} is {'a directory' if path.is_dir() else 'not a regular file'}.")
        with write_atomically(path) as temporary_path:
            yield temporary_path
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_table(batches: Iterable[pl.DataFrame], path: Path, row_count: int = 0) -> None:
    """Write a table in the format that the suffix names: `.csv`, `.parquet`, `.xlsx`, `.sdf` or `.html`.

    Args:
        batches: The rows, in at least one frame.
        path: The output file.
        row_count: The expected number of rows, if it is known.

    Raises:
        InputError: The suffix is unknown, `row_count` is too large for the format, or `path` cannot be written. These
            are checked before `batches` is read.
    """
    # The writers with drawings are imported lazily, because they load RDKit's renderer.
    match path.suffix.lower():
        case ".csv":
            write = _write_csv
        case ".parquet":
            write = _write_parquet
        case ".xlsx":
            from ocnet.io.display.xlsx import write_xlsx as write
        case ".sdf":
            from ocnet.io.display.sdf import write_sdf as write
        case ".html":
            from ocnet.io.display.html import validate_row_count
            from ocnet.io.display.html import write_html as write

            validate_row_count(row_count)
        case _:
            raise InputError(f"The output's name must end in .csv, .parquet, .xlsx, .sdf or .html; got {path.name}.")
    with write_output_file(path) as temporary_path:
        write(batches, temporary_path)


def _write_csv(batches: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, batch in enumerate(batches):
            if index == 0:
                header = _escape_formulas(pl.Series(batch.columns)).to_frame().transpose()
                file.write(header.write_csv(include_header=False))
            columns = [_convert_for_csv(column).alias(str(position)) for position, column in enumerate(batch)]
            file.write(pl.DataFrame(columns).write_csv(include_header=False))


def _convert_for_csv(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        cells = [None if cell is None else json.dumps(cell, default=str) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Duration:
        column = column.dt.to_string()
    elif column.dtype == pl.Binary:
        column = column.bin.encode("base64")
    return _escape_formulas(column.cast(pl.String)) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column


def _escape_formulas(cells: pl.Series) -> pl.Series:
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return cells.zip_with(~is_formula.fill_null(False), "'" + cells).alias(cells.name)


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> None:
    import pyarrow.parquet  # Imported lazily: CSV output does not need it.

    row_groups = (group.to_arrow() for group in _iter_row_groups(batches))
    first_group = next(row_groups)
    with pyarrow.parquet.ParquetWriter(path, first_group.schema, compression="zstd") as writer:
        writer.write_table(first_group)
        for group in row_groups:
            writer.write_table(group)


def _iter_row_groups(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    buffer, buffer_bytes = [], 0.0
    for batch in batches:
        buffer.append(batch)
        buffer_bytes += batch.estimated_size()
        if buffer_bytes > _PARQUET_ROW_GROUP_BYTES:
            yield pl.concat(buffer)
            buffer, buffer_bytes = [], 0.0
    if buffer:
        yield pl.concat(buffer)
